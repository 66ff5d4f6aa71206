package catalog

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

func StoredColumn(schema *row.Schema, i int) plan.Column {
	return plan.Column{Name: schema.Columns[i].Name, Expr: expr.Column(i, schema.Columns[i].Type)}
}

// BindColumns sets a table's schema and binds its computed columns and its watermark.
func (r *Relation) BindColumns(functions *plan.Functions, watermark *sql.Watermark) error {
	schema := r.Schema
	r.Stored, r.Source.Columns = &schema, nil
	r.SetFormer(r.Former)
	stored := map[string]int{}
	for i, column := range slices.Backward(schema.Columns) {
		stored[column.Name] = i
	}
	for _, column := range r.Columns {
		if column.Expr == "" {
			r.Source.Columns = append(r.Source.Columns, StoredColumn(r.Stored, stored[column.Name]))
			continue
		}
		parsed, err := sql.ParseExpr(column.Expr)
		if err != nil {
			return err
		}
		computed, err := plan.ComputedColumn(column.Name, parsed, schema.Columns, functions)
		if err != nil {
			return err
		}
		r.Source.Columns = append(r.Source.Columns, computed)
	}
	return r.bindWatermark(functions, watermark)
}

// bindWatermark binds a table's WATERMARK: as written, if that is at hand, so that an error has its place.
func (r *Relation) bindWatermark(functions *plan.Functions, written *sql.Watermark) (err error) {
	r.Source.Watermark = nil
	if r.Watermark == nil {
		return nil
	}
	if written == nil {
		written = &sql.Watermark{Column: sql.Ident{Name: r.Watermark.Column}}
		if written.Expr, err = sql.ParseExpr(r.Watermark.Expr); err != nil {
			return err
		}
	}
	w, err := plan.BindWatermark(written, r.Stored, r.Source.Columns, functions)
	if err != nil {
		return err
	}
	w.Idle, w.MaxAhead = r.Link.Traits.IdleTimeout, cmp.Or(r.Link.Traits.MaxAhead, w.MaxAhead)
	_, w.Partitioned = r.Link.Source.(connector.Interleaver)
	if r.Link.Traits.Bounded {
		w.Ended = r.Link.Exhausted.Load
	}
	w.Compile()
	r.Source.Watermark = w
	return nil
}

// Complete derives the rest of a relation from its definition and plan. Readers of previous carry on if they can.
func (r *Relation) Complete(previous *Relation) {
	columns := r.Source.Columns
	if r.Kind == View {
		columns = nil
		for i, role := range r.Query.Roles {
			columns = append(columns, StoredColumn(r.Stored, i))
			columns[i].Role = role
		}
	}
	r.Source = plan.Source{ID: r.ID, Name: r.Name, Stored: r.Stored, Columns: columns, Updates: r.Updates(), Watermark: r.Source.Watermark}
	if r.Rows != nil {
		r.Source.Counts, r.Source.Static = &r.Runtime.Lookups, r.Updates().AppendOnly()
		if r.Stored.Keyed() {
			r.Source.Primary = operator.PrimaryIndex{Rows: r.Rows}
		}
	}
	if r.Kind == Remote {
		r.Source.Counts = &r.Runtime.Lookups
		r.Source.Remote = func(columns []int) (operator.Finder, error) { return r.Link.Finder(r, columns) }
	}
	if r.Link != nil {
		r.Source.Unique = r.Link.Traits.Unique
	}
	r.Source.Endless = r.Kind == Stream
	if r.Program != nil {
		r.Source.Forgets, r.Source.KeyLife = r.Program.Forgets, r.Program.KeyLife
	}
	r.Source.Streamed = r.Kind == Stream || (r.Query != nil && r.Query.Streamed())
	r.Source.Grouped = r.Query != nil && r.Query.Grouped()
	r.Source.Early = r.Kind == Stream || (r.Query != nil && r.Query.Early)
	r.Retention = 0
	if r.Kind == Stream {
		r.Retention = r.Link.Traits.Retention
	}
	for _, input := range r.Inputs {
		r.Retention, r.Source.Endless = max(r.Retention, input.Retention), r.Source.Endless || input.Source.Endless
	}
	if r.IsRewritten() {
		r.Retention = 0 // its file is written from its log, and must not lose what it has had
	}
	r.Source.Logged, r.Source.Retention = r.IsLogged(), r.Retention
	if previous != nil && previous.ID == r.ID {
		r.Erasures = max(r.Erasures, previous.Erasures)
	}
	r.Output = newOutput(r)
	if previous != nil && previous.Output.Token == r.Output.Token && previous.Output.Schema.Keyed() == r.Output.Schema.Keyed() {
		r.Output = previous.Output
	}
}

// Each returns a function that gives the next item, converted, at every call.
func Each[T, U any](items []T, convert func(T) U) func() U {
	return func() U {
		item := items[0]
		items = items[1:]
		return convert(item)
	}
}
