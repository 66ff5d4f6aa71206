package read

import (
	"context"

	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// AdmitStream waits until there is memory for a Stream that serves one subscriber alone. Those have a share of their
// own, so that a subscriber does not queue behind the snapshots of others.
func (r Reader) AdmitStream(ctx context.Context) (*admission.Scan, error) {
	return r.db.Readers.Begin(ctx, "changes of "+r.Relation().Name)
}

// startAdmitted is startReading for a request that may have to queue. One that finds its rows by key never does.
// The caller must end the reading's Scan.
func (r Reader) startAdmitted(ctx context.Context, req request) (*attempt, error) {
	if path, err := r.pathFor(r.Relation(), req); path != nil || err != nil {
		rd, err := r.startReading(ctx, req)
		if err != nil || rd.done || rd.path != nil && rd.path.Fetched {
			return rd, err
		}
		rd.Close() // the key has many rows, and a snapshot must not be held in the queue
	}
	scan, err := r.db.Readers.Begin(ctx, r.Relation().Name)
	if err != nil {
		return nil, err
	}
	var rd *attempt
	take := func() (bytes int64, err error) {
		if rd, err = r.startReading(ctx, req); err != nil {
			return 0, err
		}
		return KeptInMemory(rd.Snapshot), nil
	}
	drop := func() {
		rd.Close()
		r.db.RequestCheckpoint()
	}
	if err := scan.Snapshot(ctx, take, drop); err != nil {
		scan.End()
		return nil, err
	}
	rd.Scan = scan
	return rd, nil
}

// KeptInMemory returns the bytes of state that a snapshot keeps from being freed. A checkpoint brings that of the next to 0.
func KeptInMemory(snapshot store.Snapshot) (bytes int64) {
	for _, view := range snapshot {
		bytes += int64(view.Unsorted())
	}
	return bytes
}

// rowOverhead is a row's place in a result, and what its allocations are rounded up by.
const rowOverhead = 40

// ResultBytes returns the memory that a row takes in a result.
func ResultBytes(values []row.Value) int64 { return int64(rowOverhead + RowBytes(values)) }
