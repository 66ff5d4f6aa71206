package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// join is a live join.
type join struct {
	sides     [2]node
	outer     [2]bool
	on        equalities
	condition *expr.Expr
	out       []row.Column `plan:"-"`
	// single says that no left row has more than one match, whatever the keys show.
	single bool
	// above is the condition of a filter on its rows, if that gives it a range. It need not give the rows that fail that.
	above *expr.Expr
}

func joinedColumns(sides [2]node, outer [2]bool) []row.Column {
	columns := [2][]row.Column{sides[0].columns(), sides[1].columns()}
	for side := range columns {
		if outer[1-side] {
			columns[side] = nullable(columns[side])
		}
	}
	return slices.Concat(columns[0], columns[1])
}

func newJoin(sides [2]node, outer [2]bool, on *expr.Expr) *join {
	j := &join{sides: sides, outer: outer, out: joinedColumns(sides, outer)}
	for _, part := range on.Conjuncts() {
		if q, ok := asEquality(part, j.leftWidth(), false); ok {
			j.on = append(j.on, q)
		} else if !j.pushDown(part, [2]bool{!outer[0], !outer[1]}) {
			j.condition = expr.And(j.condition, part)
		}
	}
	return j
}

func (j *join) leftWidth() int { return len(j.sides[0].columns()) }

// pushDown filters one of the allowed sides, unless the condition could then fail on rows that never join.
func (j *join) pushDown(condition *expr.Expr, allowed [2]bool) bool {
	switch read := sidesRead(condition, j.leftWidth()); {
	case condition.CanFail() && !j.bearsOnTime(condition):
		return false
	case read == readsLeft && allowed[0]:
		j.sides[0] = where(j.sides[0], condition)
	case read == readsRight && allowed[1]:
		j.sides[1] = where(j.sides[1], shift(condition, -j.leftWidth()))
	default:
		return false
	}
	return true
}

func (j *join) absorb(condition *expr.Expr) node {
	next := *j
	if q, ok := asEquality(condition, j.leftWidth(), false); ok && j.outer == [2]bool{} {
		next.on = append(slices.Clone(j.on), q)
		return next.timed()
	}
	if _, bounds := j.asTimeBound(condition); bounds && j.outer == [2]bool{} {
		next.condition = expr.And(j.condition, condition)
		return next.timed()
	}
	if next.pushDown(condition, [2]bool{!j.outer[1], !j.outer[0]}) {
		return next.timed()
	}
	return nil
}

func (j *join) ranges() ranges {
	return rangesIn(slices.Concat(j.condition.Conjuncts(), j.above.Conjuncts()), j.leftWidth(), len(j.on) > 0 || j.single)
}

func (j *join) under(condition *expr.Expr) node {
	next := *j
	next.above = condition
	if j.outer != [2]bool{} || len(next.ranges()) == len(j.ranges()) {
		return j
	}
	return &next
}

func (j *join) columns() []row.Column { return j.out }
func (j *join) inputs() []node        { return j.sides[:] }
func (j *join) traits() traits        { return traits{flow: holdsState, timing: untimed, joinKey: j.on} }

func (j *join) keys() [][]int {
	if j.single {
		return j.sides[0].keys()
	}
	return joinKeys(j.sides, j.on, j.outer)
}

func joinKind(outer [2]bool) string {
	return map[[2]bool]string{{}: "INNER", {true, false}: "LEFT", {false, true}: "RIGHT", {true, true}: "FULL"}[outer]
}

func (j *join) updates() Updates {
	if j.outer != [2]bool{} {
		return UpdatedBy("a " + joinKind(j.outer) + " JOIN")
	}
	if u := firstUpdating(j.sides[:]...); u.Possible {
		return UpdatedBy("a JOIN with " + u.Cause)
	}
	return Updates{}
}

func (j *join) describe() string { return j.describeWith(j.ranges()) }

func (j *join) describeWith(r ranges) string {
	key := j.on.describe(row.Names(j.sides[0].columns()), row.Names(j.sides[1].columns()))
	return "Join " + joinKind(j.outer) + " " + key + r.describe(row.Names(j.out)) + describeCondition(row.Names(j.out), j.condition)
}

func (j *join) prune(need []bool) (node, moves) {
	need = slices.Clone(need)
	use(need, j.condition)
	next, moved := &join{outer: j.outer, on: j.on, single: j.single}, [2]moves{}
	for side, sideNeed := range [2][]bool{need[:j.leftWidth()], need[j.leftWidth():]} {
		use(sideNeed, j.on.key(side)...)
		next.sides[side], moved[side] = narrow(j.sides[side], sideNeed)
		next.on = next.on.moved(side, moved[side])
	}
	all := moved[0].then(moved[1], next.leftWidth())
	next.condition, next.out = all.expr(j.condition), joinedColumns(next.sides, next.outer)
	return next, all
}

func (j *join) build(b *builder) built {
	r := j.ranges()
	op := &operator.Join{Condition: r.compile(j.condition, j.above, j.leftWidth()), Out: operator.NewShape(j.out), AppendOnly: appendOnly(j)}
	for side, n := range j.sides {
		op.Sides[side] = operator.JoinSide{
			Input: b.input(n), In: operator.NewShape(n.columns()), Key: operator.NewKey(j.on.key(side)), Outer: j.outer[side],
			Rows: b.rows(fmt.Sprintf("join %d by %d", len(n.columns()), len(j.on)), n),
		}
	}
	b.rememberMatches(op, j.sides)
	b.indexJoin(op, r, j.sides)
	return built{op: op}
}
