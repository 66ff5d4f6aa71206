package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/keyhash"
)

// Live is the group that survives a crash: as a checkpoint in Pebble, plus the deltas logged after it.
type Live struct {
	Group
	// LogDeltas writes a blob of deltas to the open transaction. While it is nil, none are recorded.
	LogDeltas func(blob []byte)

	deltas       []byte
	logged       int64 // bytes of deltas since the last checkpoint began
	running      chan struct{}
	spilled      bool // Pebble holds part of the open transaction
	reclaimDue   atomic.Bool
	checkpointed atomic.Uint64
	checkpoints  atomic.Int64
}

const (
	deltaPut byte = iota
	deltaAppend
	deltaDelete

	deltaBlobSize = 1 << 20
	// maxReplay bounds the deltas that recovery replays.
	maxReplay = 128 << 20
)

// Map returns the map with the given id, as it was last left.
func (l *Live) Map(id uint64) *Map {
	m := l.maps[id]
	if m == nil {
		m = l.add(id)
		m.stored = true
	}
	return m
}

// Adopt takes over the maps of a private group that has just been flushed.
func (l *Live) Adopt(g *Group) {
	for id, m := range g.maps {
		m.moving.Lock()
		m.group, l.maps[id] = &l.Group, m
		m.moving.Unlock()
	}
	clear(g.maps)
	l.reclaimDue.Store(true)
}

// Checkpointed returns the last transaction that Pebble holds.
func (l *Live) Checkpointed() uint64 { return l.checkpointed.Load() }

// Checkpoints counts the checkpoints completed since Open.
func (l *Live) Checkpoints() int64 { return l.checkpoints.Load() }

func (l *Live) logDelta(op byte, id uint64, key, value []byte) {
	if l.LogDeltas == nil {
		return
	}
	blob := binary.AppendUvarint(l.deltas, id<<2|uint64(op))
	blob = append(binary.AppendUvarint(blob, uint64(len(key))), key...)
	l.deltas = append(binary.AppendUvarint(blob, uint64(len(value))), value...)
	if len(l.deltas) >= deltaBlobSize {
		l.FlushDeltas()
	}
}

// FlushDeltas logs the deltas that are still buffered. It must end every transaction.
func (l *Live) FlushDeltas() {
	if len(l.deltas) > 0 {
		l.LogDeltas(l.deltas)
		l.logged += int64(len(l.deltas))
		l.deltas = l.deltas[:0]
	}
}

// Replay applies a logged blob.
func (l *Live) Replay(blob []byte) {
	l.logged += int64(len(blob))
	field := func() []byte {
		length, n := binary.Uvarint(blob)
		content := blob[n : n+int(length)]
		blob = blob[n+int(length):]
		return content
	}
	for len(blob) > 0 {
		head, n := binary.Uvarint(blob)
		blob = blob[n:]
		l.store.Reserve(head >> 2)
		m, key, value := l.Map(head>>2), field(), field()
		switch byte(head & 3) {
		case deltaPut:
			m.Put(key, value)
		case deltaAppend:
			entry := m.Entry(key)
			entry.Append(value)
		default:
			m.Delete(key)
		}
	}
}

// Committed does the upkeep that is due once transaction seq is complete in the log.
// durable must wait until the log has synced it, since a checkpoint may not be ahead of the log.
func (l *Live) Committed(seq uint64, durable func(seq uint64)) {
	if l.spilled {
		l.Checkpoint(seq, durable)
		l.await()
		l.store.must(disk.Rename(l.store.fs, l.store.path(undoDir), l.store.path(undoDir+disk.TempSuffix)))
		l.store.must(l.store.fs.RemoveAll(l.store.path(undoDir + disk.TempSuffix)))
		l.spilled = false
	}
	if (l.unflushed > l.store.budget/3 || l.logged > l.store.maxDeltas) && l.idle() && l.CanFlush() {
		l.Checkpoint(seq, durable)
	}
	if l.reclaimDue.Load() {
		l.reclaimDue.Store(false)
		l.reclaim(0)
	}
}

// Dirty reports whether a checkpoint would write or free anything.
func (l *Live) Dirty() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.logged > 0 || len(l.store.dropped) > 0
}

// Checkpoint starts writing the state as of transaction seq, in the background. It stalls nothing
// unless the last one is still running.
func (l *Live) Checkpoint(seq uint64, durable func(seq uint64)) {
	l.await()
	s, job := l.store, l.beginFlush()
	job.meta = s.meta(seq)
	s.mu.Lock()
	job.dropped, s.dropped = s.dropped, nil
	s.mu.Unlock()
	done := make(chan struct{})
	l.running, l.logged = done, 0
	go func() {
		defer close(done)
		defer s.latch.Recover(nil)
		defer s.latch.TripOnPanic()
		durable(seq)
		s.write(job)
		l.checkpointed.Store(seq)
		l.checkpoints.Add(1)
		l.reclaimDue.Store(true)
	}()
}

// Running returns a channel that is closed when the checkpoint in progress is complete, or nil if there is none.
func (l *Live) Running() <-chan struct{} {
	l.idle()
	return l.running
}

func (l *Live) await() {
	if l.running != nil {
		<-l.running
		l.running = nil
	}
	l.store.latch.Check()
}

func (l *Live) idle() bool {
	select {
	case <-l.running:
		l.running = nil
	default:
	}
	return l.running == nil
}

// enforceBudget runs inside a transaction, and spills it into Pebble if it outgrows memory. Before the first spill it
// copies Pebble with hard links, so that recovery can undo a transaction that never completes.
func (l *Live) enforceBudget() {
	s := l.store
	if l.unflushed > s.budget/2 {
		l.await()
	}
	if l.unflushed > s.budget*2/3 && l.CanFlush() {
		if !l.spilled {
			copied := s.path(undoDir + disk.TempSuffix)
			s.must(s.fs.RemoveAll(copied))
			s.must(s.db.Checkpoint(copied, pebble.WithFlushedWAL()))
			s.must(disk.Rename(s.fs, copied, s.path(undoDir)))
			l.spilled = true
		}
		l.Flush()
	}
	l.reclaim(0)
}

// Warm reads whole maps into memory, smallest first, for as long as they fit.
func (l *Live) Warm() {
	l.await()
	s, sizes := l.store, map[*Map]uint64{}
	for id, m := range l.maps {
		iter, highest := s.iterate(s.db, id), []byte{}
		if iter.Last() {
			highest = bytes.Clone(iter.Key()[idSize:])
		}
		s.must(iter.Close())
		m.highest.Store(&highest)
		size, err := s.db.EstimateDiskUsage(storedKey(nil, id, nil), storedKey(nil, id+1, nil))
		s.must(err)
		sizes[m] = size
	}
	for _, m := range slices.SortedFunc(maps.Keys(sizes), func(a, b *Map) int { return cmp.Compare(sizes[a], sizes[b]) }) {
		if !m.complete && int64(sizes[m]) < s.budget-s.Resident() {
			l.warm(m)
		}
	}
}

func (l *Live) warm(m *Map) {
	s, unflushed := l.store, l.unflushed
	iter := s.iterate(s.db, m.id)
	firstNew := len(m.arena.oldest)
	for iter.First(); iter.Valid() && s.Resident() < s.budget; iter.Next() {
		l.grew = false // an eviction now would undo the work
		key := iter.Key()[idSize:]
		var e Entry
		m.locate(&e, keyhash.Of(key), key)
		if e.record == nil {
			e.relocate(iter.Value(), nil, 0, 0)
		}
	}
	m.complete, l.unflushed = !iter.Valid(), unflushed
	s.must(iter.Close())
	for _, c := range m.arena.oldest[firstNew:] {
		c.sealed = len(c.data)
		c.flushed.Store(int64(len(c.data)))
	}
}
