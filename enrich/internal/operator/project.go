package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Project computes an output row from each input row, with the same weight.
type Project struct {
	In      Shape
	Outputs Outputs
}

// Outputs computes columns from a row, copying those that need no computing.
type Outputs struct {
	width    int
	reach    int // how many input columns cover those that are copied
	copied   []copiedColumn
	computed []computedColumn
}

type copiedColumn struct{ from, to int }

type computedColumn struct {
	compute expr.Func
	to      int
}

// NewOutputs compiles one expression for each column.
func NewOutputs(exprs []*expr.Expr) Outputs {
	o := Outputs{width: len(exprs)}
	for to, e := range exprs {
		if from, ok := e.AsColumn(); ok {
			o.copied, o.reach = append(o.copied, copiedColumn{from, to}), max(o.reach, from+1)
		} else {
			o.computed = append(o.computed, computedColumn{e.Compile(), to})
		}
	}
	return o
}

// Fill sets out from in. A failure is left in c.Err.
func (o *Outputs) Fill(c *expr.Context, out, in []row.Value) {
	o.copy(out, in)
	for _, column := range o.computed {
		out[column.to] = column.compute(c, in)
	}
}

func (o *Outputs) copy(out, in []row.Value) {
	for _, column := range o.copied {
		out[column.to] = in[column.from]
	}
}

// Transform implements Step.
func (p *Project) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(p.Outputs.width)
	defer env.Release(out)
	if len(p.Outputs.computed) == 0 && in.Len() <= 2*BatchRows {
		for i := range len(out.AddAll(in.Weights)) / max(out.Width, 1) {
			p.Outputs.copy(out.Row(i), in.Row(i))
		}
		emit(out)
		return
	}
	for i, weight := range in.Weights {
		p.Outputs.Fill(&env.Context, out.Add(weight), in.Row(i))
		if env.Err != nil {
			p.In.fail(env, in.Row(i), weight)
			out.Truncate(out.Len() - 1)
		}
		flushIfFull(out, emit)
	}
	flush(out, emit)
}
