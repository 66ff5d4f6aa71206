package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// subqueryLateral stands beside the kinds of subquery in an expression.
const subqueryLateral = sql.SubqueryIn + 1

// lateral plans a join to a subquery that may read the left side's columns.
func (p *planner) lateral(j *sql.Join, left relation, table *sql.DerivedTable) (relation, error) {
	right, correlated, err := p.standalone(table.Query, left)
	build := func(on *expr.Expr) (node, error) {
		return liveJoin([2]node{left.node, right.node}, nil, outerSides(j), on), checkSteady(j.On, on)
	}
	if correlated {
		if err := checkLateral(j, "this LATERAL subquery"); err != nil {
			return left, err
		}
		base := &reusable{node: left.node}
		left.node = base
		var s *subquery
		if s, err = p.decorrelate(table.Query, subqueryLateral, left, base); err != nil {
			return left, err
		}
		typed := &values{}
		for i, value := range s.values {
			typed.out = append(typed.out, row.Column{Name: s.names[i], Type: value.Type()})
		}
		right = relationOf(typed)
		build = func(on *expr.Expr) (node, error) { return s.lateral(j, len(base.columns()), on) }
	}
	if err == nil {
		right, err = right.as("", table.Alias)
	}
	if err != nil {
		return left, err
	}
	return p.joinWith(j, left, right, build)
}

// lateral gives the first columns of outer followed by the values. The condition on is over those same columns.
func (s *subquery) lateral(j *sql.Join, leftWidth int, on *expr.Expr) (node, error) {
	var wanted *expr.Expr
	for _, part := range on.Conjuncts() {
		wanted = expr.And(wanted, part.Substitute(func(i int, t row.Type) *expr.Expr {
			if i < leftWidth {
				return expr.Column(i, t)
			}
			return s.values[i-leftWidth]
		}))
	}
	padded, joined, present := j.Kind == sql.JoinLeft, s.outer, expr.And(s.condition, wanted)
	if s.rows != nil {
		rows, key, condition := s.matching(wanted)
		if anyVolatile(condition) {
			return nil, errVolatileMatch(j.Pos)
		}
		marked := pick(rows, unmoved(rows))
		marked.add("matched", alwaysTrue)
		live := &join{sides: [2]node{s.outer, marked}, outer: [2]bool{padded}, on: key, condition: condition}
		live.out = joinedColumns(live.sides, live.outer)
		joined, present = live, columnOf(live, len(live.out)-1)
	} else if !padded {
		joined = where(joined, present)
	}
	out := pick(joined, sequence(0, leftWidth))
	for i, value := range s.values {
		if column, bare := value.AsColumn(); bare && column >= s.width() {
			value = columnOf(joined, column)
		} else if padded {
			value = onlyIf(present, value)
		}
		out.add(s.names[i], value)
	}
	return out, nil
}

// joinBySubqueries plans an inner join whose ON has subqueries, as a join and then a WHERE.
func (p *planner) joinBySubqueries(j *sql.Join, left relation) (relation, error) {
	hasSubquery := func(e sql.Expr) bool { return len(subqueriesIn(e)) > 0 }
	if j.Kind != sql.JoinInner {
		return left, unsupported(subqueriesIn(j.On)[0].Pos, "a subquery in the ON of an outer join")
	}
	plain := *j
	plain.On = allOf(slices.DeleteFunc(conjuncts(j.On), hasSubquery))
	joined, err := p.join(&plain, left)
	if err != nil {
		return joined, err
	}
	return p.restrict(joined, allOf(slices.DeleteFunc(conjuncts(j.On), func(e sql.Expr) bool { return !hasSubquery(e) })))
}
