package plan

import (
	"maps"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A subquery gives each outer row the rows that match it by on and condition. Both condition and values are
// expressions over the columns of outer followed by those of rows.
type subquery struct {
	outer node
	// rows is nil for an aggregate of all the matches, which outer then holds. It gives one row if condition is true.
	rows      node
	on        equalities
	condition *expr.Expr
	values    []*expr.Expr
	names     []string
	// carried lists the columns of rows that on reads, unless there is a condition.
	carried []int
}

// subqueryOf takes the values from all but the last few columns in scope, which are carried.
func subqueryOf(outer node, r relation, carried int) *subquery {
	s := &subquery{outer: outer, rows: r.node, carried: sequence(len(r.scope)-carried, carried)}
	for _, c := range r.scope[:len(r.scope)-carried] {
		s.values, s.names = append(s.values, shift(columnOf(r.node, c.index), s.width())), append(s.names, c.name)
	}
	return s
}

func (s *subquery) width() int { return len(s.outer.columns()) }

// subqueriesIn lists the subqueries in some expressions. One on the left side of an IN comes before that IN.
func subqueriesIn(exprs ...sql.Expr) (found []*sql.Subquery) {
	for _, e := range exprs {
		sql.Walk(e, func(e sql.Expr) bool {
			s, ok := e.(*sql.Subquery)
			if ok {
				found = append(append(found, subqueriesIn(s.Left)...), s)
			}
			return !ok
		})
	}
	return found
}

func conjuncts(e sql.Expr) (parts []sql.Expr) {
	call, ok := e.(*sql.Call)
	switch {
	case e == nil:
		return nil
	case !ok || call.Name != "AND":
		return []sql.Expr{e}
	}
	for _, arg := range call.Args {
		parts = append(parts, conjuncts(arg)...)
	}
	return parts
}

func allOf(parts []sql.Expr) (all sql.Expr) {
	for _, part := range parts {
		if all != nil {
			part = &sql.Call{Pos: part.Position(), Name: "AND", Args: []sql.Expr{all, part}}
		}
		all = part
	}
	return all
}

// restrict applies a WHERE.
func (p *planner) restrict(r relation, written sql.Expr) (relation, error) {
	bind := func(e sql.Expr) (*expr.Expr, error) { return p.bind(r, e, "WHERE; use HAVING") }
	if found := subqueriesIn(written); len(found) > 0 {
		var later []sql.Expr
		for _, part := range conjuncts(written) {
			// A plain condition is applied before the subqueries, so that fewer rows are stored. One that can fail
			// keeps its place, since an earlier subquery may guard it.
			if bound, err := bindCondition(part, "WHERE", bind); err == nil && (later == nil || !bound.CanFail()) {
				r.node = where(r.node, bound)
			} else {
				later = append(later, part)
			}
		}
		if err := p.attach(&r, found, later, bind); err != nil {
			return r, err
		}
		written = allOf(later)
	}
	condition, err := bindCondition(written, "WHERE", bind)
	r.node = where(r.node, condition)
	return r, err
}

// attach joins subqueries to a relation, and notes the column of each in its computed. A subquery that is itself
// one of the filters need not tell NULL from false.
func (p *planner) attach(r *relation, found []*sql.Subquery, filters []sql.Expr, bind func(sql.Expr) (*expr.Expr, error)) error {
	if len(found) == 0 {
		return nil
	}
	base := &reusable{node: r.node}
	r.node, r.computed = base, maps.Clone(r.computed)
	for _, written := range found {
		s, err := p.subquery(written, *r, base)
		if err != nil {
			return err
		}
		var result *expr.Expr
		switch written.Kind {
		case sql.SubqueryExists:
			result, err = s.exists(written, nil)
		case sql.SubqueryIn:
			result, err = p.in(s, written, !slices.Contains(filters, sql.Expr(written)), bind)
		default:
			result, err = p.scalar(s, written)
		}
		if err != nil {
			return written.Place(err)
		}
		r.node = s.outer
		r.compute(written, result)
	}
	return nil
}

func (p *planner) subquery(written *sql.Subquery, outer relation, base *reusable) (*subquery, error) {
	r, correlated, err := p.standalone(written.Query, outer)
	if correlated {
		return p.decorrelate(written.Query, written.Kind, outer, base)
	}
	if err != nil {
		return nil, err
	}
	return subqueryOf(outer.node, r, 0), nil
}

// matching adds more to the condition, and splits that into a filter on rows, a key, and the rest.
func (s *subquery) matching(more *expr.Expr) (rows node, on equalities, condition *expr.Expr) {
	rows, on = s.rows, slices.Clone(s.on)
	for _, part := range expr.And(s.condition, more).Conjuncts() {
		if q, ok := asEquality(part, s.width(), false); ok {
			on = append(on, q)
		} else if sidesRead(part, s.width()) == readsRight && !part.CanFail() && !part.Volatile() {
			rows = where(rows, shift(part, -s.width()))
		} else {
			condition = expr.And(condition, part)
		}
	}
	return rows, on, condition
}

// exists returns whether a row meets a further condition, which may be nil. It adds that to outer.
func (s *subquery) exists(written *sql.Subquery, more *expr.Expr) (*expr.Expr, error) {
	if s.rows == nil {
		return apply("IS TRUE", expr.And(s.condition, more)), nil
	}
	rows, on, condition := s.matching(more)
	if anyVolatile(condition) {
		return nil, errVolatileMatch(written.Pos)
	}
	s.outer = newSemiJoin([2]node{s.outer, rows}, on, condition)
	return columnOf(s.outer, s.width()-1), nil
}

func errVolatileMatch(at sql.Pos) error {
	return at.Errorf(problem.Unsupported, "how a subquery matches the outer row cannot depend on the time or on chance; compute that part in a subquery in FROM")
}

// in plans IN, which is true if some row is equal, and otherwise NULL if a comparison with some row is unknown.
func (p *planner) in(s *subquery, written *sql.Subquery, keepsNull bool, bind func(sql.Expr) (*expr.Expr, error)) (*expr.Expr, error) {
	sought := []sql.Expr{written.Left}
	if call, ok := written.Left.(*sql.Call); ok && call.Name == "ROW" && len(s.values) > 1 {
		sought = call.Args
	}
	if len(sought) != len(s.values) {
		return nil, written.Errorf(problem.BadSQL, "IN has %d value(s) on its left, but its subquery gives %d columns", len(sought), len(s.values))
	}
	var left, equal *expr.Expr
	mayBeNull := false
	for i, e := range sought {
		var err error
		if left, err = bind(e); err != nil {
			return nil, err
		}
		part, err := p.functions.Scalar.Apply("=", left, s.values[i])
		if err != nil {
			return nil, err
		}
		equal, mayBeNull = expr.And(equal, part), mayBeNull || !left.Type().NotNull || !s.values[i].Type().NotNull
	}
	if s.rows == nil {
		return apply("IF", s.condition, equal, alwaysFalse), nil
	}
	if !keepsNull || !mayBeNull {
		return s.exists(written, equal)
	}
	if err := p.countItems(written.Pos, countSources(s.rows)); err != nil {
		return nil, err
	}
	// The second join's right side lies one column further on, after the first one's mark.
	unknowns, width := *s, s.width()
	unknownMatch, further := unknowns.unknownMatch(left, equal), moves(sequence(0, width)).then(unmoved(unknowns.rows), width+1)
	found, err := s.exists(written, equal)
	if err != nil {
		return nil, err
	}
	unknowns.outer, unknowns.condition = s.outer, further.expr(unknowns.condition)
	unsure, err := unknowns.exists(written, further.expr(unknownMatch))
	if err != nil {
		return nil, err
	}
	s.outer = unknowns.outer
	return apply("OR", found, expr.And(unsure, expr.Constant(row.Null, row.BooleanType))), nil
}

// unknownMatch returns the condition that an equality with the values is unknown. For one value, it adds whether that is
// NULL to rows, so that a join stores at most two rows for a key.
func (s *subquery) unknownMatch(left, equal *expr.Expr) *expr.Expr {
	if len(s.values) > 1 || sidesRead(s.values[0], s.width())&readsLeft != 0 {
		return apply("IS NULL", equal)
	}
	rows := pick(s.rows, unmoved(s.rows))
	column := rows.add("is_null", apply("IS NULL", shift(s.values[0], -s.width())))
	isNull := shift(columnOf(rows, column), s.width())
	s.rows = rows
	if left.Type().NotNull {
		return isNull
	}
	return apply("OR", apply("IS NULL", left), isNull)
}

// countSources counts the tables and joins under a node, for one that is to be built twice.
func countSources(n node) int {
	weight := 1
	if inputs := n.inputs(); len(inputs) == 1 {
		weight = 0
	}
	for _, input := range n.inputs() {
		weight += countSources(input)
	}
	return weight
}

// onlyIf is a value where a condition is true, and NULL elsewhere.
func onlyIf(condition, value *expr.Expr) *expr.Expr {
	if condition.Equal(alwaysTrue) {
		return value
	}
	return apply("IF", condition, value, expr.Constant(row.Null, value.Type()))
}

// scalar is the subquery's value, which compares as the selected column does.
func (p *planner) scalar(s *subquery, written *sql.Subquery) (*expr.Expr, error) {
	value, err := s.scalar(written)
	if err != nil {
		return nil, err
	}
	return p.functions.Scalar.Carrying(value, s.values[0].Type().Collation), nil
}

// scalar returns the value of the only row, which it adds to outer.
func (s *subquery) scalar(written *sql.Subquery) (*expr.Expr, error) {
	if len(s.values) != 1 {
		return nil, written.Errorf(problem.BadSQL, "a subquery that is used as a value must give one column, not %d", len(s.values))
	}
	if s.rows == nil {
		return onlyIf(s.condition, s.values[0]), nil
	}
	width := s.width()
	if covers(s.carried, s.rows.keys()) {
		s.joinOnlyRow()
		return columnOf(s.outer, width), nil
	}
	t, key := s.values[0].Type().Nullable(), pick(s.rows, s.carried)
	groups := &aggregate{input: s.rows, key: s.carried, out: append(key.out, row.Column{Name: s.names[0], Type: t}), clause: "a subquery that is used as a value"}
	groups.calls = []aggregateCall{{name: "ANY_VALUE", args: []int{0}, filter: -1, fold: extreme(t, 1)}}
	several := apply(">", groups.countRows("rows", -1), bigint(1))
	rows := pick(groups, sequence(0, len(s.carried)+1))
	rows.add("several", several)
	s.on = s.on.moved(1, append(slices.Repeat(moves{-1}, len(s.values)), sequence(0, len(s.carried))...))
	s.rows = rows
	s.joinOnlyRow()
	return expr.Sole(columnOf(s.outer, width+len(s.carried)), columnOf(s.outer, width+len(s.carried)+1)), nil
}

// joinOnlyRow adds the columns of rows to outer, given that no row has more than one match.
func (s *subquery) joinOnlyRow() {
	j := &join{sides: [2]node{s.outer, &skipUnchanged{s.rows}}, outer: [2]bool{!isOneRow(s.rows)}, on: s.on, single: true}
	j.out = joinedColumns(j.sides, j.outer)
	s.outer = j
}

// isOneRow reports whether a node always has exactly one row, which an inner join can find by a key.
func isOneRow(n node) bool {
	a, ok := below(n, projects).(*aggregate)
	return ok && len(a.key) == 0
}
