package plan

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A part is a node as one Program has built it. The first part of a program has no node, and holds the root.
type part struct {
	// place is its number among the parts, which is the same in every build of a query.
	place  int
	node   node
	op     operator.Operator
	inputs []*part
	// state lists its own maps.
	state []ownMap
	// isMirror marks a part of a repeated subplan, whose operator and maps are those of another part.
	isMirror bool
	// ranges lists the indexes of a join's own rows.
	ranges []*operator.RangeIndex
}

type ownMap struct {
	// place is its number in Program.State.
	place int
	kind  StateKind
	form  string
	*store.Map
}

// indexPrefix starts the form of a lookup's index, which is made from a table's rows alone.
const indexPrefix = "index "

func (m ownMap) isIndex() bool { return strings.HasPrefix(m.form, indexPrefix) }

// remembers reports whether a part has state that depends on the past of its inputs.
func (p *part) remembers() bool {
	return slices.ContainsFunc(p.state, func(m ownMap) bool { return !m.isIndex() && !MayStartEmpty(m.form) })
}

// holders lists the nearest parts below p that remember or scan.
func (p *part) holders() (found []*part) {
	for _, input := range p.inputs {
		if _, scans := input.node.(*scan); scans || input.remembers() {
			found = append(found, input)
		} else {
			found = append(found, input.holders()...)
		}
	}
	return found
}

func (p *part) has(wanted func(*part) bool) bool {
	return wanted(p) || slices.ContainsFunc(p.inputs, func(input *part) bool { return input.has(wanted) })
}

// An heir is a part of an edited query that takes the state of an old part.
type heir struct {
	place int
	old   *part
	// copies gives the old map for each of its own that is copied as it is, by its place in the state.
	copies map[int]*store.Map
	// groups is set for an aggregate. inputs converts the stored rows of each input of a join, a union or a rank.
	groups *operator.Bequest
	inputs []*operator.Conversion
	// muted marks one whose rows are listed for the parts above it, which have not kept all their own state.
	muted bool
}

func (h *heir) hasNewCalls() bool { return h.groups != nil && slices.Contains(h.groups.Calls, nil) }

// A matcher compares the parts of an edited query with those that it had.
type matcher struct {
	Past
	now, then interpreter
}

func (m *matcher) isEmpty(old *store.Map) bool {
	empty := true
	m.State[old].Scan(nil, func(_, _ []byte) bool {
		empty = false
		return false
	})
	return empty
}

// pair returns the heirs in p's subtree, inputs first, if it computes what an old one did and can take all its state.
func (m *matcher) pair(p, old *part) (heirs []*heir) {
	below, oldBelow := p.holders(), old.holders()
	if reflect.TypeOf(p.node) != reflect.TypeOf(old.node) || !m.now.of(p.node).rows.is(m.then.of(old.node).rows) || len(below) != len(oldBelow) {
		return nil
	}
	for i := range below {
		more := m.pair(below[i], oldBelow[i])
		if more == nil {
			return nil
		}
		heirs = append(heirs, more...)
	}
	if h := m.heirOf(p, old); h != nil {
		return append(heirs, h)
	}
	return nil
}

// heirOf says how a part takes the state of an old one with the same rows, or returns nil if it cannot.
func (m *matcher) heirOf(p, old *part) *heir {
	h := &heir{place: p.place, old: old}
	var fits bool
	switch op := p.op.(type) {
	case *operator.Aggregate:
		h.groups = m.bequest(p, old)
		fits = h.groups != nil
	case *operator.WindowAggregate:
		h.groups = m.bequest(p, old)
		fits = h.groups != nil && appendOnly(p.inputs[0].node) && h.groups.SuitsTimersOf(&op.Aggregate) && h.copyTimers(p)
	case *operator.Join, *operator.SemiJoin:
		fits = m.convertInputs(h, p, false) && m.joinFits(p, old)
	case *operator.Union:
		stores := func(a, b operator.Operator) bool { return (materialized(a) == nil) == (materialized(b) == nil) }
		fits = slices.EqualFunc(op.Branches, old.op.(*operator.Union).Branches, stores) && m.convertInputs(h, p, false)
	default:
		if r, ok := p.node.(*rank); ok && r.keepsLeadersOnly() && r.end < 0 {
			// One that only appends never gives a stored row again, so that may lack a column.
			fits = m.convertInputs(h, p, appendOnly(r)) && sameForms(r.keyTypes(), old.node.(*rank).keyTypes())
		} else {
			fits = m.copyMaps(h, p)
		}
	}
	if !fits {
		return nil
	}
	return h
}

// copyTimers has a window's aggregate copy all its maps but those of its groups.
func (h *heir) copyTimers(p *part) bool {
	ofGroups := func(m ownMap) bool { return m.kind == AggregateState }
	own, old := slices.DeleteFunc(slices.Clone(p.state), ofGroups), slices.DeleteFunc(slices.Clone(h.old.state), ofGroups)
	h.copies = map[int]*store.Map{}
	return slices.EqualFunc(own, old, func(a, b ownMap) bool {
		h.copies[a.place] = b.Map
		return a.form == b.form
	})
}

// groupsOf returns the halves of a part that aggregates, in windows or not.
func groupsOf(p *part) (*aggregate, *operator.Aggregate) {
	if w, ok := p.node.(*windowAggregate); ok {
		return w.groups, &p.op.(*operator.WindowAggregate).Aggregate
	}
	return p.node.(*aggregate), p.op.(*operator.Aggregate)
}

func materialized(branch operator.Operator) *operator.Materialize {
	m, _ := branch.(*operator.Materialize)
	return m
}

func joinOf(op operator.Operator) *operator.Join {
	if semi, ok := op.(*operator.SemiJoin); ok {
		return &semi.Join
	}
	return op.(*operator.Join)
}

func (r *rank) keyTypes() []row.Type {
	types := row.Types(pick(r.input, r.partition).out)
	for _, key := range r.order {
		types = append(types, key.Type)
	}
	return types
}

// sameForms reports whether every value of some old types is stored and sorted as it would be under some new ones.
func sameForms(types, old []row.Type) bool {
	return slices.EqualFunc(types, old, func(wide, narrow row.Type) bool {
		convert, fits := expr.Widening(narrow.Nullable(), wide.Nullable())
		return fits && convert == nil && (wide.Kind == row.KindDecimal) == (narrow.Kind == row.KindDecimal)
	})
}

func (m *matcher) joinFits(p, old *part) bool {
	keyTypes := func(n node, side int) (types []row.Type) {
		for _, e := range n.traits().joinKey.key(side) {
			types = append(types, e.Type())
		}
		return types
	}
	for side := range 2 {
		matched := joinOf(old.op).Sides[side].Matched
		losesMatches := matched != nil && joinOf(p.op).Sides[side].Matched == nil && !m.isEmpty(matched)
		if losesMatches || !sameForms(keyTypes(p.node, side), keyTypes(old.node, side)) {
			return false
		}
	}
	return true
}

// conversion finds some columns of a node among some of an old one. It returns nil if it cannot, unless they may be NULL.
func (m *matcher) conversion(n node, columns []int, old node, oldColumns []int, mayLack bool) *operator.Conversion {
	c := &operator.Conversion{Width: len(oldColumns), Widen: make([]expr.Widener, len(columns))}
	had := termsAt(m.then.of(old).columns, oldColumns)
	for i, wanted := range termsAt(m.now.of(n).columns, columns) {
		from, fits := i, false
		if i >= len(had) || !had[i].is(wanted) {
			from = slices.IndexFunc(had, wanted.is)
		}
		if from >= 0 {
			c.Widen[i], fits = expr.Widening(old.columns()[oldColumns[from]].Type.Nullable(), n.columns()[columns[i]].Type.Nullable())
		}
		if !fits && !mayLack {
			return nil
		} else if !fits {
			from = -1
		}
		c.From = append(c.From, from)
	}
	return c
}

func (m *matcher) convertInputs(h *heir, p *part, mayLack bool) bool {
	for i, input := range p.node.inputs() {
		old := h.old.node.inputs()[i]
		c := m.conversion(input, unmoved(input), old, unmoved(old), mayLack)
		if c == nil {
			return false
		}
		if slices.Equal(c.From, unmoved(old)) && !expr.AnyWidens(c.Widen) {
			c = nil
		}
		h.inputs = append(h.inputs, c)
	}
	return true
}

func (m *matcher) bequest(p, oldPart *part) *operator.Bequest {
	a, op := groupsOf(p)
	old, oldOp := groupsOf(oldPart)
	b := &operator.Bequest{Old: oldOp, Key: m.conversion(a.input, a.key, old.input, old.key, false)}
	if b.Key == nil {
		return nil
	}
	b.Calls = make([]*operator.CallBequest, len(a.calls))
	for i, call := range a.calls {
		wanted := call.term(m.now.of(a.input).columns)
		from := slices.IndexFunc(old.calls, func(c aggregateCall) bool { return c.term(m.then.of(old.input).columns).is(wanted) })
		if from < 0 {
			continue
		}
		if args := m.conversion(a.input, call.args, old.input, old.calls[from].args, false); args != nil {
			b.Calls[i] = b.Old.Bequeath(from, op.Calls[i].Fold, args)
		}
	}
	return b
}

// copyMaps is for a part whose state is not converted, so that it must have the same columns.
// Maps about forgotten rows may be added, and may go if they are empty.
func (m *matcher) copyMaps(h *heir, p *part) bool {
	left := slices.DeleteFunc(slices.Clone(h.old.state), ownMap.isRanges)
	h.copies = map[int]*store.Map{}
	for _, own := range slices.DeleteFunc(slices.Clone(p.state), ownMap.isRanges) {
		if i := slices.IndexFunc(left, func(old ownMap) bool { return old.form == own.form }); i >= 0 {
			h.copies[own.place] = left[i].Map
			left = slices.Delete(left, i, i+1)
		} else if !MayStartEmpty(own.form) {
			return false
		}
	}
	if slices.ContainsFunc(left, func(old ownMap) bool { return !MayStartEmpty(old.form) || !m.isEmpty(old.Map) }) {
		return false
	}
	holdsRows := slices.ContainsFunc(h.old.state, func(old ownMap) bool { return !old.isIndex() && !old.isRanges() && !m.isEmpty(old.Map) })
	same := func(n, old node) bool {
		return slices.EqualFunc(m.now.of(n).columns, m.then.of(old).columns, term.is) && sameForms(row.Types(n.columns()), row.Types(old.columns()))
	}
	return p.node == nil || !holdsRows || (same(p.node, h.old.node) && slices.EqualFunc(p.node.inputs(), h.old.node.inputs(), same))
}

// inherit fills the maps of a part. replayed is the same part of a program that has taken in the retained events, if one has.
func (h *heir) inherit(rd *operator.ReadContext, p, replayed *part, indexes bool) error {
	for _, own := range p.state {
		if old := h.copies[own.place]; old != nil && (indexes || !own.isIndex()) {
			rd.CopyMap(own.Map, old)
		}
	}
	switch op := p.op.(type) {
	case *operator.Aggregate, *operator.WindowAggregate:
		_, groups := groupsOf(p)
		_, others := groupsOf(cmp.Or(replayed, p))
		if !groups.Inherit(rd, h.groups, others) {
			return ErrNotSubtractable
		}
	case *operator.Join, *operator.SemiJoin:
		for side, convert := range h.inputs {
			joinOf(op).Sides[side].Inherit(rd, &joinOf(h.old.op).Sides[side], convert)
		}
	case *operator.Union:
		for i, branch := range op.Branches {
			if kept := materialized(branch); kept != nil {
				kept.Inherit(rd, materialized(h.old.op.(*operator.Union).Branches[i]), h.inputs[i])
			}
		}
	case *operator.Rank:
		if h.inputs != nil {
			op.Inherit(rd, h.old.op.(*operator.Rank), h.inputs[0])
		}
	}
	p.fillRanges()
	return nil
}
