package catalog

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

func SameColumns(a, b []row.Column) bool {
	return slices.EqualFunc(a, b, func(x, y row.Column) bool { return x.Name == y.Name && x.Type.Equal(y.Type) })
}

func SameSchema(a, b *row.Schema) bool {
	return SameColumns(a.Columns, b.Columns) && a.Keyed() == b.Keyed() && slices.Equal(a.Key, b.Key)
}

func SameDeclaration(a, b row.Schema) bool {
	return SameSchema(&a, &b) && slices.EqualFunc(a.Columns, b.Columns, func(x, y row.Column) bool { return x.Type.NotNull == y.Type.NotNull })
}

func SameCollations(old, extended row.Schema) bool {
	return slices.EqualFunc(old.Columns, extended.Columns[:len(old.Columns)], func(a, b row.Column) bool {
		return CollationName(a.Type.Collation) == CollationName(b.Type.Collation)
	})
}

func CollationName(c *row.Collation) string {
	if c == nil {
		return ""
	}
	return c.Name
}

// Extend returns wanted with old's columns first and in their order, or else why old's rows do not fit it as they are.
func Extend(old, wanted row.Schema) (row.Schema, string) { return extend(old, wanted, keepsForm) }

// Widen is Extend for rows that may be converted.
func Widen(old, wanted row.Schema) (row.Schema, string) {
	return extend(old, wanted, func(narrow, wide row.Type) bool {
		_, fits := expr.Widening(narrow, wide)
		return fits
	})
}

func extend(old, wanted row.Schema, fits func(narrow, wide row.Type) bool) (row.Schema, string) {
	var extended row.Schema
	added := slices.Clone(wanted.Columns)
	for _, column := range old.Columns {
		i := slices.Index(row.Names(added), column.Name)
		if i < 0 {
			return extended, "it drops the column " + column.Name
		}
		if !fits(column.Type, added[i].Type) {
			return extended, misfit(column, added[i].Type)
		}
		extended.Columns, added = append(extended.Columns, added[i]), slices.Delete(added, i, i+1)
	}
	for _, column := range added {
		if column.Type.NotNull {
			return extended, "the new column " + column.Name + " is NOT NULL, which the stored rows cannot be"
		}
	}
	extended.Columns = append(extended.Columns, added...)
	for _, c := range wanted.Key {
		extended.Key = append(extended.Key, slices.Index(row.Names(extended.Columns), wanted.Columns[c].Name))
	}
	if !slices.Equal(extended.Key, old.Key) {
		return extended, "it changes the primary key"
	}
	return extended, ""
}

// keepsForm reports whether every stored value of one type is, byte for byte, the same value of a wider one.
func keepsForm(narrow, wide row.Type) bool {
	convert, fits := expr.Widening(narrow, wide)
	return fits && convert == nil
}

// Declaration returns a schema as CREATE TABLE would state it.
func Declaration(schema row.Schema) row.Schema {
	declared := row.Schema{Columns: slices.Clone(schema.Columns), Key: slices.Clone(schema.Key)}
	for i := range declared.Columns {
		declared.Columns[i].Type.Collation = nil
	}
	return declared
}

// KeyNames names the columns of a schema's key.
func KeyNames(schema *row.Schema) (names []string) {
	for _, c := range schema.Key {
		names = append(names, schema.Columns[c].Name)
	}
	return names
}

func QuoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = row.QuoteName(name)
	}
	return Listed(quoted)
}
