package operator

import (
	"cmp"
	"slices"
)

// leafPages is how many pages a leaf of a RarelySearched tree may have. The leaf's own node then takes the new
// intervals, and gives them up as a page when it is full. So few nodes change, and they stay in the cache.
const leafPages = 16

func appendLeafPageKey(dst, leaf []byte, page int) []byte {
	return append(append(dst, leaf...), byte(page))
}

// maxPages returns how many pages a leaf may have. A root may have none.
func (t *IntervalTrees) maxPages(key []byte) int {
	if t.RarelySearched && len(key) > 0 && key[0] == nodeTag {
		return leafPages
	}
	return 0
}

// appendToLeaf adds new intervals to a leaf that has room for them. Only they are logged then, not the whole leaf.
func (t *IntervalTrees) appendToLeaf(key []byte, changes []interval) (done bool) {
	t.encoded = t.encoded[:0]
	for i := range changes {
		if !changes[i].isNew {
			return false
		}
		t.encoded = changes[i].appendTo(t.encoded)
	}
	entry := t.Nodes.Entry(key)
	leaf := intervalNode(entry.Value())
	switch size := len(leaf) + len(t.encoded); {
	case size <= intervalNodeBytes:
		entry.Append(t.encoded)
	case leaf.pages()+size/intervalNodeBytes <= t.maxPages(key):
		t.encoded = append(t.encoded, leaf.entries()...)
		t.putLeaf(key, leaf.pages(), t.encoded)
	default:
		return false
	}
	return true
}

// putLeaf stores the entries that a leaf has besides those in its first so many pages.
func (t *IntervalTrees) putLeaf(key []byte, pages int, entries []byte) {
	for ; len(entries) > intervalNodeBytes-nodeHeadBytes && t.maxPages(key) > 0; pages++ {
		rest := entries
		for len(rest) > 0 && len(entries)-len(rest) < intervalNodeBytes {
			rest = new(interval).read(rest)
		}
		t.value = appendLeafPageKey(t.value[:0], key, pages)
		t.Nodes.Put(t.value, entries[:len(entries)-len(rest)])
		entries = rest
	}
	t.value = append(append(t.value[:0], 0, byte(pages)), entries...)
	t.Nodes.Put(key, t.value)
}

// takeLeaf deletes a leaf's pages, and returns a copy of all its entries.
func (t *IntervalTrees) takeLeaf(key []byte, leaf intervalNode) []byte {
	t.taken = append(t.taken[:0], leaf.entries()...)
	for page := range leaf.pages() {
		t.value = appendLeafPageKey(t.value[:0], key, page)
		t.taken = append(t.taken, t.Nodes.Get(t.value)...)
		t.Nodes.Delete(t.value)
	}
	return t.taken
}

// mergeLeaf appends a leaf's intervals in order, with some changes applied.
func (t *IntervalTrees) mergeLeaf(merged []interval, held []byte, changes []interval) []interval {
	all := &t.merging
	all.reset()
	for len(held) > 0 {
		var v interval
		held = v.read(held)
		all.add(0, &v)
	}
	for i := range changes {
		all.add(0, &changes[i])
	}
	for _, place := range all.sort() {
		v, last := &all.intervals[place.index], len(merged)-1
		if last < 0 || merged[last].compare(v) != 0 {
			merged = append(merged, *v)
		} else {
			merged[last].weight += v.weight
		}
	}
	return slices.DeleteFunc(merged, func(v interval) bool { return v.weight == 0 })
}

// An intervalSorter sorts intervals by their trees and then in their own order, without moving them.
type intervalSorter struct {
	intervals []interval
	places    []intervalPlace
}

type intervalPlace struct {
	prefix      uint64 // of its low bound
	tree, index int32
}

func (s *intervalSorter) reset() { s.intervals, s.places = s.intervals[:0], s.places[:0] }

func (s *intervalSorter) add(tree int, v *interval) {
	s.places = append(s.places, intervalPlace{prefixOf(v.low), int32(tree), int32(len(s.intervals))})
	s.intervals = append(s.intervals, *v)
}

func (s *intervalSorter) sort() []intervalPlace {
	slices.SortFunc(s.places, func(a, b intervalPlace) int {
		switch {
		case a.tree != b.tree:
			return int(a.tree - b.tree)
		case a.prefix != b.prefix:
			return cmp.Compare(a.prefix, b.prefix)
		}
		return s.intervals[a.index].compare(&s.intervals[b.index])
	})
	return s.places
}
