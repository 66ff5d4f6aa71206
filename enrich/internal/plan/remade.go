package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
)

// An edited append-only query makes the state that it does not inherit from the rows that remain. This file finds what that loses.

// Remade reports whether any state that stands for lost rows is made again from those that remain, and whether
// that includes the running total of an unbounded OVER. The Keeping may be nil.
func (q *Query) Remade(k *Keeping, lost []uint64) (some, runningTotal bool) {
	s := search{matcher: matcher{Past: Past{Lost: lost}}}
	if k != nil {
		s.Keeping = *k
	}
	for _, p := range q.dryBuild().parts[1:] {
		if p.remembers() && p.has(s.scansLost) && s.heirAt(p) == nil {
			some, runningTotal = true, runningTotal || isRunningTotal(p.node)
		}
	}
	return some, runningTotal
}

func isRunningTotal(n node) bool {
	o, ok := n.(*over)
	return ok && o.preceding == operator.Unbounded
}

// HasRunningTotal reports whether the query has an unbounded OVER.
func (q *Query) HasRunningTotal() bool { return anyNode(q.root, isRunningTotal) }

// UnkeptWindows gives the places of the parts that hold rows for a span of time, and have no heir. The Keeping may be nil.
func (p *Program) UnkeptWindows(k *Keeping) (places []int) {
	for _, old := range p.parts {
		if operator.HasWindows(old.op) && (k == nil || !k.inherits(old)) {
			places = append(places, old.place)
		}
	}
	return places
}

// SameWindows reports whether some of its windows hold what those of another program of the same query do.
func (p *Program) SameWindows(state store.Snapshot, other *Program, windows []int) bool {
	return !slices.ContainsFunc(windows, func(place int) bool { return !operator.SameWindows(state, p.parts[place].op, other.parts[place].op) })
}
