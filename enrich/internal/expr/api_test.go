package expr

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

var (
	testColumns = []row.Column{
		{Name: "id", Type: row.Type{Kind: row.KindInt, NotNull: true}},
		{Name: "price", Type: row.DecimalType(10, 2)},
		{Name: "name", Type: row.Type{Kind: row.KindVarchar, Precision: 20, Collation: &row.Collation{Name: "utf8mb4_bin"}}},
		{Name: "seen", Type: timestampType(3)},
		{Name: "big", Type: row.DecimalType(20, 0)},
	}
	testRow = []row.Value{row.Int(7), row.Int(1250), row.String("Lantern"), row.Int(1_625_360_523_000_000), row.Int(7)}
)

func bindOverColumns(functions *Registry, text string) (*Expr, error) {
	node, err := sql.ParseExpr(text)
	if err != nil {
		return nil, err
	}
	binder := Binder{Functions: functions, Resolve: func(e sql.Expr) (*Expr, error) {
		if name, ok := e.(*sql.Name); ok {
			i := row.Match(row.Names(testColumns), name.String())
			return Column(i, testColumns[i].Type), nil
		}
		return nil, nil
	}}
	return binder.Bind(node)
}

func mustBind(t testing.TB, text string) *Expr {
	t.Helper()
	e, err := bindOverColumns(nil, text)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestEqualityWrapsOnlyWhatChanges(t *testing.T) {
	var got []string
	for _, part := range mustBind(t, "id = big AND (name = 'x' AND id = price) AND (id, seen) = (3000000000, '2021-07-04')").Conjuncts() {
		left, right, _ := part.AsEquality()
		got = append(got, left.Format(row.Names(testColumns))+" | "+right.Format(row.Names(testColumns)))
	}
	want := []string{
		"id | big", "name | 'x'", "CAST(id AS DECIMAL(38, 2)) | price", "id | 3000000000", "seen | TIMESTAMP '2021-07-04 00:00:00.000000000'",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}

func TestSubstituteFoldsAndForgetsNotNull(t *testing.T) {
	e := mustBind(t, "COALESCE(id, id + 1)")
	if !e.Type().NotNull || !e.Equal(mustBind(t, "coalesce(ID, id + (3 - 2))")) || e.Equal(mustBind(t, "COALESCE(id, id + 2)")) {
		t.Fatalf("%s has the wrong type or identity", e.Format(nil))
	}
	if e.Substitute(func(i int, t row.Type) *Expr { return Column(i, t.Nullable()) }).Type().NotNull {
		t.Error("still NOT NULL over a nullable column")
	}
	if v, ok := e.Substitute(func(_ int, t row.Type) *Expr { return Constant(row.Int(4), t) }).AsConstant(); !ok || v.Int() != 4 {
		t.Error("not folded")
	}
}

func TestAssignKeepsTextAndRefusesGuesses(t *testing.T) {
	e, err := Assign(mustBind(t, "name"), row.Type{Kind: row.KindChar, Precision: 2})
	if err != nil || e.Compile()(&Context{}, testRow).Text() != "Lantern" {
		t.Errorf("text was cut or refused: %v", err)
	}
	if _, err := Assign(mustBind(t, "name"), row.IntType); err == nil {
		t.Error("text became a number without a CAST")
	}
}

func TestErrorsPointAtTheirNode(t *testing.T) {
	_, err := bindOverColumns(&Registry{OtherNames: []string{"COUNT"}}, "1 +\n  cuont(id)")
	if p := problem.From(err, ""); p.Line != 2 || p.Column != 3 || !strings.Contains(p.Detail, "did you mean COUNT") {
		t.Fatalf("got %v", err)
	}
}

func TestRegisteredFunctions(t *testing.T) {
	functions := NewRegistry()
	share := func(args []row.Value) (row.Value, error) {
		if args[0].Int() < 0 {
			return row.Null, errors.New("negative")
		}
		return row.Int(700 / args[0].Int()), nil
	}
	if err := functions.Register("share", []row.Type{row.BigIntType}, row.BigIntType, share); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"SHARE", "upper", "two words"} {
		if functions.Register(name, nil, row.IntType, share) == nil {
			t.Errorf("%q was registered", name)
		}
	}
	for text, failure := range map[string]string{"Share(id)": "", "share(-id)": "share failed: negative", "share(0)": "share panicked"} {
		e, err := bindOverColumns(functions, text)
		if err != nil {
			t.Fatal(err)
		}
		var c Context
		v := e.Compile()(&c, testRow)
		if failure == "" && v.Int() != 100 || failure != "" && (c.Err == nil || !strings.Contains(c.Err.Error(), failure)) {
			t.Errorf("%s gives %d, error %v", text, v.Int(), c.Err)
		}
	}
}

const everyday = `CASE WHEN id IN (1, 7, 9) AND name LIKE 'L%n' AND seen > TIMESTAMP '2020-01-01 00:00:00' - INTERVAL '1' DAY
	THEN UPPER(SUBSTRING(name, 2)) || CAST(ROUND(price * id / 3, 2) AS STRING) || DATE_FORMAT(seen, 'yyyy-MM-dd') END`

func TestEverydayOperationsAllocateNothing(t *testing.T) {
	run, c := mustBind(t, everyday).Compile(), &Context{}
	if got := run(c, testRow).Text(); got != "ANTERN29.172021-07-04" {
		t.Fatalf("got %q, error %v", got, c.Err)
	}
	if n := testing.AllocsPerRun(1000, func() { run(c, testRow) }); n > 0 {
		t.Fatalf("%v allocations a row", n)
	}
}

func BenchmarkEveryday(b *testing.B) {
	run, c := mustBind(b, everyday).Compile(), &Context{}
	for b.Loop() {
		run(c, testRow)
	}
}

// Whatever its arguments, a function must refuse them, fail the row or give a value of its type.
func TestNoArgumentsMakeAFunctionPanic(t *testing.T) {
	pool := []*Expr{Constant(row.Int(math.MinInt64), row.BigIntType), Constant(row.Int(math.MaxInt64), row.BigIntType)}
	for text := range strings.SplitSeq(`NULL;0;-1;3;0.05;99999999999999999999999999999999999999;1E308;SQRT(-1);TRUE;'';'ü';'%';'$..a';`+
		`'{"a":[1]}';'yyyy[';'2021-07-04 01:02:03';x'ff';CAST(NULL AS STRING);DATE '9999-12-31';TIME '01:02:03';`+
		`TIMESTAMP '0001-01-01 00:00:00';INTERVAL '1' DAY;INTERVAL '1' YEAR;ARRAY[1,NULL];ARRAY['a'];MAP['a',1];ROW(1,'a')`, ";") {
		pool = append(pool, mustBind(t, text))
	}
	random := rand.New(rand.NewPCG(1, 2))
	keywords := []*Expr{symbol("MONTH"), symbol("HOUR"), symbol("NULL"), symbol("ERROR"), symbol("BOTH")}
	for _, family := range families() {
		for _, f := range family.functions {
			for range 1500 {
				args := make([]*Expr, f.required+random.IntN(3))
				for i := range args {
					args[i] = pool[random.IntN(len(pool))]
					if i < len(f.params) && f.params[i].className == "KEYWORD" {
						args[i] = keywords[random.IntN(len(keywords))]
					}
				}
				applySafely(t, f, args)
			}
		}
	}
}

func applySafely(t *testing.T, f *function, args []*Expr) {
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%s: %v", (&Expr{op: f.name + " ", args: args}).Format(nil), cause)
		}
	}()
	if e, err := f.apply(args); err == nil {
		c := Context{Now: row.Int(0)}
		literalText(&e.typ, e.Compile()(&c, nil))
		if c.Err != nil && !e.CanFail() {
			t.Fatalf("%s should not fail: %v", e.Format(nil), c.Err)
		}
	}
}

func TestBacktrackingIsBoundedAndNotRepeated(t *testing.T) {
	e := mustBind(t, `REGEXP(name, '^(?=a)(a+)+$')`)
	var c Context
	e.Compile()(&c, []row.Value{2: row.String(strings.Repeat("a", 80) + "b")})
	if !e.Volatile() || c.Err == nil || !strings.Contains(c.Err.Error(), "backtracked for over the limit") {
		t.Errorf("volatile: %v, error: %v", e.Volatile(), c.Err)
	}
	if mustBind(t, `REGEXP(name, '^(a+)+$')`).Volatile() {
		t.Error("a linear pattern is volatile")
	}
}
