package store

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/joinery/joinery/internal/keyhash"
)

// Shared reads a Map from any goroutine. The caller sees to it that no key is written meanwhile.
type Shared struct {
	m    *Map
	from *bookmark // nil but within a Cursor
}

// ReadShared calls read, during which the map's records stay where they are. It must not use the map's Group.
func (m *Map) ReadShared(read func(Shared)) {
	m.moving.RLock()
	defer m.moving.RUnlock()
	read(Shared{m: m})
}

// Get returns a key's value, or nil if it is absent.
func (s Shared) Get(key []byte) []byte { return s.GetHashed(keyhash.Of(key), key) }

// GetHashed is Get for a key whose keyhash is known.
func (s Shared) GetHashed(hash uint32, key []byte) []byte {
	m := s.m
	_, r := m.index.find(&m.arena, hash, key)
	switch {
	case r == nil && m.mayBeStored(hash, key):
		value, _ := m.readStored(key, s.from)
		return value
	case r == nil || r.has(flagDeleted):
		return nil
	}
	return r.value()
}

// bookmark keeps a place in what Pebble held of a map at the first read. The next key in order is then a step away,
// where a fresh search would decode an index and a block again.
type bookmark struct {
	iter *pebble.Iterator
	key  []byte
}

// read returns a stored value, which is valid until the next call.
func (b *bookmark) read(m *Map, key []byte) ([]byte, bool) {
	if b.iter == nil {
		b.iter = m.store.iterate(m.store.db, m.id)
	}
	b.key = storedKey(b.key[:0], m.id, key)
	if !b.iter.SeekPrefixGE(b.key) {
		m.store.must(b.iter.Error())
		return nil, false
	}
	if value := b.iter.Value(); value != nil {
		return value, true
	}
	return []byte{}, true
}

func (b *bookmark) release(s *Store) {
	if b != nil && b.iter != nil {
		s.latch.Trip(b.iter.Close())
		b.iter = nil
	}
}

// InOrder tunes a map of a private group for keys that mostly ascend.
func (m *Map) InOrder() *Map {
	m.bookmark = &bookmark{}
	return m
}

// Cursor is a Shared for keys that mostly ascend. A value that it returns is valid only until the next Get.
type Cursor struct {
	m *Map
	bookmark
}

// ReadInOrder is ReadShared with a Cursor.
func (m *Map) ReadInOrder(read func(*Cursor)) {
	m.moving.RLock()
	defer m.moving.RUnlock()
	c := &Cursor{m: m}
	defer c.release(m.store)
	read(c)
}

// Get returns a key's value, or nil if it is absent.
func (c *Cursor) Get(key []byte) []byte { return Shared{c.m, &c.bookmark}.Get(key) }

// PrefetchKeys is how many keys are worth prefetching at once: what they bring in must stay in the cache until it is used.
const PrefetchKeys = 128

const cacheLine = 64

// Prefetch brings the slots and records of some hashes into the processor's cache. Finding one key
// is two cache misses, one after the other; here the misses of many keys overlap.
func (m *Map) Prefetch(hashes []uint32) {
	if len(hashes) < 4 || m.arena.bytes < maxChunk {
		return
	}
	for len(hashes) > 0 {
		n := min(len(hashes), PrefetchKeys)
		m.touch(hashes[:n])
		hashes = hashes[n:]
	}
}

// touch returns a sum only so that its loads are not optimised away. Each loop is free of
// branches that depend on what it loads, which would make the processor wait.
//
//go:noinline
func (m *Map) touch(hashes []uint32) (sum uint64) {
	slots := m.index.slots
	mask := uint32(len(slots) - 1)
	for _, hash := range hashes {
		sum += slots[hash&mask]
	}
	var found [PrefetchKeys]address
	count := 0
	for _, hash := range hashes {
		for i := hash & mask; slots[i] != 0; i = (i + 1) & mask {
			if uint32(slots[i]>>32) == hash {
				found[count] = address(slots[i])
				count++
				break
			}
		}
	}
	end := min(m.arena.lastSize-1, cacheLine)
	for _, at := range found[:count] {
		r := m.arena.record(at)
		sum += uint64(r[0]) + uint64(r[min(len(r)-1, end)])
	}
	return sum
}

// Prefetch is Map.Prefetch.
func (s Shared) Prefetch(hashes []uint32) { s.m.Prefetch(hashes) }
