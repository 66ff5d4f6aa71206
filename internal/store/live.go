package store

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/internal/keyhash"
)

// Live is the state that survives a crash: as a checkpoint in Pebble, plus the deltas logged after it.
//
// Its maps are in groups, each with a lock of its own, so that transactions on different groups run at once. Root has
// those that are in no other. The caller has a lock of its own for Root, which also guards the methods of Live.
type Live struct {
	Root *Group

	store  *Store
	maps   map[uint64]*Map
	groups atomic.Pointer[[]*Group] // all but Root
	// logged counts the bytes of deltas since Open, and grown those of records since the last checkpoint began.
	logged int64
	grown  atomic.Int64

	running      atomic.Pointer[chan struct{}]
	checkpointed atomic.Uint64
	checkpoints  atomic.Int64
}

func newLive(s *Store) *Live {
	l := &Live{store: s, maps: map[uint64]*Map{}}
	l.Root = s.NewGroup()
	l.Root.live = l
	l.groups.Store(new([]*Group))
	return l
}

// Map returns the map with the given id, as it was last left. One that is new is in Root.
func (l *Live) Map(id uint64) *Map {
	m := l.maps[id]
	if m == nil {
		m = l.Root.add(id)
		m.stored, l.maps[id] = true, m
	}
	return m
}

// Regroup makes a group of each set of maps, and drops those that are then left in the old groups. The caller holds the
// old groups, and is given the new ones locked. Root may be among the old, and keeps the maps in rooted.
// It must come after Committed, if the open transaction has written to any of them.
func (l *Live) Regroup(old []*Group, sets [][]*Map, rooted []*Map) []*Group {
	made := make([]*Group, len(sets))
	for i, set := range sets {
		made[i] = l.store.NewGroup()
		made[i].live = l
		made[i].TryLock()
		for _, m := range set {
			made[i].take(m)
			l.maps[m.id] = m
		}
	}
	isOld := map[*Group]bool{}
	for _, g := range old {
		isOld[g] = true
		for _, m := range g.maps {
			if !slices.Contains(rooted, m) {
				g.Drop(m)
				delete(l.maps, m.id)
			}
		}
	}
	kept := slices.DeleteFunc(slices.Clone(*l.groups.Load()), func(g *Group) bool { return isOld[g] })
	l.groups.Store(new(append(kept, made...)))
	return made
}

// take moves a map here, with what its last group knew of its changes since the last checkpoint.
func (g *Group) take(m *Map) {
	from := m.group
	if from == g {
		return
	}
	delete(from.maps, m.id)
	from.resident.Add(-m.Resident())
	m.group, m.writtenIn, g.maps[m.id] = g, 0, m
	g.resident.Add(m.Resident())
	if from.since > 0 && (g.since == 0 || from.since < g.since) {
		g.since, g.loggedBefore = from.since, from.loggedBefore
	}
	g.unflushed += m.arena.unflushed()
	g.reported.Store(g.unflushed)
	g.reclaimDue.Store(true)
}

// enforceBudget runs inside a transaction, and spills it into Pebble if it outgrows memory.
// A group that holds little of the excess is not held up.
func (l *Live) enforceBudget(g *Group) {
	budget, load := l.store.budget, max(l.noteGrowth(g), g.unflushed)
	if g.unflushed > budget/smallShare && load > budget/2 {
		l.await()
		if load > budget*2/3 && g.CanFlush() {
			l.grown.Add(-min(g.unflushed, l.grown.Load()))
			g.spill()
		}
	}
	l.evict(g)
}

// noteGrowth returns how far the live groups have grown since the last checkpoint began.
func (l *Live) noteGrowth(g *Group) int64 {
	return l.grown.Add(g.unflushed - g.reported.Swap(g.unflushed))
}

// smallShare is the fraction of the budget below which a group does not pay for a larger one that is busy.
const smallShare = 16

// evict brings memory back within the budget, at the cost of the largest groups. The caller holds own.
func (l *Live) evict(own *Group) {
	s := l.store
	if s.Resident() <= s.budget {
		return
	}
	type sized struct {
		*Group
		size int64
	}
	var largest []sized
	for _, g := range append([]*Group{l.Root}, *l.groups.Load()...) {
		largest = append(largest, sized{g, g.resident.Load()})
	}
	slices.SortFunc(largest, func(a, b sized) int { return cmp.Compare(b.size, a.size) })
	floor := int64(0)
	for _, g := range largest {
		switch {
		case s.Resident() <= s.budget || g.size <= floor:
			return
		case g.Group == own:
			own.evict(floor)
		case g.Group != l.Root && own != l.Root && g.TryLock(): // every commit waits for Root
			func() {
				defer g.Unlock()
				g.evict(floor)
			}()
		default:
			g.reclaimDue.Store(true)
			floor = s.budget / smallShare
		}
	}
}

// Warm reads whole maps into memory, smallest first, for as long as they fit. The caller holds every group.
func (l *Live) Warm() {
	l.await()
	s := l.store
	for id, m := range l.maps {
		iter, highest := s.iterate(s.db, id), []byte{}
		if iter.Last() {
			highest = bytes.Clone(iter.Key()[idSize:])
		}
		s.must(iter.Close())
		m.highest.Store(&highest)
	}
	s.warm(maps.Clone(l.maps))
}

func (s *Store) warm(cold map[uint64]*Map) {
	sizes := map[*Map]uint64{}
	for id, m := range cold {
		size, err := s.db.EstimateDiskUsage(storedKey(nil, id, nil), storedKey(nil, id+1, nil))
		s.must(err)
		sizes[m] = size
	}
	for _, m := range slices.SortedFunc(maps.Keys(sizes), func(a, b *Map) int { return cmp.Compare(sizes[a], sizes[b]) }) {
		if !m.complete && int64(sizes[m]) < s.budget-s.Resident() {
			m.warm()
		}
	}
}

func (m *Map) warm() {
	s, unflushed := m.store, m.group.unflushed
	iter := s.iterate(s.db, m.id)
	firstNew := len(m.arena.oldest)
	for iter.First(); iter.Valid() && s.Resident() < s.budget; iter.Next() {
		m.group.grown = nil // an eviction now would undo the work
		key := iter.Key()[idSize:]
		var e Entry
		m.locate(&e, keyhash.Of(key), key)
		if e.record == nil {
			e.relocate(iter.Value(), nil, 0, 0)
		}
	}
	m.complete, m.group.unflushed = !iter.Valid(), unflushed
	if m.complete {
		m.dropFilter()
	}
	s.must(iter.Close())
	for _, c := range m.arena.oldest[firstNew:] {
		c.sealed = len(c.data)
		c.flushed.Store(int64(len(c.data)))
	}
}
