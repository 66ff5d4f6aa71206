package store

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A transaction keeps no record of what it overwrites in memory. It is rolled back as a crash would do it: its maps
// start again from their checkpoint, and replay the deltas since. That is slow, but it costs a commit nothing.
//
// One that outgrows memory spills into Pebble. For each key that it writes there, it first stores an undo record, which
// is empty if the checkpoint lacks the key, and otherwise a byte and then the value. The next checkpoint deletes those.

// spill writes a live group to Pebble in the middle of a transaction. No checkpoint of it may be running.
func (g *Group) spill() {
	s, job := g.store, newFlush()
	g.addFlush(&job)
	out := tableSet{store: s}
	for _, id := range slices.Sorted(maps.Keys(job.spans)) {
		m := job.maps[id]
		if m.base == nil {
			m.base = s.db.NewSnapshot()
		}
		out.writeUndo(m, sortChanges(job.spans[id]))
	}
	out.ingest()
	s.write(job)
	g.spilled = true
}

func (t *tableSet) writeUndo(m *Map, changes *sortedChanges) {
	s := t.store
	base := bookmark{iter: s.iterate(m.base, m.id)}
	defer base.release(s)
	var value []byte
	prefix := ownKey(undoPrefix, m.id)
	for i := range changes.refs {
		key := changes.at(i).key()
		value = value[:0]
		if m.mayHaveStored(key) {
			if old, found := base.read(m, key); found {
				value = append(append(value, 1), old...)
			}
		}
		s.must(t.writer().Set(append(prefix, key...), value))
	}
}

func (m *Map) releaseBase() {
	if m.base != nil {
		m.store.latch.Trip(m.base.Close())
		m.base = nil
	}
}

// undo takes the maps with ids from one up to another back to their checkpoints in Pebble.
func (s *Store) undo(from, to uint64) {
	lower, upper := ownKey(undoPrefix, from), ownKey(undoPrefix, to)
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	s.latch.Must(err)
	defer func() { s.must(iter.Close()) }()
	if !iter.First() {
		return
	}
	out := tableSet{store: s}
	for ; iter.Valid(); iter.Next() {
		if key, value := iter.Key()[idSize+1:], iter.Value(); len(value) == 0 {
			s.must(out.writer().Delete(key))
		} else {
			s.must(out.writer().Set(key, value[1:]))
		}
	}
	s.must(iter.Error())
	out.ingest()
	s.must(out.writer().DeleteRange(lower, upper))
	out.ingest()
}

// RollBack undoes a group's open transaction. deltas must call apply with each logged blob after a transaction, in order.
// Nobody may be reading the maps that the transaction has written, other than through a View.
func (l *Live) RollBack(g *Group, deltas func(after uint64, apply func(seq uint64, blob []byte))) {
	l.await()
	written := map[uint64]*Map{}
	for id, m := range g.maps {
		if m.writtenIn == g.transactions {
			written[id] = m
		}
	}
	g.log, g.deltas, g.wrote, g.grown = nil, nil, 0, nil
	for id, m := range written {
		if m.base != nil {
			m.releaseBase()
			l.store.undo(id, id+1)
		}
		m.forget()
	}
	g.reported.Store(g.unflushed)
	l.store.warm(written)
	if len(written) > 0 && g.since > 0 {
		deltas(g.since-1, func(seq uint64, blob []byte) { replay(seq, blob, func(id uint64) *Map { return written[id] }) })
	}
}

// forget lets go of all that the map holds in memory.
func (m *Map) forget() {
	m.moving.Lock()
	defer m.moving.Unlock()
	m.group.unflushed = max(m.group.unflushed-m.arena.unflushed(), 0)
	m.dropFilter()
	m.arena, m.index, m.complete = arena{}, index{}, !m.stored
	m.freedChunks++
	m.account(m.index.resize(minSlots) - int(m.Resident()))
}
