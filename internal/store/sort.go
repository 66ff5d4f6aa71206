package store

import (
	"bytes"
	"cmp"
	"slices"
)

// Keys often share their first bytes, as those of one window or one group do. Comparing such keys whole would cost two
// cache misses each time. So changes are sorted eight bytes at a time, and a record is read once for each of those steps.

const (
	wordSize = 8
	// minRadixSort is the fewest changes for which a radix sort is worth its tables.
	minRadixSort = 256
	// maxComparedWhole is the most changes whose keys are simply compared.
	maxComparedWhole = 8
)

// sortFrom sorts changes by key, and then newest first. Their keys are the same up to depth, and each prefix is the word there.
func (c *sortedChanges) sortFrom(refs, scratch []changeRef, depth int) {
	sortByPrefix(refs, scratch)
	for len(refs) > 0 {
		end := 1
		for end < len(refs) && refs[end].prefix == refs[0].prefix {
			end++
		}
		if same := refs[:end]; end > maxComparedWhole && c.loadPrefixes(same, depth+wordSize) {
			c.sortFrom(same, scratch, depth+wordSize)
		} else if end > 1 {
			slices.SortFunc(same, c.compareWhole)
		}
		refs = refs[end:]
	}
}

// loadPrefixes sets each prefix to the word at some depth, and reports whether any key is that long.
func (c *sortedChanges) loadPrefixes(refs []changeRef, depth int) (reached bool) {
	for i := range refs {
		key := c.record(refs[i]).key()
		refs[i].prefix = keyPrefix(key[min(depth, len(key)):])
		reached = reached || len(key) > depth
	}
	return reached
}

func (c *sortedChanges) compareWhole(a, b changeRef) int {
	return cmp.Or(bytes.Compare(c.record(a).key(), c.record(b).key()), cmp.Compare(b.span, a.span), cmp.Compare(b.offset, a.offset))
}

func sortByPrefix(refs, scratch []changeRef) {
	if len(refs) < minRadixSort {
		slices.SortFunc(refs, func(a, b changeRef) int { return cmp.Compare(a.prefix, b.prefix) })
		return
	}
	var differing uint64
	for _, ref := range refs {
		differing |= ref.prefix ^ refs[0].prefix
	}
	from, to := refs, scratch[:len(refs)]
	for shift := 0; shift < 8*wordSize; shift += 8 {
		if byte(differing>>shift) != 0 {
			distribute(to, from, shift)
			from, to = to, from
		}
	}
	copy(refs, from)
}

// distribute is one pass of the radix sort.
func distribute(to, from []changeRef, shift int) {
	var places [256]int
	for _, ref := range from {
		places[byte(ref.prefix>>shift)]++
	}
	next := 0
	for digit, count := range places {
		places[digit], next = next, next+count
	}
	for _, ref := range from {
		digit := byte(ref.prefix >> shift)
		to[places[digit]] = ref
		places[digit]++
	}
}
