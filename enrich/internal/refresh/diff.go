package refresh

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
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
	db      *commit.DB
	table   *catalog.Relation
	changes *change.Set
	scratch *store.Group
	seen    *store.Map // counts the scan's rows, by their key in the table's map
	matched int64      // rows of the table that the scan still has
	deleted int64

	key, encoded []byte
}

func newDiff(db *commit.DB, table *catalog.Relation, changes *change.Set) *diff {
	d := &diff{db: db, table: table, changes: changes, scratch: db.NewGroup()}
	d.restart()
	return d
}

func (d *diff) restart() {
	d.scratch.Discard()
	d.changes.Reset()
	d.changes.At(d.db.Now())
	d.seen, d.matched, d.deleted = d.scratch.NewMap().InOrder(), 0, 0
	d.table.Runtime.Freshness.Scanned.Store(0)
}

func (d *diff) close() { d.scratch.Discard() }

func (d *diff) add(batch *row.Batch) (err error) {
	schema := d.table.Stored
	d.table.Runtime.Freshness.Scanned.Add(int64(batch.Len()))
	d.table.Rows.ReadInOrder(func(held *store.Cursor) {
		for i := range batch.Len() {
			d.key, d.encoded = catalog.EncodeRow(schema, d.key, d.encoded, batch.Row(i))
			_, copies := operator.AddCount(d.seen, d.key, 1)
			if schema.Keyed() && copies > 1 {
				err = ErrRepeatedKey(d.table, batch.Row(i))
				return
			}
			d.compare(held.Get(d.key), copies)
		}
	})
	return err
}

func (d *diff) compare(stored []byte, copies int64) {
	old, count := catalog.StoredRow(d.table, d.key, stored)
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
	d.key = row.AppendKey(d.key[:0], values, d.table.Stored.Key)
	if _, copies := operator.AddCount(d.seen, d.key, 1); copies > 1 {
		return
	}
	d.table.Rows.ReadShared(func(held store.Shared) {
		if old := held.Get(d.key); old != nil {
			d.changes.AddEncoded(changelog.Delete, old)
			d.deleted++
		}
	})
}

// finish adds the deletions of the rows that the scan left out.
func (d *diff) finish(ctx context.Context, version connector.Version) error {
	left := d.table.Runtime.RowCount.Load() - d.matched - d.deleted
	if left == 0 || (version.Partial && version.Gone == nil) {
		return nil
	}
	var rows *store.View
	if err := d.db.ReadState(ctx, d.table.ID, func(*commit.StateTx) { rows = d.table.Rows.View() }); err != nil {
		return err
	}
	defer rows.Close()
	values := make([]row.Value, len(d.table.Stored.Columns))
	rows.Scan(nil, func(key, stored []byte) bool {
		old, count := catalog.StoredRow(d.table, key, stored)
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

// FindGone adds to changes the deletion of each row that events.Keep does not give.
func FindGone(ctx context.Context, db *commit.DB, table *catalog.Relation, events connector.Events, changes *change.Set) error {
	d := newDiff(db, table, changes)
	defer d.close()
	d.seen = d.scratch.NewMap() // keys come in no order
	err := events.Keep(func(rows *row.Batch) {
		for i, weight := range rows.Weights {
			d.key, d.encoded = catalog.EncodeRow(table.Stored, d.key, d.encoded, rows.Row(i))
			if table.Stored.Keyed() {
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

// ErrRepeatedKey refuses a scan in which two rows have one primary key.
func ErrRepeatedKey(table *catalog.Relation, values []row.Value) error {
	schema, advice := table.Stored, "remove one, or declare a key that is unique"
	zone, _ := expr.ParseZone(table.Zone) // it was checked when it was set
	var key []byte
	for _, c := range schema.Key {
		if column := &schema.Columns[c]; table.Link.Traits.Zoned && isShownTwice(&column.Type, values[c], zone) {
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
