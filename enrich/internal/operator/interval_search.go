package operator

import "github.com/joinery/joinery/internal/store"

// A nodeReader is a map, a view of one, or a shared reading of one.
type nodeReader interface{ Get(key []byte) []byte }

func (env *Env) reader(m *store.Map) nodeReader {
	if env.state != nil {
		return env.state[m]
	}
	return m
}

// An intervalSearch walks the intervals of one tree that overlap a span. The tree must not change meanwhile.
type intervalSearch struct {
	sought span
	found  interval

	env   *Env
	nodes nodeReader
	// path holds the branches above leaf, which is the entries of one that are still to be tried.
	path []searchedBranch
	leaf []byte
	key  []byte
}

// A searchedBranch has so many children, from its first on, that are still to be tried.
type searchedBranch struct {
	node intervalNode
	left int
}

// start begins at a root, which may be nil. The caller has set sought.
func (s *intervalSearch) start(env *Env, nodes nodeReader, root intervalNode) {
	s.env, s.nodes, s.path, s.leaf = env, nodes, s.path[:0], nil
	if root != nil {
		s.enter(root)
	}
}

func (s *intervalSearch) enter(node intervalNode) {
	s.env.Visit(1)
	if node.height() == 0 {
		s.leaf = node[1:]
	} else {
		s.path = append(s.path, searchedBranch{node, node.childrenBelow(s.sought.high, s.sought.highLimit)})
	}
}

// next moves found on to another interval, and reports whether there is one.
func (s *intervalSearch) next() bool {
	for !s.nextInLeaf() {
		if !s.descend() {
			return false
		}
	}
	return true
}

func (s *intervalSearch) nextInLeaf() bool {
	for rest := s.leaf; len(rest) > 0; {
		low, high, entry := nextBounds(rest)
		encoded, weight, after := nextEntry(entry)
		if s.sought.overlaps(low, high) {
			s.found.row, s.found.weight, s.leaf = encoded, weight, after
			return true
		}
		rest = after
	}
	s.leaf = nil
	return false
}

// descend enters the next node that can hold an overlap, and reports whether there is one.
func (s *intervalSearch) descend() bool {
	for len(s.path) > 0 {
		branch := &s.path[len(s.path)-1]
		if branch.left == 0 {
			s.path = s.path[:len(s.path)-1]
			continue
		}
		i := branch.left - 1
		_, high, entry := nextBounds(branch.node.entry(i))
		if !s.sought.startsBy(high) {
			branch.left = branch.node.upToHigher(i)
			continue
		}
		branch.left = i
		_, number, _ := nextEntry(entry)
		s.key = appendIntervalNodeKey(s.key[:0], number)
		s.enter(s.nodes.Get(s.key))
		return true
	}
	return false
}
