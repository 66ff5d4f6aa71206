package store

import "github.com/cockroachdb/pebble/v2"

// bookmark keeps a place in what Pebble held of a map at the first read. The next key in order is then a step away,
// where a fresh search would decode an index and a block again.
type bookmark struct {
	iter *pebble.Iterator
	key  []byte
}

// read returns a stored value, which is valid until the next call.
func (b *bookmark) read(m *Map, key []byte) ([]byte, bool) {
	if b.iter == nil {
		b.iter = m.group.store.iterate(m.group.store.db, m.id)
	}
	b.key = storedKey(b.key[:0], m.id, key)
	if !b.iter.SeekPrefixGE(b.key) {
		m.group.store.must(b.iter.Error())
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
	defer c.release(m.group.store)
	read(c)
}

// Get returns a key's value, or nil if it is absent.
func (c *Cursor) Get(key []byte) []byte { return Shared{c.m, &c.bookmark}.Get(key) }
