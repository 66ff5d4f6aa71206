package store

import "github.com/joinery/joinery/internal/keyhash"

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
