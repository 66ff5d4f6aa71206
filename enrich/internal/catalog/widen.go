package catalog

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Some wider types store their values in another form: a ROW with more fields, or a number with another scale.
// The log is not rewritten for that. Its older records are converted as they are read.

// A FormerTypes gives the types that a table's stored columns have in the log up to a transaction.
type FormerTypes struct {
	// Until is 0 while the script that widens them runs, when the log has no others.
	Until uint64     `json:"until"`
	Types []row.Type `json:"types"`

	wideners []expr.Widener
}

// Wideners returns what converts each of some types to that of the column in its place. It is nil if all keep their form.
func Wideners(types []row.Type, columns []row.Column) []expr.Widener {
	wideners := make([]expr.Widener, len(types))
	for i, t := range types {
		wideners[i], _ = expr.Widening(t, columns[i].Type)
	}
	if !expr.AnyWidens(wideners) {
		return nil
	}
	return wideners
}

// SetFormer prepares to read the table's older records.
func (r *Relation) SetFormer(former []FormerTypes) {
	r.Former = slices.Clone(former)
	for i := range r.Former {
		r.Former[i].wideners = Wideners(r.Former[i].Types, r.Schema.Columns)
	}
}

// Widen converts rows that were logged in a transaction to the table's present types.
func (r *Relation) Widen(seq uint64, rows *row.Batch) {
	i := slices.IndexFunc(r.Former, func(f FormerTypes) bool { return f.Until == 0 || seq <= f.Until })
	if i < 0 {
		return
	}
	for c, widen := range r.Former[i].wideners {
		for at := c; widen != nil && at < len(rows.Values); at += rows.Width {
			rows.Values[at] = widen.Apply(rows.Values[at])
		}
	}
}

// IsBeingWidened reports whether r is a table of a draft that changes the form of some of its values.
func (r *Relation) IsBeingWidened() bool {
	return len(r.Former) > 0 && r.Former[len(r.Former)-1].Until == 0
}

// WidenedAt returns the last transaction whose rows have former types, or 0.
func (r *Relation) WidenedAt() uint64 {
	if len(r.Former) == 0 {
		return 0
	}
	return r.Former[len(r.Former)-1].Until
}

// WhyNotConverted says why a table's values cannot take the form that they have in a wider schema, or returns "".
// Keys and watermarks are also stored apart from the rows.
func (r *Relation) WhyNotConverted(wider row.Schema) (reason string) {
	timed := map[int]bool{}
	if w := r.Source.Watermark; w != nil {
		w.Time.Columns(func(c int) { timed[c] = true })
		w.Mark.Columns(func(c int) { timed[c] = true })
	}
	for c, widen := range Wideners(row.Types(r.Schema.Columns), wider.Columns) {
		switch column := r.Schema.Columns[c]; {
		case widen == nil:
		case slices.Contains(r.Schema.Key, c):
			return "it changes how the column " + column.Name + " is stored, which is in the primary key"
		case row.Match(r.Link.Traits.DedupKey, column.Name) >= 0:
			return "it changes how the column " + column.Name + " is stored, which is in the 'dedup-key'"
		case timed[c] && !onlyAppendsFields(column.Type, wider.Columns[c].Type):
			return "it changes how the column " + column.Name + " is stored, which the WATERMARK reads; a ROW there can gain fields only at its end"
		}
	}
	return ""
}

// onlyAppendsFields reports whether each old field can be taken from an old value as it would be from a new one.
func onlyAppendsFields(narrow, wide row.Type) bool {
	if narrow.Kind != row.KindRow {
		return keepsForm(narrow, wide)
	}
	return slices.EqualFunc(narrow.Fields, wide.Fields[:len(narrow.Fields)], func(a, b row.Column) bool {
		return a.Name == b.Name && onlyAppendsFields(a.Type, b.Type)
	})
}

// ModifyColumns gives stored columns wider types, and computed ones other expressions. With restated set, the
// definition may be the result of later changes, so that the types are not compared.
func (def *Definition) ModifyColumns(columns []sql.ColumnDef, restated bool) error {
	def.Declared.Columns, def.Columns = slices.Clone(def.Declared.Columns), slices.Clone(def.Columns)
	var names []string
	for _, c := range def.Columns {
		names = append(names, c.Name)
	}
	for _, c := range columns {
		at := row.Match(names, c.Name)
		switch {
		case at < 0:
			return c.Errorf(problem.BadSQL, "%s has no column named %s%s", def.Name, c.Name, problem.Suggest(c.Name, names))
		case (def.Columns[at].Expr == "") != (c.Expr == nil) || def.Columns[at].Metadata != c.MetadataKey:
			return c.Errorf(problem.Unsupported, "MODIFY cannot change whether %s is stored, computed or METADATA; add another column instead", c.Name)
		}
		def.Columns[at].Expr, def.Columns[at].Persisted = c.ExprSource, c.Metadata && !c.Virtual
		def.setComment(names[at], c.Comment)
		i := slices.Index(row.Names(def.Declared.Columns), names[at])
		if i < 0 {
			continue
		}
		c.Type.NotNull = c.Type.NotNull || slices.Contains(def.Declared.Key, i)
		if _, fits := expr.Widening(def.Declared.Columns[i].Type, c.Type); !fits && !restated {
			return c.Errorf(problem.BadSQL, "MODIFY can only widen a type or add a nested field, but %s", misfit(def.Declared.Columns[i], c.Type))
		}
		def.Declared.Columns[i].Type = c.Type
	}
	return nil
}

// misfit says why a column's values do not fit another type.
func misfit(column row.Column, wanted row.Type) string {
	change := "it changes the type of the column " + column.Name
	if column.Type.Equal(wanted) {
		return change + " to NOT NULL, which stored values may not be"
	}
	change += " from " + column.Type.String() + " to " + wanted.String()
	switch _, fits := expr.Widening(column.Type, wanted); {
	case fits:
		return change
	case wanted.Kind.IsNested() && wanted.Kind == column.Type.Kind:
		return change + ", which drops, renames, reorders or narrows a part, or adds one that is NOT NULL"
	}
	return change + ", which does not hold every value exactly"
}
