package decode_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/raw"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The tests run a Decoder with the parsers of the real formats.
type syntax = func(*decode.Reader) decode.Parser

var (
	JSON, CSV, Lines syntax = json.Format.NewParser, csv.Format.NewParser, raw.Format.NewParser

	asJSON = decode.Settings{NewParser: JSON}
)

func column(name string, t row.Type) row.Column { return row.Column{Name: name, Type: t} }

func table(columns ...row.Column) *row.Schema { return &row.Schema{Columns: columns} }

var timestampType = row.Type{Kind: row.KindTimestamp, Precision: 3}

func render(schema *row.Schema, b *row.Batch) (rows []string) {
	for i := range b.Len() {
		rows = append(rows, string(codec.AppendText(nil, &row.Type{Kind: row.KindRow, Fields: schema.Columns}, row.List(b.Row(i)...))))
	}
	return rows
}

// example is a body, with settings as in a query, and the rows and report it gives; or else "!" and part of its error.
type example struct{ settings, body, want string }

func check(t *testing.T, schema *row.Schema, format syntax, examples []example) {
	t.Helper()
	d := decode.NewDecoder(schema)
	for _, e := range examples {
		query, _ := url.ParseQuery(e.settings)
		o := decode.Settings{NewParser: format, SkipBad: query.Has("skip"), KeysOnly: query.Has("keys"), NullBad: query.Has("lenient")}
		for _, setting := range decode.Parameters {
			if !query.Has(setting.Parameter) {
				continue
			}
			if err := o.Set(setting, query.Get(setting.Parameter)); err != nil {
				t.Fatal(err)
			}
		}
		var batch row.Batch
		report, err := d.Decode([]byte(e.body), o, &batch)
		parts := render(schema, &batch)
		for _, r := range report.Rejected {
			parts = append(parts, fmt.Sprintf("rejected:%d:%s", r.Line, r.Field))
		}
		for _, name := range report.Ignored {
			parts = append(parts, "ignored:"+name)
		}
		got := strings.Join(parts, " ")
		fragment, fails := strings.CutPrefix(e.want, "!")
		if fails != (err != nil) || fails && (got != "" || !strings.Contains(err.Error(), fragment)) || !fails && got != e.want {
			t.Errorf("%s %.200q:\n got %s, %v\nwant %s", e.settings, e.body, got, err, e.want)
		}
	}
}

func TestLines(t *testing.T) {
	check(t, table(column("word", row.StringType)), Lines, []example{{"", "a, b\r\n\n\"c\"", `(a, b) ("c")`}, {"", "a\n\xFF", "!line 2"}})
	check(t, table(column("n", row.IntType)), Lines, []example{{"skip", "1\nx\n3\n", "(1) (3) rejected:2:n"}})
}

func TestLimits(t *testing.T) {
	wide := table()
	for i := range 1000 {
		wide.Columns = append(wide.Columns, column(fmt.Sprint("c", i), row.IntType))
	}
	d, tooLarge := decode.NewDecoder(wide), func(err error) bool {
		p, ok := errors.AsType[*problem.Error](err)
		return ok && p.Code == problem.TooLarge
	}
	if _, err := d.Decode([]byte(strings.Repeat(`{"c1":1}`, 9000)), decode.Settings{NewParser: JSON, SkipBad: true}, new(row.Batch)); !tooLarge(err) {
		t.Errorf("too many values: %v", err)
	}
	if _, err := d.Stream(strings.NewReader(`{"x":"`+strings.Repeat("a", decode.MaxRecordBytes)), asJSON, nil); !tooLarge(err) {
		t.Errorf("too long a record: %v", err)
	}
	var body strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&body, "{\"x%d\":1}\n", i)
	}
	report, err := d.Decode([]byte(body.String()), decode.Settings{NewParser: JSON, SkipBad: true}, new(row.Batch))
	if err != nil || len(report.Rejected) != decode.MaxRejected || report.RejectedCount != 2000 || len(report.Ignored) != decode.MaxIgnored {
		t.Errorf("%d of %d rejected, %d ignored, %v", len(report.Rejected), report.RejectedCount, len(report.Ignored), err)
	}
}

// The first window is made to end at each byte of a few records in turn.
func TestStreamIsTheSameWhereverAWindowEnds(t *testing.T) {
	schema := table(column("n", row.IntType), column("s", row.StringType))
	for _, c := range []struct {
		format              syntax
		before, after, want string
	}{
		{JSON, `{"n":0,"x":"`, "\"}\r\n{\"n\":12,\"s\":\"é\\uD83D\\uDE00\",\"y\":false}\r\n{\"n\":\r\n{\"n\":\"x\"}\r\n{\"n\":3}", "[(0, NULL) (12, é😀) (3, NULL)] [3 4]"},
		{JSON, `[{"n":0,"x":"`, "\"} ,\n{\"n\":12,\"s\":null},\n 123 ,{\"n\":3}]\n", "[(0, NULL) (12, NULL) (3, NULL)] [3]"},
		{CSV, "n,s,x\r\n0,,", "\r\n12,\"é\r\n\"\"\",\r\nx,,\r\n3,z,", "[(0, ) (12, é\r\n\") (3, z)] [5]"},
	} {
		for cut := range len(c.after) + 1 {
			text := c.before + strings.Repeat("a", decode.WindowBytes-len(c.before)-cut) + c.after
			var rows []string
			var lines []int
			report, err := decode.NewDecoder(schema).Stream(strings.NewReader(text), decode.Settings{NewParser: c.format, SkipBad: true}, func(b *row.Batch) error {
				rows = append(rows, render(schema, b)...)
				return nil
			})
			for _, r := range report.Rejected {
				lines = append(lines, r.Line)
			}
			if got := fmt.Sprint(rows, lines); got != c.want || err != nil {
				t.Errorf("cut after %q: got %q, %v", c.after[:cut], got, err)
			}
		}
	}
}
