// Package keyset numbers distinct byte strings, reusing its memory from one transaction to the next.
package keyset

import "github.com/joinery/joinery/internal/keyhash"

// Set gives each distinct key the next number, from 0. The zero Set is empty.
type Set struct {
	slots  []uint64 // 32 bits of hash above the key's number plus one
	ends   []uint32
	hashes []uint32
	bytes  []byte
}

const minSlots = 16

// Len returns the number of keys.
func (s *Set) Len() int { return len(s.ends) }

// Size returns the bytes that the keys take.
func (s *Set) Size() int { return len(s.bytes) }

// Key returns key i.
func (s *Set) Key(i int) []byte {
	start := uint32(0)
	if i > 0 {
		start = s.ends[i-1]
	}
	return s.bytes[start:s.ends[i]:s.ends[i]]
}

// Hashes returns the keyhash of each key.
func (s *Set) Hashes() []uint32 { return s.hashes }

// Add returns the number of key, and whether it is new.
func (s *Set) Add(key []byte) (int, bool) {
	if 4*len(s.ends) >= len(s.slots) {
		s.grow()
	}
	hash, mask := keyhash.Of(key), uint32(len(s.slots)-1)
	i := hash & mask
	for ; s.slots[i] != 0; i = (i + 1) & mask {
		if n := int(uint32(s.slots[i])) - 1; uint32(s.slots[i]>>32) == hash && string(s.Key(n)) == string(key) {
			return n, false
		}
	}
	s.bytes, s.hashes = append(s.bytes, key...), append(s.hashes, hash)
	s.ends = append(s.ends, uint32(len(s.bytes)))
	s.slots[i] = uint64(hash)<<32 | uint64(len(s.ends))
	return len(s.ends) - 1, true
}

func (s *Set) grow() {
	old := s.slots
	s.slots = make([]uint64, max(2*len(old), minSlots))
	mask := uint32(len(s.slots) - 1)
	for _, slot := range old {
		if slot != 0 {
			i := uint32(slot>>32) & mask
			for s.slots[i] != 0 {
				i = (i + 1) & mask
			}
			s.slots[i] = slot
		}
	}
}

// Reset empties the set. After a large use, a small one gives the memory back rather than clear it all.
func (s *Set) Reset() {
	if len(s.ends) == 0 {
		return
	}
	if len(s.slots) > 4096 && len(s.slots) > 256*len(s.ends) {
		*s = Set{}
		return
	}
	clear(s.slots)
	s.ends, s.bytes, s.hashes = s.ends[:0], s.bytes[:0], s.hashes[:0]
}
