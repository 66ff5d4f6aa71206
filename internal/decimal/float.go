package decimal

import (
	"math"
	"math/big"
	"strconv"

	"github.com/joinery/joinery/row"
)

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
	exponent := 0
	for _, digit := range text[at+2:] {
		exponent = exponent*10 + int(digit-'0')
	}
	if text[at+1] == '-' {
		exponent = -exponent
	}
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
