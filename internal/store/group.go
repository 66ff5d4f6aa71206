package store

import (
	"context"
	"sync/atomic"
)

// Group is a set of maps with one owner at a time. One from NewGroup is private: it spills to disk like any other,
// but a crash discards it. The owner of a live group is whoever holds its lock.
type Group struct {
	store     *Store
	live      *Live // nil in a private group
	maps      map[uint64]*Map
	owner     chan struct{} // holds a token while it is locked
	resident  atomic.Int64
	unflushed int64 // bytes of records written since the last flush began
	grown     *Map  // set if that map has grown since memory was last checked

	// These describe the open transaction of a live group. log is nil if no deltas are recorded.
	log          func(blob []byte)
	deltas       []byte
	wrote        int64
	transactions uint64

	// since is the first transaction with deltas that are in no checkpoint, or 0. It changes only while both the group
	// and Root are held. loggedBefore is Live.logged as it was then.
	since        uint64
	loggedBefore int64
	reported     atomic.Int64 // the part of unflushed that Live.grown has counted
	spilled      bool
	reclaimDue   atomic.Bool
}

// NewGroup returns an empty private group.
func (s *Store) NewGroup() *Group {
	return &Group{store: s, maps: map[uint64]*Map{}, owner: make(chan struct{}, 1)}
}

// Lock waits for a live group, unless ctx ends first.
func (g *Group) Lock(ctx context.Context) error {
	if g.TryLock() {
		return nil
	}
	select {
	case g.owner <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryLock locks a live group if it is free.
func (g *Group) TryLock() bool {
	select {
	case g.owner <- struct{}{}:
		return true
	default:
		return false
	}
}

// Unlock frees a live group.
func (g *Group) Unlock() {
	g.log = nil
	<-g.owner
}

// NewMap adds an empty map.
func (g *Group) NewMap() *Map {
	m := g.add(g.store.NewID())
	m.complete = true
	m.highest.Store(new([]byte))
	return m
}

func (g *Group) add(id uint64) *Map {
	m := &Map{id: id, store: g.store, group: g}
	m.account(m.index.resize(minSlots))
	g.maps[id] = m
	return m
}

// Drop frees a map. Views of it stay readable.
func (g *Group) Drop(m *Map) {
	if g.maps[m.id] != m {
		return
	}
	delete(g.maps, m.id)
	if g.grown == m {
		g.grown = nil
	}
	m.bookmark.release(g.store)
	m.releaseBase()
	m.account(-int(m.Resident()))
	g.store.filterBytes.Add(int64(-m.evicted.bytes()))
	if m.stored {
		g.store.mu.Lock()
		g.store.dropped = append(g.store.dropped, m.id)
		g.store.mu.Unlock()
	}
}

// Discard drops every map.
func (g *Group) Discard() {
	for _, m := range g.maps {
		g.Drop(m)
	}
}

// Flush writes a private group to disk, durably.
func (g *Group) Flush() {
	job := newFlush()
	g.addFlush(&job)
	g.store.write(job)
}

// enforceBudget brings memory back within the budget. It runs between two operations on the group's maps.
func (g *Group) enforceBudget() {
	grown := g.grown
	g.grown = nil
	if g.live == nil && g.unflushed > g.store.budget/4 && g.CanFlush() {
		g.Flush()
	}
	if grown.group == g {
		grown.collectGarbage(maxMovedChunks)
	}
	if g.live != nil {
		g.live.enforceBudget(g)
	} else {
		g.evict(g.store.budget / 4)
	}
}

// maxMovedChunks bounds the records that one collection moves, and so how long it holds up the owner.
const maxMovedChunks = 4

func (g *Group) collectGarbage() {
	allowed := maxMovedChunks
	for _, m := range g.maps {
		allowed -= m.collectGarbage(allowed)
	}
}

// collectGarbage frees the chunks that are mostly garbage, and returns from how many it has moved records.
func (m *Map) collectGarbage(allowed int) (moved int) {
	for i := 0; i < len(m.arena.oldest)-1; i++ {
		c := m.arena.oldest[i]
		if !c.isFlushed() || c.live > cap(c.data)/2 || (c.live > 0 && moved >= allowed) {
			continue
		}
		moved += min(c.live, 1)
		m.freeChunk(c, true)
		i--
	}
	return moved
}

// evict leaves records to Pebble while the store is over its budget and the group above floor.
func (g *Group) evict(floor int64) {
	for g.resident.Load() > floor && g.store.Resident() > g.store.budget {
		m, c := g.victim()
		if m == nil {
			return
		}
		m.freeChunk(c, false)
	}
}

// victim picks the oldest flushed chunk of the largest map, which spares small, hot dimensions.
func (g *Group) victim() (largest *Map, oldest *chunk) {
	for _, m := range g.maps {
		if largest != nil && m.Resident() <= largest.Resident() {
			continue
		}
		for _, c := range m.arena.oldest {
			if c.isFlushed() {
				largest, oldest = m, c
				break
			}
		}
	}
	return largest, oldest
}
