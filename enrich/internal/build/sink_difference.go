package build

import (
	"bytes"
	"encoding/binary"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// The channel of a keyed sink whose query only appends holds the rows that it has been sent, within their retention.
// After a rebuild it also holds deletions, so what the sink has is the fold of that channel.

// A holding is the rows that a sink has after some changes: the last of each key for an upsert sink, and otherwise
// each row's copies. It spills to disk.
type holding struct {
	sink       *catalog.Relation
	rows       *store.Map
	key, value []byte
	// changed, if set, collects the keys that are written.
	changed *store.Map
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

func (d *Draft) newHolding(sink *catalog.Relation) *holding {
	return &holding{sink: sink, rows: d.sinks.scratch.NewMap()}
}

func (h *holding) upserts() bool { return h.sink.Link.Traits.SinkMode == changelog.Upsert }

func (h *holding) add(values []row.Value, copies, time int64) {
	if h.upserts() {
		h.key = row.AppendKey(h.key[:0], values, h.sink.Stored.Key)
	} else {
		h.key = row.AppendRow(h.key[:0], values)
		copies += decodeHeld(h.rows.Get(h.key)).copies
	}
	if h.changed != nil {
		h.changed.Put(h.key, nil)
	}
	if copies <= 0 {
		h.rows.Delete(h.key)
		return
	}
	h.value = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(h.value[:0], uint64(copies)), uint64(time))
	h.value = row.AppendRow(h.value, values)
	h.rows.Put(h.key, h.value)
}

func (h *holding) get(key []byte) heldRow { return decodeHeld(h.rows.Get(key)) }

// eachKey visits the keys of a map in order.
func eachKey(m *store.Map, visit func(key []byte)) {
	view := m.View()
	defer view.Close()
	view.Scan(nil, func(key, _ []byte) bool {
		visit(key)
		return true
	})
}

// watch returns the keys of some holdings for which differs holds now, and adds each that is written later.
// The commit then has only those to look at.
func (d *Draft) watch(differs func(key []byte) bool, holdings ...*holding) *store.Map {
	keys := d.sinks.scratch.NewMap()
	for _, h := range holdings {
		eachKey(h.rows, func(key []byte) {
			if differs(key) {
				keys.Put(key, nil)
			}
		})
		abandonIf(d.Context.Err())
		h.changed = keys
	}
	return keys
}

// retract deletes the rows that a sink has had, but for those that an upsert is about to overwrite. They come from its
// published INSERT, if it has one.
func (d *Draft) retract(had *holding, b *build) {
	old, sink := had.sink, b.relation
	h, staying, keys := &handover{}, d.newHolding(sink), had.rows
	if old.Query != nil {
		h.sources = append(h.sources, source{sink: old, visit: had.add})
	}
	if staying.upserts() && catalog.SameKeys(old, sink) && sink.Query != nil {
		h.sources = append(h.sources, source{sink: sink, build: b, visit: staying.add})
		if had.upserts() {
			h.listed = func() { keys = d.watch(func(key []byte) bool { return staying.rows.Get(key) == nil }, had, staying) }
		}
	}
	h.write = func(tx *commit.Tx) {
		deletes, values := d.newSinkSet(), make([]row.Value, len(old.Stored.Columns))
		eachKey(keys, func(key []byte) {
			if held := had.get(key); held.copies > 0 {
				row.DecodeRow(values, held.encoded)
				if staying.rows.Get(row.AppendKey(nil, values, old.Stored.Key)) == nil {
					addWeighted(deletes, values, -held.copies)
				}
			}
		})
		tx.LogChanges(old, deletes)
		tx.Next()
	}
	d.addHandover(h)
}

// sendDifference takes a sink from the rows of one append-only INSERT to those of its next build.
// A new row keeps the time of its event, so that the two expire together.
func (d *Draft) sendDifference(old *catalog.Relation, b *build) {
	sink := b.relation
	had, has := d.newHolding(old), d.newHolding(sink)
	differs := func(key []byte) bool {
		before, after := had.get(key), has.get(key)
		return before.copies != after.copies || !bytes.Equal(before.encoded, after.encoded)
	}
	var keys *store.Map
	write := func(tx *commit.Tx) {
		out := d.newSinkSet()
		eachKey(keys, func(key []byte) {
			before := had.get(key)
			for range before.copies - has.get(key).copies {
				out.AddEncoded(changelog.Delete, before.encoded)
			}
		})
		eachKey(keys, func(key []byte) {
			before, after := had.get(key), has.get(key)
			if !bytes.Equal(before.encoded, after.encoded) {
				before.copies = 0
			}
			for range after.copies - before.copies {
				out.At(max(before.time, after.time))
				out.AddEncoded(changelog.Insert, after.encoded)
			}
		})
		tx.LogChanges(sink, out)
	}
	sources := []source{{sink: old, visit: had.add}, {sink: sink, build: b, visit: has.add}}
	d.addHandover(&handover{sources: sources, listed: func() { keys = d.watch(differs, had, has) }, write: write})
}
