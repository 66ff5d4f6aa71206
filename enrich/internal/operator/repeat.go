package operator

import "github.com/joinery/joinery/row"

// Repeat multiplies each row's weight by its last column, which must be positive and is dropped.
type Repeat struct{}

// Transform implements Step.
func (Repeat) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(in.Width - 1)
	for i, weight := range in.Weights {
		values := in.Row(i)
		out.Append(values[:out.Width], weight*values[out.Width].Int())
	}
	env.finish(out, emit)
}
