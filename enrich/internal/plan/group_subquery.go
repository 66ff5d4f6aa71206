package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
)

// selected lists the expressions of the select list, HAVING and ORDER BY.
func selected(s *sql.Select, order []sql.OrderItem) []sql.Expr {
	return exprsOf(&sql.Query{Body: &sql.Select{Items: s.Items, Having: s.Having}, OrderBy: order})
}

func (p *planner) aggregatesIn(exprs ...sql.Expr) (calls []sql.Expr) {
	for _, e := range exprs {
		sql.Walk(e, func(e sql.Expr) bool {
			call, ok := e.(*sql.Call)
			if ok = ok && p.isAggregate(call); ok {
				calls = append(calls, call)
			}
			return !ok
		})
	}
	return calls
}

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

// attach joins subqueries to the groups. They can read the columns that are keys.
func (g *grouped) attach(found []*sql.Subquery, s *sql.Select, order []sql.OrderItem) error {
	if len(found) == 0 {
		return nil
	}
	// The subqueries' columns come after all the calls'.
	for _, call := range g.planner.aggregatesIn(selected(s, order)...) {
		if _, err := g.bind(call); err != nil {
			return err
		}
	}
	g.joined.node = g.result()
	for _, c := range g.from.scope {
		if c.index = slices.IndexFunc(g.keys, columnOf(g.from.node, c.index).Equal); c.index >= 0 {
			g.joined.scope = append(g.joined.scope, c)
		}
	}
	defer g.planner.enclose(g.from)()
	return g.planner.attach(&g.joined, found, conjuncts(s.Having), g.bind)
}
