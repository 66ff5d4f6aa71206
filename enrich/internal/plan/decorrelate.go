package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A correlation is a SELECT that reads columns of an outer query. It becomes a join in the first of three ways that fits:
//
//   - By key: WHERE only equates the outer row with its own, so it is run once, and grouped by its side of the equalities too.
//   - By condition: it only filters and computes, so all that reads the outer row moves into the join.
//   - By domain: it is run for each distinct combination of the outer columns, which is joined to its FROM.
type correlation struct {
	*planner
	// query gives the ORDER BY and LIMIT.
	query sql.Query
	body  sql.Select
	kind  sql.SubqueryKind
	outer relation
	base  *reusable
	// from is what the select list is computed from, once that is planned.
	from relation
}

// standalone plans a subquery as a query of its own, or reports that it reads an outer one's columns.
func (p *planner) standalone(q *sql.Query, outer relation) (r relation, correlated bool, err error) {
	if err := p.countItems(q.Pos, 1); err != nil {
		return r, false, err
	}
	defer p.enclose(outer)()
	before := p.nodes
	if r, err = p.query(q); p.reachesOut(err) && p.discarded < maxDiscarded {
		p.discarded, p.nodes = p.discarded+p.nodes-before+1, before
	}
	return r, p.reachesOut(err), err
}

// maxDiscarded bounds the work on plans that are given up, which doubles with each level of correlated subqueries.
// Past it, they count towards maxFromItems.
const maxDiscarded = 20 * maxFromItems

func (p *planner) enclose(outer relation) (leave func()) {
	p.enclosing = append(p.enclosing, outer)
	return func() { p.enclosing = p.enclosing[:len(p.enclosing)-1] }
}

func (p *planner) reachesOut(err error) bool { return err != nil && errors.Is(err, p.outOfReach) }

// checkInReach refuses a name that only an enclosing query has.
func (p *planner) checkInReach(r relation, name *sql.Name) error {
	if r.knows(name) || !slices.ContainsFunc(p.enclosing, func(outer relation) bool { return outer.knows(name) }) {
		return nil
	}
	p.outOfReach = name.Errorf(problem.Unsupported, "reading the outer query's column %s from here is not supported; "+
		"move the condition to the subquery's own WHERE or, if the outer query has a GROUP BY, group by the column", name)
	return p.outOfReach
}

func (p *planner) decorrelate(q *sql.Query, kind sql.SubqueryKind, outer relation, base *reusable) (*subquery, error) {
	defer p.enclose(outer)()
	defer func(common []commonTable) { p.common = common }(p.common)
	for {
		for _, entry := range q.With {
			p.common = append(slices.Clip(p.common), commonTable{entry, p.common})
		}
		inner, parenthesised := q.Body.(*sql.Query)
		if !parenthesised || isLimited(q) {
			break
		}
		q = inner
	}
	body, ok := q.Body.(*sql.Select)
	if op, isSetOp := q.Body.(*sql.SetOp); isSetOp {
		return nil, unsupported(op.Pos, op.Op+" in a subquery that reads the outer query's columns")
	} else if !ok {
		return nil, unsupported(q.Body.Position(), "VALUES or a nested query that reads the outer query's columns")
	}
	if body.Qualify != nil {
		return nil, unsupported(body.Qualify.Position(), "QUALIFY in a subquery that reads the outer query's columns")
	}
	c := &correlation{planner: p, query: *q, body: *body, kind: kind, outer: outer, base: base}
	keepsFirst := q.Offset == 0 && (q.Limit == nil || *q.Limit > 0)
	if p.isGrouped(body, q.OrderBy) && !hasKeys(body.GroupBy) {
		return c.aggregated(keepsFirst)
	}
	if !isLimited(q) || (kind == sql.SubqueryExists && keepsFirst) {
		c.query.OrderBy, c.query.Limit = nil, nil
		c.body.Distinct = body.Distinct && (kind == sql.SubqueryScalar || kind == subqueryLateral)
	}
	return c.plan()
}

func isLimited(q *sql.Query) bool { return q.Limit != nil || q.Offset > 0 }

func hasKeys(groupings []sql.Grouping) (found bool) {
	sql.WalkGroupings(groupings, func(sql.Expr) { found = true })
	return found
}

// outerColumns lists the columns of enclosing queries that some expressions name. In a subquery of their own,
// a name may turn out to mean another column.
func outerColumns(r relation, exprs ...sql.Expr) (columns []int) {
	for _, e := range exprs {
		sql.Walk(e, func(e sql.Expr) bool {
			switch e := e.(type) {
			case *sql.Name:
				found, _ := r.candidates(e)
				for _, c := range found {
					if c.depth > 0 {
						columns = append(columns, c.index)
					}
				}
			case *sql.Subquery:
				columns = append(columns, outerColumns(r, exprsOf(e.Query)...)...)
			}
			return true
		})
	}
	return slices.Compact(slices.Sorted(slices.Values(columns)))
}

func exprsOf(body sql.QueryBody) (exprs []sql.Expr) {
	sql.WalkQuery(body, func(e sql.Expr) { exprs = append(exprs, e) })
	return exprs
}

// around returns the columns of an outer query, and then those of a subquery's FROM, which hide them.
func around(outer, inner relation) relation {
	both := relation{node: newJoin([2]node{outer.node, inner.node}, [2]bool{}, nil)}
	for _, c := range outer.scope {
		c.depth, c.role = c.depth+1, Plain
		both.scope = append(both.scope, c)
	}
	for _, c := range inner.scope {
		c.index += len(outer.node.columns())
		both.scope = append(both.scope, c)
	}
	return both
}

// results lists the expressions that come after WHERE.
func (c *correlation) results() []sql.Expr {
	rest := c.body
	rest.From, rest.Where = nil, nil
	return exprsOf(&sql.Query{Body: &rest, OrderBy: c.query.OrderBy})
}

func (c *correlation) plan() (*subquery, error) {
	if call := firstCall(c.results(), hasOver); call != nil {
		return nil, unsupported(call.Pos, "OVER in a subquery that reads the outer query's columns")
	}
	inner, err := c.source(&c.body, nil)
	if c.reachesOut(err) {
		return c.byDomain(nil)
	} else if err != nil {
		return nil, err
	}
	both := around(c.outer, inner)
	var local, shared []sql.Expr
	for _, part := range conjuncts(c.body.Where) {
		if len(outerColumns(both, part)) == 0 {
			local = append(local, part)
		} else {
			shared = append(shared, part)
		}
	}
	if len(subqueriesIn(shared...)) > 0 {
		return c.byDomain(&inner)
	}
	s := &subquery{outer: c.outer.node, rows: inner.node}
	if s.condition, err = bindCondition(allOf(shared), "WHERE", func(e sql.Expr) (*expr.Expr, error) { return c.bind(both, e, "WHERE") }); err != nil {
		return nil, err
	}
	_, on, _ := s.matching(nil)
	keyed := len(on) == len(s.condition.Conjuncts()) && len(outerColumns(both, c.results()...)) == 0
	plain := c.kind != sql.SubqueryScalar && !c.isGrouped(&c.body, c.query.OrderBy) && !c.body.Distinct && !isLimited(&c.query) && len(subqueriesIn(c.results()...)) == 0
	if !keyed && !plain {
		return c.byDomain(&inner)
	}
	if inner, err = c.restrict(inner, allOf(local)); err != nil {
		return nil, err
	}
	if keyed {
		return c.byKey(inner, on)
	}
	return c.byCondition(inner, s.condition)
}

func firstCall(exprs []sql.Expr, wanted func(*sql.Call) bool) *sql.Call {
	if calls := callsIn(exprs, wanted); len(calls) > 0 {
		return calls[0].(*sql.Call)
	}
	return nil
}

func (c *correlation) byKey(inner relation, on equalities) (*subquery, error) {
	keyed := pick(inner.node, unmoved(inner.node))
	var key []int
	for _, q := range on {
		key = append(key, keyed.place(q.key(1)))
	}
	inner.node = keyed
	s, err := c.carrying(inner, key)
	if err != nil {
		return nil, err
	}
	for i, q := range on {
		if q.collation != nil {
			q.sides[0] = q.key(0) // since the rows carry their side as the collation's key
		}
		s.on = append(s.on, equality{sides: [2]*expr.Expr{q.sides[0], columnOf(s.rows, s.carried[i])}})
	}
	return s, nil
}

func (c *correlation) byCondition(inner relation, condition *expr.Expr) (*subquery, error) {
	both := around(c.outer, inner)
	out := &project{input: both.node}
	if _, err := c.selectList(&c.body, both, ungrouped{c.planner, both}, out); err != nil {
		return nil, err
	}
	return &subquery{outer: c.outer.node, rows: inner.node, condition: condition, values: out.exprs, names: row.Names(out.out)}, nil
}

// carrying plans the rest of the SELECT so that it keeps rows apart by some columns of from, and gives those last.
func (c *correlation) carrying(from relation, columns []int) (*subquery, error) {
	body, key := c.body, sql.Grouping{Pos: c.body.Pos}
	from.scope, body.Items = slices.Clone(from.scope), slices.Clone(body.Items)
	for i, column := range columns {
		name := &sql.Name{Pos: body.Pos, Parts: []string{fmt.Sprint(hiddenPrefix, "key", i)}}
		from.scope = append(from.scope, scopeColumn{name: name.Parts[0], index: column, depth: 1})
		body.Items = append(body.Items, sql.SelectItem{Pos: body.Pos, Expr: name, Alias: sql.Ident{Name: fmt.Sprint("correlated$", i)}})
		key.Exprs = append(key.Exprs, name)
	}
	c.from = from
	if c.isGrouped(&body, c.query.OrderBy) {
		body.GroupBy = append(slices.Clip(body.GroupBy), key)
	}
	if call := firstCall(c.results(), c.aggregatesOuterRows); call != nil {
		return nil, unsupported(call.Pos, strings.ToUpper(call.Name)+" of only the outer query's columns in a subquery")
	}
	r, order, err := c.selectFrom(&body, from, c.query.OrderBy)
	if err != nil {
		return nil, err
	}
	if isLimited(&c.query) {
		r.node = limit(r.node, order, &c.query)
		ranked, ok := r.node.(*rank)
		if !ok { // there is an OFFSET
			ranked = r.node.inputs()[0].(*rank)
		}
		ranked.partition = sequence(len(r.scope)-len(columns), len(columns))
	}
	return subqueryOf(c.outer.node, r, len(columns)), nil
}

// aggregatesOuterRows reports whether SQL would make a call an aggregate of the outer query.
func (c *correlation) aggregatesOuterRows(call *sql.Call) bool {
	return c.isAggregate(call) && len(outerColumns(c.from, call)) > 0 && len(subqueriesIn(call)) == 0 && c.ownName(call, true) == nil
}

// ownName returns the first name in e that is a column of the subquery's own FROM, or nil.
func (c *correlation) ownName(e sql.Expr, inAggregates bool) (found *sql.Name) {
	sql.Walk(e, func(e sql.Expr) bool {
		if name, ok := e.(*sql.Name); ok && found == nil {
			if columns, _ := c.from.candidates(name); len(columns) > 0 && columns[0].depth == 0 {
				found = name
			}
		}
		call, ok := e.(*sql.Call)
		return inAggregates || !ok || !c.isAggregate(call)
	})
	return found
}

// aggregated plans a SELECT that aggregates all its rows, and so has a result for an outer row that matches none.
// The aggregates are joined to the outer row, and the select list and HAVING are computed there.
func (c *correlation) aggregated(keepsRow bool) (*subquery, error) {
	written := c.body
	c.query.OrderBy, c.query.Limit, c.query.Offset = nil, nil, 0
	results := c.results()
	calls := c.aggregatesIn(results...)
	c.kind, c.body.GroupBy = sql.SubqueryScalar, []sql.Grouping{{}}
	c.body.Items, c.body.Having, c.body.Distinct = nil, nil, false
	for _, e := range append(calls, &sql.Literal{Kind: sql.LiteralBool, Text: "TRUE"}) {
		c.body.Items = append(c.body.Items, sql.SelectItem{Pos: written.Pos, Expr: e})
	}
	s, err := c.plan()
	if err != nil {
		return nil, err
	}
	for _, e := range results {
		if name := c.ownName(e, false); name != nil {
			return nil, name.Errorf(problem.BadSQL, "column %s must be in GROUP BY or inside an aggregate", name)
		}
	}
	width := s.width()
	s.joinOnlyRow()
	r := relation{node: s.outer, scope: around(c.outer, oneRow()).scope}
	for i, call := range calls {
		value := columnOf(r.node, width+i)
		if empty := overNoRows(s.rows.(*project), i); !empty.IsNull() {
			value = apply("IF", columnOf(r.node, width+len(calls)), value, expr.Constant(empty, value.Type()))
		}
		r.compute(call, value)
	}
	bind := func(e sql.Expr) (*expr.Expr, error) { return c.bind(r, e, "this clause") }
	_, outside := c.splitSubqueries(results...)
	if err := c.attach(&r, outside, nil, bind); err != nil {
		return nil, err
	}
	out := &project{input: r.node}
	if _, err := c.selectList(&written, r, ungrouped{c.planner, r}, out); err != nil {
		return nil, err
	}
	having, err := bindCondition(written.Having, "HAVING", bind)
	if !keepsRow {
		having = alwaysFalse
	} else if having == nil {
		having = alwaysTrue
	}
	return &subquery{outer: r.node, condition: having, values: out.exprs, names: row.Names(out.out)}, err
}

// overNoRows returns the result, for an empty group, of the call that is one of the selected columns.
func overNoRows(selected *project, i int) row.Value {
	groups, ok := selected.input.(*aggregate)
	if !ok {
		groups = selected.input.(*windowAggregate).groups
	}
	column, isCall := selected.exprs[i].AsColumn()
	if !isCall {
		return row.Null
	}
	fold := groups.calls[column-len(groups.key)].fold(new(Query).scratchBuilder(), true)
	result, _ := fold.Result(make([]row.Value, fold.Slots()))
	return result
}
