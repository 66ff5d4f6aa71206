package registry

import (
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/row"
)

type settings = map[string]string

func newEncoder(prefix string, values settings, types ...row.Type) (format.Encoder, error) {
	options := connector.NewOptions(values)
	place := map[string]format.Place{"key.": format.InKey, "": format.InValue}[prefix]
	output := ByOption(options, prefix+"format", Any, nil).ReadOutput(options, prefix, place)
	if _, err := options.Check(); err != nil {
		return nil, err
	}
	columns := make([]row.Column, len(types))
	for i, t := range types {
		columns[i] = row.Column{Name: string(rune('a' + i)), Type: t}
	}
	return output.NewEncoder(columns)
}

func TestEnvelopes(t *testing.T) {
	old, updated := []row.Value{row.Null}, []row.Value{row.Int(7)}
	debezium, canal, own := settings{"format": "debezium-json"}, settings{"format": "canal-json"}, settings{"format": "changelog-json"}
	for _, c := range []struct {
		options settings
		op      changelog.Op
		before  []row.Value
		want    string
	}{
		{debezium, changelog.Insert, nil, `{"before":null,"after":{"a":7},"op":"c"}`},
		{debezium, changelog.UpdateAfter, old, `{"before":{"a":null},"after":{"a":7},"op":"u"}`},
		{debezium, changelog.Delete, nil, `{"before":{"a":7},"after":null,"op":"d"}`},
		{canal, changelog.Insert, nil, `{"data":[{"a":7}],"type":"INSERT"}`},
		{canal, changelog.UpdateAfter, old, `{"data":[{"a":7}],"old":[{"a":null}],"type":"UPDATE"}`},
		{settings{"format": "canal-json", "canal-json.database": "shop", "canal-json.table": `a"b`}, changelog.Delete, nil,
			`{"data":[{"a":7}],"type":"DELETE","database":"shop","table":"a\"b"}`},
		{own, changelog.UpdateBefore, nil, `{"op":"-U","row":{"a":7}}`},
		{own, changelog.Insert, nil, `{"op":"+I","row":{"a":7}}`},
	} {
		encode, err := newEncoder("", c.options, row.IntType)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := encode(nil, c.op, c.before, updated); err != nil || string(got) != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

type sample struct {
	types  []row.Type
	values []row.Value
}

var (
	instant  = row.Time(time.Date(2024, 1, 31, 8, 0, 0, 120e6, time.UTC))
	decimals = sample{
		[]row.Type{row.DecimalType(10, 2), row.DecimalType(20, 0), row.DecimalType(12, 10), row.DecimalType(10, 2),
			row.DecimalType(10, 2), row.DecimalType(12, 10), row.DecimalType(10, 2), row.DecimalType(10, 2)},
		[]row.Value{row.Int(1250), row.Int(1200), row.Int(270), row.Int(0), row.Int(-1000), row.Int(10000), row.Int(10100), row.Null},
	}
	texts = sample{
		[]row.Type{row.StringType, row.StringType, row.StringType, row.StringType, row.StringType, row.StringType, row.StringType,
			row.StringType, row.StringType},
		[]row.Value{row.String("Oslo"), row.String("New York"), row.String(`a"b'c`), row.String(""), row.Null,
			row.String("abcdefghijklmnopqrstuvwxy"), row.String(`a\b`), row.String("é😀"), row.String("x\ny")},
	}
	times = sample{
		[]row.Type{{Kind: row.KindTimestamp, Precision: 3}, {Kind: row.KindTimestampLTZ, Precision: 3}},
		[]row.Value{instant, instant},
	}
	scalars = sample{
		[]row.Type{row.DateType, {Kind: row.KindTime}, row.BooleanType, row.DoubleType, row.BytesType, row.IntType},
		[]row.Value{row.Int(19753), row.Int(int64(8 * time.Hour)), row.Bool(true), row.Float(1e10), row.Bytes([]byte{1, 2, 255, 4}), row.Int(-5)},
	}
	nested = sample{
		[]row.Type{{Kind: row.KindArray, Elem: &row.StringType},
			{Kind: row.KindRow, Fields: []row.Column{{Name: "x", Type: row.IntType}, {Name: "y", Type: row.StringType}}}},
		[]row.Value{row.List(row.String("a b"), row.Null, row.String("c")), row.List(row.Int(1), row.String("z"))},
	}
)

// The spellings in keys are those of Flink 2.1's serializers.
func TestRowsAreSpelledAsFlinkDoes(t *testing.T) {
	json, csv := settings{"key.format": "json"}, settings{"key.format": "csv"}
	pipes := settings{"key.format": "csv", "key.csv.field-delimiter": "|", "key.csv.null-literal": "n/a",
		"key.csv.escape-character": `\`, "key.csv.quote-character": "'"}
	plain := `{"a":12.50,"b":1200,"c":0.0000000270,"d":0.00,"e":-10.00,"f":0.0000010000,"g":101.00,"h":null}`
	for _, c := range []struct {
		prefix  string
		options settings
		sample
		want string
	}{
		{"key.", json, decimals, `{"a":12.5,"b":1.2E+3,"c":2.7E-8,"d":0,"e":-1E+1,"f":0.000001,"g":101,"h":null}`},
		{"key.", settings{"key.format": "json", "key.json.encode.decimal-as-plain-number": "true"}, decimals, plain},
		{"", settings{"format": "json"}, decimals, plain},
		{"key.", json, times, `{"a":"2024-01-31 08:00:00.12","b":"2024-01-31 08:00:00.12Z"}`},
		{"", settings{"format": "json", "json.timestamp-format.standard": "ISO-8601"}, times,
			`{"a":"2024-01-31T08:00:00.12","b":"2024-01-31T08:00:00.12Z"}`},
		{"", settings{"format": "changelog-json"}, times, `{"op":"+I","row":{"a":"2024-01-31 08:00:00.120","b":"2024-01-31T08:00:00.120Z"}}`},
		{"key.", csv, decimals, `12.5,1.2E+3,2.7E-8,0,-1E+1,0.000001,101,`},
		{"key.", csv, texts, `Oslo,"New York","a""b'c",,,"abcdefghijklmnopqrstuvwxy","a\b",é😀,"x` + "\ny\""},
		{"key.", pipes, texts, `'Oslo'|'New York'|'a"b''c'||n/a|'abcdefghijklmnopqrstuvwxy'|'a\\b'|é😀|'x` + "\ny'"},
		{"key.", settings{"key.format": "csv", "key.csv.field-delimiter": `\t`}, times, "\"2024-01-31 08:00:00.12\"\t\"2024-01-31 08:00:00.12Z\""},
		{"key.", csv, scalars, `2024-01-31,08:00:00,true,1.0E10,AQL/BA==,-5`},
		{"key.", pipes, scalars, `'2024-01-31'|'08:00:00'|true|1.0E10|'AQL/BA=='|-5`},
		{"key.", csv, nested, `"a b;;c",1;z`},
	} {
		encode, err := newEncoder(c.prefix, c.options, c.types...)
		if err != nil {
			t.Fatal(err)
		}
		record, err := encode(nil, changelog.Insert, nil, c.values)
		if err != nil || string(record) != c.want {
			t.Errorf("%v:\ngot  %s\nwant %s", c.options, record, c.want)
		}
		if n := testing.AllocsPerRun(10, func() { record, _ = encode(record[:0], changelog.Insert, nil, c.values) }); n > 0 {
			t.Errorf("%s took %v allocations", c.want, n)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, options := range map[string]settings{
		"'format' is required":           {},
		"must be one of json, csv":       {"format": "avro"},
		"must be one character":          {"format": "csv", "csv.field-delimiter": "||"},
		"must differ from the quote":     {"format": "csv", "csv.field-delimiter": `"`},
		"would shift the columns":        {"format": "csv", "csv.disable-quote-character": "true"},
		"csv cannot hold column `a`":     {"format": "csv"},
		"writes no schema":               {"format": "debezium-json", "debezium-json.schema-include": "true"},
		"writes every field":             {"format": "json", "json.encode.ignore-null-fields": "true"},
		"unknown option 'csv.null-liter": {"format": "json", "csv.null-literal": "-"},
	} {
		_, err := newEncoder("", options, row.Type{Kind: row.KindMap, Key: &row.StringType, Elem: &row.IntType})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", options, err, want)
		}
	}
}
