package decode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// An event among others that are written alike must read as it does alone, where nothing has been learnt yet.
func FuzzAnEventAmongAlikeOnes(f *testing.F) {
	const layout = `{"id":%s, "a_name_of_some_length": %s,"small":%s}`
	for _, id := range []string{"0", "7", "01", "-3", "12345678", "1234567890123456", "12345678901234567", "99999999999999999999", "1.0", "1.5", "1e3", `"4"`, "null", "", "1 ", "1]"} {
		for _, name := range []string{`""`, `"1234567"`, `"12345678"`, `"é"`, `"a\"b"`, "\"a\tb\"", `"open`, `5`, `null`, `"` + strings.Repeat("x", 200) + `"`} {
			f.Add(fmt.Sprintf(layout, id, name, "127"), uint8(len(id)+len(name)))
		}
	}
	for _, event := range []string{fmt.Sprintf(layout, "1", `"a"`, "128"), fmt.Sprintf(layout, "1", `"a"`, "1") + "x", `{"id":1}`, `{}`, `{"small":1}`,
		`{"id":1, "a_name_of_some_lengtH": "a","small":1}`, `{"id":1, "a_name_of_some_other_": "a"}`, `{"id":1,"id":2}`} {
		f.Add(event, uint8(0))
		f.Add(event, uint8(3))
	}
	d := decode.NewDecoder(table(row.Column{Name: "id", Type: row.Type{Kind: row.KindBigInt, NotNull: true}},
		row.Column{Name: "a_name_of_some_length", Type: row.StringType}, row.Column{Name: "small", Type: row.Type{Kind: row.KindTinyInt}}))
	f.Fuzz(func(t *testing.T, event string, flags uint8) {
		if !strings.HasPrefix(event, "{") || strings.ContainsAny(event, "\r\n") {
			return
		}
		var alone row.Batch
		_, errAlone := d.Decode([]byte(event), asJSON, &alone)
		if errAlone == nil && alone.Len() == 1 && !json.Valid([]byte(event)) {
			t.Fatalf("%q was accepted", event)
		}
		lineEnd := []string{"\n", "\r\n"}[flags&1]
		other, following := fmt.Sprintf(layout, "1", `"text"`, "2")+lineEnd, int(flags&2)
		// Room in the batch, with old values in it, is what quickEvents fills.
		among := row.Batch{Values: make([]row.Value, 0, 300), Weights: make([]int64, 0, 100)}
		for i := range cap(among.Values) {
			among.Values[:i+1][i] = row.Int(99)
		}
		body := []byte(strings.Repeat(other, 3) + event + lineEnd + strings.Repeat(other, following))
		_, err := d.Decode(body[:len(body):len(body)], asJSON, &among)
		if (err == nil) != (errAlone == nil) && (err != nil || json.Valid([]byte(event))) {
			t.Fatalf("%q: %v among others, but %v alone", event, err, errAlone)
		}
		if err == nil && errAlone == nil && (among.Len() != 3+alone.Len()+following ||
			!bytes.Equal(row.AppendValues(nil, alone.Values), row.AppendValues(nil, among.Values[9:9+len(alone.Values)]))) {
			t.Fatalf("%q reads differently among others", event)
		}
		if err == nil && errAlone != nil && following == 0 {
			t.Fatalf("%q was accepted only among others", event)
		}
	})
}
