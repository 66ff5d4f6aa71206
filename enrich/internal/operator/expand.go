package operator

import "github.com/joinery/joinery/row"

// Expand gives each row once for each grouping set, with its weight, and the number of the set in a last column.
type Expand struct {
	// Absent lists, for each set, the columns that are NULL in it.
	Absent [][]int
}

// Transform implements Step.
func (e *Expand) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(in.Width + 1)
	for i, weight := range in.Weights {
		for set, absent := range e.Absent {
			values := out.Add(weight)
			copy(values, in.Row(i))
			for _, column := range absent {
				values[column] = row.Null
			}
			values[in.Width] = row.Int(int64(set))
			flushIfFull(out, emit)
		}
	}
	env.finish(out, emit)
}
