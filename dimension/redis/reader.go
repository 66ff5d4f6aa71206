package redis

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/joinery/joinery/row"
)

const batchRows = 1024

// copyReader emits a copy, taking each key from its newest record.
type copyReader struct {
	store  *store
	schema *row.Schema
	emit   func(*row.Batch) error
	// remove, if set, is told of deletions, and gone, if set, picks rows to leave out.
	remove func([]row.Value)
	gone   func([]row.Value) bool

	met   map[string]struct{}
	key   []byte
	batch row.Batch
}

func (s *store) newReader(schema *row.Schema, emit func(*row.Batch) error) *copyReader {
	return &copyReader{store: s, schema: schema, emit: emit, met: map[string]struct{}{}, batch: row.Batch{Width: len(schema.Columns)}}
}

// skip leaves out the keys of records, which are newer than what will be read.
func (r *copyReader) skip(records []byte) error {
	values := make([]row.Value, len(r.schema.Columns))
	return eachRecord(records, func(encoded []byte, _ bool) error {
		if err := decodeStored(values, encoded); err != nil {
			return err
		}
		r.isNewest(values, true)
		return nil
	})
}

// readWhole emits the deltas' rows last, since the engine is several times faster while keys ascend, as a base's do.
// It fetches them twice, so as to hold only their keys meanwhile.
func (r *copyReader) readWhole(ctx context.Context, p *pointer) error {
	deltas, _ := p.since(p.Base.Revision)
	skipped := maps.Clone(r.met)
	for _, d := range deltas {
		records, err := r.store.fetch(ctx, d.Blob)
		if err == nil {
			err = r.skip(records)
		}
		if err != nil {
			return err
		}
	}
	chunks, err := r.store.chunks(ctx, p.Base.Manifest)
	for i := 0; i < len(chunks) && err == nil; i++ {
		err = r.readBlob(ctx, chunks[i], false)
	}
	if err != nil {
		return err
	}
	r.met = skipped
	return r.readDeltas(ctx, deltas)
}

func (r *copyReader) readDeltas(ctx context.Context, deltas []delta) error {
	for _, d := range slices.Backward(deltas) {
		if err := r.readBlob(ctx, d.Blob, true); err != nil {
			return err
		}
	}
	return nil
}

func (r *copyReader) readBlob(ctx context.Context, id blobID, remember bool) error {
	records, err := r.store.fetch(ctx, id)
	if err != nil {
		return err
	}
	err = eachRecord(records, func(encoded []byte, deleted bool) error {
		values := r.batch.Add(1)
		if err := decodeStored(values, encoded); err != nil {
			return err
		}
		newest := r.isNewest(values, remember)
		if newest && deleted && r.remove != nil {
			r.remove(values)
		}
		if !newest || deleted || r.gone != nil && r.gone(values) {
			r.batch.Truncate(r.batch.Len() - 1)
		} else if r.batch.Len() == batchRows {
			return r.flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.flush()
}

func (r *copyReader) isNewest(values []row.Value, remember bool) bool {
	if !remember && len(r.met) == 0 {
		return true
	}
	r.key = row.AppendKey(r.key[:0], values, r.schema.Key)
	_, met := r.met[string(r.key)]
	if remember && !met {
		r.met[string(r.key)] = struct{}{}
	}
	return !met
}

func (r *copyReader) flush() error {
	if r.batch.Len() == 0 {
		return nil
	}
	defer r.batch.Reset(len(r.schema.Columns))
	return r.emit(&r.batch)
}

// decodeStored survives a bad row: a checksum shows that a blob is as it was written, not that Joinery wrote it.
func decodeStored(values []row.Value, encoded []byte) (err error) {
	defer func() {
		if recover() != nil {
			err = errNoCopy
		}
	}()
	row.DecodeRow(values, encoded)
	return nil
}

func (s *store) schema(ctx context.Context, p *pointer) (schema row.Schema, err error) {
	text, err := s.fetch(ctx, p.Schema)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	return schema, err
}

func (s *store) position(ctx context.Context, p *pointer) ([]byte, error) {
	if p.Position == "" {
		return nil, nil
	}
	return s.fetch(ctx, p.Position)
}
