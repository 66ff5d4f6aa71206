package cdc

import (
	"context"
	"slices"

	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/lookup"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

// storedAmong leaves out the METADATA columns.
func storedAmong(t *table.Source, schema *row.Schema, columns []int) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return t.IsMetadata(schema.Columns[i].Name) })
}

// readKeys emits the rows of the keys that are due, and returns their fingerprints under their own keys,
// which a collation may let differ from those asked for.
func readKeys(ctx context.Context, conn *mysqlconn.Conn, k *tracker, work backlog, emit func(*row.Batch) error) (map[string]fingerprint, error) {
	stored := storedAmong(k.table, k.schema, work.key)
	found, by := make(map[string]fingerprint, len(work.due)), partial.NewMatcher(k.schema, stored)
	one := &row.Batch{}
	var key, scratch []byte
	for layout, keys := range work.keysByShard(k.schema, stored) {
		q, err := lookup.NewQuery(layout.source, by, keys, func(_ int, values []row.Value) error {
			key = row.AppendKey(key[:0], values, work.key)
			found[string(key)], scratch = layout.fingerprint(scratch, values)
			one.Reset(len(values))
			one.Append(values, 1)
			return emit(one)
		})
		if err == nil {
			err = q.Run(ctx, conn, layout.sources)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// keysByShard gives the stored columns of each key, under the shards that may hold its row. A key that does not
// name its shard may have moved to any.
func (b backlog) keysByShard(schema *row.Schema, stored []int) map[*logLayout][][]byte {
	keys, values := map[*logLayout][][]byte{}, make([]row.Value, len(schema.Columns))
	for key := range b.due {
		table.DecodeKey(values, b.key, key)
		encoded := row.AppendKey(nil, values, stored)
		for _, layout := range b.layouts {
			elsewhere := slices.ContainsFunc(b.key, func(i int) bool {
				fixed := layout.columns[i].fixed
				return !fixed.IsNull() && fixed.Text() != values[i].Text()
			})
			if !elsewhere {
				keys[layout] = append(keys[layout], encoded)
			}
		}
	}
	return keys
}
