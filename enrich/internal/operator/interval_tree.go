package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
)

// IntervalTrees holds intervals under each key, and finds those that overlap another in logarithmic time for each.
//
// Each is a B-tree in the order of the low bounds, in which a parent knows the highest bound under each child.
// Changes are put off until flush, which writes each node once. An empty node is freed, and none are merged.
//
// State: each root under its key, every other node under its number, a page under its leaf's number and its own, and the last number given.
type IntervalTrees struct {
	Nodes *store.Map
	// RarelySearched makes leaves large, so that it is cheaper to add to them, and dearer to search or delete.
	RarelySearched bool

	// The changes that wait, with their bytes and their trees' keys.
	pending intervalSorter
	bytes   []byte
	keys    keyset.Set

	sorted                []interval
	levels                [][]interval // the entries of the node being edited at each height
	merging               intervalSorter
	taken, encoded, value []byte
}

const (
	// intervalNodeBytes bounds what it costs to log a node. It must stay under 2 KB, for a byte to number a branch's children.
	intervalNodeBytes = 1 << 10
	// minIntervalEntries keeps long rows from deepening a tree without end.
	minIntervalEntries = 2
	maxPendingBytes    = 512 << 10
)

// These cannot start a root's key, since no value starts with such a byte.
const lastNodeTag, nodeTag = 0x7e, 0x7f

const nodeKeyBytes = 1 + 8

func appendIntervalNodeKey(dst []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, nodeTag), uint64(number))
}

// add changes the weight of an interval. The caller must flush before any search.
func (t *IntervalTrees) add(key []byte, change interval) {
	keep := func(b []byte) []byte {
		t.bytes = append(t.bytes, b...)
		return t.bytes[len(t.bytes)-len(b):]
	}
	tree, _ := t.keys.Add(key)
	t.pending.add(tree, &interval{keep(change.low), keep(change.high), keep(change.row), change.weight, change.isNew})
	if len(t.bytes) >= maxPendingBytes {
		t.flush()
	}
}

// flush stores the changes that wait.
func (t *IntervalTrees) flush() {
	if t.keys.Len() == 0 {
		return
	}
	places := t.pending.sort()
	for i, place := range places {
		t.sorted = append(t.sorted, t.pending.intervals[place.index])
		if i+1 == len(places) || places[i+1].tree != place.tree {
			t.updateRoot(t.keys.Key(int(place.tree)), t.sorted)
			t.sorted = t.sorted[:0]
		}
	}
	t.pending.reset()
	t.keys.Reset()
	t.bytes = t.bytes[:0]
}

// has reports whether a key has a tree, or will have one after a flush.
func (t *IntervalTrees) has(key []byte) bool {
	return t.Nodes.Get(key) != nil || t.keys.Find(key) >= 0
}

// drop frees a key's tree.
func (t *IntervalTrees) drop(key []byte) {
	t.flush()
	switch node := intervalNode(t.Nodes.Get(key)); {
	case node == nil:
		return
	case node.height() == 0:
		t.takeLeaf(key, node)
	default:
		for i := range node.children() {
			t.drop(appendIntervalNodeKey(nil, node.child(i).weight))
		}
	}
	t.Nodes.Delete(key)
}

func (t *IntervalTrees) updateRoot(key []byte, changes []interval) {
	root := intervalNode(t.Nodes.Get(key))
	if root == nil {
		root = intervalNode{0, 0}
	} else if root.height() == 0 && t.appendToLeaf(key, changes) {
		return
	}
	height := root.height()
	entries, changed := t.edit(key, root, changes, true)
	if !changed {
		return
	}
	for ; mustSplit(entries, intervalNodeBytes); height++ {
		entries = t.write(interval{weight: t.newNumber()}, height, entries, true)
	}
	if len(entries) == 0 {
		t.Nodes.Delete(key)
	} else {
		t.put(key, height, entries)
	}
}

// edit returns a node's entries as they are after some sorted changes, unless those leave the node itself as it is.
// last says that the node is the last of its height.
func (t *IntervalTrees) edit(key []byte, node intervalNode, changes []interval, last bool) (entries []interval, changed bool) {
	height := node.height()
	for len(t.levels) <= height {
		t.levels = append(t.levels, nil)
	}
	if height == 0 {
		entries, changed = t.mergeLeaf(t.levels[0][:0], t.takeLeaf(key, node), changes), true
	} else {
		entries, changed = t.editBranch(t.levels[height][:0], node, changes, last)
	}
	t.levels[height] = entries
	return entries, changed
}

func (t *IntervalTrees) editBranch(entries []interval, node intervalNode, changes []interval, last bool) (_ []interval, changed bool) {
	copied := 0
	for len(changes) > 0 {
		i, count := node.childFor(&changes[0]), len(changes)
		isLast := i+1 == node.children()
		if !isLast {
			next := node.child(i + 1)
			for count = 1; count < len(changes) && changes[count].compare(&next) < 0; {
				count++
			}
		}
		if replacements, replaced := t.updateChild(node.child(i), node.height()-1, changes[:count], last && isLast); replaced {
			entries = append(node.appendChildren(entries, copied, i), replacements...)
			copied, changed = i+1, true
		}
		changes = changes[count:]
	}
	if changed {
		entries = node.appendChildren(entries, copied, node.children())
	}
	return entries, changed
}

// updateChild returns the entries that take a child's place in its parent, unless its own is still right.
func (t *IntervalTrees) updateChild(child interval, height int, changes []interval, last bool) (replacements []interval, replaced bool) {
	var room [nodeKeyBytes]byte
	key := appendIntervalNodeKey(room[:0], child.weight)
	if height == 0 && t.appendToLeaf(key, changes) {
		high := highestOf(changes, last)
		if compareBounds(high, child.high) <= 0 {
			return nil, false
		}
		child.high = high
		return []interval{child}, true
	}
	entries, changed := t.edit(key, t.Nodes.Get(key), changes, last)
	if !changed {
		return nil, false
	}
	if len(entries) == 0 {
		t.Nodes.Delete(key)
		return nil, true
	}
	replacements = t.write(child, height, entries, last)
	return replacements, len(replacements) > 1 || !bytes.Equal(replacements[0].high, child.high)
}

// highestOf returns the bound that a parent keeps for some entries. The last node has none, so that rising bounds,
// as times are, do not rewrite every node above it. Only a search that reaches its lowest bound enters it anyway.
func highestOf(entries []interval, last bool) []byte {
	if last {
		return aboveAll
	}
	high := entries[0].high
	for i := range entries {
		if compareBounds(entries[i].high, high) > 0 {
			high = entries[i].high
		}
	}
	return high
}

func mustSplit(entries []interval, capacity int) bool {
	return len(entries) >= 2*minIntervalEntries && sizeOf(entries) > capacity
}

// write stores a child's entries, in further nodes too if they do not fit, and returns its parent's entry for each node.
func (t *IntervalTrees) write(child interval, height int, entries []interval, last bool) []interval {
	capacity := intervalNodeBytes
	if height == 0 && t.RarelySearched {
		capacity *= leafPages
	}
	pieces := splitEntries(entries, capacity)
	written := make([]interval, len(pieces))
	// The first goes last, because the entries are in the memory of the node that it overwrites.
	for i, piece := range slices.Backward(pieces) {
		written[i] = child
		if i > 0 {
			written[i] = separator(pieces[i-1], piece, height)
			written[i].weight = t.newNumber()
		}
		written[i].high = slices.Clone(highestOf(piece, last && i+1 == len(pieces)))
		t.put(appendIntervalNodeKey(nil, written[i].weight), height, piece)
	}
	return written
}

// splitEntries divides entries among nodes, and leaves room in each. The last gets what is left over, since nodes of
// equal sizes would all fill up, and split again, at about the same time.
func splitEntries(entries []interval, capacity int) (pieces [][]interval) {
	if !mustSplit(entries, capacity) {
		return [][]interval{entries}
	}
	start, size := 0, 0
	for end := 1; end+minIntervalEntries <= len(entries); end++ {
		size += entries[end-1].size()
		if size >= capacity*3/4 && end-start >= minIntervalEntries {
			pieces = append(pieces, entries[start:end])
			start, size = end, 0
		}
	}
	if start == 0 { // the last entries are most of the bytes
		start = len(entries) - minIntervalEntries
		pieces = append(pieces, entries[:start])
	}
	return append(pieces, entries[start:])
}

// separator returns a short entry that is above all that one node holds, and not above any of the next.
func separator(lower, upper []interval, height int) interval {
	before, first := &lower[len(lower)-1], upper[0]
	if height == 0 && !bytes.Equal(before.low, first.low) {
		first.row = nil
	} else if height == 0 {
		shared := 0
		for shared < len(before.row) && before.row[shared] == first.row[shared] {
			shared++
		}
		first.row = first.row[:shared+1]
	}
	return interval{low: slices.Clone(first.low), row: slices.Clone(first.row)}
}

func (t *IntervalTrees) put(key []byte, height int, entries []interval) {
	t.encoded = t.encoded[:0]
	if height > 0 {
		t.encoded = appendBranch(t.encoded, height, entries)
		t.Nodes.Put(key, t.encoded)
		return
	}
	for i := range entries {
		t.encoded = entries[i].appendTo(t.encoded)
	}
	t.putLeaf(key, 0, t.encoded)
}

func (t *IntervalTrees) newNumber() int64 {
	_, number := AddCount(t.Nodes, []byte{lastNodeTag}, 1)
	return number
}
