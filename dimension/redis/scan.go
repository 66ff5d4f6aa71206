package redis

import (
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// scan is one call of Scan.
type scan struct {
	*table
	request  connector.Scan
	toEngine func(*row.Batch) error
	started  time.Time
	from     heldRows
	seen     *sharedState // from before the read; nil if Redis was not asked or did not answer

	emitted bool
	emitErr error
}

func (s *scan) emit(batch *row.Batch) error {
	s.emitted, s.emitErr = true, s.toEngine(batch)
	return s.emitErr
}

func (s *scan) remove(values []row.Value) {
	s.emitted = true
	s.request.Delete(values)
}

// restart reports whether another tier can answer from the start.
func (s *scan) restart() bool {
	if s.emitted && s.emitErr == nil && s.request.Restart != nil {
		s.request.Restart()
		s.emitted = false
	}
	return !s.emitted
}

func (s *scan) leads() bool { return s.seen != nil && s.seen.ours }

// resign lets another server try where this one has failed.
func (s *scan) resign() {
	if s.leads() {
		go s.store.release(s.token, false)
	}
}

// readSource reads the source, and has the result published once the engine commits it.
func (s *scan) readSource(ctx context.Context) (connector.Version, error) {
	request := s.request
	request.Position = s.from.position
	if request.Delete != nil {
		request.Delete = s.remove
	}
	version, noted, err := s.record(ctx, request)
	if errors.Is(err, connector.ErrUnchanged) {
		return s.confirm(version), err
	} else if err != nil {
		return connector.Version{}, err
	}
	return s.offer(version, noted), nil
}

// record runs the source's scan, and copies what it emits and deletes to a recorder. The rows that Gone picks are
// recorded later, when the engine calls it.
func (s *scan) record(ctx context.Context, request connector.Scan) (connector.Version, *recorder, error) {
	noted := &recorder{schema: request.Schema, hurried: s.request.Reason == connector.FirstLoad}
	if restart := request.Restart; restart != nil {
		request.Restart = func() {
			restart()
			noted.reset()
		}
	}
	if remove := request.Delete; remove != nil {
		request.Delete = func(values []row.Value) {
			noted.remove(values)
			remove(values)
		}
	}
	version, err := s.Dimension.Scan(ctx, request, func(batch *row.Batch) error {
		noted.add(batch)
		if s.leads() {
			s.progress(ctx)
		}
		return s.emit(batch)
	})
	if gone := version.Gone; gone != nil {
		version.Gone = func(values []row.Value) bool {
			isGone := gone(values)
			if isGone {
				noted.remove(values)
			}
			return isGone
		}
	}
	return version, noted, err
}

// ownRead returns what the engine will hold after a read of the source that changed nothing.
func (s *scan) ownRead(version connector.Version) heldRows {
	s.reads++
	next := s.from
	next.stamp, next.asOf = stamp{s.token, s.reads}, version.AsOf
	next.pings, next.led = nil, s.leads()
	next.proof = s.pinged.Load() + 1
	if next.asOf.IsZero() {
		next.asOf = s.started
	}
	if s.request.Forced {
		next.forcedAt = next.asOf
	}
	if s.seen != nil {
		next.pings = s.seen.pings
	}
	return next
}

// confirm handles the source's ErrUnchanged, which needs no commit.
func (s *scan) confirm(version connector.Version) connector.Version {
	next := s.ownRead(version)
	if version.Position != nil {
		next.position = version.Position
	}
	s.keep(next, nil)
	version.Position = next.enginePosition()
	return version
}

// offer prepares a version that was read from the source, so that it is published if the engine commits it.
func (s *scan) offer(version connector.Version, noted *recorder) connector.Version {
	next, mark := s.ownRead(version), noted.fingerprint(s.from.shape)
	next.position = version.Position
	switch {
	case !version.Partial:
		next.setRevision(mark)
		next.records = noted.records
		if noted.rows == 0 {
			next.records = []byte{}
		}
	case version.Gone != nil:
		next.setRevision(revision(newToken()))
	case noted.rows > 0 && mark != next.lastChange:
		next.setRevision(revision(newToken()))
		next.lastChange = mark
	}
	partial, settle := version.Partial, version.Settle
	version.Position = next.enginePosition()
	version.Settle = s.awaitCommit(func(committed bool) {
		switch {
		case !committed:
			s.resign()
		case partial && !noted.overflow:
			s.keep(next, &change{from: s.from.revision, records: noted.records, rows: noted.rows})
		default:
			s.keep(next, nil)
		}
		if settle != nil {
			settle(committed)
		}
	})
	return version
}

// awaitCommit keeps the publisher from the engine's rows until the engine has called the Settle that it returns.
func (s *scan) awaitCommit(settle func(committed bool)) func(bool) {
	mark := func(committing bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.committing = committing
	}
	mark(true)
	return func(committed bool) {
		settle(committed)
		mark(false)
	}
}

// keep records a committed read of the source.
func (s *scan) keep(next heldRows, step *change) {
	s.scanCost.Store(int64(time.Since(s.started)))
	s.advance(next, step, s.request.Reason == connector.Manual)
	retry.Wake(s.publisher.wake)
}

// advance records what the engine now holds. step, if set, leads there from what it held.
func (t *table) advance(next heldRows, step *change, refreshed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case step != nil && step.from == next.revision, next.revision == t.held.revision:
	case step != nil && len(t.changes) < maxChanges && t.changeBytes+len(step.records) <= maxRecordedBytes:
		t.changes, t.changeBytes = append(t.changes, *step), t.changeBytes+len(step.records)
	default:
		t.changes, t.changeBytes = nil, 0
	}
	t.held = next
	if refreshed {
		t.refreshed = next.stamp.Seq
	}
}
