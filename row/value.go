package row

import (
	"cmp"
	"math"
	"math/big"
	"strings"
	"time"
	"unsafe"
)

// Value is one SQL value; the zero Value is NULL. It does not know its Type,
// which says which accessor applies (see Kind).
//
// A Value is two words, so that batches of them copy fast: a number, or a
// pointer and a length. Text, bytes and lists alias the memory they were made
// from, which must not change while the Value is in use.
type Value struct {
	_   [0]func() // == would compare addresses; use Same
	ptr *byte
	n   int64
}

// A number points into numberMarks. The offset carries the nanoseconds that a
// timestamp has beyond its microseconds, and is 0 for every other number.
var (
	numberMarks [1000]byte
	emptyMark   byte
)

// Null is the NULL of every type.
var Null Value

// Int makes an integer, or any other value whose form is Int.
func Int(n int64) Value { return Value{ptr: &numberMarks[0], n: n} }

// Bool makes a BOOLEAN.
func Bool(b bool) Value {
	if b {
		return Int(1)
	}
	return Int(0)
}

// Float makes a FLOAT or DOUBLE. All NaNs become one, so that equal rows have equal bytes.
func Float(f float64) Value {
	if f != f {
		f = math.NaN()
	}
	return Int(int64(math.Float64bits(f)))
}

// String makes text, which must be valid UTF-8.
func String(s string) Value {
	if len(s) == 0 {
		return Value{ptr: &emptyMark}
	}
	return Value{ptr: unsafe.StringData(s), n: int64(len(s))}
}

// Bytes makes bytes or text that alias b. A nil b is empty, not NULL.
func Bytes(b []byte) Value {
	if len(b) == 0 {
		return Value{ptr: &emptyMark}
	}
	return Value{ptr: unsafe.SliceData(b), n: int64(len(b))}
}

// Micros makes a timestamp from microseconds since the epoch and 0 to 999 further nanoseconds.
func Micros(micros int64, nanos int) Value { return Value{ptr: &numberMarks[nanos], n: micros} }

// Time makes a timestamp.
func Time(t time.Time) Value { return Micros(t.UnixMicro(), t.Nanosecond()%1000) }

// BigInt makes a decimal from its unscaled number.
func BigInt(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	return Bytes(appendBigInt(nil, n))
}

// appendBigInt fills an empty slice with a sign byte and the magnitude.
func appendBigInt(b []byte, n *big.Int) []byte {
	b = append(b, make([]byte, 1+(n.BitLen()+7)/8)...)
	if n.Sign() < 0 {
		b[0] = 1
	}
	n.FillBytes(b[1:])
	return b
}

// List makes an array, map, multiset or row from its parts.
func List(parts ...Value) Value { return Bytes(AppendValues(nil, parts)) }

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.ptr == nil }

// IsNumber reports whether v is held as a number: for a decimal, whether Int applies.
func (v Value) IsNumber() bool { return v.mark() < uintptr(len(numberMarks)) }

func (v Value) mark() uintptr {
	return uintptr(unsafe.Pointer(v.ptr)) - uintptr(unsafe.Pointer(&numberMarks))
}

// Int returns an integer, or a timestamp's microseconds. It is 0 for NULL.
func (v Value) Int() int64 { return v.n }

// Bool returns a BOOLEAN. It is false for NULL.
func (v Value) Bool() bool { return v.n != 0 }

// Float returns a FLOAT or DOUBLE.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.n)) }

// Text returns text without copying it. It is empty for NULL.
func (v Value) Text() string {
	if v.IsNumber() {
		return ""
	}
	return unsafe.String(v.ptr, v.n)
}

// Bytes returns bytes, text or an encoded list without copying. The caller must not change them.
func (v Value) Bytes() []byte {
	if v.IsNumber() {
		return nil
	}
	return unsafe.Slice(v.ptr, v.n)
}

// Nanos returns the 0 to 999 nanoseconds that a timestamp has beyond its microseconds.
func (v Value) Nanos() int { return int(v.mark()) }

// Time returns a timestamp, in UTC.
func (v Value) Time() time.Time { return time.UnixMicro(v.n).Add(time.Duration(v.Nanos())).UTC() }

// BigInt sets into to a decimal's unscaled number and returns it.
func (v Value) BigInt(into *big.Int) *big.Int {
	if v.IsNumber() {
		return into.SetInt64(v.n)
	}
	b := v.Bytes()
	into.SetBytes(b[1:])
	if b[0] == 1 {
		into.Neg(into)
	}
	return into
}

// List appends the parts of an array, map, multiset or row to dst.
func (v Value) List(dst []Value) []Value {
	for rest := v.Bytes(); len(rest) > 0; {
		part, size := DecodeValue(rest)
		dst, rest = append(dst, part), rest[size:]
	}
	return dst
}

// Same reports whether two values of one type are identical. NULL is the same as NULL.
func (v Value) Same(w Value) bool {
	if v.n != w.n {
		return false
	}
	if v.ptr == w.ptr {
		return true
	}
	return !v.IsNull() && !w.IsNull() && !v.IsNumber() && !w.IsNumber() && v.Text() == w.Text()
}

// Clone returns v in memory of its own.
func (v Value) Clone() Value {
	if v.IsNull() || v.IsNumber() {
		return v
	}
	return Bytes(append([]byte(nil), v.Bytes()...))
}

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
