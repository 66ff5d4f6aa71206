package kafka

import (
	"bytes"
	"io"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// batchReader hands a round's records to kafka-go, which is done with each before it asks for the next.
type batchReader struct {
	round   *round
	pending []int
	keyed   bool

	current    kafkago.Record
	key, value payload
}

// payload is a key or value that can be used again.
type payload struct{ bytes.Reader }

func (*payload) Close() error { return nil }

func newBatchReader(round *round, batch []int, origin string, keyed bool) *batchReader {
	return &batchReader{round: round, pending: batch, keyed: keyed, current: kafkago.Record{
		Time:    time.Now(),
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
	if b.keyed {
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
	return &b.current, nil
}
