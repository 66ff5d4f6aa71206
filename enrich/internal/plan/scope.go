package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// A relation is a node and the names by which its columns are known.
type relation struct {
	node  node
	scope []scopeColumn
	// computed holds the parts of expressions that an operator has worked out, as columns of the node.
	computed map[sql.Expr]*expr.Expr
}

// relationOf knows a node's columns by their own names.
func relationOf(n node) relation {
	r := relation{node: n}
	for i, c := range n.columns() {
		r.scope = append(r.scope, scopeColumn{name: c.Name, index: i})
	}
	return r
}

func (r *relation) compute(written sql.Expr, e *expr.Expr) {
	if r.computed == nil {
		r.computed = map[sql.Expr]*expr.Expr{}
	}
	r.computed[written] = e
}

type scopeColumn struct {
	table string // its alias or name; empty for a subquery with no alias
	name  string
	index int
	role  Role
	// shadowed marks a column of USING, which only a qualified name reaches.
	shadowed bool
	// depth counts the queries between this one and the column's own. Nearer columns hide it, and * leaves it out.
	depth int
	// cut is set only while notes are taken, with the column's place in it.
	cut      *Cut
	cutPlace int
}

// hiddenPrefix starts the names that no query can spell.
const hiddenPrefix = "\x00"

// within reports whether a qualifier names the column's table. "users" names "shop.users" too.
func (c *scopeColumn) within(qualifier []string) bool {
	written := strings.Join(qualifier, ".")
	return strings.EqualFold(c.table, written) || strings.EqualFold(c.table[strings.LastIndexByte(c.table, '.')+1:], written)
}

// find returns the columns that fit a name: those spelt exactly so, or else those that differ in case.
func (r relation) find(qualifier []string, name string) []scopeColumn {
	var exact, loose []scopeColumn
	nearest := math.MaxInt
	for _, c := range r.scope {
		if (len(qualifier) == 0 && c.shadowed) || (len(qualifier) > 0 && !c.within(qualifier)) || c.depth > nearest || !strings.EqualFold(c.name, name) {
			continue
		}
		if c.depth < nearest {
			nearest, exact, loose = c.depth, nil, nil
		}
		if c.name == name {
			exact = append(exact, c)
		} else {
			loose = append(loose, c)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return loose
}

// candidates returns the columns that a name may start with, and the fields that follow.
func (r relation) candidates(name *sql.Name) (found []scopeColumn, fields []string) {
	for n := len(name.Parts) - 1; n >= 0 && len(found) == 0; n-- {
		found, fields = r.find(name.Parts[:n], name.Parts[n]), name.Parts[n+1:]
	}
	return found, fields
}

func (r relation) knows(name *sql.Name) bool {
	found, _ := r.candidates(name)
	return len(found) > 0
}

// lookUp finds the column that a name starts with, and returns the fields that follow it.
func (r relation) lookUp(name *sql.Name) (column scopeColumn, fields []string, err error) {
	switch found, fields := r.candidates(name); len(found) {
	case 0:
		return column, nil, r.unknown(name)
	case 1:
		return found[0], fields, nil
	default:
		return column, nil, name.Errorf(problem.BadSQL, "column %s is ambiguous: it could be %s or %s", name, found[0].qualified(), found[1].qualified())
	}
}

func (c *scopeColumn) qualified() string { return strings.TrimPrefix(c.table+"."+c.name, ".") }

func (r relation) unknown(name *sql.Name) error {
	qualifier, last := name.Parts[:len(name.Parts)-1], name.Parts[len(name.Parts)-1]
	var columns, tables []string
	for _, c := range r.scope {
		tables = append(tables, c.table, c.name)
		if !strings.HasPrefix(c.name, hiddenPrefix) && (len(qualifier) == 0 || c.within(qualifier)) {
			columns = append(columns, c.name)
		}
	}
	if len(qualifier) > 0 && len(columns) == 0 {
		return name.Errorf(problem.BadSQL, "unknown table or column %s in %s%s", name.Parts[0], name, problem.Suggest(name.Parts[0], tables))
	}
	hint := problem.Suggest(last, columns)
	if hint == "" && len(columns) > 0 && len(columns) <= 12 {
		hint = problem.Hint("; the columns are " + strings.Join(columns, ", "))
	}
	return name.Errorf(problem.BadSQL, "unknown column %s%s", name, hint)
}

func (r relation) resolve(name *sql.Name) (*expr.Expr, error) {
	if r.isPi(name) {
		return expr.Apply("PI")
	}
	column, fields, err := r.lookUp(name)
	if err != nil {
		return nil, err
	}
	return selectFields(name.Pos, columnOf(r.node, column.index), fields)
}

func selectFields(at sql.Pos, e *expr.Expr, fields []string) (*expr.Expr, error) {
	for _, field := range fields {
		var err error
		if e, err = expr.Field(e, field); err != nil {
			return nil, at.Place(err)
		}
	}
	return e, nil
}

// role returns the time attribute that an expression is, if any.
func (r relation) role(e sql.Expr) Role {
	switch e := e.(type) {
	case *sql.Call:
		if strings.EqualFold(e.Name, "PROCTIME") {
			return ProcessingTime
		}
	case *sql.Name:
		if column, _, err := r.lookUp(e); err == nil {
			return column.role
		}
	}
	return Plain
}

func (r *relation) rename(at sql.Pos, names []sql.Ident) error {
	if len(names) == 0 {
		return nil
	}
	if len(names) != len(r.scope) {
		return at.Errorf(problem.BadSQL, "%d column names are given for %d columns", len(names), len(r.scope))
	}
	r.scope = slices.Clone(r.scope)
	for i, name := range names {
		r.scope[i].name = name.Name
	}
	return nil
}

// as makes the relation's columns those of one table.
func (r relation) as(table string, alias sql.Alias) (relation, error) {
	if alias.Name != "" {
		table = alias.Name
	}
	r.scope = slices.Clone(r.scope)
	for i := range r.scope {
		r.scope[i].table = table
	}
	return r, r.rename(alias.Pos, alias.Columns)
}

// bind types an expression that may hold no aggregate. The clause says where it stands.
func (p *planner) bind(r relation, e sql.Expr, clause string) (*expr.Expr, error) {
	binder := expr.Binder{Functions: p.functions.Scalar, Bound: p.notes.typeTaker(), Resolve: func(e sql.Expr) (*expr.Expr, error) {
		if computed := r.computed[e]; computed != nil {
			return computed, nil
		}
		switch e := e.(type) {
		case *sql.Name:
			if err := p.checkInReach(r, e); err != nil {
				return nil, err
			}
			p.notes.takeName(r, e)
			return r.resolve(e)
		case *sql.Subquery:
			return nil, unsupported(e.Pos, "a subquery in "+clause)
		case *sql.Call:
			if e.Over != nil {
				return nil, e.Errorf(problem.BadSQL, "OVER can stand only in the select list")
			}
			if p.isAggregate(e) {
				return nil, e.Errorf(problem.BadSQL, "the aggregate %s cannot stand in %s", strings.ToUpper(e.Name), clause)
			}
		}
		return nil, nil
	}}
	return binder.Bind(e)
}

func unsupported(at sql.Pos, feature string) error {
	return at.Errorf(problem.Unsupported, "%s is not supported", feature)
}
