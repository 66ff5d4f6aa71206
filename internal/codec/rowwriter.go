package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/joinery/joinery/row"
)

// RowWriter writes rows as JSON objects. It is safe for concurrent use.
type RowWriter struct {
	members []member
	style   Style
}

type member struct {
	short  [shortPrefix]byte // the prefix, padded, if it fits: a move of fixed size needs no call
	prefix string            // `{"name":` or `,"name":`
	// These mark the members that can be written in place.
	isText, isInteger bool
	typ               row.Type
}

const (
	shortPrefix = 32
	shortText   = 32
	// memberRoom is enough for a short prefix and a value that is written in place.
	memberRoom = shortPrefix + shortText + 2
)

// NewRowWriter prepares to write rows of the given columns.
func NewRowWriter(columns []row.Column, s Style) *RowWriter {
	w := &RowWriter{members: make([]member, len(columns)), style: s}
	lead := "{"
	for i, c := range columns {
		m, kind := &w.members[i], c.Type.Kind
		m.prefix, m.typ = lead+string(s.appendString(nil, c.Name))+":", c.Type
		lead = ","
		m.isText, m.isInteger = kind.IsText(), kind.IsInteger() && (kind != row.KindBigInt || !s.QuoteNumbers)
		if copy(m.short[:], m.prefix) < len(m.prefix) {
			m.isText, m.isInteger = false, false
		}
	}
	return w
}

// Append appends one row as an object.
func (w *RowWriter) Append(dst []byte, values []row.Value) []byte {
	if len(w.members) == 0 {
		return append(dst, "{}"...)
	}
	for i, v := range values[:len(w.members)] {
		m := &w.members[i]
		if len(m.prefix) > shortPrefix {
			dst = AppendJSON(append(dst, m.prefix...), &m.typ, v, w.style)
			continue
		}
		at := len(dst)
		dst = slices.Grow(dst, memberRoom)
		room := (*[memberRoom]byte)(dst[at : at+memberRoom])
		*(*[shortPrefix]byte)(room[:]) = m.short
		out := (*[shortText + 2]byte)(room[len(m.prefix):])
		at += len(m.prefix)
		if n := uint64(v.Int()); m.isInteger && n < 1e8 && !v.IsNull() {
			digits := eightDigits(n)
			zeros := bits.TrailingZeros64(digits|1<<56) / 8
			binary.LittleEndian.PutUint64(out[:], (digits|lowBits*'0')>>(uint(8*zeros)&63))
			dst = dst[:at+8-zeros]
		} else if m.isText && n-4 <= shortText-4 && putPlain(out, v.Bytes()) {
			dst = dst[:at+int(n)+2]
		} else {
			dst = AppendJSON(dst[:at], &m.typ, v, w.style)
		}
	}
	return append(dst, '}')
}

// putPlain writes 4 to shortText bytes in quotes, by moves that overlap, and reports whether they needed no escape.
func putPlain(out *[shortText + 2]byte, text []byte) bool {
	le, n := binary.LittleEndian, len(text)
	var marks uint64
	if n <= 16 {
		last, step := n-4, n>>3<<2
		a, b, c, d := le.Uint32(text), le.Uint32(text[step:]), le.Uint32(text[last-step:]), le.Uint32(text[last:])
		le.PutUint32(out[1:], a)
		le.PutUint32(out[1+step:], b)
		le.PutUint32(out[1+last-step:], c)
		le.PutUint32(out[1+last:], d)
		marks = Special(uint64(a)|uint64(b)<<32) | Special(uint64(c)|uint64(d)<<32)
	} else {
		for _, at := range [...]int{0, 8, n - 16, n - 8} {
			word := le.Uint64(text[at:])
			le.PutUint64(out[1+at:], word)
			marks |= Special(word)
		}
	}
	out[0], out[n+1] = '"', '"'
	return marks == 0
}
