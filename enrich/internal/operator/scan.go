package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Scan reads a table or view. It has no state.
type Scan struct {
	Relation uint64
	// Versions asks for every row that was posted, rather than for the net changes.
	Versions bool
}

// RowVersions is the rows of one post.
type RowVersions struct {
	Relation uint64
	Rows     *row.Batch
}

// Apply implements Operator.
func (s Scan) Apply(tx *ApplyContext, emit Emit) {
	if tx.Forgetting {
		tx.Inputs.Forgotten(s.Relation, emit)
	} else {
		s.changes(tx, emit)
	}
}

func (s Scan) changes(tx *ApplyContext, emit Emit) {
	if s.Versions && tx.Versions.Relation == s.Relation {
		if tx.Versions.Rows.Len() > 0 {
			emit(tx.Versions.Rows)
		}
	} else {
		tx.Inputs.Changes(s.Relation, emit)
	}
}

// Rows implements Lister.
func (s Scan) Rows(rd *ReadContext, emit Emit) { rd.Inputs.Rows(s.Relation, emit) }

// Values emits written-out rows, once. It has no state.
type Values struct {
	Width int
	Exprs [][]expr.Func
}

var noColumns = NewShape(nil)

// Apply implements Operator.
func (v *Values) Apply(tx *ApplyContext, emit Emit) {
	if !tx.First {
		return
	}
	out := tx.Batch(v.Width)
	for _, exprs := range v.Exprs {
		values := out.Add(1)
		for i, f := range exprs {
			values[i] = f(&tx.Context, nil)
		}
		if tx.Err != nil {
			noColumns.fail(&tx.Env, []row.Value{}, 1)
			out.Truncate(out.Len() - 1)
		}
		flushIfFull(out, emit)
	}
	tx.finish(out, emit)
}
