package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// An equality is a part of a join's key: one expression over each side's own columns.
type equality struct {
	sides     [2]*expr.Expr
	collation *row.Collation
}

// The sides whose columns an expression reads.
const (
	readsLeft = 1 << iota
	readsRight
)

func sidesRead(e *expr.Expr, leftWidth int) (sides int) {
	e.Columns(func(i int) {
		if i < leftWidth {
			sides |= readsLeft
		} else {
			sides |= readsRight
		}
	})
	return sides
}

func shift(e *expr.Expr, by int) *expr.Expr {
	return e.Substitute(func(i int, t row.Type) *expr.Expr { return expr.Column(i+by, t) })
}

// asEquality splits a condition that equates the right side with the left or, if constants is set, with a constant.
func asEquality(condition *expr.Expr, leftWidth int, constants bool) (equality, bool) {
	a, b, ok := condition.AsEquality()
	if !ok || condition.Volatile() {
		return equality{}, false
	}
	if sidesRead(a, leftWidth) == readsRight {
		a, b = b, a
	}
	if left := sidesRead(a, leftWidth); sidesRead(b, leftWidth) != readsRight || (left != readsLeft && (left != 0 || !constants)) {
		return equality{}, false
	}
	return equality{sides: [2]*expr.Expr{a, shift(b, -leftWidth)}, collation: condition.Collation()}, true
}

// JoinCollation returns the collation under which two types compare, or nil if that is exact.
func JoinCollation(a, b row.Type) *row.Collation { return row.Prevailing(a.Collation, b.Collation) }

// apply calls a built-in function on arguments that the planner knows it to take.
func apply(name string, args ...*expr.Expr) *expr.Expr {
	e, err := expr.Apply(name, args...)
	if err != nil {
		panic("plan: " + err.Error())
	}
	return e
}

// key returns one side as it is stored: so that equal values have equal bytes.
func (q equality) key(side int) *expr.Expr {
	e := q.sides[side]
	switch {
	case q.collation != nil:
		return expr.Collate(e, q.collation)
	case e.Type().Kind.IsFloating():
		return apply("+", e, expr.Constant(row.Float(0), row.DoubleType)) // turns -0 into 0
	}
	return e
}

type equalities []equality

func (qs equalities) key(side int) []*expr.Expr {
	exprs := make([]*expr.Expr, len(qs))
	for i, q := range qs {
		exprs[i] = q.key(side)
	}
	return exprs
}

func (qs equalities) moved(side int, m moves) equalities {
	qs = slices.Clone(qs)
	for i := range qs {
		qs[i].sides[side] = m.expr(qs[i].sides[side])
	}
	return qs
}

// unique reports whether a row of the other side can match at most one row of n.
func (qs equalities) unique(side int, n node) bool {
	var columns []int
	for _, q := range qs {
		c, ok := q.sides[side].AsColumn()
		// A table's key is unique under its own collation, but GROUP BY, which is exact, may keep 'a' and 'A'.
		if own := q.sides[side].Type().Collation; ok && (q.collation == nil || (own != nil && own.Name == q.collation.Name && isTable(n))) {
			columns = append(columns, c)
		}
	}
	return covers(columns, n.keys())
}

func isTable(n node) bool {
	s := scanBelow(n, projects, filters)
	return s != nil && s.source.Counts != nil
}

// joinKeys returns the keys of a join's output. An outer side is kept even without a match.
func joinKeys(sides [2]node, on equalities, outer [2]bool) (keys [][]int) {
	left, right := sides[0].keys(), moves(sequence(len(sides[0].columns()), len(sides[1].columns()))).keys(sides[1].keys())
	if on.unique(1, sides[1]) && !outer[1] {
		keys = append(keys, left...)
	}
	if on.unique(0, sides[0]) && !outer[0] {
		keys = append(keys, right...)
	}
	if !outer[0] || !outer[1] {
		for _, l := range left {
			for _, r := range right {
				keys = append(keys, slices.Concat(l, r))
			}
		}
	}
	return keys[:min(len(keys), maxKeys)]
}

func (qs equalities) describe(left, right []string) string {
	parts := make([]string, len(qs))
	for i, q := range qs {
		parts[i] = format(left, q.sides[0]) + " = " + format(right, q.sides[1])
		if q.collation != nil {
			parts[i] += " COLLATE " + q.collation.Name
		}
	}
	return "key=[" + strings.Join(parts, ", ") + "]"
}

func describeCondition(columns []string, condition *expr.Expr) string {
	if condition == nil {
		return ""
	}
	return " where=[" + format(columns, condition) + "]"
}
