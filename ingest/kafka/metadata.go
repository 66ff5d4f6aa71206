package kafka

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/row"
)

// A metadataColumn is filled from a fact about the record, such as its offset.
type metadataColumn struct {
	column int
	read   metadataReader
}

type metadataReader func(*kgo.Record) (row.Value, error)

var timestampTypes = map[int8]string{-1: "NoTimestampType", 0: "CreateTime", 1: "LogAppendTime"}

func (l *layout) metadataReader(column row.Column, key string) metadataReader {
	t := &column.Type
	switch key {
	case kafkatable.Topic:
		return func(r *kgo.Record) (row.Value, error) { return row.String(r.Topic), nil }
	case kafkatable.Partition:
		return func(r *kgo.Record) (row.Value, error) { return number(t, int64(r.Partition)) }
	case kafkatable.Offset:
		return func(r *kgo.Record) (row.Value, error) { return number(t, r.Offset) }
	case kafkatable.LeaderEpoch:
		return func(r *kgo.Record) (row.Value, error) { return number(t, int64(r.LeaderEpoch)) }
	case kafkatable.Timestamp:
		return func(r *kgo.Record) (row.Value, error) { return codec.FromMillis(r.Timestamp.UnixMilli(), t.Precision) }
	case kafkatable.TimestampType:
		return func(r *kgo.Record) (row.Value, error) {
			return row.String(timestampTypes[r.Attrs.TimestampType()]), nil
		}
	case kafkatable.Headers:
		return func(r *kgo.Record) (row.Value, error) { return headers(t, r.Headers) }
	}
	return envelopeReader(column, l.value.Metadata[strings.TrimPrefix(key, kafkatable.FormatPrefix)])
}

// number gives NULL for Kafka's -1, which stands for unknown.
func number(t *row.Type, n int64) (row.Value, error) {
	switch {
	case n < 0:
		return row.Null, nil
	case t.Kind.IsInteger() && n <= codec.MaxInteger(t.Kind):
		return row.Int(n), nil
	}
	return codec.Parse(t, strconv.FormatInt(n, 10))
}

// headers keeps the last of those that share a name.
func headers(t *row.Type, written []kgo.RecordHeader) (row.Value, error) {
	sorted := slices.Clone(written)
	slices.SortStableFunc(sorted, func(a, b kgo.RecordHeader) int { return row.Compare(t.Key, row.String(a.Key), row.String(b.Key)) })
	var parts []row.Value
	for i, header := range sorted {
		if i+1 < len(sorted) && sorted[i+1].Key == header.Key {
			continue
		}
		name, nameErr := codec.Parse(t.Key, header.Key)
		value, valueErr := row.Bytes(header.Value), error(nil)
		if header.Value == nil {
			value = row.Null
		} else if t.Elem.Kind.IsText() {
			value, valueErr = codec.Parse(t.Elem, string(header.Value))
		}
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return row.Null, err
		}
		parts = append(parts, name, value)
	}
	return row.List(parts...), nil
}

// envelopeReader reads a field of a change's envelope as a column of the change would be read.
func envelopeReader(column row.Column, path string) metadataReader {
	settings := decode.Settings{NewParser: json.NewParser, EpochUnit: codec.Milliseconds}
	decodeField := format.TextDecoder([]row.Column{{Name: "v", Type: column.Type}}, settings)
	wrapped := "payload." + path // where it is in a record with a schema
	var one row.Batch
	return func(r *kgo.Record) (row.Value, error) {
		text := row.Bytes(r.Value).Text()
		field := gjson.Get(text, path)
		if !field.Exists() {
			field = gjson.Get(text, wrapped)
		}
		if !field.Exists() {
			return row.Null, nil
		}
		one.Reset(1)
		if err := decodeField([]byte(`{"v":`+field.Raw+`}`), &one); err != nil {
			return row.Null, err
		}
		return one.Values[0], nil
	}
}
