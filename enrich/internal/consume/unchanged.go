package consume

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// FillUnchanged gives the columns that an update left out the values that its key has. Only the source writes to its
// table, so this needs no lock.
func FillUnchanged(table *catalog.Relation, events *connector.Events) {
	if len(events.Unchanged) == 0 {
		return
	}
	rows, stored := events.Rows, make([]row.Value, events.Rows.Width)
	keyOf := func(i int) []byte { return row.AppendKey(nil, rows.Row(i), table.Stored.Key) }
	// latest holds the last of the first seen rows for each key.
	latest, seen := map[string]int{}, 0
	previous := func(i int) (values []row.Value) {
		for ; seen < i; seen++ {
			latest[string(keyOf(seen))] = seen
		}
		key := keyOf(i)
		if last, ok := latest[string(key)]; ok {
			if rows.Weights[last] < 0 {
				return nil
			}
			return rows.Row(last)
		}
		table.Rows.ReadShared(func(held store.Shared) {
			if encoded := held.Get(key); encoded != nil {
				row.DecodeRow(stored, encoded)
				values = stored
			}
		})
		return values
	}
	events.Rejected = slices.Clip(events.Rejected)
	for _, u := range events.Unchanged {
		old := previous(u.From)
		if old == nil {
			events.Rejected = append(events.Rejected, rejectUnknown(table, rows, u))
			continue
		}
		for _, c := range u.Columns {
			rows.Row(u.Row)[c] = old[c]
		}
	}
}

// rejectUnknown reports values that the table never had. They stay NULL or, if they may not be, the row is left out.
func rejectUnknown(table *catalog.Relation, rows *row.Batch, u connector.Unchanged) connector.Rejection {
	var names []string
	outcome := "the row has NULL there"
	for _, c := range u.Columns {
		column := table.Stored.Columns[c]
		names = append(names, column.Name)
		if column.Type.NotNull {
			rows.Weights[u.Row], outcome = -1, "the row is left out, since it cannot have NULL there"
		}
	}
	detail := fmt.Sprintf("%s: the change leaves out %s as unchanged, but the table has no earlier value, so %s", u.Place, catalog.Listed(names), outcome)
	return connector.Rejection{Detail: detail, Input: u.Input}
}
