package operator

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Bounds gives each row of one side of a join a span, such that two rows can match only if their spans overlap.
// Under x BETWEEN lo AND hi, one side's spans are from x to x, and the other's from lo to hi.
//
// A Low is only ever compared with another Low or with the other side's High, so a side's two may differ in type.
type Bounds struct{ Low, High Bound }

// A Bound is one operand of a comparison between the two sides. The zero Bound is infinite.
type Bound struct {
	Value     expr.Func
	Kind      row.Kind
	Collation *row.Collation
	// Strict is set for < and >.
	Strict bool
	// Waived, if set, is true for the rows that need not meet the comparison, as in hi IS NULL OR x < hi.
	Waived expr.Func
}

// A span is a row's bounds, as bytes that compare as the values do.
type span struct {
	low, high []byte
	// Each limit is 1 if the span includes that bound and otherwise 0, so that a comparison's result must be less.
	lowLimit, highLimit int
}

// startsBy reports whether the span starts no later than another ends.
func (s *span) startsBy(high []byte) bool { return compareBounds(s.low, high) < s.lowLimit }

func (s *span) overlaps(low, high []byte) bool {
	return compareBounds(low, s.high) < s.highLimit && s.startsBy(high)
}

// These lie beyond the bytes of every value. A NULL meets only an infinite bound, so it lies just inside the opposite one.
var (
	belowAll = []byte{}
	nullHigh = []byte{0}
	nullLow  = bytes.Repeat([]byte{0xFF}, 9)
	aboveAll = bytes.Repeat([]byte{0xFF}, 10)
)

// fill sets a span to that of a row.
func (b *Bounds) fill(c *expr.Context, s *span, values []row.Value) {
	s.low, s.lowLimit = b.Low.append(c, s.low[:0], values, belowAll, nullLow), b.Low.limit()
	s.high, s.highLimit = b.High.append(c, s.high[:0], values, aboveAll, nullHigh), b.High.limit()
}

func (b *Bound) limit() int {
	if b.Strict && b.Collation == nil { // under a collation, unequal texts can have equal bytes
		return 0
	}
	return 1
}

// append takes a bound that fails for infinite, which leaves it to the join's condition whether that is a failure.
func (b *Bound) append(c *expr.Context, dst []byte, values []row.Value, infinite, null []byte) []byte {
	var v row.Value
	isInfinite := b.Value == nil || (b.Waived != nil && b.Waived(c, values).Bool())
	if !isInfinite {
		v = b.Value(c, values)
	}
	switch {
	case isInfinite || c.Err != nil:
		c.Err = nil
		return append(dst, infinite...)
	case v.IsNull() || (b.Kind.IsFloating() && math.IsNaN(v.Float())):
		return append(dst, null...)
	case b.Kind.IsText() || b.Kind.IsBinary():
		return b.Collation.AppendOrder(append(dst, 1), v.Text())
	case b.Kind.IsFloating() || b.Kind.IsTimestamp():
		return appendSortable(dst, &row.Type{Kind: b.Kind}, v)
	}
	return appendSortableNumber(dst, v)
}

// wideBytes holds a decimal that has been rescaled for a comparison, and so has up to twice 38 digits.
const wideBytes = 40

// appendSortableNumber gives an integer and a decimal of the same value the same bytes. They are the nearest value
// of 64 bits and, if that is the least or the greatest, the value in full.
func appendSortableNumber(dst []byte, v row.Value) []byte {
	if n := v.Int(); v.IsNumber() && n != math.MinInt64 && n != math.MaxInt64 {
		return binary.BigEndian.AppendUint64(dst, uint64(n)^signBit)
	}
	wide, nearest := v.BigInt(new(big.Int)), uint64(0)
	if wide.Sign() > 0 {
		nearest = math.MaxUint64
	}
	offset := new(big.Int).Lsh(big.NewInt(1), 8*wideBytes-1)
	return append(binary.BigEndian.AppendUint64(dst, nearest), offset.Add(offset, wide).FillBytes(make([]byte, wideBytes))...)
}

// Overlap is the condition, on a joined row, that the spans of its two sides overlap.
func Overlap(sides [2]*Bounds, leftWidth int) func(c *expr.Context, pair []row.Value) bool {
	return func(c *expr.Context, pair []row.Value) bool {
		var left, right span
		sides[0].fill(c, &left, pair[:leftWidth])
		sides[1].fill(c, &right, pair[leftWidth:])
		return left.overlaps(right.low, right.high)
	}
}
