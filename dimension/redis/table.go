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
	// lookTimeout is the longest that a scan waits to learn what Redis holds.
	lookTimeout = 500 * time.Millisecond
	// cycleFactor is the engine's rest after a scan plus the scan itself, in scans.
	cycleFactor = 5
	// leaseMargin allows for round trips and scheduling.
	leaseMargin = 500 * time.Millisecond
	// maxChanges bounds the Partial scans that wait to be published.
	maxChanges = 1 << 16
	// positionMark starts a Position that has a revision before the source's own.
	positionMark = "redis\x00"
)

// holding describes the rows that the engine holds.
type holding struct {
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

func (h *holding) enginePosition() []byte {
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
	held holding
	// unsettled says that the engine may be committing rows other than those held.
	unsettled bool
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
		Dimension: source, cache: cache, store: newStore(cache.client, id), logger: logger, token: newToken(),
		maxStaleness: schedule.MaxStaleness, held: holding{proof: 1},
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
		s.seen = t.glance(ctx, seizeLease)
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

// begin takes the engine's word for which rows it holds.
func (t *table) begin(request connector.Scan) holding {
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
		h.revision, h.lastChange, h.records = name, "", nil
		t.changes, t.changeBytes = nil, 0
	}
	h.position, h.rows, t.unsettled = position, request.Held, false
	return *h
}

func (t *table) holding() holding {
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

func (t *table) look(ctx context.Context, wish claim) (*sighting, error) {
	var ping uint64
	if t.pace > 0 {
		ping = t.pinged.Add(1)
	}
	if wish != leaveLease {
		t.renewed.Store(new(time.Now()))
	}
	return t.store.look(ctx, t.candidacy(), wish, ping)
}

// glance is a look for a scan, which can do without: it returns nil unless Redis answers promptly.
func (t *table) glance(ctx context.Context, wish claim) *sighting {
	if t.cache.outage.on.Load() || t.oversized.Load() {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var seen *sighting
	done := make(chan error, 1)
	go func() { // since the search for a master or for a Cluster's slots can overrun a deadline
		var err error
		seen, err = t.look(limited, wish)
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
		go t.glance(ctx, keepLease)
	}
}
