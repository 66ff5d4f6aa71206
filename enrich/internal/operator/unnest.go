package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Unnest joins each row to the elements of a collection that is computed from it.
//
// Delta rule: a row of weight w gives weight w for each element, or one row padded with NULLs if it is
// an outer join with none. State: none.
type Unnest struct {
	In Shape
	// Carried copies the input's columns that are passed on.
	Carried    Outputs
	Collection expr.Func
	Kind       row.Kind
	// Fields says that an element is a ROW, which gives a column for each field.
	Fields bool
	// Numbered adds a last column that counts the elements from 1.
	Numbered bool
	// Condition is what a joined row must meet.
	Condition expr.Func
	Out       Shape
	Outer     bool
}

// Transform implements Step.
func (u *Unnest) Transform(env *Env, in *row.Batch, emit Emit) {
	out, scratch := env.Batch(u.Out.Width), env.Batch(u.Out.Width)
	joined := scratch.Add(1)
	for i, weight := range in.Weights {
		collection := u.Collection(&env.Context, in.Row(i))
		if env.Err != nil {
			u.In.fail(env, in.Row(i), weight)
			continue
		}
		u.Carried.copy(joined, in.Row(i))
		if !u.join(env, joined, collection.Bytes(), weight, out, emit) && u.Outer {
			clear(joined[u.Carried.width:])
			out.Append(joined, weight)
			flushIfFull(out, emit)
		}
	}
	env.finish(out, emit)
	env.Release(scratch)
}

// join emits a row with each of the encoded elements, and reports whether there was a match.
func (u *Unnest) join(env *Env, joined []row.Value, elements []byte, weight int64, out *row.Batch, emit Emit) (matched bool) {
	added := joined[u.Carried.width:]
	next := func() row.Value {
		v, size := row.DecodeValue(elements)
		elements = elements[size:]
		return v
	}
	for number := int64(1); len(elements) > 0; {
		element, copies := next(), int64(1)
		if u.Kind == row.KindMultiset {
			copies = next().Int()
		}
		switch {
		case u.Kind == row.KindMap:
			added[0], added[1] = element, next()
		case u.Fields && element.IsNull(): // as in Flink, it gives no row
			number, copies = number+copies, 0
		case u.Fields:
			row.DecodeRow(added, element.Bytes())
		default:
			added[0] = element
		}
		for copies > 0 {
			env.Visit(1)
			alike := copies
			if u.Numbered {
				added[len(added)-1], alike = row.Int(number), 1
			}
			if u.Out.holds(env, u.Condition, joined, weight*alike) {
				matched = true
				out.Append(joined, weight*alike)
				flushIfFull(out, emit)
			}
			number, copies = number+alike, copies-alike
		}
	}
	return matched
}
