package kafka

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/row"
)

// batchReader hands a round's records to kafka-go, which is done with each before it asks for the next.
type batchReader struct {
	round   *round
	pending []int
	now     time.Time

	current    kafkago.Record
	key, value payload
}

// ownHeaders counts the headers that every record starts with.
const ownHeaders = 3

// payload is a key or value that can be used again.
type payload struct{ bytes.Reader }

func (*payload) Close() error { return nil }

func newBatchReader(round *round, batch []int, origin string) *batchReader {
	return &batchReader{round: round, pending: batch, now: time.Now(), current: kafkago.Record{
		Headers: []kafkago.Header{{Key: "joinery-origin", Value: []byte(origin)}, {Key: "joinery-seq"}, {Key: "joinery-index"}},
	}}
}

func (b *batchReader) ReadRecord() (*kafkago.Record, error) {
	if len(b.pending) == 0 {
		return nil, io.EOF
	}
	rec := &b.round.records[b.pending[0]]
	b.pending = b.pending[1:]

	b.current.Key, b.current.Value = nil, nil
	if !rec.nullKey {
		b.key.Reset(b.round.key(rec))
		b.current.Key = &b.key
	}
	if !rec.tombstone {
		b.value.Reset(b.round.value(rec))
		b.current.Value = &b.value
	}
	seq, index := &b.current.Headers[1], &b.current.Headers[2]
	seq.Value = strconv.AppendUint(seq.Value[:0], rec.seq, 10)
	index.Value = strconv.AppendInt(index.Value[:0], int64(rec.index), 10)
	if b.current.Time = b.now; !rec.time.IsNull() {
		b.current.Time = rec.time.Time()
	}
	b.current.Headers = appendHeaders(b.current.Headers[:ownHeaders], b.round.headers(rec))
	return &b.current, nil
}

// appendHeaders leaves out those named as Joinery's own, which a row read from another sink's topic has.
func appendHeaders(headers []kafkago.Header, encoded []byte) []kafkago.Header {
	for len(encoded) > 0 {
		name, nameSize := row.DecodeValue(encoded)
		value, valueSize := row.DecodeValue(encoded[nameSize:])
		encoded = encoded[nameSize+valueSize:]
		if name.IsNull() || slices.ContainsFunc(headers[:ownHeaders], func(own kafkago.Header) bool { return own.Key == name.Text() }) {
			continue
		}
		header := kafkago.Header{Key: name.Text()}
		if !value.IsNull() {
			header.Value = append([]byte{}, value.Bytes()...)
		}
		headers = append(headers, header)
	}
	return headers
}
