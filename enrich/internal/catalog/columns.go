package catalog

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (r *Relation) DeclaredColumns() (columns []row.Column) {
	for _, c := range r.Source.Columns {
		columns = append(columns, row.Column{Name: c.Name, Type: c.Expr.Type()})
	}
	return columns
}

// Computed gives the SQL of each computed column.
func (r *Relation) Computed() map[string]string {
	sources := map[string]string{}
	for _, c := range r.Columns {
		if c.Expr != "" {
			sources[c.Name] = c.Expr
		}
	}
	return sources
}

// StoredInDeclaredOrder names the columns that an INSERT with no list fills.
func (r *Relation) StoredInDeclaredOrder() (names []string) {
	for _, column := range r.Columns {
		if column.Expr == "" && !column.IsVirtual() {
			names = append(names, column.Name)
		}
	}
	return names
}

// FilledColumns gives an INSERT with no list of columns one that leaves out the VIRTUAL ones.
func (r *Relation) FilledColumns(written []sql.Ident) []sql.Ident {
	if len(written) > 0 || !slices.ContainsFunc(r.Columns, ColumnDefinition.IsVirtual) {
		return written
	}
	return Identifiers(r.StoredInDeclaredOrder())
}

// NamedColumns returns the stored columns that a planned INSERT with this list fills, in rising order.
func (r *Relation) NamedColumns(list []sql.Ident) (columns []int) {
	names := row.Names(r.Stored.Columns)
	list = r.FilledColumns(list)
	if len(list) == 0 {
		list = Identifiers(names)
	}
	for _, name := range list {
		columns = append(columns, row.Match(names, name.Name))
	}
	slices.Sort(columns)
	return columns
}

// QueryColumns returns the columns that a sink's standing INSERT fills, or all if it has none.
func (r *Relation) QueryColumns() []int {
	if r.Statement == nil {
		return r.NamedColumns(nil)
	}
	return r.NamedColumns(Identifiers(r.Statement.Names))
}

// CheckFilled refuses an INSERT that would put NULL in a NOT NULL column by leaving it out.
func (r *Relation) CheckFilled(list []sql.Ident, at sql.Pos) error {
	named := r.NamedColumns(list)
	for i, column := range r.Stored.Columns {
		leftAlone := r.Kind == Sink && r.Link.Traits.WritesColumns && !slices.Contains(r.Stored.Key, i)
		if column.Type.NotNull && !leftAlone && !slices.Contains(named, i) {
			return at.Errorf(problem.BadSQL, "column %s: it is NOT NULL, so the INSERT must fill it", column.Name)
		}
	}
	return nil
}
