package operator

import (
	"slices"

	"github.com/joinery/joinery/row"
)

// SkipUnchanged drops a row and the next where they cancel, as when a group changes in a column that is not used.
// That spares a join above it from revising every row that the group matches.
type SkipUnchanged struct{}

// Transform implements Step.
func (SkipUnchanged) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(in.Width)
	for i := 0; i < in.Len(); i++ {
		if i+1 < in.Len() && in.Weights[i] == -in.Weights[i+1] && slices.EqualFunc(in.Row(i), in.Row(i+1), row.Value.Same) {
			i++
		} else {
			out.Append(in.Row(i), in.Weights[i])
		}
	}
	env.finish(out, emit)
}
