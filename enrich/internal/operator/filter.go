package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Filter passes on the rows for which its condition is true, with their weights.
type Filter struct {
	In        Shape
	Condition expr.Func
}

// Transform implements Step.
func (f *Filter) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(in.Width)
	for i, weight := range in.Weights {
		if values := in.Row(i); f.In.holds(env, f.Condition, values, weight) {
			out.Append(values, weight)
			flushIfFull(out, emit)
		}
	}
	env.finish(out, emit)
}
