package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// intervalJoin is a join of append-only rows whose condition bounds the difference of their times, or equates their windows.
type intervalJoin struct {
	join *join
	timeBounds
}

// timeBounds says that the right time less the left is from lower to upper, in milliseconds.
type timeBounds struct {
	times        [2]int
	clock        Role
	lower, upper int64
}

// asTimeBound reads a comparison of one side's time with the other's, either moved by a constant.
func (j *join) asTimeBound(condition *expr.Expr) (bound timeBounds, ok bool) {
	op, a, b := condition.AsComparison()
	if a == nil {
		return bound, false
	}
	left, leftShift, leftOK := a.AsShiftedTime()
	right, rightShift, rightOK := b.AsShiftedTime()
	if left > right {
		left, leftShift, right, rightShift = right, rightShift, left, leftShift
		op = mirrored[op]
	}
	if !leftOK || !rightOK || left >= j.leftWidth() || right < j.leftWidth() {
		return bound, false
	}
	bound = timeBounds{[2]int{left, right - j.leftWidth()}, roleOf(j.sides[0], left), math.MinInt64, math.MaxInt64}
	difference, strict := leftShift-rightShift, int64(2-len(op))
	switch op[0] {
	case '=':
		bound.lower, bound.upper = difference, difference
	case '<':
		bound.lower = difference + strict
	default:
		bound.upper = difference - strict
	}
	sameWindow := bound.clock == WindowEnd && op == "=" && leftShift == 0 && rightShift == 0
	return bound, bound.clock == roleOf(j.sides[1], bound.times[1]) && (bound.clock.isTime() || sameWindow)
}

// bearsOnTime reports whether a condition is a time bound of this inner join, or of one below it.
func (j *join) bearsOnTime(condition *expr.Expr) bool {
	if _, bounds := j.asTimeBound(condition); bounds {
		return j.outer == [2]bool{}
	}
	var below *join
	switch n := j.sides[0].(type) {
	case *join:
		below = n
	case *intervalJoin:
		below = n.join
	}
	return below != nil && sidesRead(condition, j.leftWidth()) == readsLeft && below.bearsOnTime(condition)
}

// timed returns j as an interval join, if it is one.
func (j *join) timed() node {
	if !appendOnly(j.sides[0]) || !appendOnly(j.sides[1]) {
		return j
	}
	conditions := j.condition.Conjuncts()
	for _, q := range j.on {
		conditions = append(conditions, apply("=", q.sides[0], shift(q.sides[1], j.leftWidth())))
	}
	var found []timeBounds
	for _, condition := range conditions {
		if bound, ok := j.asTimeBound(condition); ok {
			if i := slices.IndexFunc(found, func(b timeBounds) bool { return b.times == bound.times }); i >= 0 {
				found[i].lower, found[i].upper = max(found[i].lower, bound.lower), min(found[i].upper, bound.upper)
			} else {
				found = append(found, bound)
			}
		}
	}
	i := slices.IndexFunc(found, func(b timeBounds) bool { return b.lower > math.MinInt64 && b.upper < math.MaxInt64 })
	if i < 0 {
		return j
	}
	if found[i].clock != ProcessingTime {
		inlineViews(j)
	}
	return &intervalJoin{j, found[i]}
}

func (j *intervalJoin) columns() []row.Column { return j.join.out }
func (j *intervalJoin) inputs() []node        { return j.join.inputs() }
func (j *intervalJoin) traits() traits {
	return traits{flow: holdsState, timing: timingOf(j.clock), joinKey: j.join.on}
}
func (j *intervalJoin) keys() [][]int    { return nil }
func (j *intervalJoin) updates() Updates { return Updates{} }

func (j *intervalJoin) role(column int) Role {
	side := 0
	if column >= j.join.leftWidth() {
		side, column = 1, column-j.join.leftWidth()
	}
	if role := roleOf(j.join.sides[side], column); role == j.clock || j.clock == WindowEnd {
		return role
	}
	return Plain
}

func (j *intervalJoin) describe() string {
	if j.clock == WindowEnd {
		return "Window" + j.join.describeWith(j.ranges())
	}
	return fmt.Sprintf("Interval%s bounds=[%dms, %dms]", j.join.describeWith(j.ranges()), j.lower, j.upper)
}

// ranges are the tightest bounds on the times. If the key has the times, as it has windows, they are any others.
func (j *intervalJoin) ranges() ranges {
	tightest := slices.DeleteFunc(j.join.condition.Conjuncts(), func(condition *expr.Expr) bool {
		bound, ok := j.join.asTimeBound(condition)
		return !ok || bound.times != j.times || (bound.lower != j.lower && bound.upper != j.upper)
	})
	if len(tightest) == 0 {
		return j.join.ranges()
	}
	return rangesIn(tightest, j.join.leftWidth(), true)
}

func (j *intervalJoin) absorb(condition *expr.Expr) node { return j.join.absorb(condition) }

func (j *intervalJoin) prune(need []bool) (node, moves) {
	left, right := j.times[0], j.join.leftWidth()+j.times[1]
	pruned, moved := j.join.prune(needing(need, left, right))
	next := &intervalJoin{pruned.(*join), j.timeBounds}
	next.times = [2]int{moved[left], moved[right] - next.join.leftWidth()}
	return next, moved
}

func (j *intervalJoin) build(b *builder) built {
	r := j.ranges()
	op := &operator.IntervalJoin{Condition: r.compile(j.join.condition, nil, j.join.leftWidth()), Out: operator.NewShape(j.join.out)}
	var marks [2]operator.Watermark
	for side, n := range j.join.sides {
		own, reach := &op.Sides[side], [2]int64{j.upper, -j.lower}[side]
		*own = operator.IntervalSide{In: operator.NewShape(n.columns()), Key: operator.NewKey(j.join.on.key(side)), Time: j.times[side], Reach: reach, Keep: reach + 1}
		own.Input, marks[side] = b.timedInput(n, own.Time, j.clock)
		own.Rows = b.bag(fmt.Sprintf("interval %d by %d", own.In.Width, len(j.join.on)))
		if j.join.outer[side] {
			own.Matched = b.state(JoinState, "matched")
		}
	}
	for side, index := range b.indexRanges(r, j.join.sides, [2]operator.RowStore{op.Sides[0].Rows, op.Sides[1].Rows}) {
		op.Sides[side].Ranges = index
	}
	// A window's rows are joined when it closes, and no sooner.
	for side := 0; j.clock == WindowEnd && side < len(op.Sides); side++ {
		own := &op.Sides[side]
		own.Zone = windowZone(j.join.sides[side])
		own.Input = &operator.TimeSort{Input: own.Input, In: own.In, Time: own.Time, Early: 1, Zone: own.Zone, Timers: b.timers("hold", marks[:]...), Late: &b.LateRows}
		own.Reach, own.Keep = -1, -1
	}
	op.ByWindow = j.clock == WindowEnd
	if !op.ByWindow {
		op.Late = &b.LateRows
	}
	op.Timers = b.timers("interval", marks[:]...)
	return built{op: op, mark: op.Timers.Output(max(j.upper, -j.lower, 0))}
}
