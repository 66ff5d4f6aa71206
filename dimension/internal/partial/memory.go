package partial

import (
	"encoding/binary"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/joinery/joinery/internal/keyhash"
)

const (
	// slotCost is what an entry takes of the index, which is from three eighths to three quarters full.
	slotCost     = 32
	minSlots     = 16
	compactSteps = 4
	// An answer that would take over 1/largestShare of the bytes is not kept.
	largestShare = 4
	// A chunk is this share of what is held, within bounds, so that the two that are partly empty cost little.
	chunkShare, minChunk, maxChunk = 32, 256, 256 << 10
)

func hashString(key string) uint32 { return keyhash.Of(unsafe.Slice(unsafe.StringData(key), len(key))) }

// memory is the first tier. Its Cache's lock guards it, and is taken once for a request's keys.
//
// Entries are written one after another into chunks, which hold no pointer for the garbage collector to follow.
// Eviction is second-chance FIFO: it takes the oldest entry, unless that has been used since it was written, in which
// case it is written again as the newest. BenchmarkAgainstOtter shows why a library does not take its place.
type memory struct {
	policy Policy
	slots  []slot
	held   int

	// chunks is a queue, and the oldest entry starts at word swept of the first. first is that chunk's number.
	chunks [][]uint64
	first  uint32
	swept  int

	rows int64
	// bytes counts the entries that are held and those, removed, that the sweep has yet to reach.
	bytes, removed int64
}

// A slot of the index is free if its hash is 0.
type slot struct{ hash, chunk, word uint32 }

func newMemory(policy Policy) memory { return memory{policy: policy, slots: make([]slot, minSlots)} }

func (m *memory) at(s slot) *entry {
	return (*entry)(unsafe.Pointer(&m.chunks[s.chunk-m.first][s.word]))
}

// find returns a key's slot and entry, or else the free slot where it belongs.
func (m *memory) find(hash uint32, key string) (uint32, *entry) {
	mask := uint32(len(m.slots) - 1)
	i := hash & mask
	for ; m.slots[i].hash != 0; i = (i + 1) & mask {
		if m.slots[i].hash == hash {
			if e := m.at(m.slots[i]); string(e.key()) == key {
				return i, e
			}
		}
	}
	return i, nil
}

// get returns an entry that has not expired, which is valid while the lock is held.
func (m *memory) get(hash uint32, key []byte, now time.Duration) *entry {
	if _, e := m.find(hash, unsafe.String(unsafe.SliceData(key), len(key))); e != nil && !m.expired(e, now) {
		return e
	}
	return nil
}

// prefetchKeys is how many keys' slots and entries fit in the processor's cache with room to spare.
const prefetchKeys = 128

// prefetch lets the cache misses of up to prefetchKeys keys overlap. It returns a sum only so that its loads are not optimised away.
//
//go:noinline
func (m *memory) prefetch(hashes []uint32) (sum uint64) {
	mask := uint32(len(m.slots) - 1)
	for _, hash := range hashes {
		sum += uint64(m.slots[hash&mask].word)
	}
	var found [prefetchKeys]slot
	count := 0
	for _, hash := range hashes {
		for i := hash & mask; m.slots[i].hash != 0; i = (i + 1) & mask {
			if m.slots[i].hash == hash {
				found[count], count = m.slots[i], count+1
				break
			}
		}
	}
	for _, s := range found[:count] {
		// The head and two more lines hold a row of ordinary size. The size is not read, since that would wait for the head.
		words := m.chunks[s.chunk-m.first]
		sum += touch(words, s.word) + touch(words, s.word+8) + touch(words, s.word+16)
	}
	return sum
}

// touch reads a word atomically, since it may be one that another reader writes.
func touch(words []uint64, at uint32) uint64 {
	return atomic.LoadUint64(&words[min(int(at), len(words)-1)])
}

func (m *memory) expired(e *entry, now time.Duration) bool {
	return now-e.loaded >= m.policy.AfterWrite || now-time.Duration(e.used.Load()) >= m.policy.AfterAccess
}

// use notes a hit, with no write if nothing would come of it.
func (m *memory) use(e *entry, now time.Duration) {
	if m.policy.AfterAccess != Forever {
		e.used.Store(int64(now))
	}
	if !e.referenced.Load() {
		e.referenced.Store(true)
	}
}

// put replaces an older answer. One that is not to be kept still removes it. A refresh does not count as a use.
func (m *memory) put(hash uint32, key string, rows []byte, loaded, now time.Duration, refresh bool) {
	used := int64(now)
	if i, old := m.find(hash, key); old != nil {
		if old.loaded > loaded {
			return
		} else if refresh {
			used = old.used.Load()
		}
		m.removeAt(i, old)
	}
	count, size := rowsCharged(rows), int64(sizeOf(len(key)+len(rows)))
	if len(rows) == 0 && !m.policy.Absence || count > m.policy.MaxRows || size+slotCost > min(m.policy.MaxBytes/largestShare, math.MaxInt32) {
		return
	}
	// A few steps for each entry that is put keep ahead of what is removed.
	for step := 0; step < compactSteps && m.removed > m.bytes/2+maxChunk; step++ {
		m.sweep(now, false)
	}
	for m.rows+count > m.policy.MaxRows || m.bytes+size+slotCost+m.unusedAfter(size) > m.policy.MaxBytes {
		m.sweep(now, true)
	}
	if 4*m.held >= 3*len(m.slots) {
		m.grow()
	}
	i, _ := m.find(hash, key)
	m.slots[i] = m.allocate(hash, int(size))
	e := m.at(m.slots[i])
	e.loaded, e.hash = loaded, hash
	e.keySize, e.rowSize = uint32(len(key)), uint32(len(rows))
	e.used.Store(used)
	copy(e.key(), key)
	copy(e.answer(), rows)
	m.account(1, count)
	m.bytes += size
}

// account counts an entry and its slot in, or with a sign of -1, out.
func (m *memory) account(sign, rows int64) {
	m.held += int(sign)
	m.rows += sign * rows
	m.bytes += sign * slotCost
}

// unusedAfter returns the bytes that an entry of this size would leave unused, by not fitting in the last chunk.
func (m *memory) unusedAfter(size int64) int64 {
	if last := len(m.chunks) - 1; last >= 0 {
		if free := 8 * int64(cap(m.chunks[last])-len(m.chunks[last])); free < size {
			return free
		}
	}
	return 0
}

func (m *memory) allocate(hash uint32, size int) slot {
	last, words := len(m.chunks)-1, size/8
	if last < 0 || len(m.chunks[last])+words > cap(m.chunks[last]) {
		room := int(min(max(m.bytes/chunkShare, minChunk), maxChunk))
		if last >= 0 {
			m.chargeUnused(m.chunks[last], 1)
		}
		m.chunks, last = append(m.chunks, make([]uint64, 0, max(words, room/8))), last+1
	}
	word := len(m.chunks[last])
	m.chunks[last] = m.chunks[last][:word+words]
	return slot{hash, m.first + uint32(last), uint32(word)}
}

// chargeUnused counts the end of a full chunk, which an entry did not fit, as removed. A sign of -1 undoes that.
func (m *memory) chargeUnused(chunk []uint64, sign int64) {
	unused := sign * 8 * int64(cap(chunk)-len(chunk))
	m.bytes, m.removed = m.bytes+unused, m.removed+unused
}

// sweep moves past the oldest entry, or the end of its chunk. If the entry is still held, it is evicted or written again.
func (m *memory) sweep(now time.Duration, evicting bool) {
	if m.swept == len(m.chunks[0]) {
		m.chargeUnused(m.chunks[0], -1)
		m.chunks[0] = nil
		m.chunks, m.first = m.chunks[1:], m.first+1
		m.swept = 0
		return
	}
	place := slot{chunk: m.first, word: uint32(m.swept)}
	e := m.at(place)
	size := e.size()
	m.swept += size / 8
	if e.hash != 0 {
		place.hash = e.hash
		i := m.slotOf(place)
		if !m.expired(e, now) && (!evicting || e.referenced.Load()) {
			m.slots[i] = m.allocate(e.hash, size)
			moved := m.at(m.slots[i])
			copy(unsafe.Slice((*byte)(unsafe.Pointer(moved)), size), e.bytes())
			moved.referenced.Store(!evicting && e.referenced.Load())
			return
		}
		m.removeAt(i, e)
	}
	m.bytes, m.removed = m.bytes-int64(size), m.removed-int64(size)
}

func (m *memory) slotOf(s slot) uint32 {
	mask := uint32(len(m.slots) - 1)
	i := s.hash & mask
	for m.slots[i] != s {
		i = (i + 1) & mask
	}
	return i
}

func (m *memory) remove(hash uint32, key string) {
	if i, e := m.find(hash, key); e != nil {
		m.removeAt(i, e)
	}
}

// removeAt frees a slot, moving back those that had probed past it.
func (m *memory) removeAt(hole uint32, e *entry) {
	e.hash = 0
	m.account(-1, rowsCharged(e.answer()))
	m.removed += int64(e.size())
	mask := uint32(len(m.slots) - 1)
	for i := (hole + 1) & mask; m.slots[i].hash != 0; i = (i + 1) & mask {
		if home := m.slots[i].hash & mask; (i-home)&mask >= (i-hole)&mask {
			m.slots[hole], hole = m.slots[i], i
		}
	}
	m.slots[hole] = slot{}
}

func (m *memory) grow() {
	old := m.slots
	m.slots = make([]slot, 2*len(old))
	mask := uint32(len(m.slots) - 1)
	for _, s := range old {
		if s.hash != 0 {
			i := s.hash & mask
			for m.slots[i].hash != 0 {
				i = (i + 1) & mask
			}
			m.slots[i] = s
		}
	}
}

func (m *memory) removeLoadedBy(moment, now time.Duration) {
	old := *m
	*m = newMemory(m.policy)
	for _, s := range old.slots {
		if s.hash == 0 {
			continue
		}
		if e := old.at(s); e.loaded > moment && !old.expired(e, now) {
			m.put(s.hash, string(e.key()), e.answer(), e.loaded, time.Duration(e.used.Load()), false)
		}
	}
}

// An entry is the head of an answer in a chunk. Its key and then its rows follow it, and never change.
type entry struct {
	loaded time.Duration
	// used, hits and referenced are written under the read lock, so atomically.
	used       atomic.Int64
	hits       atomic.Int32
	referenced atomic.Bool // it has been used since it was written, which saves it from eviction once

	hash             uint32 // 0 once it is removed
	keySize, rowSize uint32
}

const entrySize = int(unsafe.Sizeof(entry{}))

// sizeOf returns the bytes that an entry takes in its chunk, where the next must be aligned.
func sizeOf(content int) int { return (entrySize + content + 7) &^ 7 }

func (e *entry) size() int { return sizeOf(int(e.keySize + e.rowSize)) }

func (e *entry) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(e)), e.size()) }

func (e *entry) key() []byte { return e.bytes()[entrySize:][:e.keySize] }

func (e *entry) answer() []byte { return e.bytes()[entrySize+int(e.keySize):][:e.rowSize] }

// nextRow splits the first row from an answer.
func nextRow(rows []byte) (first, rest []byte) {
	length, size := binary.Uvarint(rows)
	return rows[size : size+int(length)], rows[size+int(length):]
}

// rowsCharged is how many rows an answer counts as.
func rowsCharged(rows []byte) (count int64) {
	for ; len(rows) > 0; count++ {
		_, rows = nextRow(rows)
	}
	return max(count, 1)
}
