package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// collateFormerly gives the equalities of an ON the collations that they had under the Former functions.
func collateFormerly(on *expr.Expr) (collated *expr.Expr) {
	for _, part := range on.Conjuncts() {
		if a, b, ok := part.AsEquality(); ok {
			left, right := a.Type().Collation, b.Type().Collation
			if left != nil && strings.HasSuffix(left.Name, "_bin") {
				right = nil
			}
			if collation := cmp.Or(right, left); collation != nil {
				part = expr.EqualUnder(collation, a, b)
			}
		}
		collated = expr.And(collated, part)
	}
	return collated
}

// CanContinue reports whether q can go on from the state of the same query as planned with the Former functions.
// They may differ only in steps that see each row once, since a retraction or a read must give what it gave before.
func (q *Query) CanContinue(former *Query) bool {
	return slices.Equal(q.specs(), former.specs()) && canContinue(q.root, former.root, q.Updates.AppendOnly())
}

// canContinue is told whether the nodes' output is stored, so that they are never asked for it again.
func canContinue(n, former node, stored bool) bool {
	same := ownFingerprint(n) == ownFingerprint(former)
	switch t := n.traits(); t.flow {
	case projects, filters, extends:
		sameIndex := slices.EqualFunc(t.joinKey.key(1), former.traits().joinKey.key(1), (*expr.Expr).Equal)
		sameColumns := slices.EqualFunc(n.columns(), former.columns(), func(a, b row.Column) bool { return a.Type.Equal(b.Type) })
		same = same || stored && appendOnly(n) && sameIndex && sameColumns
	case holdsState:
		stored = true
	default:
	}
	return same && slices.EqualFunc(n.inputs(), former.inputs(), func(a, b node) bool { return canContinue(a, b, stored) })
}
