package store

import (
	"encoding/binary"
	"slices"
)

// A checkpoint passes over the groups that are busy, so that a long transaction holds up no other. Each map is
// therefore stored with the transaction that it is as of, and recovery replays only its later deltas.

// maxReplay bounds the deltas that recovery replays.
const maxReplay = 128 << 20

// Checkpointed returns a transaction whose deltas Pebble holds, along with all earlier ones.
func (l *Live) Checkpointed() uint64 { return l.checkpointed.Load() }

// Newest returns the last transaction of which Pebble holds anything.
func (l *Live) Newest() uint64 {
	newest := l.Checkpointed()
	for _, m := range l.maps {
		newest = max(newest, m.through)
	}
	return newest
}

// Checkpoints counts the checkpoints completed since Open.
func (l *Live) Checkpoints() int64 { return l.checkpoints.Load() }

// Committed notes that the open transaction of Root and of some other groups is logged, from transaction first on.
func (l *Live) Committed(first uint64, held ...*Group) {
	l.committed(first, l.Root)
	for _, g := range held {
		l.committed(first, g)
	}
}

func (l *Live) committed(first uint64, g *Group) {
	if g.wrote > 0 && g.since == 0 {
		g.since, g.loggedBefore = first, l.logged
	}
	l.logged += g.wrote
	g.wrote = 0
	l.noteGrowth(g)
}

// CheckpointIfDue is Checkpoint, if none is running and enough has changed.
func (l *Live) CheckpointIfDue(seq uint64, durable func(seq uint64), held ...*Group) {
	limit := l.store.budget / 3
	isDue := func(g *Group) bool {
		return g.unflushed > limit || g.spilled || (g.since > 0 && l.logged-g.loggedBefore > l.store.maxDeltas)
	}
	if (l.grown.Load() > limit || isDue(l.Root) || slices.ContainsFunc(held, isDue)) && l.Running() == nil && l.CanFlush() {
		l.Checkpoint(seq, durable, held...)
	}
}

// Dirty reports whether a checkpoint would write or free anything.
func (l *Live) Dirty() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.Root.since > 0 || len(l.store.dropped) > 0 || l.Behind(^uint64(0)) != nil
}

// Behind returns a group other than Root that has deltas, up to a transaction, which are in no checkpoint; or nil.
func (l *Live) Behind(seq uint64) *Group {
	for _, g := range *l.groups.Load() {
		if g.since > 0 && g.since <= seq {
			return g
		}
	}
	return nil
}

// Checkpoint starts writing Root, the groups that the caller holds and those that are free, as of the last transaction,
// seq. It stalls nothing unless the last one is still running. durable must wait until the log has synced a
// transaction, since a checkpoint may not be ahead of the log.
func (l *Live) Checkpoint(seq uint64, durable func(seq uint64), held ...*Group) {
	l.await()
	s, job, whole := l.store, newFlush(), seq
	done, included := make(chan struct{}), []*Group{l.Root}
	l.running.Store(&done) // before any group is let go, since it may then want to spill
	l.Root.addCheckpoint(&job, seq)
	for _, g := range *l.groups.Load() {
		switch {
		case slices.Contains(held, g):
			g.addCheckpoint(&job, seq)
		case g.TryLock():
			g.addCheckpoint(&job, seq)
			g.Unlock()
		case g.since > 0:
			whole = min(whole, g.since-1)
		}
		included = append(included, g)
	}
	job.meta = s.meta(whole)
	s.mu.Lock()
	job.dropped, s.dropped = s.dropped, nil
	s.mu.Unlock()
	l.grown.Store(0)
	go func() {
		defer close(done)
		defer s.latch.Recover(nil)
		defer s.latch.TripOnPanic()
		durable(seq)
		s.write(job)
		l.checkpointed.Store(whole)
		l.checkpoints.Add(1)
		for _, g := range included {
			g.reclaimDue.Store(true)
		}
	}()
}

// addCheckpoint has a job write the group as of a transaction.
func (g *Group) addCheckpoint(job *flush, seq uint64) {
	g.addFlush(job)
	for id, m := range g.maps {
		if m.base != nil {
			job.settled = append(job.settled, id)
		}
		if m.base != nil || job.spans[id] != nil {
			m.through = max(m.through, seq)
			job.through[id] = m.through
		}
		m.releaseBase()
	}
	g.since, g.spilled = 0, false
}

// Running returns a channel that is closed when the checkpoint in progress is complete, or nil if there is none.
func (l *Live) Running() <-chan struct{} {
	running := l.running.Load()
	if running == nil {
		return nil
	}
	select {
	case <-*running:
		return nil
	default:
		return *running
	}
}

func (l *Live) await() {
	if running := l.Running(); running != nil {
		<-running
	}
	l.store.latch.Check()
}

// Tidy frees what checkpoints have made garbage in a group that the caller holds.
func (l *Live) Tidy(g *Group) {
	if g.reclaimDue.Load() {
		g.reclaimDue.Store(false)
		g.collectGarbage()
		l.evict(g)
	}
}

// TidyIdle is Tidy for each group that is free, other than Root. It needs no lock.
func (l *Live) TidyIdle() {
	for _, g := range *l.groups.Load() {
		if g.TryLock() {
			func() {
				defer g.Unlock()
				l.Tidy(g)
			}()
		}
	}
}

// Pebble has the store's own records under map 0. The empty key has the meta record, and these start the other keys.
const (
	throughPrefix = 't' // then a map's id; the value is the transaction that it is as of
	undoPrefix    = 'u' // then a stored key; see undo.go
)

func ownKey(prefix byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(storedKey(nil, 0, []byte{prefix}), id)
}

// meta is the record stored with a checkpoint: the result of Checkpointed, and the last id given out.
func (s *Store) meta(seq uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, seq), s.lastID.Load())
}

// load finds the stored maps, and how far each is checkpointed.
func (l *Live) load() {
	s := l.store
	if meta, found := s.read(s.db, 0, nil); found {
		l.checkpointed.Store(binary.BigEndian.Uint64(meta))
		s.Reserve(binary.BigEndian.Uint64(meta[8:]))
	}
	for _, id := range s.storedIDs() {
		s.Reserve(id)
		l.Map(id)
	}
	iter := s.iterate(s.db, 0)
	for iter.SeekGE(ownKey(throughPrefix, 0)); iter.Valid() && iter.Key()[idSize] == throughPrefix; iter.Next() {
		l.Map(binary.BigEndian.Uint64(iter.Key()[idSize+1:])).through = binary.BigEndian.Uint64(iter.Value())
	}
	s.must(iter.Close())
}
