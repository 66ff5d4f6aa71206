package redis

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

const (
	// pollTimeout is the longest that a scan waits to learn what Redis holds.
	pollTimeout = 500 * time.Millisecond
	// cycleFactor is the engine's rest after a scan plus the scan itself, in scans.
	cycleFactor = 5
	// leaseMargin allows for round trips and scheduling.
	leaseMargin = 500 * time.Millisecond
	// maxChanges bounds the Partial scans that wait to be published.
	maxChanges = 1 << 16
	// positionMark starts a Position that has a revision before the source's own.
	positionMark = "redis\x00"
)

// heldRows describes the rows that the engine holds.
type heldRows struct {
	revision revision
	position []byte // the source's
	schema   *row.Schema
	shape    blobID
	// stamp, pings and asOf are those of the read that the rows come from. They are zero after a restart.
	stamp stamp
	pings map[string]uint64
	asOf  time.Time
	// forcedAt is the time of the last forced read among those that led here.
	forcedAt time.Time
	// proof is the first of this server's pings that was sent after that read.
	proof uint64
	// led says that this server made the read under the lease.
	led bool
	// lastChange is the fingerprint of the Partial scan that led here, which a poll may well repeat.
	lastChange revision
	// records holds all the rows, if they were few, until they are published. Otherwise rows emits them.
	records []byte
	rows    func(context.Context, func(*row.Batch) error) error
}

// setRevision also drops what was known only of the last revision.
func (h *heldRows) setRevision(next revision) {
	h.revision = next
	h.lastChange, h.records = "", nil
}

func (h *heldRows) enginePosition() []byte {
	return slices.Concat([]byte(positionMark), []byte(h.revision), []byte{0}, h.position)
}

// splitPosition undoes enginePosition. A Position from a run without Redis is all the source's.
func splitPosition(position []byte) (revision, []byte) {
	marked, ok := bytes.CutPrefix(position, []byte(positionMark))
	if !ok {
		return revision(newToken()), position
	}
	name, inner, _ := bytes.Cut(marked, []byte{0})
	if len(inner) == 0 {
		inner = nil
	}
	return revision(name), inner
}

// table is a source whose reading is shared through Redis.
type table struct {
	connector.Dimension
	cache  *Cache
	store  *store
	logger *slog.Logger
	token  string
	// pace is the interval of the scans that may be shared; 0 if each server reads for itself.
	pace, maxStaleness time.Duration
	publisher          *publisher

	pinged             atomic.Uint64
	scanCost, baseCost atomic.Int64 // durations
	renewed            atomic.Pointer[time.Time]
	oversized          atomic.Bool
	reads              uint64 // used only by scans

	mu   sync.Mutex
	held heldRows
	// committing says that the engine may be committing rows other than those held.
	committing bool
	// refreshed is the Seq of a manual refresh that the copy may not show yet, or 0.
	refreshed   uint64
	changes     []change // lead to held.revision
	changeBytes int
}

// change is a Partial scan that waits to be published.
type change struct {
	from    revision
	records []byte
	rows    int
}

func newTable(cache *Cache, source connector.Dimension, id dimension.Identity, logger *slog.Logger) *table {
	schedule := source.Schedule()
	t := &table{
		Dimension: source, cache: cache, store: &store{cache.client, cache.tagFor(id, 16)}, logger: logger, token: newToken(),
		maxStaleness: schedule.MaxStaleness, held: heldRows{proof: 1},
	}
	if schedule.Wake == nil {
		t.pace = schedule.Interval
	}
	t.renewed.Store(new(time.Now()))
	t.publisher = startPublisher(t, schedule.Wake != nil)
	return t
}

func (t *table) Close() error {
	t.publisher.stop()
	return t.Dimension.Close()
}

func (t *table) Describe(ctx context.Context) (row.Schema, error) {
	schema, cause := t.Dimension.Describe(ctx)
	if !errors.Is(cause, dimension.ErrUnreachable) {
		return schema, cause
	}
	seen, err := t.findCopy(ctx)
	if err == nil {
		schema, err = t.store.schema(ctx, seen.copy)
	}
	if err != nil {
		t.logNoCopy(err)
		return row.Schema{}, cause
	}
	return schema, nil
}

func (t *table) Scan(ctx context.Context, request connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	s := &scan{table: t, request: request, toEngine: emit, started: time.Now(), from: t.begin(request)}
	var version connector.Version
	var err error
	switch {
	case request.Reason == connector.FirstLoad:
		version, err = s.load(ctx)
	case request.Reason == connector.Manual:
		s.seen = t.tryPoll(ctx, seizeLease)
		version, err = s.readSource(ctx)
	case t.pace == 0:
		version, err = s.readSource(ctx)
	default:
		version, err = s.share(ctx)
	}
	if s.emitErr != nil {
		version, err = connector.Version{}, s.emitErr
	}
	if err != nil && !errors.Is(err, connector.ErrUnchanged) {
		s.resign()
	}
	return version, err
}

// begin brings held in line with the Position that the engine gives, which decides which rows it has.
func (t *table) begin(request connector.Scan) heldRows {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := &t.held
	name, position := splitPosition(request.Position)
	if h.schema != request.Schema {
		shape := shapeOf(request.Schema)
		if h.schema != nil && shape != h.shape {
			name, h.stamp = revision(newToken()), stamp{}
		}
		h.schema, h.shape = request.Schema, shape
	}
	if name != h.revision {
		h.setRevision(name)
		t.changes, t.changeBytes = nil, 0
	}
	h.position, h.rows = position, request.Held
	t.committing = false
	return *h
}

func (t *table) current() heldRows {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held
}

// candidacy gives the lease a term that outlasts one missed scan.
func (t *table) candidacy() candidate {
	term := 3 * t.cache.upkeep
	if t.pace > 0 {
		term = 2*t.pace + cycleFactor*time.Duration(t.scanCost.Load())
	}
	return candidate{token: t.token, pace: t.pace, term: term + leaseMargin}
}

func (t *table) poll(ctx context.Context, wanted claim) (*sharedState, error) {
	var ping uint64
	if t.pace > 0 {
		ping = t.pinged.Add(1)
	}
	if wanted != leaveLease {
		t.renewed.Store(new(time.Now()))
	}
	return t.store.poll(ctx, t.candidacy(), wanted, ping)
}

// tryPoll is poll for a scan, which can do without Redis. It returns nil unless Redis answers promptly.
func (t *table) tryPoll(ctx context.Context, wanted claim) *sharedState {
	if t.cache.outage.on.Load() || t.oversized.Load() {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var seen *sharedState
	done := make(chan error, 1)
	go func() { // since the search for a master or for a Cluster's slots can overrun a deadline
		var err error
		seen, err = t.poll(limited, wanted)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-limited.Done():
		err = limited.Err()
	}
	if err == nil {
		return seen
	}
	if ctx.Err() == nil {
		t.cache.outage.note(t.logger, err)
	}
	return nil
}

// progress renews the lease during long work. Work that stalls does not call it, and so loses the lease.
func (t *table) progress(ctx context.Context) {
	last := t.renewed.Load()
	if time.Since(*last) > t.candidacy().term/4 && t.renewed.CompareAndSwap(last, new(time.Now())) {
		go t.tryPoll(ctx, keepLease)
	}
}
