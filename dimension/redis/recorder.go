package redis

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/row"
)

// maxRecordedBytes is the most that is kept of one scan, and of the scans that wait to be published.
// Past it, the publisher reads the engine's rows instead.
const maxRecordedBytes = 16 << 20

// A record is an encoded row after its length, whose lowest bit marks a deletion.
func appendRecord(dst, encoded []byte, deleted bool) []byte {
	header := uint64(len(encoded)) << 1
	if deleted {
		header |= 1
	}
	return append(binary.AppendUvarint(dst, header), encoded...)
}

func eachRecord(records []byte, visit func(encoded []byte, deleted bool) error) error {
	for len(records) > 0 {
		header, size := binary.Uvarint(records)
		if size <= 0 || header>>1 > uint64(len(records)-size) {
			return errNoCopy
		}
		end := size + int(header>>1)
		if err := visit(records[size:end:end], header&1 == 1); err != nil {
			return err
		}
		records = records[end:]
	}
	return nil
}

// recorder notes what a scan of the source emits and deletes.
type recorder struct {
	schema *row.Schema
	// hurried stops all work on overflow, for the sake of a first load.
	hurried  bool
	overflow bool
	records  []byte
	rows     int
	digest   uint64 // of the records, in any order

	encoded []byte
	keyOnly []row.Value
}

func (r *recorder) reset() { r.overflow, r.records, r.rows, r.digest = false, nil, 0, 0 }

func (r *recorder) add(batch *row.Batch) {
	if r.overflow && r.hurried {
		return
	}
	for i := range batch.Len() {
		r.note(batch.Row(i), false)
	}
}

func (r *recorder) remove(values []row.Value) {
	if r.keyOnly == nil {
		r.keyOnly = make([]row.Value, len(r.schema.Columns))
	}
	for _, column := range r.schema.Key {
		r.keyOnly[column] = values[column]
	}
	r.note(r.keyOnly, true)
}

func (r *recorder) note(values []row.Value, deleted bool) {
	r.encoded = row.AppendRow(r.encoded[:0], values)
	hash := xxhash.Sum64(r.encoded)
	if deleted {
		hash = ^hash
	}
	r.rows, r.digest = r.rows+1, r.digest+hash
	if r.overflow || len(r.records)+len(r.encoded) > maxRecordedBytes {
		r.overflow, r.records = true, nil
		return
	}
	r.records = appendRecord(r.records, r.encoded, deleted)
}

// fingerprint is equal for two scans that emitted and deleted the same.
func (r *recorder) fingerprint(shape blobID) revision {
	if r.overflow && r.hurried {
		return revision(newToken())
	}
	return revision(fmt.Sprintf("%.8s%x-%x", shape, r.digest, r.rows))
}
