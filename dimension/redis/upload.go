package redis

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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
	// maxCopyBytes is the largest table that is shared, before compression.
	maxCopyBytes = 4 << 30
	// The engine's rows are asked for this often, and this far apart, until no commit comes between.
	engineReadTries = 200
	engineReadPause = 5 * time.Millisecond
)

var (
	errOversized       = errors.New("its rows take over 4 GiB")
	errRowsUnavailable = errors.New("the engine's rows cannot be read now")
	errMidCommit       = errors.New("the engine is committing")
)

// upload is one attempt to publish.
type upload struct {
	*publisher
	of       heldRows
	steps    []change // lead to of.revision
	outdated uint64   // the table's refreshed
	seen     *sharedState

	// added lists the blobs that the next pointer needs, and written those of them that Redis lacked.
	added, written []blobID
	spent          time.Duration // on a base
	packed         []byte
}

// publish adds a delta to the copy if one leads from there, and builds a base if none does or deltas have piled up.
func (u *upload) publish(ctx context.Context) error {
	if first, ok := u.continues(); ok {
		next := *u.seen.copy
		if err := u.addDelta(ctx, &next, first); err != nil {
			return err
		}
		if err := u.commit(ctx, &next); err != nil || !next.needsCompaction() {
			return err
		}
	}
	next := &pointer{}
	if err := u.addBase(ctx, next); err != nil {
		return err
	}
	if first, ok := u.continues(); ok {
		next.Deltas = u.seen.copy.Deltas[max(0, len(u.seen.copy.Deltas)-keptDeltas):]
		if err := u.addDelta(ctx, next, first); err != nil {
			return err
		}
	}
	return u.commit(ctx, next)
}

// continues reports whether the steps from first on lead from the copy to the rows held.
func (u *upload) continues() (first int, ok bool) {
	current := u.seen.copy
	if current == nil || current.Shape != u.of.shape {
		return 0, false
	}
	if current.Revision == u.of.revision {
		return len(u.steps), true
	}
	first = slices.IndexFunc(u.steps, func(c change) bool { return c.from == current.Revision })
	return first, first >= 0
}

// addDelta joins the steps from first on into one delta.
func (u *upload) addDelta(ctx context.Context, next *pointer, first int) (err error) {
	if first == len(u.steps) {
		return nil
	}
	joined := delta{From: u.steps[first].from}
	var records []byte
	for _, c := range slices.Backward(u.steps[first:]) {
		records, joined.Rows = append(records, c.records...), joined.Rows+c.rows
	}
	joined.Bytes = len(records)
	joined.Blob, err = u.put(ctx, records)
	next.Deltas = append(slices.Clip(next.Deltas), joined)
	return err
}

// commit swaps the pointer, and retires the blobs that only the old one used.
func (u *upload) commit(ctx context.Context, next *pointer) (err error) {
	old := u.seen.copy
	next.Stamp, next.Pings = u.of.stamp, u.of.pings
	next.Revision, next.At = u.of.revision, u.seen.at(u.of.asOf)
	if old != nil {
		next.ForcedAt = old.ForcedAt
	}
	if !u.of.forcedAt.IsZero() {
		next.ForcedAt = max(next.ForcedAt, u.seen.at(u.of.forcedAt))
	}
	next.Slack = time.Duration(cycleFactor*u.scanCost.Load() + 2*u.baseCost.Load())
	if len(u.of.position) == 0 {
		next.Position = ""
	} else if next.Position != idOf(u.of.position) {
		if next.Position, err = u.put(ctx, u.of.position); err != nil {
			return err
		}
	}
	// A swap that times out may have happened, so from here on its blobs must not be cleared up.
	added := u.added
	u.added, u.written = nil, nil
	if err := u.store.swap(ctx, u.candidacy(), next, added); err != nil {
		return err
	}
	u.seen.copy = next
	if old == nil {
		return nil
	}
	retired := old.blobs()
	if old.Base.Manifest != next.Base.Manifest {
		chunks, _ := u.store.chunks(ctx, old.Base.Manifest) // without the list, they expire in time
		retired = append(retired, chunks...)
	}
	live := map[blobID]bool{}
	for _, id := range append(added, next.blobs()...) {
		live[id] = true
	}
	if err := u.store.expire(ctx, slices.DeleteFunc(retired, func(id blobID) bool { return live[id] }), retiredTTL); !errors.Is(err, errNoCopy) {
		return err
	}
	return nil
}

// put sends a blob unless Redis has it.
func (u *upload) put(ctx context.Context, plain []byte) (blobID, error) {
	id := idOf(plain)
	u.added = append(u.added, id)
	u.progress(ctx)
	key := u.store.key(string(id))
	if present, err := u.store.client.PExpire(ctx, key, copyTTL).Result(); present || err != nil {
		return id, err
	}
	u.written = append(u.written, id)
	u.packed = s2.Encode(u.packed[:cap(u.packed)], plain)
	return id, u.store.client.Set(ctx, key, u.packed, stagedTTL).Err()
}

// addBase uploads all the rows, holding one chunk of them at a time.
func (u *upload) addBase(ctx context.Context, next *pointer) (err error) {
	defer func(start time.Time) {
		u.spent = time.Since(start)
		u.baseCost.Store(int64(u.spent))
	}(time.Now())
	var chunk, manifest []byte
	endChunk := func() error {
		next.Base.Bytes += int64(len(chunk))
		if next.Base.Bytes > maxCopyBytes {
			return errOversized
		}
		id, err := u.put(ctx, chunk)
		chunk, manifest = chunk[:0], append(append(manifest, id...), '\n')
		return err
	}
	err = u.eachRow(ctx, func(encoded []byte, _ bool) error {
		chunk = appendRecord(chunk, encoded, false)
		if len(chunk) >= maxChunkBytes ||
			len(chunk) >= minChunkBytes && xxhash.Sum64(encoded)%meanChunkBytes < uint64(len(encoded)) {
			return endChunk()
		}
		return nil
	})
	if err == nil && len(chunk) > 0 {
		err = endChunk()
	}
	if err != nil {
		return err
	}
	described, err := json.Marshal(u.of.schema)
	if err != nil {
		return err
	}
	if next.Schema, err = u.put(ctx, described); err != nil {
		return err
	}
	next.Shape, next.Base.Revision = u.of.shape, u.of.revision
	next.Base.Manifest, err = u.put(ctx, manifest)
	return err
}

// eachRow visits the rows held, which may by now be later ones than the upload began with.
func (u *upload) eachRow(ctx context.Context, visit func(encoded []byte, _ bool) error) error {
	if u.of.records != nil {
		return eachRecord(u.of.records, visit)
	}
	u.readingEngine.Lock()
	defer u.readingEngine.Unlock()
	for i := 0; i < engineReadTries && ctx.Err() == nil; i++ {
		if err := u.readEngineRows(ctx, visit); !errors.Is(err, errMidCommit) {
			return err
		}
		time.Sleep(engineReadPause)
	}
	return errRowsUnavailable
}

// readEngineRows reads the engine's rows. They are one snapshot, so they are the revision held if that stood from before
// the call until the first batch.
func (u *upload) readEngineRows(ctx context.Context, visit func(encoded []byte, _ bool) error) error {
	before, pinned := u.current(), false
	if before.rows == nil || before.stamp == (stamp{}) {
		return errRowsUnavailable
	}
	pin := func() error {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.committing || u.held.stamp != before.stamp {
			return errMidCommit
		}
		u.of, u.steps = before, slices.Clone(u.changes)
		pinned = true
		return nil
	}
	var encoded []byte
	var visitErr error
	err := before.rows(ctx, func(batch *row.Batch) error {
		if !pinned {
			visitErr = pin()
		}
		for i := 0; i < batch.Len() && visitErr == nil; i++ {
			encoded = row.AppendRow(encoded[:0], batch.Row(i))
			for n := batch.Weights[i]; n > 0 && visitErr == nil; n-- {
				visitErr = visit(encoded, false)
			}
		}
		return visitErr
	})
	switch {
	case visitErr != nil:
		return visitErr
	case err != nil:
		return errors.Join(errRowsUnavailable, err)
	case !pinned:
		return pin()
	}
	return nil
}
