package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"strconv"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/row"
)

// The headers that every record starts with.
const (
	originHeader = "joinery-origin"
	seqHeader    = "joinery-seq"
	indexHeader  = "joinery-index"
	ownHeaders   = 3
)

// A record set is its size and then a batch. These are places in it: of the batch's length, which counts what
// follows that field, of its checksum, which covers what follows that one, and of its first record.
const (
	sizeEnd      = 4
	lengthEnd    = sizeEnd + 12
	checksumEnd  = sizeEnd + 21
	recordsStart = sizeEnd + 61
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	batchWriters = sync.Pool{New: func() any { return new(batchWriter) }}
)

// batchWriter encodes a record set. kafka-go's own encoder has no place for a producer's id.
type batchWriter struct {
	set []byte
	// shared is the start of Joinery's own headers, which is the same for all the records of a transaction.
	shared, headers []byte
	compressed      bytes.Buffer
}

// encode returns the given records of a round as one batch, which is valid until the next call.
func (w *batchWriter) encode(r *round, batch []int, origin string, compression kafkago.Compression, stamp stamp) ([]byte, error) {
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(compression),
		LastOffsetDelta: int32(len(batch) - 1), NumRecords: int32(len(batch)),
		ProducerID: stamp.ID, ProducerEpoch: stamp.Epoch, FirstSequence: stamp.sequence,
	}
	now := time.Now().UnixMilli()
	w.set = append(w.set[:0], make([]byte, recordsStart)...)
	for n, i := range batch {
		rec, at := &r.records[i], now
		if rec.hasTime {
			at = rec.millis
		}
		if n == 0 {
			header.FirstTimestamp, header.MaxTimestamp = at, at
		}
		if n == 0 || rec.seq != r.records[batch[n-1]].seq {
			w.shared = appendSharedHeaders(w.shared[:0], origin, rec.seq)
		}
		header.MaxTimestamp = max(header.MaxTimestamp, at)
		w.addRecord(r, rec, at-header.FirstTimestamp, int64(n))
	}
	if err := w.compress(compression); err != nil {
		return nil, err
	}
	header.AppendTo(w.set[:sizeEnd]) // into the room that was left for it
	binary.BigEndian.PutUint32(w.set, uint32(len(w.set)-sizeEnd))
	binary.BigEndian.PutUint32(w.set[lengthEnd-4:], uint32(len(w.set)-lengthEnd))
	binary.BigEndian.PutUint32(w.set[checksumEnd-4:], crc32.Checksum(w.set[checksumEnd:], castagnoli))
	return w.set, nil
}

// addRecord works out the record's length first, so that its key and value are copied only once.
func (w *batchWriter) addRecord(r *round, rec *record, timeDelta, offsetDelta int64) {
	key, keyLength := nullable(r.key(rec), rec.nullKey)
	value, valueLength := nullable(r.value(rec), rec.tombstone)
	w.headers = appendHeaders(w.headers[:0], w.shared, rec.index, r.headers(rec))
	length := 1 + varintSize(timeDelta) + varintSize(offsetDelta) + varintSize(keyLength) + len(key) + varintSize(valueLength) + len(value) + len(w.headers)

	set := binary.AppendVarint(w.set, int64(length))
	set = append(set, 0) // a record has no attributes
	set = binary.AppendVarint(set, timeDelta)
	set = binary.AppendVarint(set, offsetDelta)
	set = append(binary.AppendVarint(set, keyLength), key...)
	set = append(binary.AppendVarint(set, valueLength), value...)
	w.set = append(set, w.headers...)
}

// compress replaces the set's records.
func (w *batchWriter) compress(compression kafkago.Compression) error {
	codec := compression.Codec()
	if codec == nil {
		return nil
	}
	w.compressed.Reset()
	compressor := codec.NewWriter(&w.compressed)
	if _, err := compressor.Write(w.set[recordsStart:]); err != nil {
		return err
	}
	err := compressor.Close()
	w.set = append(w.set[:recordsStart], w.compressed.Bytes()...)
	return err
}

// varintSize returns how many bytes binary.AppendVarint writes.
func varintSize(n int64) int {
	zigzag := uint64(n<<1 ^ n>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}

func appendSized[T string | []byte](dst []byte, content T) []byte {
	return append(binary.AppendVarint(dst, int64(len(content))), content...)
}

// nullable returns the bytes that are written, and the length that goes before them.
func nullable(content []byte, null bool) ([]byte, int64) {
	if null {
		return nil, -1
	}
	return content, int64(len(content))
}

// appendSharedHeaders adds Joinery's own headers, up to the value of the last.
func appendSharedHeaders(dst []byte, origin string, seq uint64) []byte {
	var digits [20]byte
	dst = appendSized(appendSized(dst, originHeader), origin)
	dst = appendSized(appendSized(dst, seqHeader), strconv.AppendUint(digits[:0], seq, 10))
	return appendSized(dst, indexHeader)
}

// appendHeaders adds Joinery's own headers, and then those in the encoded parts of a MAP.
func appendHeaders(dst, shared []byte, index int, encoded []byte) []byte {
	count := ownHeaders
	eachHeader(encoded, func(string, row.Value) { count++ })
	var digits [20]byte
	dst = append(binary.AppendVarint(dst, int64(count)), shared...)
	dst = appendSized(dst, strconv.AppendInt(digits[:0], int64(index), 10))
	eachHeader(encoded, func(name string, value row.Value) {
		content, length := nullable(value.Bytes(), value.IsNull())
		dst = append(binary.AppendVarint(appendSized(dst, name), length), content...)
	})
	return dst
}

// eachHeader leaves out those named as Joinery's own, which a row read from another sink's topic has.
func eachHeader(encoded []byte, visit func(name string, value row.Value)) {
	for len(encoded) > 0 {
		name, nameSize := row.DecodeValue(encoded)
		value, valueSize := row.DecodeValue(encoded[nameSize:])
		encoded = encoded[nameSize+valueSize:]
		if name.IsNull() {
			continue
		}
		if text := name.Text(); text != originHeader && text != seqHeader && text != indexHeader {
			visit(text, value)
		}
	}
}
