package codec

import (
	"bytes"
	"strconv"

	"github.com/joinery/joinery/row"
)

// AppendTuple appends a change as Flink prints a retract stream: (true,Hello,1), or false for a retraction.
func AppendTuple(dst []byte, adds bool, columns []row.Column, values []row.Value) []byte {
	dst = strconv.AppendBool(append(dst, '('), adds)
	for i, v := range values {
		dst = appendPrinted(append(dst, ','), &columns[i].Type, v)
	}
	return append(dst, ')')
}

// AppendPrintedRow appends a row as Flink's print sink does after the change's kind: [Hello, 1].
func AppendPrintedRow(dst []byte, columns []row.Column, values []row.Value) []byte {
	dst = append(dst, '[')
	for i, v := range values {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		dst = appendPrinted(dst, &columns[i].Type, v)
	}
	return append(dst, ']')
}

// appendPrinted spells a value as Java's toString does, which is not always as a CAST would.
func appendPrinted(dst []byte, t *row.Type, v row.Value) []byte {
	switch {
	case v.IsNull():
		return append(dst, "null"...)
	case t.Kind == row.KindBoolean:
		return strconv.AppendBool(dst, v.Bool())
	case t.Kind == row.KindTime:
		return bytes.TrimSuffix(trimThousandths(appendClock(dst, v.Int(), 9)), []byte(":00"))
	case t.Kind == row.KindTimestamp:
		return bytes.TrimSuffix(trimThousandths(appendTimestamp(dst, v, 'T', 9)), []byte(":00"))
	case t.Kind == row.KindTimestampLTZ:
		return append(trimThousandths(appendTimestamp(dst, v, 'T', 9)), 'Z')
	case t.Kind.IsBinary():
		dst = append(dst, '[')
		for i, b := range v.Bytes() {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			dst = appendInt(dst, int64(int8(b)))
		}
		return append(dst, ']')
	case t.Kind == row.KindArray:
		return append(appendParts(append(dst, '['), t, v.Bytes(), appendPrinted), ']')
	case t.Kind == row.KindRow:
		return append(appendParts(append(dst, "+I["...), t, v.Bytes(), appendPrinted), ']')
	case t.Kind.IsNested():
		return append(appendParts(append(dst, '{'), t, v.Bytes(), appendPrinted), '}')
	default:
		return AppendText(dst, t, v)
	}
}

// trimThousandths shortens the nine-digit fraction that ends text to six digits, three or none.
func trimThousandths(text []byte) []byte {
	for range 3 {
		text = bytes.TrimSuffix(text, []byte("000"))
	}
	return bytes.TrimSuffix(text, []byte("."))
}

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
