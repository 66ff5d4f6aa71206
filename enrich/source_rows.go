package enrich

import (
	"context"
	"fmt"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Some of a source's events depend on the rows that its table has. Nothing else writes that table, so they are
// worked out before any lock is taken.

// fillUnchanged gives the columns that an update left out the values that its key has.
func fillUnchanged(table *relation, events *connector.Events) {
	if len(events.Unchanged) == 0 {
		return
	}
	rows, stored := events.Rows, make([]row.Value, events.Rows.Width)
	keyOf := func(i int) []byte { return row.AppendKey(nil, rows.Row(i), table.schema.Key) }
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
		table.rows.ReadShared(func(held store.Shared) {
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
func rejectUnknown(table *relation, rows *row.Batch, u connector.Unchanged) connector.Rejection {
	var names []string
	outcome := "the row has NULL there"
	for _, c := range u.Columns {
		column := table.schema.Columns[c]
		names = append(names, column.Name)
		if column.Type.NotNull {
			rows.Weights[u.Row], outcome = -1, "the row is left out, since it cannot have NULL there"
		}
	}
	detail := fmt.Sprintf("%s: the change leaves out %s as unchanged, but the table has no earlier value, so %s", u.Place, listed(names), outcome)
	return connector.Rejection{Detail: detail, Input: u.Input}
}

// findGone adds to changes the deletion of each row that events.Keep does not give.
func (e *Engine) findGone(ctx context.Context, table *relation, events connector.Events, changes *change.Set) error {
	d := newDiff(e, table, changes)
	defer d.close()
	d.seen = d.scratch.NewMap() // keys come in no order
	err := events.Keep(func(rows *row.Batch) {
		for i, weight := range rows.Weights {
			d.key, d.encoded = encodeRow(table.schema, d.key, d.encoded, rows.Row(i))
			if table.schema.Keyed() {
				weight = 1
			}
			if weight > 0 || d.seen.Get(d.key) != nil {
				operator.AddCount(d.seen, d.key, weight)
			}
		}
	})
	if err != nil {
		return err
	}
	return d.finish(ctx, connector.Version{})
}

// dropGone deletes the rows that a source no longer has, in one transaction with its position.
func (e *Engine) dropGone(table *relation, events connector.Events) error {
	ctx, t := table.link.ctx, e.newTxn()
	defer t.release()
	changes := t.output(table)
	if err := e.findGone(ctx, table, events, changes); err != nil {
		return err
	}
	for wait := firstRetry; ; wait = min(2*wait, slowestRetry) {
		err := e.awaitLookedUp(ctx, table, 0) // a deletion can make a view insert, and so look up
		if err == nil {
			err = e.space.refusal(e)
		}
		if err == nil {
			break
		}
		e.report(table, "reading", err)
		if !pause(ctx, wait) {
			return ctx.Err()
		}
	}
	redefined := false
	e.gate.Lock()
	seq := e.commit(func() {
		c, source := e.catalog.Load(), fromSource{table.link, events}
		current := c.byID[table.ID]
		redefined = current == nil || current.link != table.link
		if redefined {
			return
		}
		source.recordPosition(e, table)
		source.recordRejected(t, table)
		t.applyNet(table, changes)
		t.saveTableStatus(table)
		t.finish(c, table)
	})
	e.gate.Unlock()
	e.journal.Await(seq)
	if redefined {
		<-ctx.Done()
	}
	return ctx.Err()
}
