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
func (k Key) append(tx *Tx, dst []byte, values []row.Value) ([]byte, bool) {
	matchable := true
	for _, part := range k {
		var v row.Value
		if part.compute == nil {
			v = values[part.column]
		} else {
			v = part.compute(&tx.Context, values)
		}
		dst, matchable = row.AppendValue(dst, v), matchable && !v.IsNull()
	}
	return dst, matchable
}
