package catalog

import (
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

// An Output is one build of a table or view as its readers see it. It outlasts a redefinition that changes
// neither the build nor the columns.
type Output struct {
	Channel uint64
	Current atomic.Pointer[Relation]
	// Retired says that the build has been replaced or dropped.
	Retired atomic.Bool
	// Token names the build and the columns, for cursors.
	Token string

	StoredWidth int // the width of a stored row
	Schema      *row.Schema
	// Columns computes the shown columns from the stored ones; it is nil where they are the same.
	Columns []expr.Func
}

// ShownColumns lists those that readers see: computed ones too, but for those such as PROCTIME() that have no lasting value.
func (r *Relation) ShownColumns() []plan.Column {
	return slices.DeleteFunc(slices.Clone(r.Source.Columns), func(c plan.Column) bool { return c.Expr.Volatile() })
}

func newOutput(r *Relation) *Output {
	out := &Output{Channel: r.ID, StoredWidth: len(r.Stored.Columns), Schema: r.Stored}
	out.Current.Store(r)
	shown, signature, plain, computed := &row.Schema{}, []byte(nil), true, r.Computed()
	var columns []expr.Func
	for _, c := range r.ShownColumns() {
		from, isStored := c.Expr.AsColumn()
		plain = plain && isStored && from == len(columns) && c.Name == r.Stored.Columns[from].Name
		shown.Columns, columns = append(shown.Columns, row.Column{Name: c.Name, Type: c.Expr.Type()}), append(columns, c.Expr.Compile())
		signature = fmt.Appendf(signature, "%q %s %s;", c.Name, c.Expr.Type(), computed[c.Name])
	}
	if !plain {
		for _, c := range r.Stored.Key {
			shown.Key = append(shown.Key, slices.Index(row.Names(shown.Columns), r.Stored.Columns[c].Name))
		}
		out.Schema, out.Columns = shown, columns
	}
	if r.Kind == View && r.Source.KeyLife > 0 {
		out.Schema = &row.Schema{Columns: out.Schema.Columns}
	}
	if r.Erasures > 0 {
		signature = fmt.Append(signature, r.Erasures)
	}
	out.Token = fmt.Sprintf("%d-%08x", r.ID, crc32.ChecksumIEEE(signature))
	return out
}

// Show returns a stored row as readers see it. A computed column that fails is NULL.
func (o *Output) Show(c *expr.Context, stored []row.Value) []row.Value {
	if o.Columns == nil {
		return stored
	}
	shown := make([]row.Value, len(o.Columns))
	for i, compute := range o.Columns {
		shown[i] = compute(c, stored)
		if c.Err != nil {
			shown[i], c.Err = row.Null, nil
		}
	}
	return shown
}

// Present turns stored changes into those that readers see.
func (o *Output) Present(c *expr.Context, changes []changelog.Change) {
	for i := 0; o.Columns != nil && i < len(changes); i++ {
		changes[i].Row = o.Show(c, changes[i].Row)
	}
}
