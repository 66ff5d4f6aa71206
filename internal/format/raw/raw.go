// Package raw is the format 'raw', for a table of one column. Its value is a whole line of text, or a whole Kafka record.
package raw

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Format is 'raw'.
var Format = &format.Format{
	Name:       "raw",
	MediaTypes: []string{"text/plain"},
	OneColumn:  true,
	NewParser: func(r *decode.Reader) decode.Parser {
		return r.LineParser(func(line string, values []row.Value) bool { return r.SetCell(values, 0, line) })
	},
	Input: func(o format.Options) format.Input {
		if o.Place == format.InText {
			return format.Input{}
		}
		return format.Input{NewDecoder: readByteOrder(o).newDecoder}
	},
	Output: func(o format.Options) format.Output {
		return format.Output{NewEncoder: readByteOrder(o).newEncoder, WritesNull: true}
	},
}

// byteOrder is that of a number in a record.
type byteOrder struct{ littleEndian bool }

func readByteOrder(o format.Options) byteOrder {
	o.Choice(o.Prefix+"charset", "UTF-8", "UTF-8", "UTF8")
	return byteOrder{o.Choice(o.Prefix+"endianness", "big-endian", "big-endian", "little-endian") == "little-endian"}
}

// sizes gives the bytes of each kind of number in a record.
var sizes = map[row.Kind]int{
	row.KindBoolean: 1, row.KindTinyInt: 1, row.KindSmallInt: 2, row.KindInt: 4, row.KindBigInt: 8, row.KindFloat: 4, row.KindDouble: 8,
}

func columnType(columns []row.Column) (*row.Type, error) {
	if len(columns) != 1 {
		return nil, fmt.Errorf("raw holds one column, not %d; use json or csv", len(columns))
	}
	t := &columns[0].Type
	if !t.Kind.IsText() && !t.Kind.IsBinary() && sizes[t.Kind] == 0 {
		return nil, fmt.Errorf("raw cannot hold column %s of type %s; use json or csv", row.QuoteName(columns[0].Name), t)
	}
	return t, nil
}

func (o byteOrder) newEncoder(columns []row.Column) (format.Encoder, error) {
	t, err := columnType(columns)
	if err != nil {
		return nil, err
	}
	size := sizes[t.Kind]
	return func(dst []byte, _ changelog.Op, _, values []row.Value) ([]byte, error) {
		switch v := values[0]; {
		case v.IsNull():
			return dst, nil
		case size == 0:
			return append(dst, v.Bytes()...), nil
		}
		var word [8]byte
		binary.BigEndian.PutUint64(word[:], bitsOf(t.Kind, values[0]))
		if o.littleEndian {
			slices.Reverse(word[8-size:])
		}
		return append(dst, word[8-size:]...), nil
	}, nil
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

func (o byteOrder) newDecoder(columns []row.Column) (format.Decoder, error) {
	t, err := columnType(columns)
	if err != nil {
		return nil, err
	}
	size := sizes[t.Kind]
	return func(record []byte, into *row.Batch) error {
		v, err := o.parse(t, size, record)
		if err == nil {
			into.Add(1)[0] = v
		}
		return err
	}, nil
}

func (o byteOrder) parse(t *row.Type, size int, record []byte) (row.Value, error) {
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
