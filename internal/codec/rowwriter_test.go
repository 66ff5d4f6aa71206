package codec

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

func FuzzRowWriterAgainstTheStandardLibrary(f *testing.F) {
	for size := range 40 {
		for _, odd := range []string{"", `"`, "\n", "é"} {
			for _, at := range []int{0, size / 2, size} {
				f.Add(strings.Repeat("n", size), "abcdefghijklmnopqrstuvwxyz0123456789ABCD"[:at]+odd+strings.Repeat("x", size-at), int64(1)<<size-9)
			}
		}
	}
	f.Fuzz(func(t *testing.T, name, text string, n int64) {
		name, text = strings.ToValidUTF8(name, ""), strings.ToValidUTF8(text, "")
		columns := []row.Column{{Name: "t" + name, Type: row.StringType}, {Name: "n" + name, Type: row.BigIntType}}
		written := NewRowWriter(columns, Style{}).Append(nil, []row.Value{row.String(text), row.Int(n)})
		var members map[string]json.RawMessage
		var gotText string
		var gotNumber int64
		if json.Unmarshal(written, &members) != nil || json.Unmarshal(members["t"+name], &gotText) != nil ||
			json.Unmarshal(members["n"+name], &gotNumber) != nil || gotText != text || gotNumber != n {
			t.Fatalf("%q and %d were written as %s", text, n, written)
		}
	})
}
