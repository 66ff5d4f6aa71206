package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/joinery/joinery/internal/tag"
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

const (
	// stride is how much text is moved at once, and so how far past a value's end putEncoded reads and writes.
	stride = 16
	// encodedRoom is the most that putEncoded writes for one member.
	encodedRoom = shortPrefix + 2 + tag.ShortBytesLimit + stride
)

// AppendEncoded is Append for a row as row.AppendRow encodes it, which need not be decoded first.
// It is fastest if the row's slice has capacity to spare, which it may read.
func (w *RowWriter) AppendEncoded(dst, encoded []byte) []byte {
	if len(w.members) == 0 {
		return append(dst, "{}"...)
	}
	for members := w.members; ; members = members[1:] {
		if room := len(members) * encodedRoom; cap(encoded)-len(encoded) > stride {
			dst = slices.Grow(dst, room)
			written, read, done := putEncoded(&dst[:len(dst)+room][len(dst)], members, encoded)
			dst, encoded, members = dst[:len(dst)+written], encoded[read:], members[done:]
		}
		if len(members) == 0 {
			return append(dst, '}')
		}
		v := row.Null
		if len(encoded) > 0 {
			var size int
			v, size = row.DecodeValue(encoded)
			encoded = encoded[size:]
		}
		dst = AppendJSON(append(dst, members[0].prefix...), &members[0].typ, v, w.style)
		if len(members) == 1 {
			return append(dst, '}')
		}
	}
}

// firstBytes has, for each length up to stride, the two words that keep so many bytes.
var firstBytes = func() (masks [stride + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// putEncoded writes members for as long as they are small integers or plain text. out must have encodedRoom for
// each, and encoded more than stride bytes of spare capacity. It calls nothing, which keeps its state in registers.
func putEncoded(out *byte, members []member, encoded []byte) (written, read, done int) {
	le := binary.LittleEndian
	for ; done < len(members) && read < len(encoded); done++ {
		m := &members[done]
		first := uint(encoded[read])
		from := unsafe.Add(unsafe.Pointer(unsafe.SliceData(encoded)), read+1)
		to := unsafe.Add(unsafe.Pointer(out), written)
		*(*[shortPrefix]byte)(to) = m.short
		switch size := int(first) - tag.Bytes; {
		case m.isText && size >= 0 && size < len(encoded)-read:
			to = unsafe.Add(to, len(m.prefix))
			*(*byte)(to) = '"'
			for at := 0; ; at += stride {
				text := (*[stride]byte)(unsafe.Add(from, at))
				*(*[stride]byte)(unsafe.Add(to, 1+at)) = *text
				keep := &firstBytes[min(uint(size-at), stride)]
				if Special(le.Uint64(text[:]))&keep[0]|Special(le.Uint64(text[8:]))&keep[1] != 0 {
					return written, read, done
				}
				if size-at <= stride {
					break
				}
			}
			*(*byte)(unsafe.Add(to, 1+size)) = '"'
			written, read = written+len(m.prefix)+size+2, read+1+size
		case m.isInteger && first-tag.SmallInt < tag.FineTime-tag.SmallInt:
			size = max(int(first)-tag.Int+1, 0)
			n := binary.BigEndian.Uint64((*[8]byte)(from)[:]) >> (uint(-8*size) & 63)
			if size == 0 {
				n = uint64(first - tag.SmallInt)
			}
			if n >= 1e8 {
				return written, read, done
			}
			digits := eightDigits(n)
			zeros := bits.TrailingZeros64(digits|1<<56) / 8
			le.PutUint64((*[8]byte)(unsafe.Add(to, len(m.prefix)))[:], (digits|lowBits*'0')>>(uint(8*zeros)&63))
			written, read = written+len(m.prefix)+8-zeros, read+1+size
		default:
			return written, read, done
		}
	}
	return written, read, done
}
