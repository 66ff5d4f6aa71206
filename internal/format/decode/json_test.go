package decode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

func TestJSONEvents(t *testing.T) {
	schema := table(column("order_id", row.IntType), column("note", row.StringType))
	schema.Key = []int{0}
	check(t, schema, JSON, []example{
		{"", "", ""},
		{"", "\xEF\xBB\xBF [ ] ", ""},
		{"", "{\n \"orderId\" : \"42\"\n}{\"ORDER ID\":2,\"x\":[{}],\"x\":1}", "(42, NULL) (2, NULL) ignored:x"},
		{"", `[{"order_id":1,"note":{"a": [1]}}][{"order_id":2.0,"note":1.50}]`, `(1, {"a": [1]}) (2, 1.50)`},
		{"", `{"orderId":1,"order_id":2}{"order_id":3,"orderId":4}`, "(2, NULL) (3, NULL)"},
		{"", `{"order\u005fid":1,"note":"\ud83d\ude00\n"}`, "(1, 😀\n)"},
		{"keys", `{"order_id":1,"note":"a"}`, "(1, NULL)"},
		{"", "{\"order_id\":1}\n\n{\"order_id\":4.5}", "!line 3: field order_id: \"4.5\" is not a whole number"},
		{"", `[{"order_id":1},{"note":"a"}]`, "!line 2: field order_id: a value is required"},
		{"", `{"order_id":2147483648,"note":"long enough to read quickly"}`, "!out of range"},
		{"", `{"id":1}`, "!none of the table's fields"},
		{"", "{\"order_id\":1,\"x\":\"\xC3\"}", "!?charset="},
		{"", `{"order_id":1,"x":` + strings.Repeat("[", 1e5), "!nested more than"},
		{"skip", `[{"order_id":1},{"order_id":}]`, "!line 2: invalid JSON"},
		{"skip", `[{"order_id":1},]`, "!invalid JSON"},
		{"skip", `[7,{"order_id":1}]`, "(1, NULL) rejected:1:"},
		{"skip", "{\"order_id\":1,\"note\":\n{\"order_id\":2}\n[INFO] x\n{\"order_id\":4} x\n{\"order_id\":5,\n{\"order_id\":6}\n{\"ord",
			"(2, NULL) (6, NULL) rejected:1: rejected:3: rejected:4: rejected:5: rejected:7:"},
		{"skip", "{\n  \"note\": oops,\n  \"x\":\n  {\"order_id\": 9}\n}\n{\"order_id\":2}", "(2, NULL) rejected:1:"},
	})
}

func TestDatesInJSON(t *testing.T) {
	check(t, table(column("d", row.DateType)), JSON, []example{
		{"", `{"d":"31 Jan 2024"}{"d":"31.01.2024"}{"d":1706688000123}`, "(2024-01-31) (2024-01-31) (2024-01-31)"},
		{"", `{"d":"03/04/2024"}`, "!?date_order=dmy"},
		{"date_order=mdy", `{"d":"03/04/2024"}`, "(2024-03-04)"},
	})
}

var nestedSchema = table(
	column("items", row.Type{Kind: row.KindArray, Elem: &row.Type{Kind: row.KindRow, Fields: []row.Column{
		column("sku", row.Type{Kind: row.KindVarchar, NotNull: true}), column("sizes", row.Type{Kind: row.KindArray, Elem: &row.IntType}),
	}}}),
	column("m", row.Type{Kind: row.KindMap, Key: &row.IntType, Elem: &row.BooleanType}),
	column("bag", row.Type{Kind: row.KindMultiset, Elem: &row.StringType}),
)

func TestNestedJSON(t *testing.T) {
	check(t, nestedSchema, JSON, []example{
		{"", `{"items":[{"sizes":[1,null,3,4,5,6,7,8,9],"SKU":"a","x":1},null]}`, "([(a, [1, NULL, 3, 4, 5, 6, 7, 8, 9]), NULL], NULL, NULL) ignored:items.x"},
		{"", `{"m":{"10":true,"9":true,"10":false},"bag":{"b":2,"a":1},"items":[]}`, "([], {9=TRUE, 10=FALSE}, {a=1, b=2})"},
		{"", `{"items":[{"sku":"a"},{}]}`, "!field items[2].sku: "},
		{"", `{"m":{"x":true}}`, "!field m.x: "},
		{"", `{"bag":{"a":0}}`, "!at least 1"},
		{"", `{"items":{"sku":"a"}}`, "!an object cannot be read as ARRAY"},
	})
	check(t, nestedSchema, CSV, []example{{"", "m,items\n\"{\"\"1\"\":true}\",\"[{\"\"sku\"\":1,\"\"sizes\"\":[2]}]\"", "([(1, [2])], {1=TRUE}, NULL)"}})
}

var orders = table(column("order_id", row.BigIntType), column("user_id", row.IntType), column("amount", row.DecimalType(10, 2)),
	column("product", row.StringType), column("created_at", timestampType), column("d", row.DoubleType))

// standardEvent reads one event of orders with encoding/json. It is unsure where the two differ by design.
func standardEvent(text []byte) (values []row.Value, good, sure bool) {
	if !json.Valid(text) || !utf8.Valid(text) {
		return nil, false, true
	}
	stream, seen := json.NewDecoder(bytes.NewReader(text)), map[int]bool{}
	_, _ = stream.Token()
	values = make([]row.Value, len(orders.Columns))
	for stream.More() {
		var raw json.RawMessage
		name, _ := stream.Token()
		_ = stream.Decode(&raw)
		for i, c := range orders.Columns {
			if decode.LooseName(c.Name) != decode.LooseName(name.(string)) {
				continue
			} else if seen[i] {
				return nil, false, false
			}
			seen[i] = true
			spelled := string(raw)
			var err error
			_ = json.Unmarshal(raw, &spelled)
			if string(raw) != "null" {
				if _, date := decode.SplitDate(spelled); date && raw[0] == '"' && c.Type.Kind.IsTimestamp() {
					return nil, false, false
				}
				if values[i], err = codec.Parse(&c.Type, spelled); err != nil {
					return nil, false, true
				}
			}
		}
	}
	return values, len(seen) > 0, true
}

// The second event is read with what the first has taught.
func FuzzJSONAgainstStandardLibrary(f *testing.F) {
	const first = `{"order_id":1234567890123,"user_id": 7,"amount":12.5,"product":"a","created_at":1706688000123,"x":1,"d":0.25}` + "\n"
	for _, seed := range []string{first[1:], `"product":"é\u00e9\"","amount":-1e2,"x":{"a":[true,null]}}`, `"order_id":01,"d":1.,"x":1234567}`, `"order_id":1,}`} {
		f.Add(seed)
	}
	d := decode.NewDecoder(orders)
	f.Fuzz(func(t *testing.T, rest string) {
		event := "{" + rest
		var batch row.Batch
		_, err := d.Decode([]byte(first+event+strings.Repeat(" ", len(rest)%2*20)), asJSON, &batch)
		want, good, sure := standardEvent([]byte(event))
		switch {
		case !sure || batch.Len() > 2:
		case err != nil && (strings.Contains(err.Error(), "surrogate") || strings.Contains(err.Error(), "nested more")):
		case good != (err == nil):
			t.Errorf("%q: got %v, want good=%v", event, err, good)
		case good && !bytes.Equal(row.AppendValues(nil, want), row.AppendValues(nil, batch.Row(1))):
			t.Errorf("%q: got %v", event, render(orders, &batch)[1])
		}
	})
}

func FuzzAnyInput(f *testing.F) {
	for _, seed := range []string{`[{"items":[{"sku":"a","sizes":[1]}],"m":{"1":true}}]`, "{\n \"bag\":{\"a\":1}\n}",
		"sep=;\ntitle\nprice;day;items\n1.234,5;03/04/2024 1:00 PM;\"a;1\"\n", "\xFF\xFEo\x00k\x00\n\x00"} {
		f.Add([]byte(seed), uint8(0))
		f.Add([]byte(seed), uint8(3))
	}
	schema := table(append(sales.Columns[:len(sales.Columns):len(sales.Columns)], nestedSchema.Columns...)...)
	d, w := decode.NewDecoder(schema), codec.NewRowWriter(schema.Columns, codec.Style{})
	f.Fuzz(func(t *testing.T, body []byte, flags uint8) {
		o := decode.Settings{NewParser: []syntax{JSON, CSV}[flags&1], SkipBad: flags&2 != 0, Comments: flags&4 != 0, RequireFields: flags&8 != 0, Escape: `\`[:flags>>4&1]}
		writable := func(b *row.Batch) error {
			for i := range b.Len() {
				if out := w.Append(nil, b.Row(i)); !json.Valid(out) {
					t.Errorf("%q gave %s", body, out)
				}
			}
			return nil
		}
		batch, before := new(row.Batch), string(body)
		_, _ = d.Decode(body, o, batch)
		if string(body) != before {
			t.Errorf("%q was changed", before)
		}
		_ = writable(batch)
		_, _ = d.Stream(bytes.NewReader(body), o, writable)
	})
}

func orderEvents(count int, shuffled bool) (body []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		fields := []string{fmt.Sprint(`"order_id":`, 100_000_000+i), fmt.Sprint(`"user_id":`, random.IntN(100_000)),
			fmt.Sprintf(`"amount":%.2f`, random.Float64()*500), `"product":"mechanical keyboard"`, fmt.Sprint(`"created_at":`, 1706688000123+i)}
		if shuffled {
			random.Shuffle(len(fields), func(a, b int) { fields[a], fields[b] = fields[b], fields[a] })
		}
		body = fmt.Appendf(body, "{%s}\n", strings.Join(fields, ","))
	}
	return body
}

func TestJSONEventsDoNotAllocate(t *testing.T) {
	d, batch := decode.NewDecoder(orders), new(row.Batch)
	body := append(orderEvents(1000, true), strings.Repeat(`{"userId":"-7", "amount":"1e2", "created_at":"2024-01-31T08:00:00Z", "product":"é"}`, 100)...)
	n := testing.AllocsPerRun(50, func() {
		batch.Truncate(0)
		if _, err := d.Decode(body, asJSON, batch); err != nil {
			t.Fatal(err)
		}
	})
	// One is the parser, and the race detector empties pools now and then.
	if n > 2 {
		t.Errorf("%v allocations for %d events", n, batch.Len())
	}
}

func BenchmarkJSON(b *testing.B) {
	const count = 1000
	for name, body := range map[string][]byte{
		"alike": orderEvents(count, false), "shuffled": orderEvents(count, true),
		"spaced": bytes.ReplaceAll(orderEvents(count, false), []byte(`":`), []byte(`" :  `)),
	} {
		b.Run(name, func(b *testing.B) {
			d, batch := decode.NewDecoder(orders), new(row.Batch)
			for b.Loop() {
				batch.Truncate(0)
				if _, err := d.Decode(body, asJSON, batch); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/event")
		})
	}
}

func TestNestedValuesGoInTheRoomThatIsLent(t *testing.T) {
	inner := row.Type{Kind: row.KindRow, Fields: []row.Column{{Name: "text", Type: row.StringType}}}
	d := decode.NewDecoder(table(row.Column{Name: "inner", Type: inner}))
	events := func(letter string) []byte {
		return []byte(strings.Repeat(`{"inner":{"text":"`+strings.Repeat(letter, 200)+`"}}`+"\n", 1000))
	}
	lending, body, lent, kept := asJSON, events("a"), new(row.Batch), new(row.Batch)
	lending.Room = new([]byte)
	read := func(body []byte, s decode.Settings, into *row.Batch) {
		into.Truncate(0)
		if _, err := d.Decode(body, s, into); err != nil {
			t.Fatal(err)
		}
	}
	if n := testing.AllocsPerRun(20, func() { read(body, lending, lent) }); n > 4 {
		t.Errorf("%v allocations for %d events", n, lent.Len())
	}
	// A call that is lent nothing must not go on in the room of an earlier one.
	read(events("b"), asJSON, kept)
	clear((*lending.Room)[:cap(*lending.Room)])
	if want := row.List(row.String(strings.Repeat("b", 200))); !kept.Row(0)[0].Same(want) {
		t.Errorf("a value has become %q", kept.Row(0)[0].Bytes())
	}
}
