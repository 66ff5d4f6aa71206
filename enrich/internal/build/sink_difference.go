package build

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// The channel of a keyed sink whose query only appends holds the rows that it has been sent, within their retention.
// After a rebuild it also holds deletions, so what the sink has is the fold of that channel.

// A holding is the rows that a sink has after some changes: the last of each key for an upsert sink, and otherwise
// each row's copies. It spills to disk, and must be closed.
type holding struct {
	sink       *catalog.Relation
	scratch    *store.Group
	rows       *store.Map
	key, value []byte
}

// A heldRow is stored as its copies and its time, and then the row.
type heldRow struct {
	copies, time int64
	encoded      []byte
}

func decodeHeld(stored []byte) heldRow {
	if stored == nil {
		return heldRow{}
	}
	return heldRow{int64(binary.BigEndian.Uint64(stored)), int64(binary.BigEndian.Uint64(stored[8:])), stored[16:]}
}

// hold folds a sink's channel, or the changes in unlogged if that is set.
func (d *Draft) hold(tx *commit.Tx, sink *catalog.Relation, unlogged *change.Set) (*holding, error) {
	h := &holding{sink: sink, scratch: d.db.NewGroup()}
	h.rows = h.scratch.NewMap()
	rd := read.Current(d.Context, d.db, &tx.StateTx, d.seq, sink)
	defer rd.Close()
	rd.Unlogged = func(*catalog.Relation) *change.Set { return unlogged }
	return h, rd.Read(sink, commit.EachRow(func(values []row.Value, weight int64) { h.add(values, weight, rd.Time) }))
}

func (h *holding) upserts() bool { return h.sink.Link.Traits.SinkMode == changelog.Upsert }

func (h *holding) add(values []row.Value, copies, time int64) {
	if h.upserts() {
		h.key = row.AppendKey(h.key[:0], values, h.sink.Stored.Key)
	} else {
		h.key = row.AppendRow(h.key[:0], values)
		copies += decodeHeld(h.rows.Get(h.key)).copies
	}
	if copies <= 0 {
		h.rows.Delete(h.key)
		return
	}
	h.value = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(h.value[:0], uint64(copies)), uint64(time))
	h.value = row.AppendRow(h.value, values)
	h.rows.Put(h.key, h.value)
}

func (h *holding) each(visit func(key []byte, held heldRow)) {
	rows := h.rows.View()
	defer rows.Close()
	rows.Scan(nil, func(key, stored []byte) bool {
		visit(key, decodeHeld(stored))
		return true
	})
}

func (h *holding) close() { h.scratch.Discard() }

// sinkRows visits rows that a sink has been sent, each with the time from which its retention counts.
type sinkRows func(visit func(values []row.Value, copies, time int64)) error

// heldRows gives those of a sink's INSERT.
func (d *Draft) heldRows(tx *commit.Tx, sink *catalog.Relation) sinkRows {
	return func(visit func(values []row.Value, copies, time int64)) error {
		if !sink.IsLogged() {
			return d.rowsNow(tx, sink, nil, func(values []row.Value, copies int64) { visit(values, copies, d.began) })
		}
		h, err := d.hold(tx, sink, nil)
		defer h.close()
		values := make([]row.Value, len(sink.Stored.Columns))
		h.each(func(_ []byte, held heldRow) {
			row.DecodeRow(values, held.encoded)
			visit(values, held.copies, held.time)
		})
		return err
	}
}

// sendDifference logs what takes a sink from the rows of one append-only INSERT to those of its next build.
// A new row keeps the time of its event, so that the two expire together.
func (d *Draft) sendDifference(tx *commit.Tx, old *catalog.Relation, b *build) error {
	sink, out := b.relation, d.db.NewSet(d.flow.Time)
	defer out.Reset()
	if sink.Link.Traits.SinkMode == changelog.Append || !sink.KeepsRowsInLog() {
		tx.LogChanges(sink, b.rows) // on top of those that it has
		return nil
	}
	had, hadErr := d.hold(tx, old, nil)
	defer had.close()
	has, hasErr := d.hold(tx, sink, b.rows)
	defer has.close()
	had.each(func(key []byte, before heldRow) {
		for range before.copies - decodeHeld(has.rows.Get(key)).copies {
			out.AddEncoded(changelog.Delete, before.encoded)
		}
	})
	has.each(func(key []byte, after heldRow) {
		before := decodeHeld(had.rows.Get(key))
		if !bytes.Equal(before.encoded, after.encoded) {
			before.copies = 0
		}
		for range after.copies - before.copies {
			out.At(max(before.time, after.time))
			out.AddEncoded(changelog.Insert, after.encoded)
		}
	})
	tx.LogChanges(sink, out)
	return cmp.Or(hadErr, hasErr)
}
