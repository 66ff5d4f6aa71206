package codec

import (
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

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
