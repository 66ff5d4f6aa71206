// Package decimal does exact arithmetic on unscaled decimal numbers. The caller
// keeps track of scales and passes no NULL. Nothing is allocated while operands
// and results fit in 64 bits.
package decimal

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"github.com/joinery/joinery/row"
)

// smallDigits is the greatest n for which 10^n is an int64.
const smallDigits = 18

var (
	smallPowers [smallDigits + 1]int64
	bigPowers   [4*row.MaxDecimalPrecision + 1]*big.Int
)

func init() {
	for n := range bigPowers {
		bigPowers[n] = computePower(n)
		if n <= smallDigits {
			smallPowers[n] = bigPowers[n].Int64()
		}
	}
}

func computePower(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// power returns 10^n, which the caller must not change.
func power(n int) *big.Int {
	if n < len(bigPowers) {
		return bigPowers[n]
	}
	return computePower(n)
}

func toBig(v row.Value) *big.Int { return v.BigInt(new(big.Int)) }

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func signed(n uint64, negative bool) row.Value {
	if negative {
		return row.Int(-int64(n))
	}
	return row.Int(int64(n))
}

// Add returns a + b.
func Add(a, b row.Value) row.Value {
	if x, y := a.Int(), b.Int(); a.IsNumber() && b.IsNumber() && (x+y > x) == (y > 0) {
		return row.Int(x + y)
	}
	x := toBig(a)
	return row.BigInt(x.Add(x, toBig(b)))
}

// Sub returns a - b.
func Sub(a, b row.Value) row.Value {
	if x, y := a.Int(), b.Int(); a.IsNumber() && b.IsNumber() && (x-y < x) == (y > 0) {
		return row.Int(x - y)
	}
	x := toBig(a)
	return row.BigInt(x.Sub(x, toBig(b)))
}

// Neg returns -v.
func Neg(v row.Value) row.Value { return Sub(row.Int(0), v) }

// Mul returns a × b, whose scale is the sum of theirs.
func Mul(a, b row.Value) row.Value {
	if x, y := a.Int(), b.Int(); a.IsNumber() && b.IsNumber() {
		if high, low := bits.Mul64(magnitude(x), magnitude(y)); high == 0 && low <= math.MaxInt64 {
			return signed(low, x^y < 0)
		}
	}
	x := toBig(a)
	return row.BigInt(x.Mul(x, toBig(b)))
}

// Div returns a × 10^shift / b, rounded half away from zero. The shift may be negative; b must not be zero.
func Div(a, b row.Value, shift int) row.Value {
	if shift < 0 {
		b, shift = Rescale(b, 0, -shift), 0
	}
	if a.IsNumber() && b.IsNumber() && shift <= smallDigits {
		high, low := bits.Mul64(magnitude(a.Int()), uint64(smallPowers[shift]))
		if divisor := magnitude(b.Int()); high < divisor {
			if quotient, rest := bits.Div64(high, low, divisor); quotient < math.MaxInt64 {
				if rest >= divisor-rest {
					quotient++
				}
				return signed(quotient, a.Int()^b.Int() < 0)
			}
		}
	}
	x, y := toBig(a), toBig(b)
	away := big.NewInt(int64(x.Sign() * y.Sign()))
	_, rest := x.QuoRem(x.Mul(x, power(shift)), y, new(big.Int))
	if rest.Lsh(rest, 1).CmpAbs(y) >= 0 {
		x.Add(x, away)
	}
	return row.BigInt(x)
}

// Mod returns the remainder of a / b, with the sign of a. They have one scale, and b is not zero.
func Mod(a, b row.Value) row.Value {
	if a.IsNumber() && b.IsNumber() {
		return row.Int(a.Int() % b.Int())
	}
	x := toBig(a)
	return row.BigInt(x.Rem(x, toBig(b)))
}

// Rescale moves v from one scale to another, rounding half away from zero.
func Rescale(v row.Value, from, to int) row.Value {
	switch {
	case from == to:
		return v
	case from < to:
		return Mul(v, powerValue(to-from))
	default:
		return Div(v, powerValue(from-to), 0)
	}
}

// Truncate moves v from one scale to another, rounding toward zero.
func Truncate(v row.Value, from, to int) row.Value {
	switch {
	case from <= to:
		return Rescale(v, from, to)
	case v.IsNumber() && from-to <= smallDigits:
		return row.Int(v.Int() / smallPowers[from-to])
	default:
		x := toBig(v)
		return row.BigInt(x.Quo(x, power(from-to)))
	}
}

func powerValue(n int) row.Value {
	if n <= smallDigits {
		return row.Int(smallPowers[n])
	}
	return row.BigInt(power(n))
}

// Fits reports whether v has at most precision digits.
func Fits(v row.Value, precision int) bool {
	if v.IsNumber() {
		return precision > smallDigits || magnitude(v.Int()) < uint64(smallPowers[precision])
	}
	return toBig(v).CmpAbs(power(precision)) < 0
}

// Compare orders two numbers of one scale.
func Compare(a, b row.Value) int {
	if a.IsNumber() && b.IsNumber() {
		return cmp.Compare(a.Int(), b.Int())
	}
	return toBig(a).Cmp(toBig(b))
}

// Sign returns -1, 0 or 1.
func Sign(v row.Value) int { return Compare(v, row.Int(0)) }

// ToFloat returns the float64 nearest to v at the given scale.
func ToFloat(v row.Value, scale int) float64 {
	if scale < 0 {
		v, scale = Rescale(v, scale, 0), 0
	}
	// One division of two exact floats is rounded correctly.
	if v.IsNumber() && magnitude(v.Int()) <= 1<<53 && scale <= smallDigits {
		return float64(v.Int()) / float64(smallPowers[scale])
	}
	f, _ := new(big.Rat).SetFrac(toBig(v), power(scale)).Float64()
	return f
}

// Shortest returns the decimal with the fewest digits that reads back as f. Its
// scale may be negative. It reports false for NaN and the infinities.
func Shortest(f float64) (v row.Value, scale int, ok bool) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return row.Null, 0, false
	}
	var buffer [32]byte
	text := strconv.AppendFloat(buffer[:0], math.Abs(f), 'e', -1, 64)
	var digits uint64
	at := 0
	for scale = -1; text[at] != 'e'; at++ {
		if text[at] != '.' {
			digits, scale = digits*10+uint64(text[at]-'0'), scale+1
		}
	}
	exponent, _ := strconv.Atoi(string(text[at+1:])) // a sign and digits
	return signed(digits, f < 0), scale - exponent, true
}

// FromFloat rounds f as it is printed, so that 2.675 becomes 2.68 although its
// binary value is a little less. It reports false for NaN and the infinities.
func FromFloat(f float64, scale int) (row.Value, bool) {
	v, from, ok := Shortest(f)
	if !ok {
		return row.Null, false
	}
	return Rescale(v, from, scale), true
}
