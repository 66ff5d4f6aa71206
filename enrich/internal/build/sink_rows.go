package build

import (
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// sinkRows is the rows of updating INSERTs as of the snapshot, and their changes since.
type sinkRows struct {
	d            *Draft
	sink         *catalog.Relation
	first, later *change.Set
	// into is the one of those that is being filled.
	into *change.Set
}

func (d *Draft) newSinkRows(sink *catalog.Relation) *sinkRows {
	r := &sinkRows{d: d, sink: sink, first: d.newSinkSet(), later: d.newSinkSet()}
	r.into = r.first
	return r
}

func (r *sinkRows) add(values []row.Value, weight, _ int64) { addWeighted(r.into, values, weight) }
func (r *sinkRows) listed()                                 { r.into = r.later }

func addWeighted(set *change.Set, values []row.Value, weight int64) {
	for range weight {
		set.Add(changelog.Insert, values)
	}
	for range -weight {
		set.Add(changelog.Delete, values)
	}
}

// addDated returns a visitor that adds to a set, under each row's own time.
func addDated(set *change.Set) rowVisitor {
	return func(values []row.Value, weight, time int64) {
		set.At(time)
		addWeighted(set, values, weight)
	}
}

// net reduces some sets to their overall effect.
func (r *sinkRows) net(out *change.Set, sets ...*change.Set) {
	netter := r.d.flow.Netter
	netter.Begin(r.sink.Query.Schema.Key)
	for _, set := range sets {
		netter.AddSet(set, len(r.sink.Stored.Columns))
	}
	netter.Finish(out)
}

// merged returns the first changes with the later ones netted into them. A destination that has had newer rows must not
// be taken back to those of the snapshot.
func (r *sinkRows) merged() *change.Set {
	if r.later.Len() == 0 {
		return r.first
	}
	out, key := r.d.newSinkSet(), r.sink.Query.Schema.Key
	if key == nil {
		r.net(out, r.first, r.later)
		return out
	}
	var buffer []byte
	values := make([]row.Value, len(r.sink.Stored.Columns))
	keyOf := func(encoded []byte) []byte {
		row.DecodeRow(values, encoded)
		buffer = row.AppendKey(buffer[:0], values, key)
		return buffer
	}
	touched, overtaken := r.d.sinks.scratch.NewMap(), r.d.newSinkSet()
	r.later.Each(func(_ changelog.Op, encoded []byte) { touched.Put(keyOf(encoded), nil) })
	r.first.Each(func(op changelog.Op, encoded []byte) {
		if touched.Get(keyOf(encoded)) != nil {
			overtaken.AddEncoded(op, encoded)
		} else {
			out.AddEncoded(op, encoded)
		}
	})
	r.net(out, overtaken, r.later)
	return out
}

// fillNew sends an updating INSERT's rows to a destination that has none from it. They are those of the snapshot,
// and the changes since then follow in a transaction of their own.
func (d *Draft) fillNew(b *build) {
	sink := b.relation
	rows := d.newSinkRows(sink)
	d.sinks.first = append(d.sinks.first, firstRows{sink, sink.ID, rows.first})
	d.addHandover(&handover{sources: []source{{sink: sink, build: b, visit: rows.add}}, listed: rows.listed, write: func(tx *commit.Tx) {
		if rows.later.Len() > 0 {
			out := d.newSinkSet()
			rows.net(out, rows.later)
			tx.Next()
			tx.LogChanges(sink, out)
		}
	}})
}

// refill gives write the rows that an updating INSERT has at the commit.
func (d *Draft) refill(from source, write func(*commit.Tx, *change.Set)) {
	rows := d.newSinkRows(from.sink)
	from.visit = rows.add
	d.addHandover(&handover{sources: []source{from}, listed: rows.listed, write: func(tx *commit.Tx) { write(tx, rows.merged()) }})
}

// sendNet takes a sink from the rows of one updating INSERT to those of the next.
func (d *Draft) sendNet(old *catalog.Relation, b *build) {
	sink := b.relation
	rows := d.newSinkRows(sink)
	subtract := func(values []row.Value, weight, time int64) { rows.add(values, -weight, time) }
	d.addHandover(&handover{
		sources: []source{{sink: old, visit: subtract}, {sink: sink, build: b, visit: rows.add}},
		listed: func() {
			both := rows.first
			rows.first = d.newSinkSet()
			rows.net(rows.first, both)
			both.Reset()
			rows.listed()
		},
		write: func(tx *commit.Tx) { tx.LogChanges(sink, rows.merged()) },
	})
}
