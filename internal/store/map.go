package store

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/joinery/joinery/internal/keyhash"
)

// Map maps bytes to bytes. Only the owner of its Group may use it, but for ReadShared, ReadInOrder and Resident.
// A value that it returns is valid until that key is next written.
type Map struct {
	id    uint64
	store *Store
	group *Group
	arena arena
	index index

	complete    bool // memory holds every key, so a miss needs no read from Pebble
	stored      bool // Pebble may hold some of it
	shared      bool
	freedChunks uint32 // counts the chunks freed, whose addresses may be used again
	resident    atomic.Int64
	// highest is no lower than any key that Pebble holds of it, or nil if that is not known.
	highest atomic.Pointer[[]byte]
	// evicted, unless it is nil, has every key that Pebble holds and memory lacks.
	evicted *evictedKeys
	// bookmark is nil unless the map is InOrder.
	bookmark *bookmark

	// through is the transaction of its last checkpoint, and base is Pebble as it was then, if the map has spilled since.
	through uint64
	base    *pebble.Snapshot
	// writtenIn is its group's count of transactions when it was last written.
	writtenIn uint64

	moving sync.RWMutex // held while records are evicted or moved, against ReadShared
}

// ID returns the number by which Live.Map finds the map again.
func (m *Map) ID() uint64 { return m.id }

// Resident returns the bytes that the map holds in memory.
func (m *Map) Resident() int64 { return m.resident.Load() }

// Share makes values immutable, so that those from ReadShared stay valid for good.
func (m *Map) Share() *Map {
	if !m.shared { // a map already in use is only read here
		m.shared = true
	}
	return m
}

// Entry is a key's place in a Map. It allows one write, before any other use of the map's Group.
type Entry struct {
	m      *Map
	key    []byte
	record record
	hash   uint32
	slot   uint32
}

// Entry finds a key, reading it from disk if need be.
func (m *Map) Entry(key []byte) (e Entry) {
	m.Seek(&e, keyhash.Of(key), key)
	return e
}

// Seek is Entry for a key whose keyhash is known. It sets the entry in place, because copying
// one that was just written stalls the processor until every earlier write has reached the cache.
func (m *Map) Seek(e *Entry, hash uint32, key []byte) {
	m.locate(e, hash, key)
	if e.record == nil && m.mayBeStored(hash, key) {
		if value, found := m.readStored(key, m.bookmark); found {
			e.relocate(value, nil, 0, 0)
		}
	}
}

// readStored reads on from a bookmark, unless that is nil.
func (m *Map) readStored(key []byte, from *bookmark) ([]byte, bool) {
	if from != nil {
		return from.read(m, key)
	}
	return m.store.read(m.store.db, m.id, key)
}

// mayBeStored reports whether Pebble may hold a key that memory lacks. Keys that only rise, as ids and times do, then never cost a read.
func (m *Map) mayBeStored(hash uint32, key []byte) bool {
	return !m.complete && m.mayHaveStored(key) && m.evicted.mayHave(hash)
}

// mayHaveStored is mayBeStored for a key that may be in memory too.
func (m *Map) mayHaveStored(key []byte) bool {
	highest := m.highest.Load()
	return highest == nil || bytes.Compare(key, *highest) <= 0
}

// noteStored records that Pebble holds a key. It must be called before the key can leave memory.
func (m *Map) noteStored(key []byte) {
	if highest := m.highest.Load(); highest != nil && bytes.Compare(key, *highest) > 0 {
		m.highest.Store(new(bytes.Clone(key)))
	}
}

func (m *Map) locate(e *Entry, hash uint32, key []byte) {
	if m.group.grown != nil {
		m.group.enforceBudget()
	}
	if m.index.crowded() {
		m.account(m.index.resize(2 * len(m.index.slots)))
	}
	e.m, e.key, e.hash = m, key, hash
	e.slot, e.record = m.index.find(&m.arena, hash, key)
}

// Place remembers an Entry's slot, so that PutAt needs no search unless the record has moved since.
type Place struct {
	content           uint64
	slot, freedChunks uint32
}

// Place returns where the entry is now.
func (e *Entry) Place() Place { return Place{e.m.index.slots[e.slot], e.slot, e.m.freedChunks} }

// PutAt is PutHashed for a key that was at a place.
func (m *Map) PutAt(at Place, hash uint32, key, value []byte) {
	slots := m.index.slots
	if at.content == 0 || at.freedChunks != m.freedChunks || m.group.grown != nil || int(at.slot) >= len(slots) || slots[at.slot] != at.content {
		m.PutHashed(hash, key, value)
		return
	}
	var e Entry
	e.m, e.key, e.hash = m, key, hash
	e.slot, e.record = at.slot, m.arena.record(address(at.content))
	e.Put(value)
}

// Get returns a key's value, or nil if it is absent. An empty value is not nil.
func (m *Map) Get(key []byte) []byte { return m.GetHashed(keyhash.Of(key), key) }

// GetHashed is Get for a key whose keyhash is known.
func (m *Map) GetHashed(hash uint32, key []byte) []byte {
	if _, r := m.index.find(&m.arena, hash, key); r != nil && !r.has(flagDeleted) {
		return r.value()
	} else if r != nil || !m.mayBeStored(hash, key) {
		return nil
	}
	var e Entry
	m.Seek(&e, hash, key)
	return e.Value()
}

// Put sets a key's value without reading the old one.
func (m *Map) Put(key, value []byte) { m.PutHashed(keyhash.Of(key), key, value) }

// PutHashed is Put for a key whose keyhash is known.
func (m *Map) PutHashed(hash uint32, key, value []byte) {
	var e Entry
	m.locate(&e, hash, key)
	e.Put(value)
}

// Delete removes a key without reading its value.
func (m *Map) Delete(key []byte) {
	var e Entry
	m.locate(&e, keyhash.Of(key), key)
	if e.record != nil || m.mayBeStored(e.hash, key) {
		e.Delete()
	}
}

// Value returns the value, or nil if the key is absent.
func (e *Entry) Value() []byte {
	if e.record == nil || e.record.has(flagDeleted) {
		return nil
	}
	return e.record.value()
}

// Put sets the value.
func (e *Entry) Put(value []byte) {
	e.log(deltaPut, value)
	if !e.fits(len(value)) {
		e.relocate(value, nil, 0, flagDirty)
		return
	}
	e.record.setFlags(flagDirty)
	e.record.setLength(len(value))
	copy(e.record.value(), value)
}

// Append extends the value, and logs only the extension.
func (e *Entry) Append(suffix []byte) {
	e.log(deltaAppend, suffix)
	old := e.Value()
	if !e.fits(len(old) + len(suffix)) {
		e.relocate(old, suffix, len(old)/2+len(suffix), flagDirty)
		return
	}
	e.record.setFlags(flagDirty)
	e.record.setLength(len(old) + len(suffix))
	copy(e.record.value()[len(old):], suffix)
}

// Delete removes the key.
func (e *Entry) Delete() {
	e.log(deltaDelete, nil)
	if e.fits(0) {
		e.record.setFlags(flagDirty | flagDeleted)
	} else {
		e.relocate(nil, nil, 0, flagDirty|flagDeleted)
	}
}

func (e *Entry) log(op byte, value []byte) {
	if g := e.m.group; g.log != nil {
		g.logDelta(op, e.m, e.key, value)
	}
}

func (e *Entry) fits(size int) bool {
	if e.record == nil || e.m.shared || size > e.record.capacity() {
		return false
	}
	at := address(e.m.index.slots[e.slot])
	return at.offset() >= e.m.arena.byID[at>>16].sealed
}

// relocate writes a new record, whose value is head and tail with room to spare.
func (e *Entry) relocate(head, tail []byte, spare int, flags byte) {
	m := e.m
	if e.record != nil {
		at := address(m.index.slots[e.slot])
		c := m.arena.byID[at>>16]
		c.live -= e.record.size()
		if at.offset() >= c.sealed {
			e.record[0] |= flagSuperseded
		}
	}
	at, r, grown := m.arena.allocate(e.key, len(head)+len(tail)+spare, flags)
	r.setLength(len(head) + len(tail))
	value := r.value()
	copy(value[copy(value, head):], tail)
	m.index.set(e.slot, e.hash, at)
	e.record = r
	m.group.unflushed += int64(len(r))
	if grown > 0 {
		m.account(grown)
		m.group.grown = m
	}
}

func (m *Map) account(bytes int) {
	m.resident.Add(int64(bytes))
	m.group.resident.Add(int64(bytes))
	m.store.resident.Add(int64(bytes))
}

// freeChunk frees a flushed chunk. If keep is set, its live records move to the newest chunk, so it must not be that one.
// Otherwise they are evicted, and only Pebble has them.
func (m *Map) freeChunk(c *chunk, keep bool) {
	m.moving.Lock()
	defer m.moving.Unlock()
	for offset := 0; offset < len(c.data) && c.live > 0; {
		r, at := record(c.data[offset:]), addressOf(c, offset)
		offset += r.size()
		e := Entry{m: m, key: r.key(), hash: keyhash.Of(r.key())}
		e.slot, e.record = m.index.find(&m.arena, e.hash, e.key)
		if e.record == nil || address(m.index.slots[e.slot]) != at {
			continue
		}
		if keep && !r.has(flagDeleted) {
			unflushed := m.group.unflushed
			e.relocate(r.value(), nil, 0, 0)
			m.group.unflushed = unflushed // moving alone must not bring on a checkpoint
			continue
		}
		c.live -= r.size()
		if !r.has(flagDeleted) {
			m.noteEvicted(e.hash)
		}
		m.index.remove(e.slot)
	}
	m.arena.removeChunk(c)
	m.freedChunks++
	m.account(-cap(c.data))
	if m.index.sparse() {
		m.account(m.index.resize(len(m.index.slots) / 2))
	}
}
