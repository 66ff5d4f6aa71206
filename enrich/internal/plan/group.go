package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// grouped is the stage of a query with GROUP BY or aggregates. Binding adds the calls that it meets.
type grouped struct {
	planner *planner
	from    relation
	items   []sql.SelectItem
	// keys are the expressions of GROUP BY, over from.
	keys []*expr.Expr
	sets []groupingSet
	// arguments computes the grouping keys, first, and then what the calls take.
	arguments *project
	node      *aggregate
	// joined is the groups with their subqueries and calls with OVER, if they have any. filtered says that it has had HAVING.
	joined   relation
	filtered bool
}

func (p *planner) isAggregate(call *sql.Call) bool {
	name := strings.ToUpper(call.Name)
	_, known := p.functions.aggregates[name]
	return call.Over == nil && (known || isGroupingCall(name) || slices.Contains(missingAggregates, name))
}

func (p *planner) hasAggregate(e sql.Expr) bool { return len(p.aggregatesIn(e)) > 0 }

func (p *planner) isGrouped(s *sql.Select, order []sql.OrderItem) bool {
	return len(s.GroupBy) > 0 || s.Having != nil ||
		slices.ContainsFunc(s.Items, func(item sql.SelectItem) bool { return p.hasAggregate(item.Expr) }) ||
		slices.ContainsFunc(order, func(item sql.OrderItem) bool { return p.hasAggregate(item.Expr) })
}

func (p *planner) group(s *sql.Select, from relation) (*grouped, error) {
	g := &grouped{planner: p, from: from, items: s.Items, arguments: &project{input: from.node}}
	g.node = &aggregate{input: g.arguments, clause: "GROUP BY"}
	if len(s.GroupBy) == 0 {
		g.node.clause = "an aggregate, which makes one group of all rows"
	}
	g.sets = []groupingSet{nil}
	for _, grouping := range s.GroupBy {
		sets, err := g.groupingSets(grouping)
		if err == nil {
			g.sets, err = crossed(grouping.Pos, g.sets, sets)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, key := range g.keys {
		g.arguments.place(key)
	}
	if len(g.sets) > 1 {
		g.expandSets()
	}
	g.node.key, g.node.out = unmoved(g.arguments), slices.Clone(g.arguments.out)
	return g, nil
}

// unaliased returns the selected expression that a position stands for, or a name that is not a column.
func (g *grouped) unaliased(e sql.Expr) (selected sql.Expr) {
	defer func() { g.planner.notes.takeAlias(e, selected) }()
	if literal, ok := e.(*sql.Literal); ok && literal.Kind == sql.LiteralInteger {
		if n, _ := strconv.Atoi(literal.Text); n >= 1 && n <= len(g.items) && !g.items[n-1].Star && !g.planner.hasAggregate(g.items[n-1].Expr) {
			return g.items[n-1].Expr
		}
	}
	if name, ok := e.(*sql.Name); ok && len(name.Parts) == 1 && len(g.from.find(nil, name.Parts[0])) == 0 {
		for _, item := range g.items {
			if strings.EqualFold(item.Alias.Name, name.Parts[0]) {
				return item.Expr
			}
		}
	}
	return e
}

func (g *grouped) result() node {
	if g.joined.node != nil {
		return g.joined.node
	}
	return windowed(g.node)
}

// key returns the grouping column that computes e, or nil.
func (g *grouped) key(e *expr.Expr) *expr.Expr {
	if i := slices.IndexFunc(g.keys, e.Equal); i >= 0 {
		return columnOf(g.node, i)
	}
	return nil
}

func (g *grouped) column(at sql.Pos, c scopeColumn) (*expr.Expr, error) {
	if key := g.key(columnOf(g.from.node, c.index)); key != nil {
		return key, nil
	}
	return nil, at.Errorf(problem.BadSQL, "column %s must be in GROUP BY or inside an aggregate", c.name)
}

func (g *grouped) bind(e sql.Expr) (*expr.Expr, error) {
	return (&expr.Binder{Functions: g.planner.functions.Scalar, Bound: g.planner.notes.typeTaker(), Resolve: g.resolve}).Bind(e)
}

func (g *grouped) resolve(e sql.Expr) (*expr.Expr, error) {
	switch e := e.(type) {
	case *sql.Literal, *sql.Interval:
		return nil, nil
	case *sql.Subquery:
		if ofRow := g.from.computed[e]; ofRow != nil {
			return g.key(ofRow), nil
		}
		return g.joined.computed[e], nil
	case *sql.Name:
		return g.name(e)
	case *sql.Call:
		if e.Over != nil {
			return g.planner.bind(g.joined, e, "")
		}
		if isGroupingCall(strings.ToUpper(e.Name)) {
			return g.groupingCall(e)
		}
		if g.planner.isAggregate(e) {
			return g.call(e)
		}
		if name, err := g.groupWindowProperty(e); err != nil {
			return nil, err
		} else if name != nil {
			return g.name(name)
		}
	}
	if g.computesKeys() && !g.planner.hasAggregate(e) {
		// An error shows again, with its place, when the Binder goes on into e.
		if whole, err := g.planner.bind(g.from, e, ""); err == nil {
			return g.key(whole), nil
		}
	}
	return nil, nil
}

func (g *grouped) computesKeys() bool {
	return slices.ContainsFunc(g.keys, func(e *expr.Expr) bool {
		_, bare := e.AsColumn()
		return !bare
	})
}

func (g *grouped) name(name *sql.Name) (*expr.Expr, error) {
	if selected := g.unaliased(name); selected != sql.Expr(name) {
		items := g.items
		g.items = nil // an alias cannot refer to another, or to itself
		defer func() { g.items = items }()
		return g.bind(selected)
	}
	if err := g.planner.checkInReach(g.from, name); err != nil {
		return nil, err
	}
	if g.from.isPi(name) {
		return expr.Apply("PI")
	}
	g.planner.notes.takeName(g.from, name)
	column, fields, err := g.from.lookUp(name)
	if err != nil {
		return nil, err
	}
	// The key may be the column itself, or any field on the way to the one named.
	for n := len(fields); n > 0; n-- {
		prefix, err := selectFields(name.Pos, columnOf(g.from.node, column.index), fields[:n])
		if err != nil {
			return nil, err
		}
		if key := g.key(prefix); key != nil {
			return selectFields(name.Pos, key, fields[n:])
		}
	}
	key, err := g.column(name.Pos, column)
	if err != nil {
		return nil, err
	}
	return selectFields(name.Pos, key, fields)
}

func (g *grouped) call(written *sql.Call) (*expr.Expr, error) {
	bind := func(e sql.Expr) (*expr.Expr, error) { return g.planner.bind(g.from, e, "another aggregate") }
	call, result, err := g.planner.aggregateCall(written, bind, g.arguments)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(g.node.calls, call.same)
	if i < 0 {
		i = len(g.node.calls)
		g.node.calls = append(g.node.calls, call)
		g.node.out = append(g.node.out, row.Column{Name: call.describe(row.Names(g.arguments.out)), Type: result})
	}
	return columnOf(g.node, len(g.node.key)+i), nil
}

func (p *planner) aggregateFunction(written *sql.Call) (aggregateFunction, error) {
	name := strings.ToUpper(written.Name)
	function, known := p.functions.aggregates[name]
	switch count := len(written.Args); {
	case !known:
		return function, unsupported(written.Pos, "the aggregate "+name)
	case written.Star != (name == "COUNT" && count == 0):
		return function, written.Errorf(problem.BadSQL, "%s needs an argument; only COUNT takes *", name)
	case count < function.minArgs || count > function.maxArgs:
		return function, written.Errorf(problem.BadSQL, "%s does not take %d arguments", name, count)
	case !function.ordered && (len(written.OrderBy) > 0 || written.Separator != nil):
		return function, written.Errorf(problem.BadSQL, "%s takes no ORDER BY or SEPARATOR", name)
	case written.Nulls != "" && !slices.Contains(function.nulls, written.Nulls):
		return function, unsupported(written.Pos, name+" with "+written.Nulls)
	}
	return function, nil
}

// aggregateCall binds a call, adding what it takes to arguments.
func (p *planner) aggregateCall(written *sql.Call, bind func(sql.Expr) (*expr.Expr, error), arguments *project) (aggregateCall, row.Type, error) {
	function, err := p.aggregateFunction(written)
	bound := func(e sql.Expr) (result *expr.Expr) {
		if err == nil && e != nil {
			result, err = bind(e)
		}
		return result
	}
	args := &aggregateArgs{name: strings.ToUpper(written.Name), separator: bound(written.Separator), scalar: p.functions.Scalar}
	args.nulls, args.distinct, args.over = written.Nulls, written.Distinct, written.Over != nil
	for _, arg := range written.Args {
		args.args = append(args.args, bound(arg))
	}
	var keys []*expr.Expr
	for i, item := range written.OrderBy {
		if key := bound(item.Expr); err == nil {
			keys, args.order = append(keys, key), append(args.order, sortKey(item, i, key.Type()))
		}
	}
	if err != nil {
		return aggregateCall{}, row.Type{}, err
	}
	if written.Distinct && slices.ContainsFunc(keys, func(key *expr.Expr) bool { return !slices.ContainsFunc(args.args, key.Equal) }) {
		return aggregateCall{}, row.Type{}, written.Errorf(problem.BadSQL, "with DISTINCT, %s can be ordered only by its argument", args.name)
	}
	condition, err := bindCondition(written.Filter, "FILTER", bind)
	if err != nil {
		return aggregateCall{}, row.Type{}, err
	}
	given := []*expr.Expr{args.separator}
	for _, arg := range args.args {
		if _, constant := arg.AsConstant(); !constant && arg.Keyword() == "" {
			arg = expr.Column(0, arg.Type())
		}
		given = append(given, arg)
	}
	result, fold, err := function.bind(args)
	if err != nil {
		return aggregateCall{}, result, written.Place(err)
	}
	call := aggregateCall{name: args.name, filter: -1, distinct: args.distinct, order: args.order, given: given, nulls: args.nulls, fold: fold}
	if condition != nil {
		call.filter = arguments.place(condition)
	}
	for _, arg := range slices.Concat(args.args, keys) {
		if condition != nil && arg.CanFail() { // a row that is filtered out must not fail
			arg = apply("IF", condition, arg, expr.Constant(row.Null, arg.Type().Nullable()))
		}
		call.args = append(call.args, arguments.place(arg))
	}
	return call, result, nil
}
