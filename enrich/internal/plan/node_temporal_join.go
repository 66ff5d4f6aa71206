package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// temporalJoin is FOR SYSTEM_TIME AS OF an event time. The equalities of its join are the right side's key.
type temporalJoin struct {
	join  *join
	times [2]int
}

func newTemporalJoin(written *sql.Join, sides [2]node, eventTime int, outer [2]bool, on *expr.Expr) (node, error) {
	versioned := slices.IndexFunc(unmoved(sides[1]), func(c int) bool { return roleOf(sides[1], c) == EventTime })
	switch {
	case outer[1]:
		return nil, written.Errorf(problem.BadSQL, "a temporal join must be an inner or a left join")
	case versioned < 0 || len(sides[1].keys()) == 0:
		return nil, written.Right.Position().Errorf(problem.BadSQL, "FOR SYSTEM_TIME AS OF an event time needs a table with a primary key and a WATERMARK; for its current rows, use PROCTIME()")
	case anyVolatile(on):
		return nil, written.Errorf(problem.Unsupported, "a temporal join's condition cannot depend on the time or on chance; move that part to WHERE")
	}
	j := &join{sides: sides, outer: outer, out: joinedColumns(sides, outer)}
	var unmatched []int
	for _, key := range sides[1].keys() {
		j.on, j.condition, unmatched = nil, nil, slices.Clone(key)
		// No condition may filter the versions, or an older one would show through.
		for _, part := range on.Conjuncts() {
			if q, ok := asEquality(part, j.leftWidth(), true); ok && slices.Contains(unmatched, storedColumnOf(q.sides[1])) {
				j.on, unmatched = append(j.on, q), slices.DeleteFunc(unmatched, func(c int) bool { return c == storedColumnOf(q.sides[1]) })
			} else {
				j.condition = expr.And(j.condition, part)
			}
		}
		if len(unmatched) == 0 {
			inlineViews(j)
			readVersions(sides[1])
			return &temporalJoin{j, [2]int{eventTime, versioned}}, checkAppendOnly(written.Pos, "the left side of a temporal join", sides[0])
		}
	}
	return nil, written.Errorf(problem.BadSQL, "a temporal join needs an equality on all of the table's primary key, but lacks %s", columnNames(row.Names(sides[1].columns()), unmatched))
}

// storedColumnOf returns the column that an expression is, perhaps widened, or -1.
func storedColumnOf(e *expr.Expr) int {
	if inner, widened := e.AsWidened(); widened {
		e = inner
	}
	if column, bare := e.AsColumn(); bare {
		return column
	}
	return -1
}

// readVersions has a table give each row that is posted, since one request may hold several versions of a key.
func readVersions(n node) {
	switch n := below(n, projects, filters).(type) {
	case *scan:
		n.versions = true
		if n.inlined != nil {
			readVersions(n.inlined)
		}
	case *rank:
		n.each = true
	}
}

func (t *temporalJoin) columns() []row.Column { return t.join.out }
func (t *temporalJoin) inputs() []node        { return t.join.inputs() }
func (t *temporalJoin) traits() traits {
	return traits{flow: holdsState, timing: byWatermark, joinKey: t.join.on}
}
func (t *temporalJoin) keys() [][]int    { return t.join.sides[0].keys() }
func (t *temporalJoin) updates() Updates { return Updates{} }

func (t *temporalJoin) role(column int) Role {
	if column == t.times[0] {
		return EventTime
	}
	if column < t.join.leftWidth() && roleOf(t.join.sides[0], column) == ProcessingTime {
		return ProcessingTime
	}
	return Plain
}

func (t *temporalJoin) describe() string {
	return "Temporal" + t.join.describeWith(nil) + " time=" + row.Names(t.join.out)[t.times[0]]
}

func (t *temporalJoin) prune(need []bool) (node, moves) {
	pruned, moved := (&intervalJoin{t.join, timeBounds{times: t.times}}).prune(need)
	return &temporalJoin{pruned.(*intervalJoin).join, pruned.(*intervalJoin).times}, moved
}

func (t *temporalJoin) build(b *builder) built {
	var (
		sides [2]operator.TemporalSide
		marks [2]operator.Watermark
	)
	for side, n := range t.join.sides {
		sides[side] = operator.TemporalSide{In: operator.NewShape(n.columns()), Key: operator.NewKey(t.join.on.key(side)), Time: t.times[side]}
		sides[side].Input, marks[side] = b.timedInput(n, t.times[side], EventTime)
	}
	op := &operator.TemporalJoin{
		Events: sides[0], Table: sides[1], Outer: t.join.outer[0], Condition: compile(t.join.condition), Out: operator.NewShape(t.join.out),
		Versions: b.state(JoinState, "versions %d by %d", sides[1].In.Width, len(t.join.on)), Timers: b.timers(fmt.Sprintf("temporal %d", sides[0].In.Width), marks[:]...),
	}
	op.Late = &b.LateRows
	return built{op: op, mark: op.Timers.Output(0)}
}
