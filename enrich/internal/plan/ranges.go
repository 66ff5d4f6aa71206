package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// An inequality is a part of a join's condition that compares the two sides by their order.
type inequality struct {
	// written is over both sides' columns. Each of the other expressions is over one side's own.
	written *expr.Expr
	sides   [2]*expr.Expr
	// waivers are the alternatives to the comparison, as in hi IS NULL OR x < hi. Either may be nil.
	waivers   [2]*expr.Expr
	lesser    int // the side
	strict    bool
	collation *row.Collation
}

// asInequality reads a comparison by <, <=, > or >=, which may have alternatives that each read only one side.
func asInequality(condition *expr.Expr, leftWidth int) (q inequality, ok bool) {
	var waivers [2]*expr.Expr
	for _, alternative := range condition.Disjuncts() {
		switch sidesRead(alternative, leftWidth) {
		case readsLeft:
			waivers[0] = or(waivers[0], alternative)
		case readsRight:
			waivers[1] = or(waivers[1], shift(alternative, -leftWidth))
		default:
			if ok {
				return q, false
			}
			if q, ok = asOrdering(alternative, leftWidth); !ok {
				return q, false
			}
		}
	}
	q.written, q.waivers = condition, waivers
	return q, ok && !condition.Volatile()
}

func or(a, b *expr.Expr) *expr.Expr {
	if a == nil {
		return b
	}
	return apply("OR", a, b)
}

func asOrdering(comparison *expr.Expr, leftWidth int) (q inequality, ok bool) {
	op, a, b := comparison.AsComparison()
	if a == nil || op == "=" {
		return q, false
	}
	if sidesRead(a, leftWidth) == readsRight {
		op, a, b = mirrored[op], b, a
	}
	q = inequality{sides: [2]*expr.Expr{a, shift(b, -leftWidth)}, strict: len(op) == 1, collation: comparison.Collation()}
	if op[0] == '>' {
		q.lesser = 1
	}
	isScalar := func(e *expr.Expr) bool { return e.Type().Kind != row.KindNull && !e.Type().Kind.IsNested() }
	return q, sidesRead(a, leftWidth) == readsLeft && sidesRead(b, leftWidth) == readsRight && isScalar(a) && isScalar(b)
}

// ranges are the inequalities by which a join is indexed: at most one in which each side is the lesser.
type ranges []inequality

// rangesIn prefers two inequalities about the same value, as those of BETWEEN are. It returns nil if there are none.
// One alone tends to hold for half the pairs, so it does not repay an index in a join that has a key.
func rangesIn(conditions []*expr.Expr, leftWidth int, keyed bool) (chosen ranges) {
	var byLesser [2]ranges
	for _, condition := range conditions {
		if q, ok := asInequality(condition, leftWidth); ok {
			byLesser[q.lesser] = append(byLesser[q.lesser], q)
		}
	}
	for _, lower := range byLesser[1] {
		for _, upper := range byLesser[0] {
			if readSame(lower.sides[0], upper.sides[0]) || readSame(lower.sides[1], upper.sides[1]) {
				return ranges{lower, upper}
			}
		}
	}
	for _, found := range slices.Backward(byLesser[:]) {
		chosen = append(chosen, found[:min(len(found), 1)]...)
	}
	if keyed && len(chosen) == 1 {
		return nil
	}
	return chosen
}

func readSame(a, b *expr.Expr) bool {
	read := func(e *expr.Expr) (columns []int) {
		e.Columns(func(i int) { columns = append(columns, i) })
		return columns
	}
	return slices.Equal(read(a), read(b))
}

// over returns the same ranges for a side whose columns are computed from other rows.
func (r ranges) over(side int, columns []*expr.Expr) (moved ranges) {
	column := func(i int, _ row.Type) *expr.Expr { return columns[i] }
	for _, q := range r {
		q.sides[side] = q.sides[side].Substitute(column)
		if q.waivers[side] != nil {
			q.waivers[side] = q.waivers[side].Substitute(column)
		}
		if !anyVolatile(q.sides[side], q.waivers[side]) {
			moved = append(moved, q)
		}
	}
	return moved
}

func (r ranges) bounds(side int) *operator.Bounds {
	bounds := new(operator.Bounds)
	for _, q := range r {
		value := q.sides[side]
		bound := operator.Bound{Value: value.Compile(), Kind: value.Type().Kind, Collation: q.collation, Strict: q.strict, Waived: compile(q.waivers[side])}
		if q.lesser == side {
			bounds.Low = bound
		} else {
			bounds.High = bound
		}
	}
	return bounds
}

func (r ranges) describe(columns []string) string {
	if r == nil {
		return ""
	}
	parts := make([]string, len(r))
	for i, q := range r {
		parts[i] = format(columns, q.written)
	}
	return " range=[" + strings.Join(parts, ", ") + "]"
}

// An index does not try the pairs that are out of range, but a key with few rows has no index. A failure must be
// retracted with its row either way, so only a pair that is in range may fail.

// compile compiles a join's condition, which may be nil. above is that of a filter on the join's rows, or nil.
func (r ranges) compile(condition, above *expr.Expr, leftWidth int) expr.Func {
	holds := compile(condition)
	if r == nil {
		return holds
	}
	inRange := operator.Overlap([2]*operator.Bounds{r.bounds(0), r.bounds(1)}, leftWidth)
	switch {
	case above != nil && above.CanFail():
		return func(c *expr.Context, pair []row.Value) row.Value {
			if in := inRange(c, pair); !in || holds == nil {
				return row.Bool(in)
			}
			return holds(c, pair)
		}
	case condition != nil && condition.CanFail():
		return func(c *expr.Context, pair []row.Value) row.Value {
			result := holds(c, pair)
			failure := c.Err
			if failure == nil {
				return result
			}
			c.Err = nil
			if inRange(c, pair) {
				c.Err = failure
			}
			return row.Bool(false)
		}
	}
	return holds
}

// A rangeUser is a join that can be indexed by the condition of a filter on its rows, as in FROM a, b WHERE x BETWEEN lo AND hi.
// The filter stays, so that an edit of it leaves the join's state alone.
type rangeUser interface {
	// under returns the node as it is below such a filter.
	under(condition *expr.Expr) node
}

// indexRanges returns an index of each side's rows, or two nils if there are no ranges.
func (b *builder) indexRanges(r ranges, sides [2]node, rows [2]operator.RowStore) (indexes [2]*operator.RangeIndex) {
	if r == nil {
		return indexes
	}
	for side, n := range sides {
		indexes[side] = &operator.RangeIndex{Rows: rows[side], Width: len(n.columns()), Bounds: r.bounds(side)}
		indexes[side].Trees.Nodes = b.state(RangeState, "ranges of side %d", side)
		if chain, ok := rows[side].(*operator.Chain); ok {
			chain.Counted = true
		}
	}
	indexes[0].Other, indexes[1].Other = indexes[1], indexes[0]
	b.current.ranges = indexes[:]
	return indexes
}

// indexJoin gives a live join its indexes.
func (b *builder) indexJoin(op *operator.Join, r ranges, sides [2]node) {
	for side, index := range b.indexRanges(r, sides, [2]operator.RowStore{op.Sides[0].Rows, op.Sides[1].Rows}) {
		op.Sides[side].Ranges = index
		// Events that stay for good are searched only when a table changes, unless each event may be a table row's first match.
		if chain, ok := op.Sides[side].Rows.(*operator.Chain); ok && index != nil {
			index.Trees.RarelySearched = chain.TTL == 0 && !isEndless(sides[1-side]) && !op.Sides[1-side].Outer && isEndless(sides[side])
		}
	}
}

// isRanges reports whether a map is an index of a join's own rows, and so is made from those and never inherited.
func (m ownMap) isRanges() bool { return m.kind == RangeState && !m.isIndex() }

func (p *part) fillRanges() {
	for _, index := range p.ranges {
		index.Fill()
	}
}

// FillRanges makes the range indexes that stored state lacks. tableRows lists the rows of a table that is looked up.
func (p *Program) FillRanges(tableRows func(table uint64, visit func(encoded []byte, copies int64))) {
	for _, built := range p.parts {
		if !built.isMirror {
			built.fillRanges()
		}
	}
	for _, index := range p.Indexes {
		if finder, ok := index.(*operator.RangeFinder); ok {
			finder.Fill(tableRows)
		}
	}
}
