package row

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// The encoding is self-describing and canonical: identical values have
// identical bytes, so that rows and keys are hashed and compared as bytes.
// Integers sort as their bytes do. Each value starts with a tag. Data folders
// and Redis hold this encoding.
const (
	tagNull      = 0x00
	tagSmallInt  = 0x09 // plus the number itself; minus n, a negative number in n big-endian bytes
	tagInt       = 0x70 // plus n-1, a positive number in n big-endian bytes
	tagFineTime  = 0x78 // 8 bytes of microseconds, 2 of nanoseconds
	tagLongBytes = 0x79 // a uvarint length, then the bytes
	tagBytes     = 0x80 // plus the length, then the bytes

	smallIntLimit   = tagInt - tagSmallInt
	shortBytesLimit = 0x80
)

// AppendValue appends the encoding of v. Like the others here, it may overwrite dst's spare capacity past the result.
func AppendValue(dst []byte, v Value) []byte { return AppendValues(dst, []Value{v}) }

// AppendValues appends the encoding of each value.
func AppendValues(dst []byte, values []Value) []byte {
	for {
		size, done := putShort(dst[len(dst):cap(dst)], values)
		if dst = dst[:len(dst)+size]; done == len(values) {
			return dst
		}
		dst, values = appendAny(dst, values[done]), values[done+1:]
	}
}

func appendAny(dst []byte, v Value) []byte {
	switch mark := v.mark(); {
	case v.ptr == nil:
		return append(dst, tagNull)
	case mark == 0:
		var encoded [shortRoom]byte
		size, _ := putShort(encoded[:], []Value{v})
		return append(dst, encoded[:size]...)
	case mark < uintptr(len(numberMarks)):
		dst = binary.BigEndian.AppendUint64(append(dst, tagFineTime), uint64(v.n))
		return binary.BigEndian.AppendUint16(dst, uint16(mark))
	case v.n < shortBytesLimit:
		return append(append(dst, tagBytes+byte(v.n)), v.Text()...)
	default:
		return append(binary.AppendUvarint(append(dst, tagLongBytes), uint64(v.n)), v.Text()...)
	}
}

// shortRoom holds a tag and the longest text that putShort takes.
const shortRoom = 1 + 32

// putShort encodes integers, NULLs and short texts for as long as it meets no other and there is room. It returns
// the bytes written and the values done. It calls nothing, which keeps its state in registers.
func putShort(out []byte, values []Value) (size, done int) {
	for ; done < len(values) && size+shortRoom <= len(out); done++ {
		v, to := values[done], (*[shortRoom]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(out)), size))
		from, body := unsafe.Pointer(v.ptr), unsafe.Pointer(&to[1])
		switch n := v.n; {
		case v.ptr == &numberMarks[0]:
			length := (bits.Len64(uint64(n^n>>63)|1) + 7) >> 3
			tag := tagInt - 1 + length
			binary.BigEndian.PutUint64(to[1:], uint64(n)<<(uint(-8*length)&63))
			if n < 0 {
				tag = tagSmallInt - length
			}
			if uint64(n) < smallIntLimit {
				tag, length = tagSmallInt+int(n), 0
			}
			to[0], size = byte(tag), size+1+length
			continue
		case v.ptr == nil:
			to[0], size = tagNull, size+1
			continue
		case v.IsNumber() || n >= shortRoom:
			return size, done
		case n > 16:
			*(*[16]byte)(body) = *(*[16]byte)(from)
			*(*[16]byte)(unsafe.Add(body, n-16)) = *(*[16]byte)(unsafe.Add(from, n-16))
		case n >= 4: // four moves that overlap cover 4 to 16 bytes, with no branch on the length
			last, step := n-4, n>>3<<2
			*(*[4]byte)(body) = *(*[4]byte)(from)
			*(*[4]byte)(unsafe.Add(body, step)) = *(*[4]byte)(unsafe.Add(from, step))
			*(*[4]byte)(unsafe.Add(body, last-step)) = *(*[4]byte)(unsafe.Add(from, last-step))
			*(*[4]byte)(unsafe.Add(body, last)) = *(*[4]byte)(unsafe.Add(from, last))
		case n > 0:
			to[1], to[1+n>>1&1], to[n&3] = *v.ptr, *(*byte)(unsafe.Add(from, n>>1)), *(*byte)(unsafe.Add(from, n-1))
		}
		to[0], size = tagBytes+byte(v.n), size+1+int(v.n)
	}
	return size, done
}

// AppendRow encodes a row without its trailing NULLs, so that a stored row
// keeps its bytes when its table gains a column.
func AppendRow(dst []byte, values []Value) []byte {
	for len(values) > 0 && values[len(values)-1].IsNull() {
		values = values[:len(values)-1]
	}
	return AppendValues(dst, values)
}

// AppendKey encodes the given columns of a row.
func AppendKey(dst []byte, values []Value, columns []int) []byte {
	for _, c := range columns {
		dst = AppendValues(dst, values[c:c+1])
	}
	return dst
}

// DecodeValue reads the value at the start of b, which it aliases, and returns
// its encoded size. It panics unless b comes from AppendValue, so bytes from
// outside the process need a checksum first.
func DecodeValue(b []byte) (Value, int) {
	switch tag := int(b[0]); {
	case tag >= tagBytes:
		end := 1 + tag - tagBytes
		return Bytes(b[1:end]), end
	case tag == tagNull:
		return Null, 1
	case tag < tagSmallInt:
		size := tagSmallInt - tag
		return Int(int64(bigEndian(b[1:], size)) | -1<<(8*size)), 1 + size
	case tag < tagInt:
		return Int(int64(tag - tagSmallInt)), 1
	case tag < tagFineTime:
		size := tag - tagInt + 1
		return Int(int64(bigEndian(b[1:], size))), 1 + size
	case tag == tagFineTime:
		return Micros(int64(binary.BigEndian.Uint64(b[1:])), int(binary.BigEndian.Uint16(b[9:]))), 11
	default:
		length, size := binary.Uvarint(b[1:])
		end := 1 + size + int(length)
		return Bytes(b[1+size : end]), end
	}
}

func bigEndian(b []byte, size int) (n uint64) {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b) >> (uint(64-8*size) & 63)
	}
	for _, next := range b[:size] {
		n = n<<8 | uint64(next)
	}
	return n
}

// DecodeRow fills dst from an encoded row, with NULL for the columns that it lacks.
func DecodeRow(dst []Value, b []byte) {
	at := 0
	for i := range dst {
		if at >= len(b) {
			clear(dst[i:])
			return
		}
		// The commonest tags are read here, since a call for each would cost as much again.
		switch tag := int(b[at]); {
		case tag > tagBytes:
			text := b[at+1 : at+1+tag-tagBytes]
			dst[i], at = Value{ptr: unsafe.SliceData(text), n: int64(len(text))}, at+1+len(text)
		case tag >= tagSmallInt && tag < tagFineTime && at+9 <= cap(b):
			size := max(tag-tagInt+1, 0)
			n := int64(binary.BigEndian.Uint64(b[at+1:at+9]) >> (uint(64-8*size) & 63))
			if size == 0 {
				n = int64(tag - tagSmallInt)
			}
			dst[i], at = Int(n), at+1+size
		default:
			v, size := DecodeValue(b[at:])
			dst[i], at = v, at+size
		}
	}
}
