package operator

import (
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
)

// A nodeReader is a map, a shared reading of one, or a branchCache.
type nodeReader interface{ Get(key []byte) []byte }

// A branchCache reads some trees for a listing. A listing keeps nothing that it reads from disk, and every search needs the same few branches.
type branchCache struct {
	env      *Env
	nodes    *store.Map
	branches map[string][]byte
}

const maxCachedBranches = 1024

func (c *branchCache) Get(key []byte) []byte {
	node, cached := c.branches[string(key)]
	if cached {
		return node
	}
	node = c.env.get(c.nodes, key)
	if isPage := len(key) > nodeKeyBytes && key[0] == nodeTag; node != nil && !isPage && intervalNode(node).height() > 0 {
		if len(c.branches) == maxCachedBranches {
			clear(c.branches)
		}
		c.branches[string(key)] = node
	}
	return node
}

// An intervalSearch walks the intervals of one tree that overlap a span. The tree must not change meanwhile.
type intervalSearch struct {
	sought span
	// row and weight are those of the interval that it has found.
	row    []byte
	weight int64

	env   *Env
	nodes nodeReader
	cache branchCache
	// path holds the branches above the leaf that it is in. The entries, and so many pages, of that are still to be tried.
	path    []searchedBranch
	entries []byte
	pages   int
	// key is that of the last node chosen.
	key, pageKey []byte
}

// A searchedBranch has so many children, from its first on, that are still to be tried.
type searchedBranch struct {
	node intervalNode
	left int
}

// reader returns the means to read a map in an environment.
func (s *intervalSearch) reader(env *Env, nodes *store.Map) nodeReader {
	if env.ownsState() {
		return nodes
	}
	if s.cache.nodes != nodes {
		s.cache = branchCache{env, nodes, map[string][]byte{}}
	}
	return &s.cache
}

// start begins at a root, which may be nil. The caller has set sought.
func (s *intervalSearch) start(env *Env, nodes nodeReader, root intervalNode) {
	s.env, s.nodes = env, nodes
	s.path, s.entries, s.pages = s.path[:0], nil, 0
	if root != nil {
		s.enter(root)
	}
}

func (s *intervalSearch) enter(node intervalNode) {
	s.env.Visit(1)
	if node.height() == 0 {
		s.entries, s.pages = node.entries(), node.pages()
	} else {
		s.path = append(s.path, searchedBranch{node, node.childrenBelow(s.sought.high, s.sought.highLimit)})
	}
}

// next moves on to another interval, and reports whether there is one.
func (s *intervalSearch) next() bool {
	for !s.nextEntry() {
		switch {
		case s.pages > 0:
			s.pages--
			s.pageKey = appendLeafPageKey(s.pageKey[:0], s.key, s.pages)
			s.entries = s.nodes.Get(s.pageKey)
			s.env.Visit(1)
		case s.chooseNode():
			s.enter(s.nodes.Get(s.key))
		default:
			return false
		}
	}
	return true
}

func (s *intervalSearch) nextEntry() bool {
	for len(s.entries) > 0 {
		s.entries = skipDisjoint(s.entries, prefixOf(s.sought.low), prefixOf(s.sought.high))
		if len(s.entries) == 0 {
			break
		}
		low, high, rest := nextBounds(s.entries)
		s.row, s.weight, s.entries = nextEntry(rest)
		if s.sought.overlaps(low, high) {
			return true
		}
	}
	return false
}

// chooseNode sets key to that of the next node that can hold an overlap, and reports whether there is one.
func (s *intervalSearch) chooseNode() bool {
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
		return true
	}
	return false
}

// A searchGroup takes searches of one map down to their first leaves together, so that their cache misses overlap.
type searchGroup struct {
	searches []*intervalSearch
	hashes   []uint32
	nodes    []intervalNode
}

// A prefetcher is a map, or a shared reading of one.
type prefetcher interface {
	Prefetch(hashes []uint32)
	GetHashed(hash uint32, key []byte) []byte
}

// descend takes the searches that have been added, which have just started, and empties the group.
func (g *searchGroup) descend(nodes prefetcher) {
	for len(g.searches) > 0 {
		started := g.searches
		g.searches, g.hashes, g.nodes = g.searches[:0], g.hashes[:0], g.nodes[:0]
		for _, s := range started {
			if inLeaf := len(s.entries) > 0 || s.pages > 0; !inLeaf && s.chooseNode() {
				g.searches, g.hashes = append(g.searches, s), append(g.hashes, keyhash.Of(s.key))
			}
		}
		nodes.Prefetch(g.hashes)
		for i, s := range g.searches {
			g.nodes = append(g.nodes, nodes.GetHashed(g.hashes[i], s.key))
		}
		touchNodes(g.nodes)
		for i, s := range g.searches {
			s.enter(g.nodes[i])
		}
	}
}

// touchNodes brings nodes into the cache. It returns a sum only so that its loads are not optimised away.
//
//go:noinline
func touchNodes(nodes []intervalNode) (sum byte) {
	const cacheLine = 64
	for _, node := range nodes {
		for at := min(len(node), intervalNodeBytes) - 1; at >= 0; at -= cacheLine {
			sum += node[at]
		}
	}
	return sum
}
