package partial

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	// entryOverhead is what an entry costs beside its key and rows, in the slice and the map.
	entryOverhead = 88
	// evictionSample is how many entries are compared to choose one to evict.
	evictionSample = 8
	// An answer that would take over 1/largestShare of the bytes is not kept.
	largestShare = 4
)

var seed = maphash.MakeSeed()

func hashString(key string) uint64 { return maphash.String(seed, key) }

// entry costs the garbage collector one pointer, to bytes that never change.
type entry struct {
	data          []byte // the key, then the rows
	hash          uint64
	loaded        time.Duration
	keySize, rows int32
	// used and hits are written under the read lock, so atomically.
	used int64
	hits int64
}

func (e *entry) answer() []byte { return e.data[e.keySize:] }

func (e *entry) size() int64 { return int64(cap(e.data)) + entryOverhead }

// memory is the first tier. Its Cache's lock guards it, and is taken once for a request's keys.
// Two keys with one hash displace each other.
type memory struct {
	policy      Policy
	places      map[uint64]int32
	entries     []entry
	rows, bytes int64
}

func newMemory(policy Policy) memory { return memory{policy: policy, places: map[uint64]int32{}} }

// get returns an entry that has not expired, which is valid while the lock is held.
func (m *memory) get(key []byte, now time.Duration) *entry {
	at, held := m.places[maphash.Bytes(seed, key)]
	if !held {
		return nil
	}
	if e := &m.entries[at]; string(e.data[:e.keySize]) == string(key) && !m.expired(e, now) {
		return e
	}
	return nil
}

func (m *memory) expired(e *entry, now time.Duration) bool {
	return now-e.loaded >= m.policy.AfterWrite || now-time.Duration(atomic.LoadInt64(&e.used)) >= m.policy.AfterAccess
}

// put replaces an older answer. One that is not to be kept still removes it. A refresh does not count as a use.
func (m *memory) put(hash uint64, key string, rows []byte, loaded, now time.Duration, refresh bool) {
	used := int64(now)
	if at, held := m.places[hash]; held {
		if m.entries[at].loaded > loaded {
			return
		} else if refresh {
			used = m.entries[at].used
		}
		m.remove(hash)
	}
	count, size := int64(max(countRows(rows), 1)), int64(len(key)+len(rows))
	if len(rows) == 0 && !m.policy.Absence || count > m.policy.MaxRows || size+entryOverhead > m.policy.MaxBytes/largestShare {
		return
	}
	data := append(append(make([]byte, 0, size), key...), rows...)
	e := entry{data: data, hash: hash, loaded: loaded, keySize: int32(len(key)), rows: int32(count), used: used}
	for m.rows+count > m.policy.MaxRows || m.bytes+e.size() > m.policy.MaxBytes {
		m.remove(m.victim(now))
	}
	m.places[hash], m.entries = int32(len(m.entries)), append(m.entries, e)
	m.rows, m.bytes = m.rows+count, m.bytes+e.size()
}

// victim chooses from a sample an entry that has expired, or else the one unused for longest.
func (m *memory) victim(now time.Duration) uint64 {
	start := rand.IntN(len(m.entries))
	oldest := &m.entries[start]
	for i := range min(evictionSample, len(m.entries)) {
		if e := &m.entries[(start+i)%len(m.entries)]; m.expired(e, now) {
			return e.hash
		} else if e.used < oldest.used {
			oldest = e
		}
	}
	return oldest.hash
}

func (m *memory) remove(hash uint64) {
	at, held := m.places[hash]
	if !held {
		return
	}
	e, last := &m.entries[at], len(m.entries)-1
	m.rows, m.bytes = m.rows-int64(e.rows), m.bytes-e.size()
	*e = m.entries[last]
	m.places[e.hash] = at
	delete(m.places, hash)
	m.entries[last] = entry{}
	m.entries = m.entries[:last]
}

func (m *memory) removeLoadedBy(moment time.Duration) {
	old := m.entries
	*m = newMemory(m.policy)
	for _, e := range old {
		if e.loaded > moment {
			m.places[e.hash], m.entries = int32(len(m.entries)), append(m.entries, e)
			m.rows, m.bytes = m.rows+int64(e.rows), m.bytes+e.size()
		}
	}
}

// nextRow splits the first row from an answer.
func nextRow(rows []byte) (first, rest []byte) {
	length, size := binary.Uvarint(rows)
	return rows[size : size+int(length)], rows[size+int(length):]
}

func countRows(rows []byte) (count int) {
	for ; len(rows) > 0; count++ {
		_, rows = nextRow(rows)
	}
	return count
}
