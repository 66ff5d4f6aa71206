package enrich

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/change"
	"github.com/joinery/joinery/enrich/internal/operator"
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
	d.seen, d.matched = d.scratch.NewMap(), 0
}

func (d *diff) close() { d.scratch.Discard() }

// encodeRow returns a row and its key in a table's map.
func encodeRow(schema *row.Schema, key, encoded []byte, values []row.Value) (_, _ []byte) {
	if encoded = row.AppendRow(encoded[:0], values); !schema.Keyed() {
		return append(key[:0], encoded...), encoded
	}
	return row.AppendKey(key[:0], values, schema.Key), encoded
}

func errRepeatedKey(schema *row.Schema, values []row.Value) error {
	var key []byte
	for _, c := range schema.Key {
		key = codec.AppendJSON(append(key, ", "+schema.Columns[c].Name+" = "...), &schema.Columns[c].Type, values[c], codec.Style{})
	}
	return problem.New(problem.SourceFailed, "two rows have the primary key %s; remove one, or declare a key that is unique", operator.Clip(string(key[2:])))
}

func (d *diff) add(batch *row.Batch) (err error) {
	schema := d.table.schema
	d.table.rows.ReadShared(func(held store.Shared) {
		for i := range batch.Len() {
			d.key, d.encoded = encodeRow(schema, d.key, d.encoded, batch.Row(i))
			_, copies := operator.AddCount(d.seen, d.key, 1)
			if schema.Keyed() && copies > 1 {
				err = errRepeatedKey(schema, batch.Row(i))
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
	if d.matched++; !bytes.Equal(old, d.encoded) {
		d.changes.AddEncoded(changelog.UpdateBefore, old)
		d.changes.AddEncoded(changelog.UpdateAfter, d.encoded)
	}
}

// missing counts the table's rows that the scan did not have.
func (d *diff) missing() int64 { return d.table.shared.rowCount.Load() - d.matched }

// finish adds the deletions.
func (d *diff) finish(ctx context.Context) error {
	left := d.missing()
	if left == 0 {
		return nil
	}
	var rows *store.View
	d.engine.commit(func() { rows = d.table.rows.View() })
	defer rows.Close()
	rows.Scan(nil, func(key, stored []byte) bool {
		old, count := storedRow(d.table, key, stored)
		copies, _ := binary.Varint(d.seen.Get(key))
		for range count - copies {
			d.changes.AddEncoded(changelog.Delete, old)
			left--
		}
		return left > 0 && ctx.Err() == nil
	})
	return ctx.Err()
}

// load fills a new dimension's map, which no other goroutine can see yet.
func (d *draft) load(table *relation) error {
	var key, encoded []byte
	restart := func() {
		if table.rows != nil {
			d.group.Drop(table.rows)
		}
		table.rows = d.group.NewMap().Share()
		table.RowsMap = table.rows.ID()
		table.shared.rowCount.Store(0)
	}
	restart()
	ctx, stop := context.WithCancel(d.ctx)
	defer stop()
	scan := connector.Scan{Schema: table.schema, Reason: connector.FirstLoad, Restart: restart}
	version, err := table.link.Dimension.Scan(ctx, scan, func(batch *row.Batch) error {
		if d.dry { // a check reads just enough to know that it can
			stop()
			return ctx.Err()
		}
		for i := range batch.Len() {
			if key, encoded = encodeRow(table.schema, key, encoded, batch.Row(i)); !table.schema.Keyed() {
				operator.AddCount(table.rows, key, 1)
			} else if entry := table.rows.Entry(key); entry.Value() == nil {
				entry.Put(encoded)
			} else {
				return errRepeatedKey(table.schema, batch.Row(i))
			}
		}
		table.shared.rowCount.Add(int64(batch.Len()))
		return d.engine.space.refusal(d.engine)
	})
	if d.dry && ctx.Err() != nil {
		return d.ctx.Err()
	}
	if err != nil {
		return err
	}
	table.shared.freshness.scans.Add(1)
	table.shared.freshness.saved = time.Now()
	table.shared.freshness.version.Store(&connector.Version{AsOf: version.AsOf, Tier: version.Tier})
	if version.Settle != nil {
		d.settles = append(d.settles, version.Settle)
	}
	return nil
}
