package redis

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"

	"github.com/joinery/joinery/row"
)

const (
	// A chunk ends where a row's hash says, on average every meanChunkBytes, so that a change leaves the
	// other chunks as they were.
	minChunkBytes  = 32 << 10
	meanChunkBytes = 256 << 10
	maxChunkBytes  = 1 << 20
	// memoryBytes is how much of a table's compressed copy stays in memory; the rest is spooled to a file.
	memoryBytes = 1 << 20
	// maxCopyBytes is the largest compressed copy that is cached.
	maxCopyBytes = 1 << 30
)

// blobID is the start of the SHA-256 of a blob before compression: both its name and its checksum.
type blobID [16]byte

func idOf(plain []byte) blobID {
	sum := sha256.Sum256(plain)
	return blobID(sum[:len(blobID{})])
}

// blob is compressed content, held in memory or else in its snapshot's spool.
type blob struct {
	id           blobID
	data         []byte
	offset, size int64
}

func newBlob(plain []byte) blob {
	data := slices.Clone(s2.Encode(nil, plain))
	return blob{id: idOf(plain), data: data, size: int64(len(data))}
}

// spool is a temporary file that only grows. It has no name, so that a crash leaves nothing behind.
type spool struct {
	file   *os.File
	size   atomic.Int64
	closed atomic.Bool
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "joinery-redis-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return &spool{file: file}, nil
}

func (s *spool) close() {
	if s != nil {
		s.closed.Store(true)
		_ = s.file.Close()
	}
}

// snapshot is one scan as Redis would hold it. Keeping it lets a flushed Redis be refilled without another scan.
type snapshot struct {
	asOf   time.Time
	schema row.Schema
	// blobs holds the schema, the chunks, and last the manifest, which lists the others.
	blobs []blob
	spool *spool
	bytes int64
	// err says why the scan could not be recorded, in which case there are no blobs.
	err error
}

func (s *snapshot) manifest() blobID { return s.blobs[len(s.blobs)-1].id }

func (s *snapshot) content(b blob) ([]byte, error) {
	if b.data != nil {
		return b.data, nil
	}
	data := make([]byte, b.size)
	_, err := s.spool.file.ReadAt(data, b.offset)
	return data, err
}

// recorder builds a snapshot from the rows of a scan. A chunk that the previous one has costs only its hash.
type recorder struct {
	previous *snapshot
	known    map[blobID]blob
	next     snapshot

	encoded, chunk, packed []byte
}

func newRecorder(previous *snapshot) *recorder {
	if previous == nil {
		previous = &snapshot{}
	}
	r := &recorder{previous: previous, known: map[blobID]blob{}}
	// Starting afresh once most of the spool is dead keeps it in proportion to the table.
	if s := previous.spool; s != nil && (s.closed.Load() || s.size.Load() > 2*previous.bytes) {
		return r
	}
	r.next.spool = previous.spool
	for _, b := range previous.blobs {
		r.known[b.id] = b
	}
	return r
}

func (r *recorder) add(batch *row.Batch) {
	for i := 0; i < batch.Len() && r.next.err == nil; i++ {
		r.encoded = row.AppendRow(r.encoded[:0], batch.Row(i))
		r.chunk = append(binary.AppendUvarint(r.chunk, uint64(len(r.encoded))), r.encoded...)
		if len(r.chunk) >= maxChunkBytes ||
			len(r.chunk) >= minChunkBytes && xxhash.Sum64(r.encoded)%meanChunkBytes < uint64(len(r.encoded)) {
			r.next.err = r.endChunk()
		}
	}
}

func (r *recorder) endChunk() (err error) {
	id := idOf(r.chunk)
	b, known := r.known[id]
	if !known || b.data != nil && r.next.bytes+b.size > memoryBytes {
		if b, err = r.keep(id); err != nil {
			return fmt.Errorf("cannot spool its copy; set TMPDIR to a folder with room: %w", err)
		}
	}
	r.next.blobs, r.chunk = append(r.next.blobs, b), r.chunk[:0]
	if r.next.bytes += b.size; r.next.bytes > maxCopyBytes {
		return errors.New("its copy would take over 1 GiB")
	}
	return nil
}

func (r *recorder) keep(id blobID) (b blob, err error) {
	r.packed = s2.Encode(r.packed[:cap(r.packed)], r.chunk)
	b = blob{id: id, size: int64(len(r.packed))}
	if r.next.bytes+b.size <= memoryBytes {
		b.data = slices.Clone(r.packed)
		return b, nil
	}
	if r.next.spool == nil {
		if r.next.spool, err = newSpool(); err != nil {
			return b, err
		}
	}
	b.offset = r.next.spool.size.Add(b.size) - b.size
	_, err = r.next.spool.file.WriteAt(r.packed, b.offset)
	return b, err
}

func (r *recorder) finish(schema *row.Schema, asOf time.Time) *snapshot {
	if r.next.err == nil && len(r.chunk) > 0 {
		r.next.err = r.endChunk()
	}
	described, err := r.schemaBlob(schema)
	if err = errors.Join(r.next.err, err); err != nil {
		r.discard()
		return &snapshot{err: err}
	}
	done := r.next
	done.asOf = asOf
	done.schema = row.Schema{Columns: slices.Clone(schema.Columns), Key: slices.Clone(schema.Key)}
	done.blobs = slices.Insert(done.blobs, 0, described)
	var manifest []byte
	for _, b := range done.blobs {
		manifest = append(manifest, b.id[:]...)
	}
	done.blobs = append(done.blobs, newBlob(manifest))
	return &done
}

func (r *recorder) schemaBlob(schema *row.Schema) (blob, error) {
	if r.previous.blobs != nil && reflect.DeepEqual(&r.previous.schema, schema) {
		return r.previous.blobs[0], nil
	}
	plain, err := json.Marshal(schema)
	return newBlob(plain), err
}

// discard frees what only this recording uses.
func (r *recorder) discard() {
	if r.next.spool != r.previous.spool {
		r.next.spool.close()
	}
}
