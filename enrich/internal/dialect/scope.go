package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
)

// fromItems lists the tables, subqueries and functions that a FROM joins.
func fromItems(from sql.FromItem) []sql.FromItem {
	switch from := from.(type) {
	case nil:
		return nil
	case *sql.Join:
		return append(fromItems(from.Left), fromItems(from.Right)...)
	}
	return []sql.FromItem{from}
}

// windowed returns what a window function reads, and any other item as it is.
func windowed(item sql.FromItem) sql.FromItem {
	if function, ok := item.(*sql.TableFunction); ok {
		for _, arg := range function.Args {
			if arg.Table != nil {
				return arg.Table
			}
		}
	}
	return item
}

// sourceOf returns the table or view that an item of FROM reads, directly or through a window function, or nil.
func (w *writer) sourceOf(item sql.FromItem) *plan.Source {
	ref, _ := windowed(item).(*sql.TableRef)
	return w.notes.Sources[ref]
}

func aliasOf(item sql.FromItem) sql.Alias {
	switch item := item.(type) {
	case *sql.TableRef:
		return item.Alias
	case *sql.DerivedTable:
		return item.Alias
	case *sql.TableFunction:
		return item.Alias
	case *sql.Unnest:
		return item.Alias
	}
	return sql.Alias{}
}

// qualifier returns the name that qualifies an item's columns, as plan.Reference.Table has it.
func (w *writer) qualifier(item sql.FromItem) string {
	ref, _ := item.(*sql.TableRef)
	return cmp.Or(aliasOf(item).Name, w.notes.Tables[ref])
}

// queryOf returns the query of a subquery or an entry of WITH, and the names that are given to its columns, if any.
func (w *writer) queryOf(item sql.FromItem) (*sql.Query, []sql.Ident) {
	switch item := item.(type) {
	case *sql.DerivedTable:
		return item.Query, item.Alias.Columns
	case *sql.TableRef:
		if entry := w.notes.Common[item]; entry != nil {
			return entry.Query, entry.Columns
		}
	}
	return nil, nil
}

// soleSelect returns the SELECT that is a query's whole body, or nil.
func soleSelect(query *sql.Query) *sql.Select {
	if query == nil {
		return nil
	}
	if inner, ok := query.Body.(*sql.Query); ok {
		return soleSelect(inner)
	}
	s, _ := query.Body.(*sql.Select)
	return s
}

// A selected column is an expression, or else one of those that a * stands for.
type selected struct {
	name      string
	expr      sql.Expr
	reference plan.Reference
}

// selectedBy lists a SELECT's columns. It gives none if one is a field of a ROW that a * stands for.
func (w *writer) selectedBy(s *sql.Select) (columns []selected) {
	for i := 0; s != nil && i < len(s.Items); i++ {
		item := s.Items[i]
		if !item.Star {
			columns = append(columns, selected{name: cmp.Or(item.Alias.Name, w.notes.Outputs[item.Expr]), expr: item.Expr})
			continue
		}
		if w.notes.Stars[item.Pos] == nil {
			return nil
		}
		for _, reference := range w.notes.Stars[item.Pos] {
			columns = append(columns, selected{name: reference.Output, reference: reference})
		}
	}
	return columns
}

// placeIn returns the index of a column among those of an item of FROM, or -1.
func (w *writer) placeIn(item sql.FromItem, column string) int {
	query, names := w.queryOf(windowed(item))
	if renamed := aliasOf(item).Columns; renamed != nil {
		names = renamed
	}
	if names != nil {
		return slices.IndexFunc(names, func(name sql.Ident) bool { return name.Name == column })
	}
	if source := w.sourceOf(item); source != nil {
		return slices.IndexFunc(source.Columns, func(c plan.Column) bool { return c.Name == column })
	}
	return slices.IndexFunc(w.selectedBy(soleSelect(query)), func(c selected) bool { return c.name == column })
}

// find returns the item that has a column, and the SELECT in whose FROM that is. Both are nil if it cannot tell.
func (w *writer) find(r plan.Reference, selects []*openSelect) (sql.FromItem, *openSelect) {
	for _, s := range slices.Backward(selects) {
		for _, item := range fromItems(s.From) {
			if w.qualifier(item) == r.Table && (r.Table != "" || w.placeIn(item, r.Column) >= 0) {
				return item, s
			}
		}
	}
	return nil, nil
}

// namesTable reports whether a hint's option is for something that no stream feeds, which only Flink would expire.
func (w *writer) namesTable(option sql.Option) bool {
	for _, item := range fromItems(w.selects[len(w.selects)-1].From) {
		ref, isTable := item.(*sql.TableRef)
		if strings.EqualFold(w.qualifier(item), option.Key) || (isTable && strings.EqualFold(ref.Name.Parts[len(ref.Name.Parts)-1], option.Key)) {
			return !w.readsStream(item)
		}
	}
	return false
}

func (w *writer) readsStream(item sql.FromItem) bool {
	if ref, ok := item.(*sql.TableRef); ok && w.notes.Sources[ref] != nil {
		return w.notes.Sources[ref].Endless
	}
	query, _ := w.queryOf(item)
	s := soleSelect(query)
	return s == nil || slices.ContainsFunc(fromItems(s.From), w.readsStream)
}

// unusedOrigin returns the table's column that a reference passes on unchanged, if the query never uses its value.
func (w *writer) unusedOrigin(r plan.Reference, s *sql.Select) *plan.Column {
	item, _ := w.find(r, []*openSelect{{Select: s}})
	place := w.placeIn(item, r.Column)
	if place < 0 {
		return nil
	}
	if source := w.sourceOf(item); source != nil {
		if slices.Contains(w.notes.Unused[source.Name], source.Columns[place].Name) {
			return &source.Columns[place]
		}
		return nil
	}
	query, _ := w.queryOf(windowed(item))
	columns := w.selectedBy(soleSelect(query))
	if place >= len(columns) {
		return nil
	}
	if name, ok := columns[place].expr.(*sql.Name); ok {
		return w.unusedOrigin(w.notes.Names[name.Pos], soleSelect(query))
	}
	return w.unusedOrigin(columns[place].reference, soleSelect(query))
}
