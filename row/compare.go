package row

import (
	"cmp"
	"math"
	"math/big"
	"strings"
)

// Compare orders two values of type t: NULL first, text by code point, NaN
// above every number, and lists part by part.
func Compare(t *Type, a, b Value) int {
	switch {
	case a.IsNull() || b.IsNull():
		return cmp.Compare(Bool(b.IsNull()).n, Bool(a.IsNull()).n)
	case t.Kind.IsFloating():
		x, y := a.Float(), b.Float()
		if math.IsNaN(x) || math.IsNaN(y) {
			return cmp.Compare(y, x) // cmp puts NaN lowest
		}
		return cmp.Compare(x, y)
	case a.IsNumber() && b.IsNumber():
		return cmp.Or(cmp.Compare(a.n, b.n), cmp.Compare(a.mark(), b.mark()))
	case t.Kind == KindDecimal:
		return a.BigInt(new(big.Int)).Cmp(b.BigInt(new(big.Int)))
	case t.Kind.IsNested():
		return compareLists(t, a.Bytes(), b.Bytes())
	default:
		return strings.Compare(a.Text(), b.Text())
	}
}

func compareLists(t *Type, a, b []byte) int {
	for i := 0; len(a) > 0 && len(b) > 0; i++ {
		x, xSize := DecodeValue(a)
		y, ySize := DecodeValue(b)
		if order := Compare(t.Part(i), x, y); order != 0 {
			return order
		}
		a, b = a[xSize:], b[ySize:]
	}
	return cmp.Compare(len(a), len(b))
}

// Part returns the type of part i of a nested value's List.
func (t *Type) Part(i int) *Type {
	switch {
	case t.Kind == KindRow:
		return &t.Fields[i].Type
	case t.Kind == KindMap && i%2 == 0:
		return t.Key
	case t.Kind == KindMultiset && i%2 == 1:
		return &BigIntType
	default:
		return t.Elem
	}
}
