package operator

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// An interval is an entry of a node of IntervalTrees. Entries are ordered by low and then by row.
//
// In a leaf it is a row with its bounds and its weight. In a branch it stands for a child: low and row are no higher
// than any under it, high is no lower than any, and weight is its number. The first child also takes what is lower still.
type interval struct {
	low, high, row []byte
	weight         int64
	// isNew marks a change that need not be merged with any interval that the tree has.
	isNew bool
}

func (v *interval) compare(other *interval) int {
	if order := compareBounds(v.low, other.low); order != 0 {
		return order
	}
	return bytes.Compare(v.row, other.row)
}

// compareBounds is bytes.Compare, but quicker for the usual bounds of 8 bytes.
func compareBounds(a, b []byte) int {
	if len(a) >= 8 && len(b) >= 8 {
		if x, y := binary.BigEndian.Uint64(a), binary.BigEndian.Uint64(b); x < y {
			return -1
		} else if x > y {
			return 1
		}
	}
	return bytes.Compare(a, b)
}

// prefixOf returns the first 8 bytes of a bound. Of two bounds whose prefixes differ, that with the lesser is the lesser.
func prefixOf(bound []byte) uint64 {
	if len(bound) >= 8 {
		return binary.BigEndian.Uint64(bound)
	}
	var padded [8]byte
	copy(padded[:], bound)
	return binary.BigEndian.Uint64(padded[:])
}

// skipDisjoint takes off the first entries, for as long as their prefixes alone show that they miss a span with the
// given ones. It is most of a search, so it stops at any entry that is not of the usual sizes.
func skipDisjoint(entries []byte, low, high uint64) []byte {
	isUsual := func(size byte) bool { return size >= 8 && size < 0x80 }
	for len(entries) > 0 && isUsual(entries[0]) {
		at := 1 + int(entries[0])
		ownLow := binary.BigEndian.Uint64(entries[1:])
		ownHigh, size := ownLow, entries[at]
		if isUsual(size) {
			ownHigh = binary.BigEndian.Uint64(entries[at+1:])
		} else if size != 0 {
			break
		}
		at += 1 + int(size)
		// A branch on either comparison alone would often be mispredicted.
		_, isAbove := bits.Sub64(high, ownLow, 0)
		_, isBelow := bits.Sub64(ownHigh, low, 0)
		if isAbove|isBelow == 0 || entries[at]|entries[at+1] >= 0x80 {
			break
		}
		entries = entries[at+2+int(entries[at+1]):]
	}
	return entries
}

// appendTo writes each bound after its length, and then a bag entry. A high bound that equals the low one is left out.
func (v *interval) appendTo(dst []byte) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(v.low))), v.low...)
	if bytes.Equal(v.low, v.high) {
		dst = append(dst, 0)
	} else {
		dst = append(binary.AppendUvarint(dst, uint64(len(v.high))), v.high...)
	}
	return appendEntry(dst, v.row, v.weight)
}

// read takes the first entry off some, and returns the others.
func (v *interval) read(entries []byte) (rest []byte) {
	v.low, v.high, rest = nextBounds(entries)
	v.row, v.weight, rest = nextEntry(rest)
	return rest
}

func nextBounds(entries []byte) (low, high, rest []byte) {
	low, rest = nextBound(entries)
	high, rest = nextBound(rest)
	if len(high) == 0 {
		high = low
	}
	return low, high, rest
}

func nextBound(entries []byte) (bound, rest []byte) {
	size, start := uint64(entries[0]), 1
	if size >= 0x80 {
		size, start = binary.Uvarint(entries)
	}
	return entries[start:][:size], entries[start:][size:]
}

// size is about the bytes that the entry takes in a node.
func (v *interval) size() int {
	const lengthsAndWeight, slot = 4, childSlotBytes
	if bytes.Equal(v.low, v.high) {
		return lengthsAndWeight + slot + len(v.low) + len(v.row)
	}
	return lengthsAndWeight + slot + len(v.low) + len(v.high) + len(v.row)
}

func sizeOf(entries []interval) (size int) {
	for i := range entries {
		size += entries[i].size()
	}
	return size
}

// An intervalNode starts with its height. A leaf, of height 0, goes on with the number of its pages, and the
// entries that are in none of those, in any order.
//
// A branch goes on with the number of its children, a slot for each, and their entries in order. A slot is the entry's
// offset in 4 bytes, and then how many children there are up to the nearest earlier one whose high bound is higher.
type intervalNode []byte

const nodeHeadBytes, childSlotBytes = 2, 5

// appendBranch takes an empty buffer.
func appendBranch(dst []byte, height int, entries []interval) []byte {
	dst = append(dst, byte(height), byte(len(entries)))
	dst = append(dst, make([]byte, childSlotBytes*len(entries))...)
	for i := range entries {
		higher := i
		for higher > 0 && compareBounds(entries[higher-1].high, entries[i].high) <= 0 {
			higher = intervalNode(dst).upToHigher(higher - 1)
		}
		slot := intervalNode(dst).slot(i)
		le.PutUint32(slot, uint32(len(dst)))
		slot[4] = byte(higher)
		dst = entries[i].appendTo(dst)
	}
	return dst
}

func (n intervalNode) pages() int           { return int(n[1]) }
func (n intervalNode) entries() []byte      { return n[nodeHeadBytes:] }
func (n intervalNode) height() int          { return int(n[0]) }
func (n intervalNode) children() int        { return int(n[1]) }
func (n intervalNode) slot(i int) []byte    { return n[nodeHeadBytes+i*childSlotBytes:] }
func (n intervalNode) entry(i int) []byte   { return n[le.Uint32(n.slot(i)):] }
func (n intervalNode) upToHigher(i int) int { return int(n.slot(i)[4]) }

func (n intervalNode) child(i int) (child interval) {
	child.read(n.entry(i))
	return child
}

func (n intervalNode) appendChildren(dst []interval, first, end int) []interval {
	for i := first; i < end; i++ {
		dst = append(dst, n.child(i))
	}
	return dst
}

// childrenBelow counts the children whose low bound compares with a given one as less than limit. The first always counts.
func (n intervalNode) childrenBelow(bound []byte, limit int) int {
	count, end, prefix := 1, n.children(), prefixOf(bound)
	for count < end {
		middle := (count + end) / 2
		low, _ := nextBound(n.entry(middle))
		if own := prefixOf(low); own < prefix || (own == prefix && bytes.Compare(low, bound) < limit) {
			count = middle + 1
		} else {
			end = middle
		}
	}
	return count
}

// childFor returns the child under which an interval belongs.
func (n intervalNode) childFor(v *interval) int {
	i := n.childrenBelow(v.low, 1) - 1
	for ; i > 0; i-- {
		if child := n.child(i); child.compare(v) <= 0 {
			break
		}
	}
	return i
}
