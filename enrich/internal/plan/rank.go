package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// ranking plans ROW_NUMBER, RANK or DENSE_RANK over every row. A filter on the number may limit it later.
func (p *planner) ranking(call *sql.Call, w *sql.Window, from relation) (node, error) {
	arguments := pick(from.node, unmoved(from.node))
	name := strings.ToUpper(call.Name)
	r := &rank{input: arguments, function: name, clause: name, limit: unlimited, numbered: true, end: -1}
	switch {
	case len(call.Args) > 0 || call.Star || w.Frame != nil:
		return nil, call.Errorf(problem.BadSQL, "%s takes no arguments and no frame", name)
	case len(w.OrderBy) == 0:
		return nil, w.Errorf(problem.BadSQL, "%s needs an ORDER BY", name)
	}
	for _, e := range w.PartitionBy {
		bound, err := p.bind(from, e, "PARTITION BY")
		if err != nil {
			return nil, err
		}
		r.partition = append(r.partition, arguments.place(bound))
	}
	for _, item := range w.OrderBy {
		bound, err := p.bind(from, item.Expr, "ORDER BY")
		if err != nil {
			return nil, err
		}
		r.order = append(r.order, sortKey(item, arguments.place(bound), bound.Type()))
	}
	first := r.order[0]
	if clock := roleOf(arguments, first.Column); clock.isTime() && len(r.order) == 1 && !first.Descending && appendOnly(arguments) {
		o := &over{input: arguments, partition: r.partition, time: first.Column, clock: clock, byRows: true, preceding: operator.Unbounded, ranked: r}
		o.calls, o.results = []aggregateCall{{name: name, filter: -1, fold: simply(operator.Count{})}}, r.columns()[r.width():]
		if name != "ROW_NUMBER" {
			o.calls[0].args, o.calls[0].fold = []int{o.time}, simply(operator.RunningRank{Dense: name == "DENSE_RANK"})
		}
		inlineViews(o)
		return o, nil
	}
	return r.limited(unlimited), nil
}

// limited returns r for the rows numbered up to limit, in the form that its partitions and order allow.
func (r *rank) limited(limit int64) *rank {
	next := *r
	next.limit = max(min(r.limit, limit), 0)
	if !r.keepsLeadersOnly() || len(r.order) == 0 {
		return &next
	}
	has := func(role Role) int {
		return slices.IndexFunc(r.partition, func(c int) bool { return roleOf(r.input, c) == role })
	}
	if has(WindowStart) >= 0 && has(WindowEnd) >= 0 {
		next.end = r.partition[has(WindowEnd)]
		inlineViews(r.input)
	}
	first := r.order[0]
	clock := roleOf(r.input, first.Column)
	if len(r.order) > 1 || (next.limit != 1 && clock != ProcessingTime) {
		return &next
	}
	next.deduplicates = clock.isTime()
	switch {
	case clock == ProcessingTime:
		next.order, next.lastWins = nil, first.Descending
	case clock == EventTime && !first.Descending && next.end < 0:
		next.input, next.order = newTimeSort(r.input, first.Column, true), nil
	case clock == EventTime || (next.end >= 0 && first.Type.Kind.IsTimestamp()):
		next.lastWins = first.Descending
	}
	return &next
}

// limitRank returns n with the ranking that gives a column limited, or nil if none gives it.
func limitRank(n node, column int, limit int64) node {
	switch n := n.(type) {
	case *project:
		if from, bare := n.exprs[column].AsColumn(); bare {
			if input := limitRank(n.input, from, limit); input != nil {
				return n.withInput(input)
			}
		}
	case *filter:
		if input := limitRank(n.input, column, limit); input != nil {
			return n.withInput(input)
		}
	case *over:
		if n.ranked != nil && column == n.width() {
			return n.ranked.limited(limit)
		}
	case *rank:
		if column == n.width() {
			return n.limited(limit)
		}
	}
	return nil
}

func (p *project) absorb(condition *expr.Expr) node { return absorbLimit(p, condition) }

// absorbLimit takes a condition that bounds a row's number from above.
func absorbLimit(n node, condition *expr.Expr) node {
	op, a, b := condition.AsComparison()
	if a == nil {
		return nil
	}
	if _, constant := a.AsConstant(); constant {
		a, b, op = b, a, mirrored[op]
	}
	column, bare := a.AsColumn()
	bound, constant := b.AsConstant()
	if !bare || !constant || bound.IsNull() || !b.Type().Kind.IsInteger() || op[0] == '>' {
		return nil
	}
	limited := limitRank(n, column, max(bound.Int(), 0)-row.Bool(op == "<").Int())
	if limited != nil && op == "=" && bound.Int() != 1 {
		return &filter{limited, condition}
	}
	return limited
}

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// limit applies the ORDER BY, LIMIT and OFFSET of a view or subquery. With neither of the last two, only an order by event time means anything.
func limit(n node, order operator.Order, q *sql.Query) node {
	if q.Limit == nil && q.Offset == 0 {
		if len(order) == 1 && !order[0].Descending && roleOf(n, order[0].Column) == EventTime && appendOnly(n) {
			return newTimeSort(n, order[0].Column, false)
		}
		return n
	}
	r := &rank{input: n, order: order, function: "ROW_NUMBER", clause: "LIMIT", limit: unlimited, numbered: true, end: -1}
	if q.Limit != nil && *q.Limit < unlimited-q.Offset {
		r.limit = *q.Limit + q.Offset
	}
	if q.Offset == 0 {
		return r
	}
	return &filter{r, apply(">", columnOf(r, r.width()), expr.Constant(row.Int(q.Offset), row.BigIntType))}
}
