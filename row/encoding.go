package row

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The encoding is self-describing and canonical: identical values have
// identical bytes, so that rows and keys are hashed and compared as bytes.
// Each value starts with a tag. Data folders and Redis hold this encoding.
const (
	tagNull      = 0x00
	tagInt8      = 0x08 // 0x01 to 0x08: that many bytes, little-endian, sign-extended
	tagFineTime  = 0x09 // 8 bytes of microseconds, 2 of nanoseconds
	tagLongBytes = 0x0A // a uvarint length, then the bytes
	tagSmallInt  = 0x10 // plus the number itself
	tagBytes     = 0x80 // plus the length, then the bytes

	smallIntLimit   = tagBytes - tagSmallInt
	shortBytesLimit = 0x80
)

// AppendValue appends the encoding of v.
func AppendValue(dst []byte, v Value) []byte {
	switch mark := v.mark(); {
	case mark == 0:
		if uint64(v.n) < smallIntLimit {
			return append(dst, tagSmallInt+byte(v.n))
		}
		size, at := bits.Len64(uint64(v.n^v.n>>63))/8+1, len(dst)
		dst = slices.Grow(dst, 9)[:at+9]
		dst[at] = byte(size)
		binary.LittleEndian.PutUint64(dst[at+1:], uint64(v.n))
		return dst[:at+1+size]
	case v.ptr == nil:
		return append(dst, tagNull)
	case mark < uintptr(len(numberMarks)):
		dst = binary.LittleEndian.AppendUint64(append(dst, tagFineTime), uint64(v.n))
		return binary.LittleEndian.AppendUint16(dst, uint16(mark))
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
	case tag >= tagSmallInt:
		return Int(int64(tag - tagSmallInt)), 1
	case tag == tagNull:
		return Null, 1
	case tag <= tagInt8:
		var n uint64
		if len(b) > 8 {
			n = binary.LittleEndian.Uint64(b[1:])
		} else {
			for i := tag; i > 0; i-- {
				n = n<<8 | uint64(b[i])
			}
		}
		unused := uint(64-8*tag) & 63
		return Int(int64(n<<unused) >> unused), 1 + tag
	case tag == tagFineTime:
		return Micros(int64(binary.LittleEndian.Uint64(b[1:])), int(binary.LittleEndian.Uint16(b[9:]))), 11
	default:
		length, size := binary.Uvarint(b[1:])
		end := 1 + size + int(length)
		return Bytes(b[1+size : end]), end
	}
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
