package operator

import "github.com/joinery/joinery/row"

// Repeat multiplies each row's weight by its last column, which must be positive and is dropped.
type Repeat struct{}

// Transform implements Step.
func (Repeat) Transform(tx *Tx, in *row.Batch, emit Emit) {
	out := tx.Batch(in.Width - 1)
	for i, weight := range in.Weights {
		values := in.Row(i)
		out.Append(values[:out.Width], weight*values[out.Width].Int())
	}
	flush(out, emit)
	tx.Release(out)
}
