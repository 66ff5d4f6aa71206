package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Key computes the key on which a row is joined.
type Key []keyPart

type keyPart struct {
	column  int
	compute expr.Func // nil where the part is just that column
}

// NewKey compiles the parts of a key.
func NewKey(parts []*expr.Expr) Key {
	key := make(Key, len(parts))
	for i, e := range parts {
		if column, bare := e.AsColumn(); bare {
			key[i].column = column
		} else {
			key[i].compute = e.Compile()
		}
	}
	return key
}

// append encodes a row's key, and reports whether it can match: whether no part of it is NULL.
func (k Key) append(env *Env, dst []byte, values []row.Value) ([]byte, bool) {
	matchable := true
	for _, part := range k {
		var v row.Value
		if part.compute == nil {
			v = values[part.column]
		} else {
			v = part.compute(&env.Context, values)
		}
		dst, matchable = row.AppendValue(dst, v), matchable && !v.IsNull()
	}
	return dst, matchable
}

// keyRun holds the keys of a run of rows. They are all written before any is read, because reading bytes
// that were just written in pieces stalls the processor.
type keyRun struct {
	bytes []byte
	ends  []int // after a leading 0
}

func (r *keyRun) reset()           { r.bytes, r.ends = r.bytes[:0], append(r.ends[:0], 0) }
func (r *keyRun) len() int         { return len(r.ends) - 1 }
func (r *keyRun) key(i int) []byte { return r.bytes[r.ends[i]:r.ends[i+1]] }

// fill sets the run to the given columns of some rows.
func (r *keyRun) fill(in *row.Batch, start, end int, columns []int) {
	r.reset()
	bytes, ends := r.bytes, r.ends
	for at := start * in.Width; len(ends) <= end-start; at += in.Width {
		for _, c := range columns {
			bytes = row.AppendValues(bytes, in.Values[at+c:at+c+1])
		}
		ends = append(ends, len(bytes))
	}
	r.bytes, r.ends = bytes, ends
}
