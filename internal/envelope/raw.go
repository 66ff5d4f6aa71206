package envelope

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// rawSizes gives the bytes of each kind of number in the format 'raw'.
var rawSizes = map[row.Kind]int{
	row.KindBoolean: 1, row.KindTinyInt: 1, row.KindSmallInt: 2, row.KindInt: 4, row.KindBigInt: 8, row.KindFloat: 4, row.KindDouble: 8,
}

// rawOptions is the format whose record is one column's bytes.
type rawOptions struct{ littleEndian bool }

func readRaw(options *connector.Options, prefix string) rawOptions {
	options.Choice(prefix+"charset", "UTF-8", "UTF-8", "UTF8")
	return rawOptions{options.Choice(prefix+"endianness", "big-endian", "big-endian", "little-endian") == "little-endian"}
}

func rawType(columns []row.Column) (*row.Type, error) {
	if len(columns) != 1 {
		return nil, fmt.Errorf("raw holds one column, not %d; use json or csv", len(columns))
	}
	t := &columns[0].Type
	if !t.Kind.IsText() && !t.Kind.IsBinary() && rawSizes[t.Kind] == 0 {
		return nil, fmt.Errorf("raw cannot hold column %s of type %s; use json or csv", row.QuoteName(columns[0].Name), t)
	}
	return t, nil
}

func (o rawOptions) newEncoder(columns []row.Column) (Encoder, error) {
	t, err := rawType(columns)
	if err != nil {
		return nil, err
	}
	size := rawSizes[t.Kind]
	return bare(func(dst []byte, values []row.Value) []byte {
		switch v := values[0]; {
		case v.IsNull():
			return dst
		case size == 0:
			return append(dst, v.Bytes()...)
		}
		var word [8]byte
		binary.BigEndian.PutUint64(word[:], bitsOf(t.Kind, values[0]))
		if o.littleEndian {
			slices.Reverse(word[8-size:])
		}
		return append(dst, word[8-size:]...)
	}), nil
}

func bitsOf(kind row.Kind, v row.Value) uint64 {
	switch kind {
	case row.KindFloat:
		return uint64(math.Float32bits(float32(v.Float())))
	case row.KindDouble:
		return math.Float64bits(v.Float())
	default:
		return uint64(v.Int())
	}
}

func (o rawOptions) newDecoder(columns []row.Column) (Decoder, error) {
	t, err := rawType(columns)
	if err != nil {
		return nil, err
	}
	size := rawSizes[t.Kind]
	return func(record []byte, into *row.Batch) error {
		v, err := o.parse(t, size, record)
		if err == nil {
			into.Add(1)[0] = v
		}
		return err
	}, nil
}

func (o rawOptions) parse(t *row.Type, size int, record []byte) (row.Value, error) {
	switch {
	case record == nil:
		return row.Null, nil
	case t.Kind.IsBinary():
		return row.Bytes(record), nil
	case t.Kind.IsText():
		return codec.Parse(t, row.Bytes(record).Text())
	case len(record) != size:
		return row.Null, fmt.Errorf("a raw %s has %d bytes, but this has %d", t, size, len(record))
	}
	var word [8]byte
	copy(word[:], record)
	if o.littleEndian {
		slices.Reverse(word[:size])
	}
	bits := binary.BigEndian.Uint64(word[:])
	switch t.Kind {
	case row.KindBoolean:
		return row.Bool(bits != 0), nil
	case row.KindFloat:
		return row.Float(float64(math.Float32frombits(uint32(bits >> 32)))), nil
	case row.KindDouble:
		return row.Float(math.Float64frombits(bits)), nil
	default:
		return row.Int(int64(bits) >> (64 - 8*size)), nil
	}
}

func (o rawOptions) format() Format {
	return Format{Mode: changelog.Append, WritesNull: true, NewEncoder: o.newEncoder}
}
