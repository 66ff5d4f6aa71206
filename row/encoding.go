package row

import (
	"encoding/binary"
	"math/bits"
	"slices"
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

// AppendValue appends the encoding of v.
func AppendValue(dst []byte, v Value) []byte {
	switch mark := v.mark(); {
	case mark == 0:
		if uint64(v.n) < smallIntLimit {
			return append(dst, tagSmallInt+byte(v.n))
		}
		size, at := (bits.Len64(uint64(v.n^v.n>>63)|1)+7)/8, len(dst)
		dst = slices.Grow(dst, 9)[:at+9]
		if dst[at] = byte(tagInt + size - 1); v.n < 0 {
			dst[at] = byte(tagSmallInt - size)
		}
		binary.BigEndian.PutUint64(dst[at+1:], uint64(v.n)<<(uint(64-8*size)&63))
		return dst[:at+1+size]
	case v.ptr == nil:
		return append(dst, tagNull)
	case mark < uintptr(len(numberMarks)):
		dst = binary.BigEndian.AppendUint64(append(dst, tagFineTime), uint64(v.n))
		return binary.BigEndian.AppendUint16(dst, uint16(mark))
	case v.n < shortBytesLimit:
		return append(append(dst, tagBytes+byte(v.n)), v.Text()...)
	default:
		return append(binary.AppendUvarint(append(dst, tagLongBytes), uint64(v.n)), v.Text()...)
	}
}

// AppendValues appends the encoding of each value. It may overwrite dst's spare capacity past the result.
func AppendValues(dst []byte, values []Value) []byte {
	for _, v := range values {
		dst = AppendValue(dst, v)
	}
	return dst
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
		dst = AppendValue(dst, values[c])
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
	for i := range dst {
		if len(b) == 0 {
			clear(dst[i:])
			return
		}
		v, size := DecodeValue(b)
		dst[i], b = v, b[size:]
	}
}
