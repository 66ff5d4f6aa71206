package statement

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// sameTable reports whether a table is as a definition says. Any columns that are to be inferred must be filled in.
func sameTable(wanted *catalog.Definition, table *catalog.Relation) bool {
	has := table.AsWritten()
	if infersColumns(&has) {
		has.Declared = catalog.Declaration(table.Schema)
	}
	sameWatermark := wanted.Watermark == has.Watermark ||
		wanted.Watermark != nil && has.Watermark != nil && wanted.Watermark.Column == has.Watermark.Column && sameExpr(wanted.Watermark.Expr, has.Watermark.Expr)
	return sameOptions(wanted.Options, table) && sameColumns(wanted, &has) && sameWatermark &&
		slices.Equal(catalog.KeyNames(&wanted.Declared), catalog.KeyNames(&has.Declared)) &&
		wanted.Comment == has.Comment && maps.Equal(wanted.Comments, has.Comments) && (wanted.Zone == has.Zone || !table.Link.Traits.Zoned)
}

func sameColumns(a, b *catalog.Definition) bool {
	typesOf := func(def *catalog.Definition) map[string]row.Type {
		types := map[string]row.Type{}
		for _, column := range def.Declared.Columns {
			types[column.Name] = column.Type
		}
		return types
	}
	aTypes, bTypes := typesOf(a), typesOf(b)
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y catalog.ColumnDefinition) bool {
		if x.Name != y.Name || x.Expr != "" || y.Expr != "" {
			return x.Name == y.Name && sameExpr(x.Expr, y.Expr)
		}
		// Whether a VIRTUAL column may be NULL depends on the table's role.
		return x == y && aTypes[x.Name].Equal(bTypes[y.Name]) && (x.IsVirtual() || aTypes[x.Name].NotNull == bTypes[y.Name].NotNull)
	})
}

// sameOptions reports whether a table or monitor runs under these options, in any order.
func sameOptions(wanted catalog.Options, r *catalog.Relation) bool {
	return !r.Link.Outdated && len(wanted) == len(r.Options) && !slices.ContainsFunc(wanted, func(want catalog.Option) bool {
		return !slices.ContainsFunc(r.Options, func(has catalog.Option) bool {
			moved := want.Key == "path" && want.Dir != has.Dir && !filepath.IsAbs(want.Value) // a moved script names other files
			return has.Key == want.Key && has.Value == want.Value && !moved
		})
	})
}

// keepsQuery reports whether a view or a sink of a named script has this query already. If its inputs have changed, it is
// planned again later, as any query is.
func (s *Session) keepsQuery(r *catalog.Relation, wanted *catalog.QueryDefinition) bool {
	if !s.isDeclarative() || r == nil || r.Statement == nil {
		return false
	}
	has := r.Statement
	if s.Draft.ForceRebuild {
		s.consented[r.Name] = true
		if r.IsStopped() || has.Former {
			return false // it has been waiting for just this consent
		}
	}
	return sameText(has.SQL, wanted.SQL) && slices.Equal(has.Names, wanted.Names) && has.Scope == wanted.Scope &&
		has.TTL == wanted.TTL && has.Idle == wanted.Idle && has.Zone == wanted.Zone
}

func sameExpr(a, b string) bool { return sameText("SELECT "+a, "SELECT "+b) }

// sameText reports whether two queries differ only in comments and layout.
func sameText(a, b string) bool {
	if a == b {
		return true
	}
	x, _ := sql.Parse(a)
	y, _ := sql.Parse(b)
	return len(x) == 1 && len(y) == 1 && x[0].Canonical() == y[0].Canonical()
}

// underVisible plans the query of a view or a sink, and returns the columns that it was shown of each table.
// In a named script SELECT * keeps the columns that it has, and does not take those that an ALTER adds below it.
// A query that cannot do without the others is shown them all. The text is empty for one part of a statement set.
func (s *Session) underVisible(name, text string, plan func(visible map[string][]string) error) (map[string][]string, error) {
	if !s.isDeclarative() {
		return nil, plan(nil)
	}
	old := s.Draft.Base.Named(name)
	stands := old != nil && old.Statement != nil && (old.Kind == catalog.Sink || !slices.Contains(s.Draft.Dropped, old.Name))
	if stands && (text == "" || sameText(old.Statement.SQL, text)) && plan(old.Statement.Visible) == nil {
		return old.Statement.Visible, nil
	}
	if visible := s.columnsSoFar(); len(visible) > 0 && plan(visible) == nil {
		return visible, nil
	}
	return nil, plan(nil)
}
