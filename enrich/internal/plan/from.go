package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// maxFromItems bounds the tables, subqueries and joins of one query, counting each use of a WITH entry.
const maxFromItems = 500

func (p *planner) countItems(at sql.Pos, items int) error {
	p.nodes += items
	if p.nodes > maxFromItems {
		return at.Errorf(problem.BadSQL, "a query may have at most %d tables, subqueries and joins; split it into views", maxFromItems)
	}
	return nil
}

// oneRow is what a SELECT with no FROM reads.
func oneRow() relation { return relation{node: &values{rows: [][]*expr.Expr{nil}}} }

func (p *planner) from(item sql.FromItem) (relation, error) {
	if err := p.countItems(item.Position(), 1); err != nil {
		return relation{}, err
	}
	switch item := item.(type) {
	case *sql.TableRef:
		if item.AsOf != nil {
			return relation{}, errMisplacedAsOf(item.AsOf)
		}
		r, source, err := p.table(item)
		if err == nil {
			err = checkHeld(item, source)
		}
		return r, err
	case *sql.DerivedTable:
		r, err := p.query(item.Query)
		if err == nil {
			err = p.hintTTL(r.node, item.Alias.Name)
		}
		if err != nil {
			return r, err
		}
		return r.as("", item.Alias)
	case *sql.Join:
		left, err := p.from(item.Left)
		if err != nil {
			return left, err
		}
		joined, err := p.join(item, left)
		if err != nil {
			return joined, err
		}
		return p.notes.takeJoin(item, joined), nil
	case *sql.TableFunction:
		if windowParameters[strings.ToUpper(item.Name)] != nil {
			return p.windowFunction(item)
		}
		return relation{}, unsupported(item.Pos, "the table function "+strings.ToUpper(item.Name))
	default:
		return p.join(&sql.Join{Pos: item.Position(), Kind: sql.JoinCross, Right: item}, oneRow())
	}
}

// table plans a reference. Unless that is to a WITH entry, the node is a projection over a scan of the source.
func (p *planner) table(ref *sql.TableRef) (relation, *Source, error) {
	r, isCommon, err := p.commonTable(ref)
	var source *Source
	if !isCommon {
		if source, err = p.catalog(ref.Name); err == nil && source.Rebind != nil && !p.functions.areDefault() {
			source, err = source.Rebind(p.functions)
		}
	}
	if err != nil {
		return r, nil, err
	}
	if source != nil {
		if !slices.ContainsFunc(p.sources, func(s *Source) bool { return s.ID == source.ID }) {
			p.sources = append(p.sources, source)
		}
		r = declare(&scan{source: source, expand: p.expander(source)})
	}
	if err := p.hintTTL(r.node, ref.Alias.Name, ref.Name.Parts[len(ref.Name.Parts)-1]); err != nil {
		return r, nil, err
	}
	r, err = r.as(p.spell(ref, source), ref.Alias)
	return r, source, err
}

// declare computes the columns that a query can name from those that are stored.
func declare(stored *scan) (r relation) {
	declared := &project{input: stored}
	for _, c := range stored.source.Columns {
		r.scope = append(r.scope, scopeColumn{name: c.Name, index: declared.add(c.Name, c.Expr), role: c.Role})
		declared.roles = append(declared.roles, c.Role)
	}
	r.node = declared
	return r
}

// join plans the right side of j, and joins it to the left one.
func (p *planner) join(j *sql.Join, left relation) (_ relation, err error) {
	if len(subqueriesIn(j.On)) > 0 {
		return p.joinBySubqueries(j, left)
	}
	if call, ok := j.Right.(*sql.Unnest); ok {
		return p.unnest(j, left, call)
	}
	if table, ok := j.Right.(*sql.DerivedTable); ok && table.Lateral {
		return p.lateral(j, left, table)
	}
	var (
		right relation
		table *Source
		asOf  sql.Expr
	)
	if ref, ok := j.Right.(*sql.TableRef); ok {
		right, table, err = p.table(ref)
		asOf = ref.AsOf
		if asOf == nil && err == nil {
			err = checkHeld(ref, table)
		}
	} else {
		right, err = p.from(j.Right)
	}
	if err != nil {
		return right, err
	}
	return p.joinWith(j, left, right, func(on *expr.Expr) (node, error) {
		if asOf != nil {
			return p.lookupJoin(j, asOf, left, right, table, outerSides(j), on)
		}
		return liveJoin([2]node{left.node, right.node}, table, outerSides(j), on), checkSteady(j.On, on)
	})
}

func outerSides(j *sql.Join) [2]bool {
	return [2]bool{j.Kind == sql.JoinLeft || j.Kind == sql.JoinFull, j.Kind == sql.JoinRight || j.Kind == sql.JoinFull}
}

// checkSteady refuses a condition that could answer a retraction otherwise than it did the insertion.
func checkSteady(written sql.Expr, on *expr.Expr) error {
	if anyVolatile(on) {
		return written.Position().Errorf(problem.Unsupported, "a live join's condition cannot depend on the time or on chance; move that part to WHERE")
	}
	return nil
}

// joinWith binds the condition of a join, and names the columns of the node that build makes for it.
func (p *planner) joinWith(j *sql.Join, left, right relation, build func(on *expr.Expr) (node, error)) (relation, error) {
	joined, err := combine(j, left, right)
	if err != nil {
		return joined, err
	}
	on, shared, err := p.joinCondition(j, joined, left, right)
	if err != nil {
		return joined, err
	}
	if joined.node, err = build(on); err != nil {
		return joined, err
	}
	return p.mergeShared(joined, shared, outerSides(j)), nil
}

// liveJoin looks up a table that never changes, which keeps a stream's left join append-only and needs no state.
func liveJoin(sides [2]node, table *Source, outer [2]bool, on *expr.Expr) node {
	if table != nil && table.Static && !outer[1] && appendOnly(sides[0]) {
		if l := newLookup(sides[0], table, sides[1].(*project), outer[0], on); l != nil && len(l.on) > 0 {
			l.live = true
			return l
		}
	}
	return newJoin(sides, outer, on).timed()
}

func (p *planner) lookupJoin(j *sql.Join, asOf sql.Expr, left, right relation, table *Source, outer [2]bool, on *expr.Expr) (node, error) {
	now := left.role(asOf) == ProcessingTime
	if name, ok := asOf.(*sql.Name); ok {
		column, _, err := left.lookUp(name)
		if err != nil {
			return nil, err
		}
		if roleOf(left.node, column.index) == EventTime {
			if err := checkHeld(j.Right.(*sql.TableRef), table); err != nil {
				return nil, err
			}
			return newTemporalJoin(j, [2]node{left.node, right.node}, column.index, outer, on)
		}
		now = now || roleOf(left.node, column.index) == ProcessingTime
	}
	switch {
	case !now:
		return nil, errNoTimeAttribute(asOf.Position(), "FOR SYSTEM_TIME AS OF")
	case table == nil || table.Counts == nil:
		return nil, j.Right.Position().Errorf(problem.BadSQL, "FOR SYSTEM_TIME AS OF needs a dimension or a table with a primary key, not a view or a stream; leave it out for a live join")
	case outer[1]:
		return nil, j.Errorf(problem.BadSQL, "a lookup join must be an inner or a left join")
	}
	p.notes.takeLookup(j)
	l := newLookup(left.node, table, right.node.(*project), outer[0], on)
	if l == nil && table.Remote != nil {
		return nil, j.Errorf(problem.BadSQL, "a lookup in %s needs an equality on one of its stored columns, other than a FLOAT or DOUBLE, in its ON clause", table.Name)
	}
	if l == nil {
		return nil, j.Errorf(problem.BadSQL, "a lookup join needs an equality or a range, such as x BETWEEN lo AND hi, on the columns of %s in its ON clause", table.Name)
	}
	var err error
	if l.retry, err = retryHint(p.hints, j.Right.(*sql.TableRef)); err != nil {
		return nil, err
	}
	if table.Remote != nil {
		if l.finder, err = table.Remote(l.keyColumns()); err != nil {
			return nil, j.Place(err)
		}
	}
	if !l.waits() {
		return l, nil
	}
	if early := ahead(left.node, l.over); early != nil {
		return early, nil
	}
	return nil, j.Errorf(problem.Unsupported, "this lookup in %s may have to wait, so its left side must be an event stream, before any GROUP BY or live join; "+
		"move it there, or use 'lookup.cache' = 'FULL' with no retry", table.Name)
}

// checkHeld refuses to read all of a table whose rows are in another system.
func checkHeld(ref *sql.TableRef, source *Source) error {
	if source != nil && source.Remote != nil {
		return ref.Errorf(problem.BadSQL, "Joinery does not hold the rows of %s, so only a lookup join can read it: JOIN %s FOR SYSTEM_TIME AS OF PROCTIME() ON …", source.Name, source.Name)
	}
	return nil
}

// combine puts both sides' columns in one scope, over a node that serves only to type them.
func combine(j *sql.Join, left, right relation) (relation, error) {
	joined := relation{node: newJoin([2]node{left.node, right.node}, [2]bool{}, nil), scope: slices.Clone(left.scope)}
	for i, c := range right.scope {
		newTable := c.table != "" && (i == 0 || c.table != right.scope[i-1].table)
		if newTable && slices.ContainsFunc(left.scope, func(l scopeColumn) bool { return l.depth == 0 && strings.EqualFold(l.table, c.table) }) {
			return joined, j.Right.Position().Errorf(problem.BadSQL, "%s appears twice in FROM; give one an alias", c.table)
		}
		c.index += len(left.node.columns())
		joined.scope = append(joined.scope, c)
	}
	return joined, nil
}

// joinCondition binds ON, USING or NATURAL. For the last two it also returns the pairs of columns that are merged.
func (p *planner) joinCondition(j *sql.Join, joined, left, right relation) (on *expr.Expr, shared [][2]int, err error) {
	if on, err = bindCondition(j.On, "ON", func(e sql.Expr) (*expr.Expr, error) { return p.bind(joined, e, "ON") }); err != nil {
		return nil, nil, err
	}
	using := j.Using
	for _, c := range left.scope {
		if j.Natural && !c.shadowed && c.depth == 0 && len(right.find(nil, c.name)) > 0 {
			using = append(using, sql.Ident{Pos: j.Pos, Name: c.name})
		}
	}
	for _, ident := range using {
		var pair [2]int
		for side, r := range [2]relation{left, right} {
			c, _, err := r.lookUp(&sql.Name{Pos: ident.Pos, Parts: []string{ident.Name}})
			if err != nil {
				return nil, nil, err
			}
			p.notes.takeName(r, &sql.Name{Pos: ident.Pos, Parts: []string{ident.Name}})
			pair[side] = c.index + side*len(left.node.columns())
		}
		equal, err := p.functions.Scalar.Apply("=", columnOf(joined.node, pair[0]), columnOf(joined.node, pair[1]))
		if err != nil {
			return nil, nil, ident.Place(err)
		}
		on, shared = expr.And(on, equal), append(shared, pair)
	}
	if p.functions.Scalar.IsFormer() {
		on = collateFormerly(on)
	}
	return on, shared, nil
}

// mergeShared lists each pair of USING once, and first.
func (p *planner) mergeShared(joined relation, shared [][2]int, outer [2]bool) relation {
	var merged []scopeColumn
	for _, pair := range shared {
		column := scopeColumn{index: pair[0]}
		for i := range joined.scope {
			if c := &joined.scope[i]; c.index == pair[0] || c.index == pair[1] {
				c.shadowed = true
				if c.index == pair[0] {
					column.name, column.role = c.name, c.role
				}
			}
		}
		if outer[1] {
			both := pick(joined.node, unmoved(joined.node))
			left, right := columnOf(joined.node, pair[0]), columnOf(joined.node, pair[1])
			either := p.functions.Scalar.Carrying(apply("COALESCE", left, right), JoinCollation(left.Type(), right.Type()))
			column.index = both.add(column.name, either)
			joined.node = both
		}
		merged = append(merged, column)
	}
	joined.scope = append(merged, joined.scope...)
	return joined
}
