package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

const (
	nanosPerSecond = 1_000_000_000
	secondsPerDay  = 86_400
	microsPerDay   = secondsPerDay * 1_000_000

	// The days of 0000-01-01 and 9999-12-31.
	firstDay, lastDay = -719_528, 2_932_896

	// shortestFraction, as a count of digits, drops a fraction's trailing zeros.
	shortestFraction = -1
)

var powersOfTen = [...]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// AppendText appends what Flink's CAST(v AS STRING) gives, and NULL for a NULL.
func AppendText(dst []byte, t *row.Type, v row.Value) []byte {
	if v.IsNull() {
		return append(dst, "NULL"...)
	}
	switch t.Kind {
	case row.KindChar, row.KindVarchar:
		return append(dst, v.Text()...)
	case row.KindBinary, row.KindVarbinary:
		for _, r := range v.Text() {
			dst = utf8.AppendRune(dst, r)
		}
		return dst
	case row.KindBoolean:
		if v.Bool() {
			return append(dst, "TRUE"...)
		}
		return append(dst, "FALSE"...)
	case row.KindFloat, row.KindDouble:
		return appendFloat(dst, v.Float(), t.Kind)
	case row.KindDecimal:
		return appendDecimal(dst, v, t.Scale)
	case row.KindDate:
		return appendDate(dst, v.Int())
	case row.KindTime:
		return appendClock(dst, v.Int(), t.Precision)
	case row.KindTimestamp, row.KindTimestampLTZ:
		return appendTimestamp(dst, v, ' ', t.Precision)
	case row.KindIntervalMonths, row.KindIntervalMillis:
		return appendInterval(dst, t.Kind, v.Int())
	case row.KindArray:
		return append(appendParts(append(dst, '['), t, v.Bytes(), AppendText), ']')
	case row.KindRow:
		return append(appendParts(append(dst, '('), t, v.Bytes(), AppendText), ')')
	case row.KindMap, row.KindMultiset:
		return append(appendParts(append(dst, '{'), t, v.Bytes(), AppendText), '}')
	default:
		return appendInt(dst, v.Int())
	}
}

func appendParts(dst []byte, t *row.Type, list []byte, appendPart func([]byte, *row.Type, row.Value) []byte) []byte {
	paired := t.Kind == row.KindMap || t.Kind == row.KindMultiset
	for i := 0; len(list) > 0; i++ {
		if paired && i%2 == 1 {
			dst = append(dst, '=')
		} else if i > 0 {
			dst = append(dst, ", "...)
		}
		part, size := row.DecodeValue(list)
		dst, list = appendPart(dst, t.Part(i), part), list[size:]
	}
	return dst
}

func appendInterval(dst []byte, kind row.Kind, n int64) []byte {
	const millisPerDay = secondsPerDay * 1000
	sign, size := '+', uint64(n)
	if n < 0 {
		sign, size = '-', -size
	}
	if kind == row.KindIntervalMonths {
		return fmt.Appendf(dst, "%c%d-%02d", sign, size/12, size%12)
	}
	return appendClock(fmt.Appendf(dst, "%c%d ", sign, size/millisPerDay), int64(size%millisPerDay)*1e6, 3)
}

// eightDigits spreads n, below 1e8, over a word: a digit per byte, the first in the lowest.
func eightDigits(n uint64) uint64 {
	fours := n/10_000 | n%10_000<<32
	hundreds := fours * 10_486 >> 20 & 0x0000007F0000007F
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000F000F000F000F
	return tens | (twos-10*tens)<<8
}

// appendDigits appends the last count, at most 8, of the digits that eightDigits made.
func appendDigits(dst []byte, digits uint64, count int) []byte {
	at := len(dst)
	dst = slices.Grow(dst, 8)
	binary.LittleEndian.PutUint64(dst[at:at+8], (digits|lowBits*'0')>>(uint(64-8*count)&63))
	return dst[:at+count]
}

// appendPadded appends n, which has no more than width digits, with zeros before it.
func appendPadded(dst []byte, n uint64, width int) []byte {
	if width > 8 {
		return appendDigits(appendPadded(dst, n/1e8, width-8), eightDigits(n%1e8), 8)
	}
	return appendDigits(dst, eightDigits(n), width)
}

func appendUint(dst []byte, n uint64) []byte {
	if n >= 1e8 {
		return appendDigits(appendUint(dst, n/1e8), eightDigits(n%1e8), 8)
	}
	digits := eightDigits(n)
	return appendDigits(dst, digits, 8-bits.TrailingZeros64(digits|1<<56)/8)
}

func appendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return appendUint(append(dst, '-'), -uint64(n))
	}
	return appendUint(dst, uint64(n))
}

func appendDecimal(dst []byte, v row.Value, scale int) []byte {
	if !v.IsNumber() || scale >= len(powersOfTen) {
		return appendWideDecimal(dst, v, scale)
	}
	if scale == 0 {
		return appendInt(dst, v.Int())
	}
	n := uint64(v.Int())
	if v.Int() < 0 {
		dst, n = append(dst, '-'), -n
	}
	unit := powersOfTen[scale]
	return appendPadded(append(appendUint(dst, n/unit), '.'), n%unit, scale)
}

func appendWideDecimal(dst []byte, v row.Value, scale int) []byte {
	n := v.BigInt(new(big.Int))
	if n.Sign() < 0 {
		dst = append(dst, '-')
	}
	start := len(dst)
	dst = n.Abs(n).Append(dst, 10)
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	if scale == 0 {
		return dst
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

// appendFloat writes as Java does: always with a point, and with an exponent outside 0.001 to 10,000,000.
func appendFloat(dst []byte, f float64, kind row.Kind) []byte {
	size, start := 64, len(dst)
	if kind == row.KindFloat {
		size = 32
	}
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs < 1e7 && abs == math.Trunc(abs):
		if math.Signbit(f) {
			dst = append(dst, '-')
		}
		return append(appendUint(dst, uint64(abs)), ".0"...)
	case abs >= 1e-3 && abs < 1e7:
		return strconv.AppendFloat(dst, f, 'f', -1, size)
	}
	dst = strconv.AppendFloat(dst, f, 'E', -1, size)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = strconv.AppendFloat(dst[:start], f, 'E', 1, size)
	}
	mark := start + bytes.IndexByte(dst[start:], 'E') + 1
	exponent, _ := strconv.Atoi(string(dst[mark:]))
	return appendInt(dst[:mark], int64(exponent))
}

func appendDate(dst []byte, days int64) []byte {
	t := time.Unix(days*secondsPerDay, 0).UTC()
	if days < firstDay || days > lastDay {
		return t.AppendFormat(dst, time.DateOnly)
	}
	year, month, day := t.Date()
	d := eightDigits(uint64(year*10_000+int(month)*100+day)) | lowBits*'0'
	return append(dst, byte(d), byte(d>>8), byte(d>>16), byte(d>>24), '-', byte(d>>32), byte(d>>40), '-',
		byte(d>>48), byte(d>>56))
}

func appendClock(dst []byte, nanosOfDay int64, digits int) []byte {
	seconds, fraction := uint64(nanosOfDay)/nanosPerSecond, uint64(nanosOfDay)%nanosPerSecond
	d := eightDigits(seconds/3600*10_000+seconds/60%60*100+seconds%60) | lowBits*'0'
	dst = append(dst, byte(d>>16), byte(d>>24), ':', byte(d>>32), byte(d>>40), ':', byte(d>>48), byte(d>>56))
	if digits == shortestFraction {
		for digits = 9; digits > 0 && fraction%10 == 0; digits-- {
			fraction /= 10
		}
	} else {
		fraction /= powersOfTen[9-digits]
	}
	if digits == 0 {
		return dst
	}
	return appendPadded(append(dst, '.'), fraction, digits)
}

func appendTimestamp(dst []byte, v row.Value, separator byte, digits int) []byte {
	days, micros := v.Int()/microsPerDay, v.Int()%microsPerDay
	if micros < 0 {
		days, micros = days-1, micros+microsPerDay
	}
	return appendClock(append(appendDate(dst, days), separator), micros*1000+int64(v.Nanos()), digits)
}
