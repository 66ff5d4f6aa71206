package read

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// Filter keeps the rows that meet all its conditions. An empty one keeps every row.
type Filter []Condition

// Condition asks that a column hold any one of some values.
type Condition struct {
	// Column is a position in the schema that readers see, and Type is that column's.
	Column int
	Type   *row.Type
	Values []row.Value
}

// Keeps reports whether a row meets the filter.
func (f Filter) Keeps(values []row.Value) bool {
	for i := range f {
		c, value := &f[i], values[f[i].Column]
		if !slices.ContainsFunc(c.Values, func(wanted row.Value) bool { return row.Compare(c.Type, value, wanted) == 0 }) {
			return false
		}
	}
	return true
}

// match returns what the filter says of a relation's stored rows.
func (f Filter) match(r *catalog.Relation) (match operator.Match) {
	if len(f) == 0 {
		return nil
	}
	shown := r.ShownColumns()
	for _, c := range f {
		// A filter may ask for NULL, under which no key or index has a row.
		if !slices.ContainsFunc(c.Values, row.Value.IsNull) {
			match = append(match, operator.Equating(shown[c.Column].Expr, c.Values, nil)...)
		}
	}
	return match
}
