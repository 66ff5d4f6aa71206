package operator

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Project computes an output row from each input row, with the same weight.
type Project struct {
	In      Shape
	Outputs Outputs
}

// Transform implements Step.
func (p *Project) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(p.Outputs.width)
	defer env.Release(out)
	if p.Outputs.onlyCopies() && in.Len() <= 2*BatchRows {
		for i := range len(out.AddAll(in.Weights)) / max(out.Width, 1) {
			p.Outputs.copy(out.Row(i), in.Row(i))
		}
		emit(out)
		return
	}
	for i, weight := range in.Weights {
		p.add(env, out, in.Row(i), weight)
		flushIfFull(out, emit)
	}
	flush(out, emit)
}

func (p *Project) add(env *Env, out *row.Batch, values []row.Value, weight int64) {
	p.Outputs.Fill(&env.Context, out.Add(weight), values)
	if env.Err != nil {
		p.In.fail(env, values, weight)
		out.Truncate(out.Len() - 1)
	}
}

// FilterProject is a Filter and then a Project, in one pass. The columns that the result lacks are never copied.
type FilterProject struct {
	Filter  *Filter
	Project *Project
}

// Transform implements Step.
func (f *FilterProject) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(f.Project.Outputs.width)
	for i, weight := range in.Weights {
		if values := in.Row(i); f.Filter.In.holds(env, f.Filter.Condition, values, weight) {
			f.Project.add(env, out, values, weight)
			flushIfFull(out, emit)
		}
	}
	env.finish(out, emit)
}

// Outputs computes columns from a row, copying those that need no computing.
type Outputs struct {
	exprs     []*expr.Expr
	width     int
	reach     int // how many input columns cover those that are copied
	copied    []copiedColumn
	unpacked  []unpackedRow
	evaluated []computedColumn
}

type copiedColumn struct{ from, to int }

// An unpackedRow is a ROW column and the fields that are copied from it, in their order there.
type unpackedRow struct {
	column int
	fields []copiedColumn
}

type computedColumn struct {
	compute expr.Func
	to      int
}

// NewOutputs compiles one expression for each column.
func NewOutputs(exprs []*expr.Expr) Outputs {
	o := Outputs{exprs: exprs, width: len(exprs)}
	for to, e := range exprs {
		if from, ok := e.AsColumn(); ok {
			o.copied, o.reach = append(o.copied, copiedColumn{from, to}), max(o.reach, from+1)
		} else if column, field, ok := e.AsField(); ok {
			o.unpack(column, copiedColumn{field, to})
		} else {
			o.evaluated = append(o.evaluated, computedColumn{e.Compile(), to})
		}
	}
	return o
}

func (o *Outputs) unpack(column int, field copiedColumn) {
	i := slices.IndexFunc(o.unpacked, func(u unpackedRow) bool { return u.column == column })
	if i < 0 {
		i, o.unpacked = len(o.unpacked), append(o.unpacked, unpackedRow{column: column})
	}
	u := &o.unpacked[i]
	u.fields = append(u.fields, field)
	slices.SortFunc(u.fields, func(a, b copiedColumn) int { return cmp.Compare(a.from, b.from) })
}

func (o *Outputs) onlyCopies() bool { return len(o.copied) == o.width }

// Fill sets out from in. A failure is left in c.Err.
func (o *Outputs) Fill(c *expr.Context, out, in []row.Value) {
	o.copy(out, in)
	for i := range o.unpacked {
		o.unpacked[i].copy(out, in)
	}
	for _, column := range o.evaluated {
		out[column.to] = column.compute(c, in)
	}
}

func (o *Outputs) copy(out, in []row.Value) {
	for _, column := range o.copied {
		out[column.to] = in[column.from]
	}
}

// copy goes through the ROW once, however many of its fields are wanted.
func (u *unpackedRow) copy(out, in []row.Value) {
	rest, place := in[u.column].Bytes(), 0
	for _, field := range u.fields {
		for ; place < field.from && len(rest) > 0; place++ {
			rest = rest[encodedSize(rest):]
		}
		if len(rest) == 0 {
			out[field.to] = row.Null
		} else {
			out[field.to], _ = row.DecodeValue(rest)
		}
	}
}
