package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A stage is what the select list is computed from: the rows of FROM, or their groups.
type stage interface {
	bind(e sql.Expr) (*expr.Expr, error)
	column(at sql.Pos, c scopeColumn) (*expr.Expr, error)
	// result returns the node that the bound expressions read. It is called after the last bind.
	result() node
}

type ungrouped struct {
	planner *planner
	from    relation
}

func (u ungrouped) bind(e sql.Expr) (*expr.Expr, error) {
	return u.planner.bind(u.from, e, "this clause")
}
func (u ungrouped) result() node { return u.from.node }

func (u ungrouped) column(_ sql.Pos, c scopeColumn) (*expr.Expr, error) {
	return columnOf(u.from.node, c.index), nil
}

func (p *planner) selection(s *sql.Select, orderItems []sql.OrderItem) (relation, operator.Order, error) {
	from, err := p.filtered(s)
	if err != nil {
		return relation{}, nil, err
	}
	return p.selectFrom(s, from, orderItems)
}

// selectFrom plans all that comes after WHERE.
func (p *planner) selectFrom(s *sql.Select, from relation, orderItems []sql.OrderItem) (relation, operator.Order, error) {
	rows, err := p.stage(selectingQualify(s), from, orderItems)
	if err != nil {
		return relation{}, nil, err
	}
	out := &project{input: rows.result()}
	scope, err := p.selectList(s, from, rows, out)
	if err != nil {
		return relation{}, nil, err
	}
	having, err := bindCondition(s.Having, "HAVING", rows.bind)
	if err != nil {
		return relation{}, nil, err
	}
	order, err := orderBy(orderItems, scope, out, rows.bind)
	if err != nil {
		return relation{}, nil, err
	}
	if g, ok := rows.(*grouped); ok && g.filtered {
		having = nil
	}
	if out.input, err = p.qualify(s, rows, where(rows.result(), having)); err != nil {
		return relation{}, nil, err
	}
	if !s.Distinct {
		return relation{node: out, scope: scope}, order, nil
	}
	if len(out.out) > len(scope) {
		return relation{}, nil, orderItems[0].Errorf(problem.BadSQL, "with DISTINCT, ORDER BY may use only the selected columns")
	}
	return relation{node: windowed(distinct(out)), scope: scope}, order, nil
}

func (p *planner) stage(s *sql.Select, from relation, orderItems []sql.OrderItem) (stage, error) {
	bind := func(e sql.Expr) (*expr.Expr, error) { return p.bind(from, e, "this clause") }
	if !p.isGrouped(s, orderItems) {
		if err := p.attach(&from, subqueriesIn(selected(s, orderItems)...), nil, bind); err != nil {
			return nil, err
		}
		from, err := p.overCalls(s, from)
		return ungrouped{p, from}, err
	}
	byRow, byGroup := p.groupedSubqueries(s, from, orderItems)
	if err := p.attach(&from, byRow, nil, bind); err != nil {
		return nil, err
	}
	s, windowed, err := p.groupWindow(s, from)
	if err != nil {
		return nil, err
	}
	windowed.computed = from.computed
	g, err := p.group(s, windowed)
	if err != nil {
		return nil, err
	}
	return g, g.extend(byGroup, s, orderItems)
}

// filtered plans FROM and WHERE.
func (p *planner) filtered(s *sql.Select) (relation, error) {
	from, err := p.source(s, nil)
	if err != nil {
		return from, err
	}
	return p.restrict(from, s.Where)
}

// source plans FROM, beside a domain if one is given.
func (p *planner) source(s *sql.Select, domain *relation) (relation, error) {
	if s.From == nil {
		return oneRow(), nil
	}
	if err := checkTTLHints(s); err != nil {
		return relation{}, err
	}
	outer := p.hints
	p.hints = s.Hints
	defer func() { p.hints = outer }()
	if domain != nil {
		return p.beside(*domain, s.From)
	}
	return p.from(s.From)
}

func bindCondition(e sql.Expr, clause string, bind func(sql.Expr) (*expr.Expr, error)) (*expr.Expr, error) {
	if e == nil {
		return nil, nil
	}
	condition, err := bind(e)
	if err != nil {
		return nil, err
	}
	if t := condition.Type(); t.Kind != row.KindBoolean && t.Kind != row.KindNull {
		return nil, e.Position().Errorf(problem.BadSQL, "%s needs a condition, but this is %s", clause, t)
	}
	return condition, nil
}

func (p *planner) selectList(s *sql.Select, from relation, rows stage, out *project) (scope []scopeColumn, err error) {
	taken := map[string]bool{}
	add := func(name string, chosen bool, e *expr.Expr, role Role) {
		// As in Flink, a second column "id" that nobody named becomes "id0".
		for base, n := name, 0; taken[name] && !chosen; n++ {
			name = fmt.Sprint(base, n)
		}
		taken[name] = true
		scope = append(scope, scopeColumn{name: name, index: out.add(name, e), role: role})
	}
	for _, item := range from.withFields(s.Items) {
		if !item.Star {
			e, err := rows.bind(item.Expr)
			if err != nil {
				return nil, err
			}
			add(itemName(item, from, len(scope)), item.Alias.Name != "", e, from.role(item.Expr))
			p.notes.takeItem(item, scope[len(scope)-1].name)
			continue
		}
		columns, err := from.star(item)
		if err != nil {
			return nil, err
		}
		for _, c := range columns {
			e, err := rows.column(item.Pos, c)
			if err != nil {
				return nil, err
			}
			add(c.name, false, e, c.role)
		}
		p.notes.takeStar(item, columns, scope[len(scope)-len(columns):])
		if len(scope) > MaxColumns {
			break
		}
	}
	if len(scope) > MaxColumns {
		return nil, s.Errorf(problem.BadSQL, "a query may have at most %d columns", MaxColumns)
	}
	return scope, nil
}

// withFields replaces each column.* by the fields of that ROW.
func (r relation) withFields(items []sql.SelectItem) (expanded []sql.SelectItem) {
	for _, item := range items {
		var fields []row.Column
		if len(item.Qualifier) > 0 && !slices.ContainsFunc(r.scope, func(c scopeColumn) bool { return c.within(item.Qualifier) }) {
			if column, err := r.resolve(&sql.Name{Parts: item.Qualifier}); err == nil {
				fields = column.Type().Fields
			}
		}
		for _, field := range fields {
			expanded = append(expanded, sql.SelectItem{Pos: item.Pos, Expr: &sql.Name{Pos: item.Pos, Parts: append(slices.Clone(item.Qualifier), field.Name)}})
		}
		if len(fields) == 0 {
			expanded = append(expanded, item)
		}
	}
	return expanded
}

func (r relation) star(item sql.SelectItem) ([]scopeColumn, error) {
	qualified := len(item.Qualifier) > 0
	columns := slices.DeleteFunc(slices.Clone(r.scope), func(c scopeColumn) bool {
		return (qualified && !c.within(item.Qualifier)) || (!qualified && (c.shadowed || c.depth > 0))
	})
	if len(columns) > 0 {
		return columns, nil
	}
	if !qualified {
		return nil, item.Errorf(problem.BadSQL, "SELECT * needs a FROM")
	}
	var tables []string
	for _, c := range r.scope {
		tables = append(tables, c.table)
	}
	name := strings.Join(item.Qualifier, ".")
	return nil, item.Errorf(problem.BadSQL, "unknown table %s%s", name, problem.Suggest(name, tables))
}

func itemName(item sql.SelectItem, from relation, position int) string {
	if item.Alias.Name != "" {
		return item.Alias.Name
	}
	switch e := item.Expr.(type) {
	case *sql.Field:
		return e.Name
	case *sql.Name:
		if column, fields, err := from.lookUp(e); err == nil && len(fields) == 0 {
			return column.name
		}
		return e.Parts[len(e.Parts)-1]
	}
	return fmt.Sprintf("EXPR$%d", position)
}

// selectingQualify adds the condition of QUALIFY to the select list, so that its calls with OVER are planned with the others.
func selectingQualify(s *sql.Select) *sql.Select {
	if s.Qualify == nil {
		return s
	}
	extended := *s
	extended.Items = append(slices.Clip(s.Items), sql.SelectItem{Pos: s.Qualify.Position(), Expr: s.Qualify})
	return &extended
}

// qualify applies QUALIFY to n, which has the columns of a stage.
func (p *planner) qualify(s *sql.Select, rows stage, n node) (_ node, err error) {
	if s.Qualify == nil {
		return n, nil
	}
	if u, ok := rows.(ungrouped); ok { // groups know the selected aliases already
		if rows, err = u.withAliases(s); err != nil {
			return nil, err
		}
	}
	condition, err := bindCondition(s.Qualify, "QUALIFY", rows.bind)
	if err != nil {
		return nil, err
	}
	// It is a projection that turns a bound on a row's number into a Top-N.
	return where(pick(n, unmoved(n)), condition), nil
}

// withAliases resolves the selected aliases that QUALIFY names.
func (u ungrouped) withAliases(s *sql.Select) (_ ungrouped, err error) {
	names := &grouped{planner: u.planner, from: u.from, items: s.Items}
	sql.Walk(s.Qualify, func(e sql.Expr) bool {
		if _, isName := e.(*sql.Name); isName && err == nil && names.unaliased(e) != e {
			bound, bindErr := u.bind(names.unaliased(e))
			if err = bindErr; err == nil {
				u.from.compute(e, bound)
			}
		}
		return true
	})
	return u, err
}
