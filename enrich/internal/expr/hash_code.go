package expr

import (
	"encoding/binary"
	"math"
	"math/big"
	"unicode/utf16"

	"github.com/joinery/joinery/row"
)

func hashCode(k *call) (*Expr, error) {
	var hash func(row.Value) int32
	switch t := k.typeOf(0); {
	case t.Kind.IsText() || t.Kind == row.KindNull:
		hash = hashText
	case t.Kind == row.KindBoolean:
		hash = func(v row.Value) int32 { return 1237 - 6*int32(v.Int()) }
	case t.Kind == row.KindBigInt:
		hash = func(v row.Value) int32 { return hashLong(v.Int()) }
	case t.Kind.IsInteger() || t.Kind == row.KindDate:
		hash = func(v row.Value) int32 { return int32(v.Int()) }
	case t.Kind == row.KindTime:
		hash = func(v row.Value) int32 { return int32(v.Int() / 1e6) }
	case t.Kind == row.KindFloat:
		hash = func(v row.Value) int32 { return int32(math.Float32bits(float32(v.Float()))) }
	case t.Kind == row.KindDouble:
		hash = func(v row.Value) int32 { return hashLong(int64(math.Float64bits(v.Float()))) }
	case t.Kind == row.KindDecimal:
		hash = func(v row.Value) int32 { return 31*hashBig(v.BigInt(new(big.Int))) + int32(t.Scale) }
	case t.Kind.IsTimestamp():
		hash = func(v row.Value) int32 { return 31*hashLong(v.Time().UnixMilli()) + int32(v.Time().Nanosecond()%1e6) }
	default:
		return nil, k.mismatch()
	}
	return k.unary(row.IntType, safe, func(_ *Context, v row.Value) row.Value { return row.Int(int64(hash(v))) }), nil
}

func hashText(v row.Value) (hash int32) {
	var units [2]uint16
	for _, r := range v.Text() {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	return max(hash, -hash)
}

func hashLong(n int64) int32 { return int32(n ^ n>>32) }

func hashBig(n *big.Int) (hash int32) {
	magnitude := n.FillBytes(make([]byte, (n.BitLen()+31)/32*4))
	for ; len(magnitude) > 0; magnitude = magnitude[4:] {
		hash = 31*hash + int32(binary.BigEndian.Uint32(magnitude))
	}
	return hash * int32(n.Sign())
}
