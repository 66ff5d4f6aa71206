package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/internal/store"
)

// Trees holds a sorted multiset under each key, as a B-tree whose empty nodes are freed.
//
// A node is its height and then bag entries. A leaf's are the items, with their counts. Any other's are the lowest item
// that each child may hold, with the child's number. Nodes also holds the last number given.
type Trees struct {
	Roots, Nodes *store.Map
	// Counted keeps, for each child, how many copies are under it, so that items can be found by their position.
	// Those 8 bytes follow the child's lowest item, and the node's height has countedFlag.
	Counted bool

	roots, nodes writeBuffer
	scratch      []byte
}

const (
	// A change to a counted tree rewrites a node of each height, and so those are smaller.
	nodeBytes, countedNodeBytes = 1 << 10, 1 << 9

	countedFlag = 0x80
	countSize   = 8
	// maxBufferedNodes bounds the nodes that are held in memory before they are written back.
	maxBufferedNodes = 4 << 10
)

func nodeKey(number int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(number)) }

func isLeaf(node []byte) bool { return len(node) == 0 || node[0] == 0 }

func entriesOf(node []byte) []byte { return node[min(1, len(node)):] }

// nextInNode splits some entries of a node. Above the leaves, copies is 0 unless the node is counted.
func nextInNode(node, entries []byte) (item []byte, child, copies int64, rest []byte) {
	item, weight, rest := nextEntry(entries)
	switch {
	case node[0] == 0:
		return item, 0, weight, rest
	case node[0]&countedFlag == 0:
		return item, weight, 0, rest
	}
	end := len(item) - countSize
	return item[:end], weight, int64(le.Uint64(item[end:])), rest
}

// copiesUnder returns the size of the multiset under a leaf or a counted node.
func copiesUnder(node []byte) (total int64) {
	for rest := entriesOf(node); len(rest) > 0; {
		var copies int64
		_, _, copies, rest = nextInNode(node, rest)
		total += copies
	}
	return total
}

// stage changes the count of an item, and returns the new one. Until flush, only the methods of Trees can see it.
func (t *Trees) stage(key, item []byte, weight int64) int64 {
	if t.roots.len()+t.nodes.len() >= maxBufferedNodes {
		t.flush()
	}
	root := t.roots.load(t.Roots, key)
	if len(root.value) == 0 {
		root.value = append(root.value, 0)
	}
	count := t.addTo(root, item, weight)
	if len(root.value) == 1 {
		root.set(nil)
	} else if lower, upper, first := t.halve(root.value); upper != nil {
		parent := []byte{lower[0] + 1}
		if t.Counted {
			parent[0] |= countedFlag
		}
		parent = t.appendChild(parent, nil, t.newNode(lower), copiesUnder(lower))
		root.set(t.appendChild(parent, first, t.newNode(upper), copiesUnder(upper)))
	}
	return count
}

// flush writes each node that has changed, once.
func (t *Trees) flush() {
	t.roots.flush(t.Roots)
	t.nodes.flush(t.Nodes)
}

// addTo leaves it to the node's parent to split or free it.
func (t *Trees) addTo(node *bufferedValue, item []byte, weight int64) int64 {
	at := find(node.value, item)
	if !isLeaf(node.value) {
		return t.addToChild(node, at, item, weight)
	}
	if at.start < at.end && bytes.Equal(at.item, item) {
		weight += at.copies
	} else {
		at.start = at.end
	}
	t.scratch = t.scratch[:0]
	if weight != 0 {
		t.scratch = appendEntry(t.scratch, item, weight)
	}
	node.replace(at.start, at.end, t.scratch)
	return weight
}

// A nodeEntry is an entry with its extent in its node, and the copies in the entries before it.
type nodeEntry struct {
	item                  []byte
	child, copies, before int64
	start, end            int
}

// find returns the last entry that is not above an item. Above the leaves, the first takes what is lower still.
func find(node, item []byte) nodeEntry {
	at := nodeEntry{start: 1, end: 1}
	for at.end < len(node) {
		other, child, copies, rest := nextInNode(node, node[at.end:])
		if bytes.Compare(other, item) > 0 && (at.end > 1 || node[0] == 0) {
			break
		}
		at.before += at.copies
		at.item, at.child, at.copies = other, child, copies
		at.start, at.end = at.end, len(node)-len(rest)
	}
	return at
}

func (t *Trees) addToChild(node *bufferedValue, at nodeEntry, item []byte, weight int64) int64 {
	child := t.nodes.load(t.Nodes, nodeKey(at.child))
	count := t.addTo(child, item, weight)
	if len(child.value) == 1 {
		child.set(nil)
		node.replace(at.start, at.end, nil)
	} else if lower, upper, first := t.halve(child.value); upper != nil {
		child.set(lower)
		both := t.appendChild(nil, at.item, at.child, copiesUnder(lower))
		node.replace(at.start, at.end, t.appendChild(both, first, t.newNode(upper), copiesUnder(upper)))
	} else if t.Counted {
		t.scratch = le.AppendUint64(t.scratch[:0], uint64(at.copies+weight))
		node.replace(at.end-countSize, at.end, t.scratch)
	}
	return count
}

func (t *Trees) appendChild(entries, lowest []byte, number, copies int64) []byte {
	if t.Counted {
		lowest = le.AppendUint64(slices.Clip(lowest), uint64(copies))
	}
	return appendEntry(entries, lowest, number)
}

// halve copies a node that is too large into two, and returns the lowest item that the upper may hold.
// With under four entries it returns nil, so that long items cannot deepen the tree without end.
func (t *Trees) halve(node []byte) (lower, upper, first []byte) {
	if len(node) <= countedNodeBytes || (len(node) <= nodeBytes && !t.Counted) {
		return nil, nil, nil
	}
	var starts []int
	for rest := node[1:]; len(rest) > 0; _, _, rest = nextEntry(rest) {
		starts = append(starts, len(node)-len(rest))
	}
	if len(starts) < 4 {
		return nil, nil, nil
	}
	middle := len(starts) / 2
	upper = slices.Concat(node[:1], node[starts[middle]:])
	first, _, _, _ = nextInNode(upper, upper[1:])
	if isLeaf(node) {
		last, _, _ := nextEntry(node[starts[middle-1]:])
		first = shortestAbove(last, first)
	}
	return slices.Clone(node[:starts[middle]]), upper, first
}

// shortestAbove returns the shortest prefix of an item that is still above a lower one. It keeps wide rows from making a tree deep.
func shortestAbove(lower, item []byte) []byte {
	same := 0
	for same < len(lower) && lower[same] == item[same] {
		same++
	}
	return item[:same+1]
}

func (t *Trees) newNode(node []byte) int64 {
	_, number := AddCount(t.Nodes, nil, 1)
	t.nodes.load(t.Nodes, nodeKey(number)).set(node)
	return number
}

// clear frees the tree of a key.
func (t *Trees) clear(env *Env, key []byte) {
	t.flush()
	if root := t.Roots.Get(key); root != nil {
		t.freeChildren(env, root)
		t.Roots.Delete(key)
	}
}

func (t *Trees) freeChildren(env *Env, node []byte) {
	for rest := entriesOf(node); !isLeaf(node) && len(rest) > 0; {
		var child int64
		_, child, _, rest = nextInNode(node, rest)
		t.freeChildren(env, t.node(env, child))
		t.Nodes.Delete(nodeKey(child))
	}
}

// ensureCounted adds the counts to a tree that was stored without them. It must come before any other use of that tree.
func (t *Trees) ensureCounted(key []byte) {
	if root := t.Roots.Get(key); !isLeaf(root) && root[0]&countedFlag == 0 {
		t.addCounts(t.Roots, key)
	}
}

func (t *Trees) addCounts(nodes *store.Map, key []byte) (copies int64) {
	node := nodes.Get(key)
	if isLeaf(node) {
		return copiesUnder(node)
	}
	counted := []byte{node[0] | countedFlag}
	for rest := node[1:]; len(rest) > 0; {
		lowest, child, after := nextEntry(rest)
		counted = t.appendChild(counted, lowest, child, t.addCounts(t.Nodes, nodeKey(child)))
		rest = after
	}
	nodes.Put(key, counted)
	return copiesUnder(counted)
}
