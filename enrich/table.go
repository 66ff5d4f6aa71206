package enrich

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// A table's map holds each row under its key or, where there is none, each distinct row with its count.

// upsert writes rows to a pushed table, or deletes their keys, and adds the net changes to the transaction.
func (t *txn) upsert(table *relation, rows *row.Batch, removeAll bool) {
	key, before := table.schema.Key, t.Batch(rows.Width)
	before.Add(-1)
	t.netter.Begin(key)
	versioned := table.Watermark != nil
	t.versions.Reset(rows.Width)
	for i := range rows.Len() {
		t.key, t.row = row.AppendKey(t.key[:0], rows.Row(i), key), row.AppendRow(t.row[:0], rows.Row(i))
		entry := table.rows.Entry(t.key)
		old, remove := entry.Value(), removeAll || rows.Weights[i] < 0
		if (remove && old == nil) || (!remove && bytes.Equal(old, t.row)) {
			continue
		}
		if remove {
			entry.Delete()
		} else {
			entry.Put(t.row)
			t.netter.Add(rows.Row(i), 1)
			table.shared.rowCount.Add(1)
		}
		if old != nil {
			row.DecodeRow(before.Values, old)
			t.netter.Add(before.Values, -1)
			table.shared.rowCount.Add(-1)
		}
		if versioned && remove {
			t.versions.Append(before.Values, -1)
		} else if versioned {
			t.versions.Append(rows.Row(i), 1)
		}
	}
	if t.versions.Len() > 0 {
		t.Posted.Relation, t.Posted.Rows = table.ID, &t.versions
	}
	t.Release(before)
	t.netter.Finish(t.output(table))
}

const unmatchedRetraction = "a delete or an update names an old row that equals none of the table's, so no row is taken away; " +
	"declare the table's PRIMARY KEY, so that rows are found by that"

// addCopies writes weighted rows to a table with no key. A retraction of a row that is not there is a failure.
func (t *txn) addCopies(table *relation, rows *row.Batch, failures *failureList) {
	var writer *codec.RowWriter
	t.netter.Begin(nil)
	for i, weight := range rows.Weights {
		t.row = row.AppendRow(t.row[:0], rows.Row(i))
		if weight < 0 && table.rows.Get(t.row) == nil {
			if writer == nil {
				writer = codec.NewRowWriter(table.schema.Columns, codec.Style{})
			}
			failures.add(table, failureOf(connector.Rejection{Detail: unmatchedRetraction, Input: string(writer.Append(nil, rows.Row(i)))}))
			continue
		}
		operator.AddCount(table.rows, t.row, weight)
		t.netter.Add(rows.Row(i), weight)
		table.shared.rowCount.Add(weight)
	}
	t.netter.Finish(t.output(table))
}

// applyNet writes net changes to a table's map.
func (t *txn) applyNet(table *relation, changes *change.Set) {
	values := make([]row.Value, len(table.schema.Columns))
	changes.Each(func(op changelog.Op, encoded []byte) {
		table.shared.rowCount.Add(change.Weight(op))
		if !table.schema.Keyed() {
			operator.AddCount(table.rows, encoded, change.Weight(op))
			return
		}
		row.DecodeRow(values, encoded)
		switch t.key = row.AppendKey(t.key[:0], values, table.schema.Key); op {
		case changelog.Delete:
			table.rows.Delete(t.key)
		case changelog.Insert, changelog.UpdateAfter:
			table.rows.Put(t.key, encoded)
		case changelog.UpdateBefore:
		}
	})
}

// storedRow returns the row that an entry of a table's map stands for, and its count.
func storedRow(table *relation, key, value []byte) ([]byte, int64) {
	if table.schema.Keyed() {
		return value, 1
	}
	count, _ := binary.Varint(value)
	return key, count
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// saveTableStatus writes a table's size and age to the open transaction.
func (t *txn) saveTableStatus(table *relation) {
	status := [4]row.Value{row.Int(table.shared.rowCount.Load())}
	if version := table.shared.freshness.version.Load(); version != nil {
		status[1], status[2] = row.Int(version.AsOf.UnixMicro()), row.String(version.Tier)
		status[3] = row.Bytes(version.Position)
	}
	t.key, t.row = binary.BigEndian.AppendUint64(t.key[:0], table.ID), row.AppendRow(t.row[:0], status[:])
	if entry := t.engine.store.Live.Map(idTableStatus).Entry(t.key); !bytes.Equal(entry.Value(), t.row) {
		entry.Put(t.row)
	}
}

func (e *Engine) loadTableStatus(table *relation) {
	var status [4]row.Value
	row.DecodeRow(status[:], e.store.Live.Map(idTableStatus).Get(idKey(table.ID)))
	table.shared.rowCount.Store(status[0].Int())
	if !status[1].IsNull() {
		table.shared.freshness.version.Store(&connector.Version{AsOf: time.UnixMicro(status[1].Int()), Tier: status[2].Clone().Text(), Position: status[3].Clone().Bytes()})
	}
}
