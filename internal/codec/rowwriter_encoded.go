package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/joinery/joinery/internal/tag"
	"github.com/joinery/joinery/row"
)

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
