package enrich

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A diff compares a scan, as it streams, with the table. Nothing else writes the table meanwhile.
type diff struct {
	engine  *Engine
	table   *relation
	changes *change.Set
	scratch *store.Group
	seen    *store.Map // counts the scan's rows, by their key in the table's map
	matched int64      // rows of the table that the scan still has
	deleted int64

	key, encoded []byte
}

func newDiff(e *Engine, table *relation, changes *change.Set) *diff {
	d := &diff{engine: e, table: table, changes: changes, scratch: e.store.NewGroup()}
	d.restart()
	return d
}

func (d *diff) restart() {
	d.scratch.Discard()
	d.changes.Reset()
	d.changes.At(d.engine.now())
	d.seen, d.matched, d.deleted = d.scratch.NewMap().InOrder(), 0, 0
	d.table.shared.freshness.scanned.Store(0)
}

func (d *diff) close() { d.scratch.Discard() }

// encodeRow returns a row and its key in a table's map.
func encodeRow(schema *row.Schema, key, encoded []byte, values []row.Value) (_, _ []byte) {
	encoded = row.AppendRow(encoded[:0], values)
	if !schema.Keyed() {
		return append(key[:0], encoded...), encoded
	}
	return row.AppendKey(key[:0], values, schema.Key), encoded
}

func errRepeatedKey(table *relation, values []row.Value) error {
	schema, advice := table.schema, "remove one, or declare a key that is unique"
	zone, _ := expr.ParseZone(table.Zone) // it was checked when it was set
	var key []byte
	for _, c := range schema.Key {
		if column := &schema.Columns[c]; table.link.traits.Zoned && isShownTwice(&column.Type, values[c], zone) {
			advice = fmt.Sprintf("the clocks of %s go back then and show that time twice, so if the source holds instants, "+
				"declare %s as TIMESTAMP_LTZ", zone, column.Name)
		}
		key = codec.AppendJSON(append(key, ", "+schema.Columns[c].Name+" = "...), &schema.Columns[c].Type, values[c], codec.Style{})
	}
	return problem.New(problem.SourceFailed, "two rows have the primary key %s; %s", operator.Clip(string(key[2:])), advice)
}

// isShownTwice reports whether a value is a wall-clock time that a zone repeats. A nil zone is UTC.
func isShownTwice(t *row.Type, v row.Value, zone *time.Location) bool {
	if zone == nil || v.IsNull() || t.Kind == row.KindTimestampLTZ {
		return false
	}
	parsed, err := codec.ParseTimestamp(string(codec.AppendText(nil, t, v)), 0)
	if err != nil {
		return false
	}
	first, last, _ := codec.InZone(parsed.Time(), zone)
	return !first.Equal(last)
}

func (d *diff) add(batch *row.Batch) (err error) {
	schema := d.table.schema
	d.table.shared.freshness.scanned.Add(int64(batch.Len()))
	d.table.rows.ReadInOrder(func(held *store.Cursor) {
		for i := range batch.Len() {
			d.key, d.encoded = encodeRow(schema, d.key, d.encoded, batch.Row(i))
			_, copies := operator.AddCount(d.seen, d.key, 1)
			if schema.Keyed() && copies > 1 {
				err = errRepeatedKey(d.table, batch.Row(i))
				return
			}
			d.compare(held.Get(d.key), copies)
		}
	})
	return err
}

func (d *diff) compare(stored []byte, copies int64) {
	old, count := storedRow(d.table, d.key, stored)
	if stored == nil || copies > count {
		d.changes.AddEncoded(changelog.Insert, d.encoded)
		return
	}
	d.matched++
	if !bytes.Equal(old, d.encoded) {
		d.changes.AddEncoded(changelog.UpdateBefore, old)
		d.changes.AddEncoded(changelog.UpdateAfter, d.encoded)
	}
}

// remove deletes a row that a partial scan has found to be gone.
func (d *diff) remove(values []row.Value) {
	d.key = row.AppendKey(d.key[:0], values, d.table.schema.Key)
	if _, copies := operator.AddCount(d.seen, d.key, 1); copies > 1 {
		return
	}
	d.table.rows.ReadShared(func(held store.Shared) {
		if old := held.Get(d.key); old != nil {
			d.changes.AddEncoded(changelog.Delete, old)
			d.deleted++
		}
	})
}

// finish adds the deletions of the rows that the scan left out.
func (d *diff) finish(ctx context.Context, version connector.Version) error {
	left := d.table.shared.rowCount.Load() - d.matched - d.deleted
	if left == 0 || (version.Partial && version.Gone == nil) {
		return nil
	}
	var rows *store.View
	d.engine.commit(func() { rows = d.table.rows.View() })
	defer rows.Close()
	values := make([]row.Value, len(d.table.schema.Columns))
	rows.Scan(nil, func(key, stored []byte) bool {
		old, count := storedRow(d.table, key, stored)
		if version.Partial {
			row.DecodeRow(values, old)
			if !version.Gone(values) {
				return true
			}
		}
		copies, _ := binary.Varint(d.seen.Get(key))
		for range count - copies {
			d.changes.AddEncoded(changelog.Delete, old)
			left, d.deleted = left-1, d.deleted+1
		}
		return left > 0 && ctx.Err() == nil
	})
	return ctx.Err()
}
