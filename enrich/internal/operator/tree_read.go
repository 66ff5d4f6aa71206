package operator

import "bytes"

// An itemVisitor is given an item of a tree and its count, and reports whether it wants the next.
type itemVisitor func(item []byte, count int64) bool

// root returns the root of a key's tree, which is empty if there is none. Like any node, it is valid until the next change.
func (t *Trees) root(env *Env, key []byte) []byte {
	if env.state != nil {
		return env.get(t.Roots, key)
	}
	return t.roots.get(t.Roots, key)
}

func (t *Trees) node(env *Env, number int64) []byte {
	if env.state != nil {
		return env.get(t.Nodes, nodeKey(number))
	}
	return t.nodes.get(t.Nodes, nodeKey(number))
}

// walk visits the items under a node in order. It reports whether it came to their end.
func (t *Trees) walk(env *Env, node []byte, visit itemVisitor) bool {
	return t.walkEntries(env, node, entriesOf(node), visit)
}

func (t *Trees) walkEntries(env *Env, node, entries []byte, visit itemVisitor) bool {
	for len(entries) > 0 {
		item, child, copies, rest := nextInNode(node, entries)
		if isLeaf(node) {
			env.Visit(1)
			if !visit(item, copies) {
				return false
			}
		} else if !t.walk(env, t.node(env, child), visit) {
			return false
		}
		entries = rest
	}
	return true
}

// walkFrom is walk for the items that are not below a given one.
func (t *Trees) walkFrom(env *Env, node, from []byte, visit itemVisitor) bool {
	if len(node) == 0 {
		return true
	}
	at := find(node, from)
	if isLeaf(node) && bytes.Equal(at.item, from) {
		return t.walkEntries(env, node, node[at.start:], visit)
	}
	if !isLeaf(node) && !t.walkFrom(env, t.node(env, at.child), from, visit) {
		return false
	}
	return t.walkEntries(env, node, node[at.end:], visit)
}

// firstFrom returns the lowest item that is not below a given one, or nil.
func (t *Trees) firstFrom(env *Env, root, from []byte) (first []byte) {
	t.walkFrom(env, root, from, func(item []byte, _ int64) bool {
		first = item
		return false
	})
	return first
}

// position counts the copies of the items below a given one, and of that item itself. The tree must be Counted.
func (t *Trees) position(env *Env, node, item []byte) (below, copies int64) {
	env.Visit(1)
	at := find(node, item)
	for !isLeaf(node) {
		below += at.before
		node = t.node(env, at.child)
		at = find(node, item)
	}
	if bytes.Equal(at.item, item) {
		return below + at.before, at.copies
	}
	return below + at.before + at.copies, 0
}

// itemAt returns the item at a position, counting copies from 0, or nil if there are too few. The tree must be Counted.
func (t *Trees) itemAt(env *Env, node []byte, position int64) []byte {
	env.Visit(1)
	for entries := entriesOf(node); len(entries) > 0; {
		item, child, copies, rest := nextInNode(node, entries)
		switch {
		case position >= copies:
			position -= copies
			entries = rest
		case isLeaf(node):
			return item
		default:
			node = t.node(env, child)
			entries = entriesOf(node)
		}
	}
	return nil
}
