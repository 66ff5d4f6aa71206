// Package codec turns values into text and JSON, and text into values.
package codec

import (
	"encoding/base64"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

// Style says how values are spelled in JSON. The zero Style is that of the HTTP API.
type Style struct {
	// QuoteNumbers writes BIGINT and DECIMAL as strings, which JavaScript reads without loss.
	QuoteNumbers bool
	Timestamps   TimestampStyle
}

// TimestampStyle says whose JSON to write. Flink's two styles drop a fraction's trailing zeros, write intervals
// as numbers and, as Jackson does, escape the characters above U+FFFF.
type TimestampStyle uint8

// The styles.
const (
	HTTP         TimestampStyle = iota // "2024-01-31 08:00:00.120", and TIMESTAMP_LTZ "2024-01-31T08:00:00.120Z"
	FlinkSQL                           // "2024-01-31 08:00:00.12", and TIMESTAMP_LTZ with a Z
	FlinkISO8601                       // "2024-01-31T08:00:00.12", and TIMESTAMP_LTZ with a Z
)

// AppendJSON appends a value of type t as JSON.
func AppendJSON(dst []byte, t *row.Type, v row.Value, s Style) []byte {
	if v.IsNull() {
		return append(dst, "null"...)
	}
	switch t.Kind {
	case row.KindChar, row.KindVarchar:
		return s.appendString(dst, v.Text())
	case row.KindTinyInt, row.KindSmallInt, row.KindInt:
		return appendInt(dst, v.Int())
	case row.KindBigInt, row.KindDecimal:
		if s.QuoteNumbers {
			return append(appendDecimal(append(dst, '"'), v, t.Scale), '"')
		}
		return appendDecimal(dst, v, t.Scale)
	case row.KindBoolean:
		return strconv.AppendBool(dst, v.Bool())
	case row.KindFloat, row.KindDouble:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return append(appendFloat(append(dst, '"'), f, t.Kind), '"')
		}
		return appendFloat(dst, v.Float(), t.Kind)
	case row.KindBinary, row.KindVarbinary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"')
	case row.KindTimestamp, row.KindTimestampLTZ:
		return s.appendTimestamp(dst, t, v)
	case row.KindTime:
		return append(appendClock(append(dst, '"'), v.Int(), s.fractionDigits(t)), '"')
	case row.KindArray, row.KindRow, row.KindMap, row.KindMultiset:
		return s.appendNested(dst, t, v.Bytes())
	case row.KindIntervalMonths, row.KindIntervalMillis:
		if s.Timestamps != HTTP {
			return appendInt(dst, v.Int())
		}
	}
	return append(AppendText(append(dst, '"'), t, v), '"')
}

func (s Style) fractionDigits(t *row.Type) int {
	if s.Timestamps == HTTP {
		return t.Precision
	}
	return shortestFraction
}

func (s Style) appendTimestamp(dst []byte, t *row.Type, v row.Value) []byte {
	zoned, separator := t.Kind == row.KindTimestampLTZ, byte(' ')
	if s.Timestamps == FlinkISO8601 || s.Timestamps == HTTP && zoned {
		separator = 'T'
	}
	dst = appendTimestamp(append(dst, '"'), v, separator, s.fractionDigits(t))
	if zoned {
		dst = append(dst, 'Z')
	}
	return append(dst, '"')
}

func (s Style) appendNested(dst []byte, t *row.Type, list []byte) []byte {
	brackets := "{}"
	if t.Kind == row.KindArray {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	whole := list
	for i := 0; len(list) > 0; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		part, size := row.DecodeValue(list)
		list = list[size:]
		switch t.Kind {
		case row.KindArray:
			dst = AppendJSON(dst, t.Elem, part, s)
		case row.KindRow:
			dst = append(s.appendString(dst, t.Fields[i].Name), ':')
			dst = AppendJSON(dst, &t.Fields[i].Type, part, s)
		default:
			if part.IsNull() {
				dst = append(s.appendNullKey(dst, t.Part(0), whole), ':')
			} else {
				dst = append(s.appendKey(dst, t.Part(0), part), ':')
			}
			part, size = row.DecodeValue(list)
			list = list[size:]
			// A multiset's count is an INT to users, and so never quoted.
			dst = AppendJSON(dst, t.Part(1), part, Style{s.QuoteNumbers && t.Kind == row.KindMap, s.Timestamps})
		}
	}
	return append(dst, brackets[1])
}

// appendNullKey numbers "null" if another of a map's keys is written so, since a JSON object would keep only one of them.
func (s Style) appendNullKey(dst []byte, t *row.Type, pairs []byte) []byte {
	taken := map[string]bool{}
	for isKey := true; len(pairs) > 0; isKey = !isKey {
		part, size := row.DecodeValue(pairs)
		pairs = pairs[size:]
		if isKey && !part.IsNull() {
			taken[string(s.appendKey(nil, t, part))] = true
		}
	}
	name := `"null"`
	for n := 0; taken[name]; n++ {
		name = `"null` + strconv.Itoa(n) + `"`
	}
	return append(dst, name...)
}

// appendKey writes a map's key as its JSON, made a string if it is not one.
func (s Style) appendKey(dst []byte, t *row.Type, key row.Value) []byte {
	start := len(dst)
	dst = AppendJSON(dst, t, key, s)
	if dst[start] == '"' {
		return dst
	}
	end := len(dst)
	dst = s.appendString(dst, row.Bytes(dst[start:end]).Text())
	return append(dst[:start], dst[end:]...)
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// Special marks, with its high bit, the first byte of a little-endian word that is not plain ASCII inside a
// JSON string: a quote, a backslash, a control or a byte above 0x7F. Later bytes may be marked wrongly.
func Special(word uint64) uint64 {
	// Flipping bit 1 maps the quote to 0x20 and keeps the controls below it.
	return ((word ^ lowBits*0x02 - lowBits*0x21) | (word ^ lowBits*'\\' - lowBits) | word) & highBits
}

// plainPrefix returns how many bytes at the start of s are ASCII that needs no escape.
func plainPrefix(s string) int {
	i := 0
	for ; i+8 <= len(s); i += 8 {
		w := s[i : i+8]
		word := uint64(w[0]) | uint64(w[1])<<8 | uint64(w[2])<<16 | uint64(w[3])<<24 |
			uint64(w[4])<<32 | uint64(w[5])<<40 | uint64(w[6])<<48 | uint64(w[7])<<56
		if marks := Special(word); marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for i < len(s) && plain[s[i]] {
		i++
	}
	return i
}

var plain = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, s string) []byte { return Style{}.appendString(dst, s) }

func (s Style) appendString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for {
		n := plainPrefix(text)
		dst = append(dst, text[:n]...)
		if n == len(text) {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRuneInString(text[n:])
		switch {
		case r < utf8.RuneSelf:
			dst = appendEscape(dst, byte(r))
		case r > 0xFFFF && s.Timestamps != HTTP:
			high, low := utf16.EncodeRune(r)
			dst = appendUnit(appendUnit(dst, high), low)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		text = text[n+size:]
	}
}

func appendEscape(dst []byte, c byte) []byte {
	if i := strings.IndexByte("\"\\\b\t\n\f\r", c); i >= 0 {
		return append(dst, '\\', `"\btnfr`[i])
	}
	return appendUnit(dst, rune(c))
}

func appendUnit(dst []byte, r rune) []byte {
	const hex = "0123456789ABCDEF"
	return append(dst, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
