package store

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/joinery/joinery/internal/keyhash"
)

// Peek is Get for a reader of a few keys. It changes nothing, whereas Get would bring a value on disk into memory.
// The caller sees to it that no key is written while the value is in use.
func (m *Map) Peek(key []byte) []byte {
	m.moving.RLock()
	defer m.moving.RUnlock()
	hash := keyhash.Of(key)
	_, r := m.index.find(&m.arena, hash, key)
	switch {
	case r == nil && m.mayBeStored(hash, key):
		return m.store.peek(m.id, key)
	case r == nil || r.has(flagDeleted):
		return nil
	}
	return r.value()
}

// peek is read without the Bloom filters. A table's filter is one block of up to megabytes, and to load that for one
// key costs far more than to read the key's own block.
func (s *Store) peek(id uint64, key []byte) []byte {
	next := append(storedKey(nil, id, key), 0)
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: next[:len(next)-1], UpperBound: next})
	s.latch.Must(err)
	defer func() { s.must(iter.Close()) }()
	if !iter.First() {
		return nil
	}
	return append([]byte{}, iter.Value()...)
}
