package codec

import (
	"bytes"
	"strconv"

	"github.com/joinery/joinery/row"
)

// leastPlainExponent is the smallest power of ten that Java writes out in full.
const leastPlainExponent = -6

// AppendScientific writes a decimal as Java's stripTrailingZeros().toString() does.
func AppendScientific(dst []byte, t *row.Type, v row.Value) []byte {
	start := len(dst)
	dst = AppendText(dst, t, v)
	if dst[start] == '-' {
		start++
	}
	var buffer [row.MaxDecimalPrecision + 1]byte
	whole, fraction, _ := bytes.Cut(dst[start:], []byte{'.'})
	digits := bytes.TrimLeft(append(append(buffer[:0], whole...), fraction...), "0")
	exponent := len(digits) - len(fraction) - 1
	digits = bytes.TrimRight(digits, "0")
	switch {
	case len(digits) == 0:
		return append(dst[:start], '0')
	case exponent == len(digits)-1:
		return dst[:start+len(whole)]
	case exponent >= leastPlainExponent && exponent < len(digits):
		return bytes.TrimRight(dst, "0")
	}
	dst = append(dst[:start], digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'E')
	if exponent > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}
