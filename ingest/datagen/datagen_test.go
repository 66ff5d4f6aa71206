package datagen

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// open makes a table of one column, f. In settings, such as "f.min=1 number-of-rows=2", f. is short for fields.f.
func open(t row.Type, settings string) (connector.Source, *row.Schema, error) {
	def := define(t, settings)
	table, err := Factory.Open(def)
	_, optionErr := def.Options.Check()
	return table.Source, &def.Schema, errors.Join(err, optionErr)
}

func define(t row.Type, settings string) connector.Definition {
	values := map[string]string{}
	for setting := range strings.FieldsSeq(strings.ReplaceAll(settings, "f.", "fields.f.")) {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	return connector.Definition{Name: "made", Schema: row.Schema{Columns: []row.Column{{Name: "f", Type: t}}}, Options: connector.NewOptions(values)}
}

type commit struct {
	at       time.Duration
	values   []string
	each     bool
	position []byte
}

func generate(t *testing.T, typ row.Type, settings string, position []byte) (commits []commit, values []string) {
	t.Helper()
	source, schema, err := open(typ, settings)
	if err != nil || !declare(define(typ, settings)).Bounded {
		t.Fatalf("%s: not bounded, or %v", settings, err)
	}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err = source.Run(t.Context(), schema, position, func(events connector.Events) error {
			c := commit{at: time.Since(start), each: events.Each, position: slices.Clone(events.Position)}
			for _, v := range events.Rows.Values {
				c.values = append(c.values, string(codec.AppendJSON(nil, &typ, v, codec.Style{})))
			}
			commits, values = append(commits, c), append(values, c.values...)
			return nil
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return commits, values
}

func TestASequenceIsPacedAndResumes(t *testing.T) {
	const settings = "rows-per-second=1 number-of-rows=9 f.kind=sequence f.start=-1 f.end=2"
	commits, values := generate(t, row.IntType, settings, nil)
	if !slices.Equal(values, []string{"-1", "0", "1", "2"}) {
		t.Fatalf("got %v", values)
	}
	for i, c := range commits {
		if c.at != time.Duration(i)*time.Second || !c.each {
			t.Errorf("commit %d is %+v", i, c)
		}
		if _, rest := generate(t, row.IntType, settings, c.position); !slices.Equal(rest, values[i+1:]) {
			t.Errorf("after commit %d come %v", i, rest)
		}
	}
}

func TestHighRatesComeInBatches(t *testing.T) {
	commits, values := generate(t, row.IntType, "number-of-rows=30000", nil)
	last := commits[len(commits)-1]
	if len(values) != 30_000 || len(commits) != 301 || last.each || last.at != 3*time.Second {
		t.Errorf("%d rows in %d commits, the last at %v", len(values), len(commits), last.at)
	}
	if declare(define(row.IntType, "")).Bounded {
		t.Error("a table with no end is bounded")
	}
}

func TestValuesFollowTheirOptions(t *testing.T) {
	for _, c := range []struct {
		typ            row.Type
		settings, want string
		distinct       int
	}{
		{row.BooleanType, "", "true|false", 2},
		{row.IntType, "f.min=1 f.max=1", "1", 1},
		{row.IntType, "f.min=-1 f.max=1 f.null-rate=0.5", "-1|0|1|null", 4},
		{row.BigIntType, "", `-?\d+`, 300},
		{row.BigIntType, "f.kind=sequence f.start=-9223372036854775808 f.end=9223372036854775807", `-9223372036854775\d{3}`, 300},
		{row.DoubleType, "f.min=2 f.max=3", `2\.\d+`, 300},
		{row.Type{Kind: row.KindFloat}, "f.min=0.1 f.max=0.1", `0\.1`, 1},
		{row.DecimalType(4, 2), "f.min=1.5 f.max=1.52", `1\.5[012]`, 3},
		{row.DecimalType(38, 2), "", `\d{1,36}\.\d\d`, 300},
		{row.DecimalType(4, 2), "f.kind=sequence f.start=1 f.end=2", `[12]\.00`, 2},
		{row.StringType, "f.kind=sequence f.start=1 f.end=2", `"[12]"`, 2},
		{row.StringType, "", `"[0-9a-f]{100}"`, 300},
		{row.Type{Kind: row.KindVarchar, Precision: 3}, "f.var-len=true", `"\w{1,3}"`, 50},
		{row.Type{Kind: row.KindChar, Precision: 2}, "", `"\w\w"`, 50},
		{row.BytesType, "f.length=3", `".{4}"`, 50},
		{row.DateType, "", `"2000-01-01"`, 1},
		{row.Type{Kind: row.KindTime}, "", `"00:00:00"`, 1},
		{row.Type{Kind: row.KindTimestamp}, "f.max-past=1min", `"(1999-12-31 23:59:\d\d|2000-01-01 00:00:00)"`, 30},
		{row.Type{Kind: row.KindArray, Elem: &row.IntType}, "f.length=2 f.element.min=1 f.element.max=2", `\[[12],[12]\]`, 4},
		{row.Type{Kind: row.KindMultiset, Elem: &row.BooleanType}, "", `\{("false":1,"true":2|"false":2,"true":1|"\w+":3)\}`, 4},
		{row.Type{Kind: row.KindMap, Key: &row.IntType, Elem: &row.StringType}, "f.key.min=7 f.key.max=7 f.value.length=1", `\{"7":"\w"\}`, 10},
		{row.Type{Kind: row.KindRow, Fields: []row.Column{{Name: "a", Type: row.IntType}}}, "f.a.null-rate=1", `\{"a":null\}`, 1},
	} {
		_, values := generate(t, c.typ, "number-of-rows=300 "+c.settings, nil)
		want := regexp.MustCompile("^(" + c.want + ")$")
		if i := slices.IndexFunc(values, func(v string) bool { return !want.MatchString(v) }); i >= 0 {
			t.Errorf("%s %s: got %s", c.typ, c.settings, values[i])
		}
		slices.Sort(values)
		if len(slices.Compact(values)) < c.distinct {
			t.Errorf("%s %s: fewer than %d distinct values", c.typ, c.settings, c.distinct)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for _, c := range []struct {
		typ            row.Type
		settings, want string
	}{
		{row.IntType, "rows-per-second=0", "'rows-per-second'"},
		{row.IntType, "f.min=2 f.max=1", "below the min"},
		{row.IntType, "f.length=2", "unknown option"},
		{row.IntType, "f.kind=sequence f.start=1", "'fields.f.end' is required"},
		{row.IntType, "f.kind=sequence f.start=1 f.end=3000000000", "does not fit"},
		{row.IntType, "f.kind=sequence f.start=1 f.end=0", "below the start"},
		{row.DateType, "f.kind=sequence f.start=1 f.end=2", "not DATE"},
		{row.DoubleType, "f.max=Infinity", "finite"},
		{row.Type{Kind: row.KindInt, NotNull: true}, "f.null-rate=0.1", "NOT NULL"},
		{row.Type{Kind: row.KindVarchar, Precision: 3}, "f.length=4", "from 0 to 3"},
		{row.Type{Kind: row.KindArray, Elem: &row.StringType}, "f.length=100000", "limit of 4 MiB"},
	} {
		if _, _, err := open(c.typ, c.settings); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: %v", c.typ, c.settings, err)
		}
	}
}
