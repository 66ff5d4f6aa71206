package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
)

// selected lists the expressions of the select list, HAVING and ORDER BY.
func selected(s *sql.Select, order []sql.OrderItem) []sql.Expr {
	return exprsOf(&sql.Query{Body: &sql.Select{Items: s.Items, Having: s.Having}, OrderBy: order})
}

// callsIn lists the outermost calls of some kind in some expressions.
func callsIn(exprs []sql.Expr, wanted func(*sql.Call) bool) (calls []sql.Expr) {
	for _, e := range exprs {
		sql.Walk(e, func(e sql.Expr) bool {
			call, ok := e.(*sql.Call)
			found := ok && wanted(call)
			if found {
				calls = append(calls, call)
			}
			return !found
		})
	}
	return calls
}

func (p *planner) aggregatesIn(exprs ...sql.Expr) []sql.Expr { return callsIn(exprs, p.isAggregate) }

// splitSubqueries tells those inside an aggregate from the rest.
func (p *planner) splitSubqueries(exprs ...sql.Expr) (inside, outside []*sql.Subquery) {
	inside = subqueriesIn(p.aggregatesIn(exprs...)...)
	return inside, slices.DeleteFunc(subqueriesIn(exprs...), func(s *sql.Subquery) bool { return slices.Contains(inside, s) })
}

// groupedSubqueries returns those that are worked out for each row, and those for each group.
func (p *planner) groupedSubqueries(s *sql.Select, from relation, order []sql.OrderItem) (byRow, byGroup []*sql.Subquery) {
	byRow, byGroup = p.splitSubqueries(selected(s, order)...)
	names := &grouped{planner: p, from: from, items: s.Items}
	sql.WalkGroupings(s.GroupBy, func(e sql.Expr) { byRow = append(byRow, subqueriesIn(names.unaliased(e))...) })
	return byRow, slices.DeleteFunc(byGroup, func(s *sql.Subquery) bool { return slices.Contains(byRow, s) })
}

// extend adds subqueries and calls with OVER to the groups. They can read the columns that are keys.
func (g *grouped) extend(found []*sql.Subquery, s *sql.Select, order []sql.OrderItem) error {
	results := selected(s, order)
	if len(found) == 0 && firstCall(results, hasOver) == nil {
		return nil
	}
	operands, err := overOperands(s)
	if err != nil {
		return err
	}
	// The added columns come after all the aggregates'.
	for _, call := range g.planner.aggregatesIn(slices.Concat(results, operands)...) {
		if _, err := g.bind(call); err != nil {
			return err
		}
	}
	g.joined.node = g.result()
	for _, c := range g.from.scope {
		c.index = slices.IndexFunc(g.keys, columnOf(g.from.node, c.index).Equal)
		if c.index >= 0 {
			g.joined.scope = append(g.joined.scope, c)
		}
	}
	leave := g.planner.enclose(g.from)
	err = g.planner.attach(&g.joined, found, conjuncts(s.Having), g.bind)
	leave()
	if err != nil || firstCall(results, hasOver) == nil {
		return err
	}
	return g.over(s, operands)
}

// over applies HAVING, which comes first, and then the calls with OVER.
func (g *grouped) over(s *sql.Select, operands []sql.Expr) error {
	having, err := bindCondition(s.Having, "HAVING", g.bind)
	if err != nil {
		return err
	}
	g.joined.node, g.filtered = where(g.joined.node, having), true
	for _, e := range operands {
		bound, err := g.bind(e)
		if err != nil {
			return err
		}
		g.joined.compute(e, bound)
	}
	g.joined, err = g.planner.overCalls(s, g.joined)
	return err
}

func hasOver(call *sql.Call) bool { return call.Over != nil }

// eachOver visits the select list's calls with OVER, each with its window.
func eachOver(s *sql.Select, visit func(*sql.Call, *sql.Window) error) error {
	for _, item := range s.Items {
		for _, e := range callsIn([]sql.Expr{item.Expr}, hasOver) {
			call := e.(*sql.Call)
			w, err := resolveWindow(call.Over, s.Windows)
			if err == nil {
				err = visit(call, w)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// overOperands lists what the select list's calls with OVER take, partition by and order by.
func overOperands(s *sql.Select) (operands []sql.Expr, err error) {
	err = eachOver(s, func(call *sql.Call, w *sql.Window) error {
		operands = slices.Concat(operands, call.Args, conjuncts(call.Filter), w.PartitionBy)
		for _, key := range w.OrderBy {
			operands = append(operands, key.Expr)
		}
		return nil
	})
	isLiteral := func(e sql.Expr) bool { _, literal := e.(*sql.Literal); return literal }
	return slices.DeleteFunc(operands, isLiteral), err
}
