package fleet

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// recordWriter makes the records of one topic. It is safe for concurrent use.
type recordWriter struct {
	topic      *replica.Topic
	key, value *codec.RowWriter
	// collated gives, for each of the topic's Keys, its column and the JSON that goes before it.
	collated []collatedField
}

type collatedField struct {
	column int
	prefix []byte
}

func newRecordWriter(topic *replica.Topic) *recordWriter {
	style := codec.Style{Timestamps: codec.FlinkSQL}
	w := &recordWriter{topic: topic, value: codec.NewRowWriter(topic.Schema.Columns, style)}
	if topic.Schema.Keyed() {
		var columns []row.Column
		for _, c := range topic.Schema.Key {
			columns = append(columns, topic.Schema.Columns[c])
		}
		w.key = codec.NewRowWriter(columns, style)
	}
	for _, key := range topic.Keys {
		column := slices.Index(row.Names(topic.Schema.Columns), key.Column)
		w.collated = append(w.collated, collatedField{column, append(codec.AppendString([]byte{','}, key.Name()), ':', '"')})
	}
	return w
}

// appendValue appends a row, with the collation keys and the marks of failed columns that only the job reads.
func (w *recordWriter) appendValue(dst []byte, values []row.Value) []byte {
	dst = w.value.Append(dst, values)
	failed := values[len(w.topic.Schema.Columns):]
	if len(w.collated)+len(failed) == 0 {
		return dst
	}
	dst = dst[:len(dst)-len("}")]
	for i, field := range w.collated {
		if text := values[field.column]; !text.IsNull() {
			dst = append(w.topic.Keys[i].Append(append(dst, field.prefix...), text.Text()), '"')
		}
	}
	for _, column := range failed {
		dst = append(codec.AppendString(append(dst, ','), replica.FailureMark(column.Text())), ":true"...)
	}
	return append(dst, '}')
}

// recordBatch is records that are yet to be written.
type recordBatch struct {
	records []*kgo.Record
	bytes   int
}

func (b *recordBatch) add(record *kgo.Record) {
	b.records = append(b.records, record)
	b.bytes += len(record.Key) + len(record.Value)
}

// write calls add with a record for each change but an UpdateBefore. A delete is a tombstone.
func (w *recordWriter) write(changes []changelog.Change, add func(*kgo.Record)) error {
	// Records share chunks of memory, each of which is left when a record might not fit.
	const chunkBytes, spare, usualBytes = 64 << 10, 1 << 10, 256
	var data []byte
	records, key := make([]kgo.Record, len(changes)), make([]row.Value, len(w.topic.Schema.Key))
	take := func(encode func([]byte, []row.Value) []byte, values []row.Value) (encoded []byte) {
		if cap(data) < spare && len(changes)*usualBytes > 2*spare {
			data = make([]byte, 0, min(chunkBytes, len(changes)*usualBytes))
		}
		data = encode(data, values)
		encoded, data = data[:len(data):len(data)], data[len(data):]
		return encoded
	}
	for i, change := range changes {
		if change.Op == changelog.UpdateBefore {
			continue
		}
		record := &records[i]
		record.Topic = w.topic.Name
		if w.key != nil {
			for k, c := range w.topic.Schema.Key {
				key[k] = change.Row[c]
			}
			record.Key = take(w.key.Append, key)
		}
		if change.Op != changelog.Delete {
			record.Value = take(w.appendValue, change.Row)
		}
		if size := len(record.Key) + len(record.Value); size > maxRecordBytes {
			return problem.New(problem.TooLarge, "a row for the topic '%s' has %d bytes as JSON, and a Kafka record may have %d", record.Topic, size, maxRecordBytes)
		}
		add(record)
	}
	return nil
}
