package store

// Group is a set of maps with one owner at a time. One from NewGroup is
// private: it spills to disk like any other, but a crash discards it.
type Group struct {
	store     *Store
	live      *Live // set on the live group alone
	maps      map[uint64]*Map
	unflushed int64 // bytes of records written since the last flush began
	grew      bool  // it has grown since memory was last checked
}

// NewGroup returns an empty private group.
func (s *Store) NewGroup() *Group { return &Group{store: s, maps: map[uint64]*Map{}} }

// NewMap adds an empty map.
func (g *Group) NewMap() *Map {
	m := g.add(g.store.NewID())
	m.complete = true
	m.highest.Store(new([]byte))
	return m
}

func (g *Group) add(id uint64) *Map {
	m := &Map{id: id, group: g}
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
	m.bookmark.release(g.store)
	m.account(-int(m.Resident()))
	if m.stored {
		g.store.mu.Lock()
		g.store.dropped = append(g.store.dropped, m.id)
		g.store.mu.Unlock()
	}
}

// Keep drops every map but those given.
func (g *Group) Keep(maps []*Map) {
	kept := make(map[*Map]bool, len(maps))
	for _, m := range maps {
		kept[m] = true
	}
	for _, m := range g.maps {
		if !kept[m] {
			g.Drop(m)
		}
	}
}

// Discard drops every map.
func (g *Group) Discard() { g.Keep(nil) }

// Flush writes a private group to disk, durably.
func (g *Group) Flush() { g.store.write(g.beginFlush()) }

// enforceBudget brings memory back within the budget. It runs between two operations on the group's maps.
func (g *Group) enforceBudget() {
	g.grew = false
	if g.live != nil {
		g.live.enforceBudget()
		return
	}
	if g.unflushed > g.store.budget/4 && g.CanFlush() {
		g.Flush()
	}
	g.reclaim(g.store.budget / 4)
}

// maxMovedChunks bounds the records that one reclaim moves, and so how long it holds up the owner.
const maxMovedChunks = 4

// reclaim reclaims chunks that are mostly garbage, then evicts while the store is over its budget and the group above floor.
func (g *Group) reclaim(floor int64) {
	moved, held := 0, int64(0)
	for _, m := range g.maps {
		for i := 0; i < len(m.arena.oldest)-1; i++ {
			c := m.arena.oldest[i]
			if !c.isFlushed() || c.live > cap(c.data)/2 || (c.live > 0 && moved >= maxMovedChunks) {
				continue
			}
			moved += min(c.live, 1)
			m.freeChunk(c, true)
			i--
		}
		held += m.Resident()
	}
	for held > floor && g.store.Resident() > g.store.budget {
		m, c := g.victim()
		if m == nil {
			return
		}
		held -= int64(cap(c.data))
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
