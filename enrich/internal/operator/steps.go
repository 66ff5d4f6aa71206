package operator

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Pipe runs a Step over its input. The step must give equal rows the same output at any time,
// unless the input is append-only; otherwise it belongs in a Memo.
type Pipe struct {
	Input Operator
	Step  Step
}

// Apply implements Operator.
func (p *Pipe) Apply(tx *ApplyContext, emit Emit) {
	p.Input.Apply(tx, func(in *row.Batch) {
		tx.Poll()
		p.Step.Transform(&tx.Env, in, emit)
	})
}

// Rows implements Lister.
func (p *Pipe) Rows(rd *ReadContext, emit Emit) {
	p.Input.(Lister).Rows(rd, func(in *row.Batch) { p.Step.Transform(&rd.Env, in, emit) })
}

// prepareDirect leaves a projection that only copies to the join below it.
func (p *Pipe) prepareDirect() {
	join, overJoin := p.Input.(*Join)
	if project, projects := p.Step.(*Project); overJoin && projects && project.Outputs.onlyCopies() {
		join.prepareSplicer(project.Outputs.copied)
	}
}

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
