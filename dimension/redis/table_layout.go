package redis

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	jsonformat "github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// keyLayout says how a primary key is spelled in Redis.
type keyLayout struct{ prefix, separator string }

// appendName appends the Redis key of a row. It fails if a part is not a value that its column can hold.
func (k keyLayout) appendName(dst []byte, schema *row.Schema, parts []row.Value) ([]byte, bool) {
	dst = append(dst, k.prefix...)
	for i, part := range parts {
		if i > 0 {
			dst = append(dst, k.separator...)
		}
		start := len(dst)
		switch t := &schema.Columns[schema.Key[i]].Type; {
		case t.Kind.IsText(), t.Kind.IsBinary():
			dst = append(dst, part.Text()...)
		case t.Kind == row.KindBoolean:
			dst = strconv.AppendBool(dst, part.Bool())
		default:
			dst = codec.AppendText(dst, t, part)
			if again, err := codec.Parse(t, row.Bytes(dst[start:]).Text()); err != nil || !again.Same(part) {
				return dst, false
			}
		}
		if len(parts) > 1 {
			dst = k.escape(dst, start)
		}
	}
	return dst, true
}

// escape puts a backslash before each separator and backslash from name[start], so that no two keys share a name.
func (k keyLayout) escape(name []byte, start int) []byte {
	for i := start; i < len(name); i++ {
		if name[i] == '\\' || strings.HasPrefix(row.Bytes(name[i:]).Text(), k.separator) {
			name = slices.Insert(name, i, '\\')
			i++
		}
	}
	return name
}

// valueLayout is how a row's other columns are held under its key.
type valueLayout interface {
	// ask queues one command.
	ask(ctx context.Context, pipe redis.Pipeliner, key string)
	// read fills values, which start as NULLs, from that command's reply.
	read(reply redis.Cmder, values []row.Value, scratch *row.Batch) (exists bool, err error)
}

// membership is the layout of a table that has only key columns.
type membership struct{}

func (membership) ask(ctx context.Context, pipe redis.Pipeliner, key string) { pipe.Exists(ctx, key) }

func (membership) read(reply redis.Cmder, _ []row.Value, _ *row.Batch) (bool, error) {
	return reply.(*redis.IntCmd).Val() > 0, nil
}

// valueColumns lists the columns that are not in the key, and their places in a row.
func valueColumns(schema *row.Schema) (columns []row.Column, places []int) {
	for i, c := range schema.Columns {
		if !slices.Contains(schema.Key, i) {
			columns, places = append(columns, c), append(places, i)
		}
	}
	return columns, places
}

// readSettings reads the one option that says how values are written.
func readSettings(o *connector.Options) decode.Settings {
	unit := decode.EpochUnit
	s := decode.Settings{NewParser: jsonformat.NewParser, Sparse: true, Spell: format.AsOptions(map[*decode.Setting]string{unit: unit.Option})}
	format.ReadSetting(o, unit.Option, unit, &s)
	return s
}

type jsonLayout struct {
	decoder *decode.Decoder
	reading decode.Settings
	places  []int
}

func newJSONLayout(schema *row.Schema, reading decode.Settings) jsonLayout {
	columns, places := valueColumns(schema)
	return jsonLayout{decode.NewDecoder(&row.Schema{Columns: columns}), reading, places}
}

func (jsonLayout) ask(ctx context.Context, pipe redis.Pipeliner, key string) { pipe.Get(ctx, key) }

func (l jsonLayout) read(reply redis.Cmder, values []row.Value, scratch *row.Batch) (bool, error) {
	decoded, err := decodeObject(l.decoder, l.reading, reply.(*redis.StringCmd).Val(), scratch)
	for i, v := range decoded {
		values[l.places[i]] = v
	}
	return true, err
}

func decodeObject(decoder *decode.Decoder, reading decode.Settings, text string, scratch *row.Batch) ([]row.Value, error) {
	scratch.Reset(0)
	if text == "[]" { // as PHP writes an empty object
		text = "{}"
	}
	if strings.HasPrefix(strings.TrimLeft(text, "\uFEFF \t\r\n"), "{") {
		if _, err := decoder.Decode(row.String(text).Bytes(), reading, scratch); err != nil {
			return nil, errors.New(problem.From(err, problem.LookupUnanswered).Detail)
		}
	}
	if scratch.Len() != 1 {
		return nil, errors.New("its value is not one JSON object")
	}
	return scratch.Row(0), nil
}

type hashLayout struct{ fields []hashField }

type hashField struct {
	row.Column
	place int
	// loose is the column's decode.LooseName, or empty if another column has the same.
	loose   string
	nested  *decode.Decoder
	reading decode.Settings
}

func newHashLayout(schema *row.Schema, reading decode.Settings) hashLayout {
	var l hashLayout
	uses := map[string]int{}
	for _, c := range schema.Columns {
		uses[decode.LooseName(c.Name)]++
	}
	columns, places := valueColumns(schema)
	for i, c := range columns {
		f := hashField{Column: c, place: places[i], reading: reading}
		if loose := decode.LooseName(c.Name); uses[loose] == 1 {
			f.loose = loose
		}
		if c.Type.Kind.IsNested() {
			f.nested = decode.NewDecoder(&row.Schema{Columns: columns[i : i+1]})
		}
		l.fields = append(l.fields, f)
	}
	return l
}

// ask reads the whole hash, since HMGET cannot tell a missing key from one that lacks the fields.
func (hashLayout) ask(ctx context.Context, pipe redis.Pipeliner, key string) { pipe.HGetAll(ctx, key) }

func (l hashLayout) read(reply redis.Cmder, values []row.Value, scratch *row.Batch) (exists bool, err error) {
	hash := reply.(*redis.MapStringStringCmd).Val()
	if len(hash) == 0 {
		return false, nil
	}
	for i := range l.fields {
		f := &l.fields[i]
		if text, ok := f.find(hash); ok {
			if values[f.place], err = f.parse(text, scratch); err != nil {
				return true, err
			}
		}
		if f.Type.NotNull && values[f.place].IsNull() {
			return true, fmt.Errorf("field %s: a value is required, since it is NOT NULL", f.Name)
		}
	}
	return true, nil
}

// find takes the field of exactly the column's name, or else the first in order that matches loosely.
func (f *hashField) find(hash map[string]string) (text string, ok bool) {
	if text, ok = hash[f.Name]; ok || f.loose == "" {
		return text, ok
	}
	first := ""
	for name, value := range hash {
		if (!ok || name < first) && decode.LooseName(name) == f.loose {
			first, text, ok = name, value, true
		}
	}
	return text, ok
}

func (f *hashField) parse(text string, scratch *row.Batch) (v row.Value, err error) {
	switch {
	case f.Type.Kind.IsBinary():
		return row.Bytes([]byte(text)), nil
	case text == "" && !f.Type.Kind.IsText():
		return row.Null, nil
	case f.nested == nil:
		if v, err = f.reading.Parse(&f.Type, text); err != nil {
			return row.Null, fmt.Errorf("field %s: %w", f.Name, err)
		}
		return v, nil
	case !json.Valid(row.String(text).Bytes()):
		return row.Null, fmt.Errorf("field %s: %s is not JSON, which %s needs", f.Name, codec.Quote(text), f.Type)
	}
	decoded, err := decodeObject(f.nested, f.reading, "{"+string(codec.AppendString(nil, f.Name))+":"+text+"}", scratch)
	if err != nil {
		return row.Null, err
	}
	return decoded[0], nil
}
