package store

// Space fits a store to its disk.
type Space struct {
	// HasRoom, if set, is asked before each large write.
	HasRoom func(bytes int64) bool
	// Share bounds the deltas between two checkpoints, and about what one compaction rewrites.
	Share int64
}

// DiskBytesOf estimates what some maps take on disk, as of their last flush. Any goroutine may call it.
func (s *Store) DiskBytesOf(maps ...*Map) (total int64) {
	for _, m := range maps {
		total += s.DiskBytesOfID(m.id)
	}
	return total
}

// DiskBytesOfID is DiskBytesOf for a map's number.
func (s *Store) DiskBytesOfID(id uint64) int64 {
	size, err := s.db.EstimateDiskUsage(storedKey(nil, id, nil), append(storedKey(nil, id, nil), keysEnd...))
	s.must(err)
	return int64(size)
}

// Unflushed returns the most that a flush of the group would write.
func (g *Group) Unflushed() int64 {
	return min(g.unflushed, g.resident.Load()) // the count includes maps that have been dropped since
}

// DiskBytes estimates what a group's maps will take on disk once it is flushed.
func (g *Group) DiskBytes() int64 {
	total := g.Unflushed()
	for _, m := range g.maps {
		if m.stored {
			total += g.store.DiskBytesOf(m)
		}
	}
	return total
}

// CanFlush reports whether the disk has room for a flush. One that is put off leaves its records in memory.
func (g *Group) CanFlush() bool { return g.store.hasRoom == nil || g.store.hasRoom(g.Unflushed()) }

// CanFlush reports whether the disk has room for a checkpoint.
func (l *Live) CanFlush() bool {
	unflushed := l.Root.Unflushed()
	for _, g := range *l.groups.Load() {
		unflushed += min(g.reported.Load(), g.resident.Load())
	}
	return l.store.hasRoom == nil || l.store.hasRoom(unflushed)
}
