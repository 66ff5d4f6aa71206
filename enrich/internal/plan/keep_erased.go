package plan

import (
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Erased describes the events that a script erases from a stream.
type Erased struct {
	Stream uint64
	// Condition is over the stream's stored columns, of which there are Width.
	Condition *expr.Expr
	Width     int
}

// ErrNotSubtractable says that an aggregate's state does not tell what a result would be without some erased events.
var ErrNotSubtractable = errors.New("a result depends on both the erased events and the expired ones")

// KeepTotals is Keep for an unchanged query, some of whose events are erased. Only an aggregate of append-only rows can
// do without those. Views has, by ID, the query of each view that it reads, directly or not.
func (q *Query) KeepTotals(past Past, erased []Erased, views map[uint64]*Query) *Keeping {
	k := q.keep(past, func(p, old *part) bool {
		_, aggregates := p.node.(*aggregate)
		return aggregates && p.place == old.place && appendOnly(p.inputs[0].node) && !p.inputs[0].has((*part).remembers)
	})
	if k == nil || !k.Whole {
		return nil
	}
	parts := q.dryBuild().parts
	for _, h := range k.heirs {
		if a, ok := parts[h.place].node.(*aggregate); ok {
			h.groups.Erasure = a.erasure(parts[h.place].op.(*operator.Aggregate), erased, views)
			if h.groups.Erasure == nil || h.hasNewCalls() {
				return nil
			}
		}
	}
	return k
}

// erasure finds how to tell the values of expired events that are erased. It returns nil if the state may hold some that it cannot tell.
func (a *aggregate) erasure(op *operator.Aggregate, erased []Erased, views map[uint64]*Query) *operator.Erasure {
	x := &operator.Erasure{Distinct: make([]func([]row.Value) bool, len(a.calls))}
	byKey, tells := matching(a.input, a.key, erased, views)
	x.Group = byKey.any
	for i, call := range a.calls {
		summed := operator.KeepsOnlySums(op.Calls[i].Fold)
		if summed && !call.distinct {
			continue
		}
		byArgs, ok := matching(a.input, slices.Concat(a.key, call.args), erased, views)
		x.Distinct[i], tells = byArgs.any, tells && ok && (summed || len(byArgs) == len(byKey))
	}
	if !tells {
		return nil
	}
	return x
}

type predicates []func([]row.Value) bool

func (p predicates) any(values []row.Value) bool {
	return slices.ContainsFunc(p, func(holds func([]row.Value) bool) bool { return holds(values) })
}

// matching returns the alternatives of the conditions that some of a node's columns decide. It reports false if those
// are worked out from all that an alternative reads, so that they may identify a match, but do not decide it.
func matching(n node, columns []int, erased []Erased, views map[uint64]*Query) (decided predicates, ok bool) {
	for _, e := range erased {
		var held []int
		places := slices.Repeat([]int{-1}, e.Width)
		for i, c := range columns {
			from, bare := originOf(n, c, e.Stream, views)
			held = append(held, from...)
			if bare {
				places[from[0]] = i
			}
		}
		for _, alternative := range e.Condition.Disjuncts() {
			isHeld, isBare := true, true
			alternative.Columns(func(c int) { isHeld, isBare = isHeld && slices.Contains(held, c), isBare && places[c] >= 0 })
			if isHeld && !isBare {
				return nil, false
			} else if isHeld {
				condition := moves(places).expr(alternative).Compile()
				decided = append(decided, func(values []row.Value) bool {
					var c expr.Context
					return condition(&c, values).Bool() && c.Err == nil
				})
			}
		}
	}
	return decided, true
}

// originOf lists the stored columns of a table from which a node's column is worked out, and says if it is just a copy of one.
func originOf(n node, column int, table uint64, views map[uint64]*Query) (from []int, bare bool) {
	add := func(input node, c int) {
		more, _ := originOf(input, c, table, views)
		from = append(from, more...)
	}
	switch n := n.(type) {
	case *scan:
		if view := views[n.source.ID]; view != nil {
			return originOf(view.root, column, table, views)
		} else if n.source.ID == table {
			return []int{column}, true
		}
	case *filter:
		return originOf(n.input, column, table, views)
	case *lookup:
		if column < len(n.carried) {
			return originOf(n.input, n.carried[column], table, views)
		}
	case *project:
		if c, copies := n.exprs[column].Unwidened().AsColumn(); copies {
			return originOf(n.input, c, table, views)
		}
		n.exprs[column].Columns(func(c int) { add(n.input, c) })
	case *union, *expand:
		for _, input := range n.inputs() {
			if column < len(input.columns()) {
				add(input, column)
			}
		}
	default:
		for _, input := range n.inputs() {
			for c := range input.columns() {
				add(input, c)
			}
		}
	}
	return from, false
}

// replayErased replays the old query, erased events and all, for the aggregates that are to subtract those.
func (k *Keeping) replayErased(rd *operator.ReadContext, run Replayer) error {
	var with *Program
	for _, h := range k.heirs {
		if h.groups == nil || h.groups.Erasure == nil {
			continue
		}
		if with == nil {
			with = k.old.Build(run.NewMap)
			if err := run.BackfillOld(with); err != nil {
				return err
			}
		}
		with.parts[h.old.place].snapshot(rd)
		h.groups.Erasure.With = with.parts[h.old.place].op.(*operator.Aggregate)
	}
	return nil
}

// HoldsErasedGroup reports whether an aggregate has, in a snapshot of its state, a group whose key alone meets an erasure's condition.
func (p *Program) HoldsErasedGroup(state store.Snapshot, erased Erased, views map[uint64]*Query) (holds bool) {
	for _, part := range p.parts {
		a, aggregates := part.node.(*aggregate)
		if !aggregates || !appendOnly(a.input) {
			continue
		}
		if byKey, _ := matching(a.input, a.key, []Erased{erased}, views); len(byKey) > 0 && !holds {
			key := make([]row.Value, len(a.key))
			state[part.op.(*operator.Aggregate).Groups].Scan(nil, func(encoded, _ []byte) bool {
				row.DecodeRow(key, encoded)
				holds = byKey.any(key)
				return !holds
			})
		}
	}
	return holds
}
