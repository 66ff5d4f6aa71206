package redis

import (
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

func TestValuesAreReadAsEventsAre(t *testing.T) {
	server := filledRedis(t,
		[]any{"HSET", "hash:1", "seen", "1735689600", "_ref", "x", "T", "x", "attributes", "[]"},
		[]any{"SET", "json:1", `{"seen": 1735689600, "_ref": "x", "T": "x", "attributes": []}`},
		[]any{"HSET", "hash:2", "other", "x"}, []any{"SET", "json:2", "[]"},
		[]any{"HSET", "hash:3", "seen", "45376"}, []any{"SET", "json:3", `{"seen": 45376}`},
	)
	schema := row.Schema{Key: []int{0}, Columns: []row.Column{
		{Name: "id", Type: row.IntType}, {Name: "seen", Type: row.DateType}, {Name: "ref", Type: row.IntType}, {Name: "t", Type: row.IntType},
		{Name: "attributes", Type: row.Type{Kind: row.KindMap, Key: &row.StringType, Elem: &row.StringType}},
	}}
	for _, dataType := range []string{"hash", "json"} {
		rows, err := lookUp(t, server.URL, dataType, schema, idKey(1), idKey(2))
		if err != nil || !slices.Equal(rows, []string{"[1, 2025-01-01, null, null, {}]", "[2, null, null, null, null]"}) {
			t.Errorf("%s: got %q (%v)", dataType, rows, err)
		}
		if _, err = lookUp(t, server.URL, dataType, schema, idKey(3)); err == nil || !strings.Contains(err.Error(), "'epoch-unit' = 'ms'") {
			t.Errorf("%s: error = %v", dataType, err)
		}
	}
}
