package store

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/internal/keyhash"
)

// A map's records lie in append-only chunks. A record may change in place only
// until its chunk is sealed past it; after that, a change appends a new record.
// So sealed bytes can be read by a checkpoint or a View with no lock and no copy.
//
//	0 ....... flushed ....... sealed ....... len(data)
//	  in Pebble     to be written    still changing
type chunk struct {
	data    []byte
	id      uint16
	live    int // bytes of the records that the index points to
	sealed  int
	flushed atomic.Int64
	order   atomic.Pointer[spanOrder] // of sealed records, which therefore must never be taken back
}

const (
	minChunk    = 1 << 10
	maxChunk    = 256 << 10 // an address has 16 bits for offset/4; a larger record gets a chunk to itself
	recordAlign = 4
	headerSize  = 12
)

// A record is: flags and key length, value length, value capacity (4 bytes each), key, value.
type record []byte

const (
	flagDirty      = 1 << iota // differs from what Pebble held when it was written
	flagDeleted                // a tombstone
	flagSuperseded             // replaced before it was sealed
	flagBits       = iota
)

func (r record) has(flag byte) bool { return r[0]&flag != 0 }
func (r record) keyEnd() int        { return headerSize + int(binary.LittleEndian.Uint32(r)>>flagBits) }
func (r record) key() []byte        { return r[headerSize:r.keyEnd()] }
func (r record) capacity() int      { return int(binary.LittleEndian.Uint32(r[8:])) }
func (r record) size() int          { return r.keyEnd() + r.capacity() }
func (r record) setLength(n int)    { binary.LittleEndian.PutUint32(r[4:], uint32(n)) }
func (r record) setFlags(f byte)    { r[0] = r[0]>>flagBits<<flagBits | f }

func (r record) value() []byte {
	start := r.keyEnd()
	end := start + int(binary.LittleEndian.Uint32(r[4:]))
	return r[start:end:end]
}

// An address is a chunk's id and an offset in it.
type address uint32

func (a address) offset() int { return int(a&0xffff) * recordAlign }

func addressOf(c *chunk, offset int) address { return address(c.id)<<16 | address(offset/recordAlign) }

type arena struct {
	byID    []*chunk
	bases   [][]byte // each chunk's whole memory, by id: one load fewer on the way to a record
	oldest  []*chunk // in order of creation
	freeIDs []uint16
	bytes   int
	// lastSize is the size of the newest record. Prefetch takes it as a guess at the size of the others.
	lastSize int
}

func (a *arena) record(at address) record { return a.bases[at>>16][at.offset():] }

// allocate appends a record with room for a value of the given capacity, and returns how many bytes the arena grew.
func (a *arena) allocate(key []byte, capacity int, flags byte) (at address, r record, grown int) {
	size := (headerSize + len(key) + capacity + recordAlign - 1) &^ (recordAlign - 1)
	var c *chunk
	if len(a.oldest) > 0 {
		c = a.oldest[len(a.oldest)-1]
	}
	if c == nil || len(c.data)+size > cap(c.data) {
		grown = max(size, min(max(a.bytes/4, minChunk), maxChunk))
		c = a.addChunk(grown)
	}
	offset := len(c.data)
	a.lastSize = size
	c.data, c.live = c.data[:offset+size], c.live+size
	r = c.data[offset:]
	binary.LittleEndian.PutUint32(r, uint32(len(key))<<flagBits|uint32(flags))
	binary.LittleEndian.PutUint32(r[8:], uint32(size-headerSize-len(key)))
	copy(r[headerSize:], key)
	return addressOf(c, offset), r, grown
}

func (a *arena) addChunk(size int) *chunk {
	c := &chunk{data: make([]byte, 0, size)}
	if last := len(a.freeIDs) - 1; last >= 0 {
		c.id, a.freeIDs = a.freeIDs[last], a.freeIDs[:last]
	} else {
		if len(a.byID) > 0xffff {
			panic("store: one map holds more memory than its addresses reach")
		}
		c.id = uint16(len(a.byID))
		a.byID, a.bases = append(a.byID, nil), append(a.bases, nil)
	}
	a.byID[c.id], a.bases[c.id] = c, c.data[:size]
	a.oldest = append(a.oldest, c)
	a.bytes += size
	return c
}

func (a *arena) removeChunk(c *chunk) {
	a.oldest = slices.DeleteFunc(a.oldest, func(other *chunk) bool { return other == c })
	a.byID[c.id], a.bases[c.id] = nil, nil
	a.freeIDs = append(a.freeIDs, c.id)
	a.bytes -= cap(c.data)
}

func (c *chunk) isFlushed() bool { return int(c.flushed.Load()) == len(c.data) }

// unflushed returns the bytes of records that Pebble may not have yet.
func (a *arena) unflushed() (size int64) {
	for _, c := range a.oldest {
		size += int64(len(c.data)) - c.flushed.Load()
	}
	return size
}

// A span is sealed records that Pebble may not have yet.
type span struct {
	data  []byte
	chunk *chunk
	end   int
}

// seal makes every record immutable and returns the unflushed ones, oldest first.
func (a *arena) seal() (spans []span) {
	// A flush marks chunks oldest first. Reading them the other way round never takes an old record without a newer one.
	for _, c := range slices.Backward(a.oldest) {
		c.sealed = len(c.data)
		if from := int(c.flushed.Load()); from < c.sealed {
			spans = append(spans, span{c.data[from:c.sealed], c, c.sealed})
		}
	}
	slices.Reverse(spans)
	return spans
}

// index is an open-addressing hash table from keys to addresses. A slot holds
// 32 bits of the hash above the address, so it grows without reading a key.
type index struct {
	slots []uint64
	used  int
}

const minSlots = 16

// find returns the slot of key and its record, or else the free slot where it belongs and nil.
func (x *index) find(a *arena, hash uint32, key []byte) (uint32, record) {
	mask := uint32(len(x.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := x.slots[i]
		if slot == 0 {
			return i, nil
		}
		if uint32(slot>>32) == hash {
			if r := a.record(address(slot)); keyhash.Equal(r.key(), key) {
				return i, r
			}
		}
	}
}

func (x *index) set(i, hash uint32, at address) {
	if x.slots[i] == 0 {
		x.used++
	}
	x.slots[i] = uint64(hash)<<32 | uint64(at)
}

// remove frees a slot, moving back the entries that had probed past it.
func (x *index) remove(hole uint32) {
	mask := uint32(len(x.slots) - 1)
	for i := (hole + 1) & mask; x.slots[i] != 0; i = (i + 1) & mask {
		if home := uint32(x.slots[i]>>32) & mask; (i-home)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = 0
	x.used--
}

func (x *index) crowded() bool { return x.used*4 >= len(x.slots)*3 }
func (x *index) sparse() bool  { return len(x.slots) > minSlots && x.used*8 < len(x.slots) }

// resize returns by how many bytes the index grew.
func (x *index) resize(size int) int {
	old, mask := x.slots, uint32(size-1)
	x.slots = make([]uint64, size)
	for _, slot := range old {
		if slot != 0 {
			i := uint32(slot>>32) & mask
			for x.slots[i] != 0 {
				i = (i + 1) & mask
			}
			x.slots[i] = slot
		}
	}
	return (size - len(old)) * 8
}
