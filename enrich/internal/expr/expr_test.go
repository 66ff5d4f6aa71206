package expr

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// example is a line of testdata: `expression => JSON`, where "~1.5" is a number
// near 1.5, or `expression => error words of the message`.
type example struct{ place, text, want string }

func readExamples(t *testing.T) []example {
	files, _ := filepath.Glob("testdata/*.txt")
	var examples []example
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(content), "\n") {
			if line != "" && line[0] != '#' {
				text, want, _ := strings.Cut(line, " => ")
				examples = append(examples, example{file + ":" + strconv.Itoa(i+1), text, want})
			}
		}
	}
	return examples
}

// hideLiterals returns a Resolve that moves literals to columns of a row, except those that decide a type.
func hideLiterals(in *[]row.Value) func(sql.Expr) (*Expr, error) {
	kept := map[sql.Expr]bool{}
	return func(node sql.Expr) (*Expr, error) {
		if c, ok := node.(*sql.Call); ok && len(c.Args) == map[string]int{"ROUND": 2, "TRUNCATE": 2, "LIKE": 3, "SIMILAR TO": 3}[c.Name] && c.Args != nil {
			kept[c.Args[len(c.Args)-1]] = true
		}
		literal, ok := node.(*sql.Literal)
		if !ok || literal.Kind == sql.LiteralSymbol || kept[node] {
			return nil, nil
		}
		e, err := bindLiteral(literal)
		if err != nil {
			return nil, err
		}
		*in = append(*in, e.value)
		return Column(len(*in)-1, e.typ), nil
	}
}

func evaluate(t *testing.T, text string, hidden bool) ([]byte, error) {
	node, err := sql.ParseExpr(text)
	if err != nil {
		return nil, err
	}
	var in []row.Value
	var binder Binder
	if hidden {
		binder.Resolve = hideLiterals(&in)
	}
	e, err := binder.Bind(node)
	if err != nil {
		return nil, err
	}
	c := Context{Now: row.Time(time.Date(2025, 6, 7, 8, 9, 10, 123456789, time.UTC))}
	v := e.Compile()(&c, in)
	if c.Err != nil && !e.CanFail() || c.Err == nil && v.IsNull() && e.typ.NotNull || len(c.stack) > 0 {
		t.Errorf("%s breaks a promise: error %v, %d values left on the stack", e.Format(nil), c.Err, len(c.stack))
	}
	return codec.AppendJSON(nil, &e.typ, v, codec.Style{}), c.Err
}

func sameJSON(got []byte, want string) bool {
	if near, ok := strings.CutPrefix(want, `"~`); ok {
		x, _ := strconv.ParseFloat(strings.TrimSuffix(near, `"`), 64)
		y, err := strconv.ParseFloat(string(got), 64)
		return err == nil && math.Abs(x-y) <= 1e-12*max(1, math.Abs(x))
	}
	decode := func(text []byte) (v any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&v); err != nil {
			return &err
		}
		return v
	}
	return reflect.DeepEqual(decode(got), decode([]byte(want)))
}

func TestExamples(t *testing.T) {
	for _, x := range readExamples(t) {
		for _, hidden := range []bool{false, !strings.Contains(x.place, "backtracking")} { // such patterns must be constants
			got, err := evaluate(t, x.text, hidden)
			words, fails := strings.CutPrefix(x.want, "error")
			if fails != (err != nil) || fails && !strings.Contains(err.Error(), strings.TrimSpace(words)) || !fails && !sameJSON(got, x.want) {
				t.Errorf("%s: %s (literals hidden: %v) gives %s, error %v; want %s", x.place, x.text, hidden, got, err, x.want)
				break
			}
		}
	}
}

func TestEveryFunctionHasAnExample(t *testing.T) {
	used := map[*function]bool{}
	for _, x := range readExamples(t) {
		node, err := sql.ParseExpr(x.text)
		if err != nil || strings.HasPrefix(x.want, "error") {
			continue
		}
		sql.Walk(node, func(e sql.Expr) bool {
			switch e := e.(type) {
			case *sql.Call:
				used[builtins[strings.ToUpper(e.Name)]] = true
			case *sql.Case:
				used[builtins["CASE"]] = true
			}
			return true
		})
	}
	for name, f := range builtins {
		if !used[f] {
			t.Errorf("no example calls %s", name)
		}
	}
}
