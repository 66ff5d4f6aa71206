package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// Equal subplans are shared in two ways. Within a query, one that has state is built once, and has one set of maps.
// Between queries only stateless work is shared, and only within a transaction: state is made from a query's own
// past, which another query with the same plan need not have had.

// An identity is the same for subplans that give the same rows and the same failures, given the same changes.
// It is stricter than a fingerprint, which compares a query with its own next version.
type identity = operator.PrefixKey

// identityOf reports false for a subplan that must not be shared.
func (b *builder) identityOf(n node) (id identity, shareable bool) {
	id, known := b.identities[n]
	if known || isVolatile(n) {
		return id, id != identity{}
	}
	hash := sha256.New()
	// A failed row is recorded with the names of its columns.
	fmt.Fprintf(hash, "%x %q %v", ownFingerprint(n), row.Names(n.columns()), n.keys())
	switch n := n.(type) {
	case *scan:
		fmt.Fprint(hash, n.source.ID)
	case *lookup:
		fmt.Fprint(hash, n.table.ID, n.live, n.retry, row.Names(n.table.Stored.Columns))
	}
	for _, input := range n.inputs() {
		below, shareable := b.identityOf(input)
		if !shareable {
			b.identities[n] = identity{}
			return identity{}, false
		}
		fmt.Fprintf(hash, " %x", below)
		if !isStepwise(n) {
			fmt.Fprint(hash, b.ttlOf(input))
		}
	}
	b.identities[n] = identity(hash.Sum(nil))
	return b.identities[n], true
}

// isStepwise reports whether a subplan only takes the rows of an append-only relation through steps.
func isStepwise(n node) bool {
	if _, scans := n.(*scan); scans {
		return appendOnly(n)
	}
	t := n.traits()
	return t.timing == untimed && slices.Contains([]flow{projects, filters, extends, regroups}, t.flow) && isStepwise(n.inputs()[0])
}

// SetSharing says whether equal subplans with state are built once, as they are unless this is called. It changes the Layout.
// They cannot be if their state is inherited, since they may have had different pasts.
func (q *Query) SetSharing(shares bool) { q.unshared = !shares }

// Shares returns that setting.
func (q *Query) Shares() bool { return !q.unshared }

func (q *Query) withoutSharing() *Query {
	apart := *q
	apart.unshared = true
	return &apart
}

// repeats returns the identity of a subplan with state that the query has more than once.
func (b *builder) repeats(n node) (id identity, repeated bool) {
	if len(b.uses) == 0 || n.traits().flow != holdsState {
		return id, false
	}
	id, _ = b.identityOf(n)
	return id, b.uses[id] > 1
}

// findRepeats counts the uses of each subplan with state. What lies within a repeat is not used again.
func (b *builder) findRepeats(q *Query) {
	if q.unshared || len(all[*scan](q.root)) < 2 {
		return
	}
	b.uses = map[identity]int{}
	var walk func(n node)
	walk = func(n node) {
		// An index is brought up to date outside its lookup, so what it leaves out could not be reported for each reader.
		if n.traits().flow == holdsState && !slices.ContainsFunc(all[*lookup](n), func(l *lookup) bool { return l.finder == nil }) {
			if id, shareable := b.identityOf(n); shareable {
				b.uses[id]++
				if b.uses[id] > 1 {
					return
				}
			}
		}
		for _, input := range n.inputs() {
			walk(input)
		}
	}
	walk(q.root)
}

// A sharedPart is the first build of a subplan that repeats.
type sharedPart struct {
	*part
	built  built
	stages []*operator.Stage
}

// shared builds a subplan that repeats, or gives another reader what was built.
func (b *builder) shared(n node, id identity) built {
	first := b.firsts[id]
	if first != nil {
		b.current.inputs = append(b.current.inputs, b.mirror(n, first.part))
		b.traced = append(b.traced, first.stages...)
		if anyNode(n, func(n node) bool { return n.traits().timing == byWatermark }) {
			b.timeline().Multiplies = true // an event is late for each reader
		}
		return first.built
	}
	place, stages := len(b.parts), len(b.traced)
	made := b.alone(n)
	made.op = &operator.Shared{Operator: made.op, Width: len(n.columns()), Late: &b.LateRows}
	b.firsts[id] = &sharedPart{b.parts[place], made, slices.Clone(b.traced[stages:])}
	return made
}

// mirror gives a repeat the parts that it would have had alone, but with the operators and maps of the first. So places
// are the same with and without sharing, and an edit can inherit from either.
func (b *builder) mirror(n node, first *part) *part {
	p := &part{place: len(b.parts), node: n, op: first.op, isMirror: true}
	// A table's clock belongs to the first part that asks for it.
	p.state = slices.DeleteFunc(slices.Clone(first.state), func(m ownMap) bool { return m.form == watermarkForm })
	b.parts = append(b.parts, p)
	b.marks[n] = b.marks[first.node]
	for _, input := range first.inputs {
		own := input.node
		if i := slices.Index(first.node.inputs(), own); i >= 0 {
			own = n.inputs()[i]
		}
		p.inputs = append(p.inputs, b.mirror(own, input))
	}
	return p
}

// prefixKey reports false for a subplan that is not stateless, or that costs less to run than to share.
func (b *builder) prefixKey(n node) (key operator.PrefixKey, worthSharing bool) {
	isCostly := func(n node) bool {
		switch n := n.(type) {
		case *scan:
			return false
		case *filter:
			return !n.condition.OnlyCompares()
		case *project:
			_, onlyCopies := n.picks()
			return !onlyCopies
		}
		return true
	}
	if !isStepwise(n) || !isCostly(n) {
		return key, false
	}
	return b.identityOf(n)
}

// A prefixChain is a Prefix and the nearest one within it, if any.
type prefixChain struct {
	key    operator.PrefixKey
	within *prefixChain
}

// prefix lets other queries share a stateless run.
func (b *builder) prefix(n node, made built) built {
	if made.stateless == 0 || b.dry {
		return made
	}
	key, worthSharing := b.prefixKey(n)
	if !worthSharing {
		return made
	}
	chain := &prefixChain{key, made.prefix}
	b.prefixes = append(slices.DeleteFunc(b.prefixes, func(c *prefixChain) bool { return c == made.prefix }), chain)
	made.op, made.prefix = &operator.Prefix{Operator: made.op, Key: key}, chain
	return made
}

// CommonPrefixes says, for each prefix of some programs, whether it is needed more than once.
type CommonPrefixes map[operator.PrefixKey]bool

// Add takes in one more program. What lies within a prefix that is common is not needed again.
func (c *CommonPrefixes) Add(p *Program) {
	if *c == nil {
		*c = CommonPrefixes{}
	}
	for _, chain := range p.prefixes {
		for seen := false; chain != nil && !seen; chain = chain.within {
			_, seen = (*c)[chain.key]
			(*c)[chain.key] = seen
		}
	}
}

func (p *Program) hasPrefix(key operator.PrefixKey) bool {
	return slices.ContainsFunc(p.prefixes, func(chain *prefixChain) bool {
		for chain != nil && chain.key != key {
			chain = chain.within
		}
		return chain != nil
	})
}
