package operator

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Key computes the key on which a row is joined.
type Key []keyPart

type keyPart struct {
	column  int
	compute expr.Func  // nil where the part is just that column
	source  *expr.Expr // of compute
}

// NewKey compiles the parts of a key.
func NewKey(parts []*expr.Expr) Key {
	key := make(Key, len(parts))
	for i, e := range parts {
		if column, bare := e.AsColumn(); bare {
			key[i].column = column
		} else {
			key[i].compute, key[i].source = e.Compile(), e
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

// appendKey encodes a row's place in the order, as bytes that compare as Compare does. No key starts with another.
func (o Order) appendKey(dst []byte, values []row.Value) []byte {
	for i := range o {
		key, v := &o[i], values[o[i].Column]
		if v.IsNull() {
			dst = append(dst, 2*byte(row.Bool(key.NullsLast).Int()))
			continue
		}
		dst = append(dst, 1)
		start := len(dst)
		for dst = appendSortable(dst, &key.Type, v); key.Descending && start < len(dst); start++ {
			dst[start] = ^dst[start]
		}
	}
	return dst
}

const signBit = 1 << 63

func appendSortable(dst []byte, t *row.Type, v row.Value) []byte {
	switch {
	case t.Kind.IsFloating():
		bits := math.Float64bits(v.Float() + 0) // -0 becomes 0
		if bits&signBit != 0 && !math.IsNaN(v.Float()) {
			return binary.BigEndian.AppendUint64(dst, ^bits)
		}
		return binary.BigEndian.AppendUint64(dst, bits|signBit)
	case t.Kind == row.KindDecimal:
		return appendSortableDecimal(dst, v)
	case t.Kind.IsTimestamp():
		return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(dst, uint64(v.Int())^signBit), uint16(v.Nanos()))
	case v.IsNumber():
		return binary.BigEndian.AppendUint64(dst, uint64(v.Int())^signBit)
	case t.Kind.IsNested():
		for i, part := range v.List(nil) {
			if part.IsNull() {
				dst = append(dst, 1)
			} else {
				dst = appendSortable(append(dst, 2), t.Part(i), part)
			}
		}
		return append(dst, 0)
	}
	for _, b := range v.Bytes() {
		dst = append(dst, b)
		if b == 0 {
			dst = append(dst, 0xFF)
		}
	}
	return append(dst, 0, 0)
}

// appendSortableDecimal writes 128 bits, which hold 38 digits.
func appendSortableDecimal(dst []byte, v row.Value) []byte {
	if v.IsNumber() {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v.Int()>>63)^signBit), uint64(v.Int()))
	}
	shifted := new(big.Int).Lsh(big.NewInt(1), 127)
	return append(dst, shifted.Add(shifted, v.BigInt(new(big.Int))).FillBytes(make([]byte, 16))...)
}
