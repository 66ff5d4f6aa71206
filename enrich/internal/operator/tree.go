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

	scratch []byte
}

const nodeBytes = 1 << 10

func nodeKey(number int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(number)) }

// add changes the count of an item.
func (t *Trees) add(key, item []byte, weight int64) {
	t.addTo(t.Roots, key, item, weight)
	switch root := t.Roots.Get(key); {
	case len(root) > nodeBytes:
		if lower, upper, first := halve(root); upper != nil {
			t.Roots.Put(key, appendEntry(appendEntry([]byte{lower[0] + 1}, nil, t.newNode(lower)), first, t.newNode(upper)))
		}
	case len(root) == 1:
		t.Roots.Delete(key)
	}
}

// addTo leaves it to the node's parent to split or free it.
func (t *Trees) addTo(nodes *store.Map, key, item []byte, weight int64) {
	entry := nodes.Entry(key)
	node := entry.Value()
	if node == nil {
		node = []byte{0}
	}
	start, end, found, number := find(node, item)
	if node[0] > 0 {
		t.addToChild(nodes, key, start, end, number, item, weight)
		return
	}
	if bytes.Equal(found, item) {
		weight += number
	} else {
		start = end
	}
	t.scratch = append(t.scratch[:0], node[:start]...)
	if weight != 0 {
		t.scratch = appendEntry(t.scratch, item, weight)
	}
	t.scratch = append(t.scratch, node[end:]...)
	entry.Put(t.scratch)
}

// find returns the last entry that is not above an item, and its extent. Above the leaves, the first takes what is lower still.
func find(node, item []byte) (start, end int, found []byte, weight int64) {
	for start, end = 1, 1; end < len(node); {
		other, otherWeight, rest := nextEntry(node[end:])
		if bytes.Compare(other, item) > 0 && (end > 1 || node[0] == 0) {
			break
		}
		start, end, found, weight = end, len(node)-len(rest), other, otherWeight
	}
	return start, end, found, weight
}

func (t *Trees) addToChild(nodes *store.Map, key []byte, start, end int, number int64, item []byte, weight int64) {
	childKey := nodeKey(number)
	t.addTo(t.Nodes, childKey, item, weight)
	var added []byte
	if child := t.Nodes.Get(childKey); len(child) == 1 {
		t.Nodes.Delete(childKey)
	} else if len(child) <= nodeBytes {
		return
	} else if lower, upper, first := halve(child); upper != nil {
		t.Nodes.Put(childKey, lower)
		added, start = appendEntry(nil, first, t.newNode(upper)), end
	} else {
		return
	}
	node := nodes.Get(key)
	nodes.Put(key, slices.Concat(node[:start], added, node[end:]))
}

// halve copies a node into two, and returns the first item of the upper. With under four entries it returns nil, so that long items cannot deepen the tree without end.
func halve(node []byte) (lower, upper, first []byte) {
	var starts []int
	for rest := node[1:]; len(rest) > 0; _, _, rest = nextEntry(rest) {
		starts = append(starts, len(node)-len(rest))
	}
	if len(starts) < 4 {
		return nil, nil, nil
	}
	middle := starts[len(starts)/2]
	upper = slices.Concat(node[:1], node[middle:])
	first, _, _ = nextEntry(upper[1:])
	return slices.Clone(node[:middle]), upper, first
}

func (t *Trees) newNode(node []byte) int64 {
	_, number := AddCount(t.Nodes, nil, 1)
	t.Nodes.Put(nodeKey(number), node)
	return number
}

// walk visits the items under a node in order, for as long as visit returns true.
func (t *Trees) walk(env *Env, node []byte, visit func(item []byte, count int64) bool) bool {
	for rest := node[min(1, len(node)):]; len(rest) > 0; {
		item, weight, after := nextEntry(rest)
		if node[0] == 0 && !visit(item, weight) || node[0] > 0 && !t.walk(env, env.get(t.Nodes, nodeKey(weight)), visit) {
			return false
		}
		rest = after
	}
	return true
}
