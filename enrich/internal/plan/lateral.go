package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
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

// unnest plans a join whose right side is UNNEST.
func (p *planner) unnest(j *sql.Join, left relation, call *sql.Unnest) (relation, error) {
	if len(call.Args) != 1 {
		return left, unsupported(call.Pos, "UNNEST of several collections at once")
	}
	if err := checkLateral(j, "UNNEST"); err != nil {
		return left, err
	}
	collection, err := p.bind(left, call.Args[0], "UNNEST")
	if err != nil {
		return left, err
	}
	u := &unnest{input: left.node, carried: unmoved(left.node), collection: collection, numbered: call.Ordinality, outer: j.Kind == sql.JoinLeft}
	u.added = elementColumns(collection.Type(), call)
	if u.added == nil {
		return left, call.Args[0].Position().Errorf(problem.BadSQL, "UNNEST takes an ARRAY, a MAP or a MULTISET, not %s", collection.Type())
	}
	if u.numbered {
		u.added = append(u.added, row.Column{Name: "ORDINALITY", Type: row.Type{Kind: row.KindInt, NotNull: !u.outer}})
	}
	right, err := relationOf(&values{out: u.added}).as("", call.Alias)
	if err != nil {
		return left, err
	}
	return p.joinWith(j, left, right, func(on *expr.Expr) (node, error) {
		u.condition = on
		return u, nil
	})
}

// elementColumns returns nil for a type that is not a collection.
func elementColumns(t row.Type, call *sql.Unnest) []row.Column {
	switch {
	case t.Elem == nil:
		return nil
	case t.Kind == row.KindMap:
		return nullable([]row.Column{{Name: "KEY", Type: *t.Key}, {Name: "VALUE", Type: *t.Elem}})
	case t.Elem.Kind == row.KindRow:
		return nullable(slices.Clone(t.Elem.Fields))
	case call.Alias.Name != "":
		return []row.Column{{Name: call.Alias.Name, Type: t.Elem.Nullable()}}
	}
	return []row.Column{{Name: "EXPR$0", Type: t.Elem.Nullable()}}
}

func checkLateral(j *sql.Join, what string) error {
	if j.Kind == sql.JoinRight || j.Kind == sql.JoinFull {
		return j.Errorf(problem.BadSQL, "%s reads the left side's rows, so it cannot be in a %s JOIN", what, j.Kind)
	}
	return nil
}
