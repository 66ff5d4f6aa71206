package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// semiJoin gives the left side's columns, and then a mark that says whether the right side has a match.
type semiJoin struct {
	sides [2]node
	on    equalities
	// condition is over both sides' columns.
	condition *expr.Expr
	// matchedOnly leaves out the rows whose mark is false.
	matchedOnly bool
	out         []row.Column `plan:"-"`
	// byWindow says that on[end] equates the ends of windows, so that a row's mark is given once, when its window closes.
	byWindow bool
	end      int
}

func newSemiJoin(sides [2]node, on equalities, condition *expr.Expr) *semiJoin {
	s := &semiJoin{sides: sides, on: on, condition: condition, out: markedColumns(sides[0])}
	isEnd := func(side int, e *expr.Expr) bool {
		column, bare := e.AsColumn()
		return bare && roleOf(sides[side], column) == WindowEnd && appendOnly(sides[side])
	}
	for i, q := range on {
		if isEnd(0, q.sides[0]) && isEnd(1, q.sides[1]) {
			s.byWindow, s.end = true, i
			inlineViews(s)
		}
	}
	return s
}

func markedColumns(left node) []row.Column {
	return append(slices.Clip(left.columns()), row.Column{Name: "matched", Type: alwaysTrue.Type()})
}

func (s *semiJoin) columns() []row.Column { return s.out }
func (s *semiJoin) inputs() []node        { return s.sides[:] }
func (s *semiJoin) keys() [][]int         { return s.sides[0].keys() }
func (s *semiJoin) leftWidth() int        { return len(s.out) - 1 }

func (s *semiJoin) traits() traits {
	t := traits{flow: holdsState, timing: untimed, joinKey: s.on}
	if s.byWindow {
		t.timing = byWatermark
	}
	return t
}

func (s *semiJoin) updates() Updates {
	if !s.matchedOnly && !s.byWindow {
		return UpdatedBy("a subquery that a later row can make false")
	}
	return firstUpdating(s.sides[:]...)
}

func (s *semiJoin) role(column int) Role {
	if column < s.leftWidth() {
		return roleOf(s.sides[0], column)
	}
	return Plain
}

func (s *semiJoin) describe() string {
	kind := map[bool]string{false: "MarkJoin ", true: "SemiJoin "}[s.matchedOnly]
	if s.byWindow {
		kind = "Window" + kind
	}
	key, both := s.on.describe(row.Names(s.sides[0].columns()), row.Names(s.sides[1].columns())), row.Names(joinedColumns(s.sides, [2]bool{}))
	return kind + key + s.ranges().describe(both) + describeCondition(both, s.condition)
}

func (s *semiJoin) ranges() ranges {
	return rangesIn(s.condition.Conjuncts(), s.leftWidth(), len(s.on) > 0)
}

func (s *semiJoin) absorb(condition *expr.Expr) node {
	next := *s
	switch column, bare := condition.AsColumn(); {
	case bare && column == s.leftWidth():
		next.matchedOnly = true
	case !condition.CanFail() && sidesRead(condition, s.leftWidth()) == readsLeft:
		next.sides[0] = where(s.sides[0], condition)
	default:
		return nil
	}
	return &next
}

func (s *semiJoin) prune(need []bool) (node, moves) {
	need = append(slices.Clone(need[:s.leftWidth()]), make([]bool, len(s.sides[1].columns()))...)
	pruned, moved := (&join{sides: s.sides, on: s.on, condition: s.condition}).prune(need)
	j, next := pruned.(*join), *s
	next.sides, next.on, next.condition = j.sides, j.on, j.condition
	next.out = markedColumns(next.sides[0])
	return &next, append(moved[:s.leftWidth()], next.leftWidth())
}

func (s *semiJoin) buildByWindow(b *builder) built {
	outer := [2]bool{true, false}
	j := &intervalJoin{&join{sides: s.sides, outer: outer, on: s.on, condition: s.condition, out: joinedColumns(s.sides, outer)}, timeBounds{clock: WindowEnd}}
	for side, end := range s.on[s.end].sides {
		j.times[side], _ = end.AsColumn()
	}
	made := j.build(b)
	made.op.(*operator.IntervalJoin).Marks = &operator.Marks{MatchedOnly: s.matchedOnly}
	return made
}

func (s *semiJoin) build(b *builder) built {
	if s.byWindow {
		return s.buildByWindow(b)
	}
	op := &operator.SemiJoin{Exhaustive: s.condition != nil && s.condition.CanFail()}
	op.Condition = s.ranges().compile(s.condition, nil, s.leftWidth())
	op.Out, op.AppendOnly = operator.NewShape(joinedColumns(s.sides, [2]bool{})), appendOnly(s)
	for side, n := range s.sides {
		own, purpose := &op.Sides[side], fmt.Sprintf("semi join %d by %d", len(n.columns()), len(s.on))
		own.Input, own.In, own.Key = b.input(n), operator.NewShape(n.columns()), operator.NewKey(s.on.key(side))
		// The right side prefers a bag, which stores equal rows once but cannot expire them. Its rows must not
		// expire anyway if the output is append-only and the left rows are kept for ever.
		if side == 0 || (b.ttlOf(n) > 0 && (!op.AppendOnly || b.ttlOf(s.sides[0]) > 0)) {
			own.Rows = b.rows(purpose, n)
		} else {
			own.Rows = b.bag(purpose)
		}
	}
	op.Sides[0].Outer = !s.matchedOnly
	b.rememberMatches(&op.Join, s.sides)
	b.indexJoin(&op.Join, s.ranges(), s.sides)
	return built{op: op}
}

// skipUnchanged drops updates that change none of the columns in use.
type skipUnchanged struct{ input node }

func (s *skipUnchanged) columns() []row.Column  { return s.input.columns() }
func (s *skipUnchanged) inputs() []node         { return []node{s.input} }
func (s *skipUnchanged) traits() traits         { return traits{flow: reweighs, timing: untimed} }
func (s *skipUnchanged) keys() [][]int          { return s.input.keys() }
func (s *skipUnchanged) updates() Updates       { return s.input.updates() }
func (s *skipUnchanged) describe() string       { return "SkipUnchanged" }
func (s *skipUnchanged) build(b *builder) built { return b.step(s, operator.SkipUnchanged{}) }

func (s *skipUnchanged) prune(need []bool) (node, moves) {
	input, moved := narrow(s.input, need)
	return &skipUnchanged{input}, moved
}
