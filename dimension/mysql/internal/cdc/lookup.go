package cdc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/lookup"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// invalidationPauses lie between a key's invalidations. One would not do, since a lookup that comes just after it
// may still read the old row.
var invalidationPauses = []time.Duration{commitGrace, 2 * time.Second, 10 * time.Second}

// Lookup is a connector.Lookup whose cached keys the binlog invalidates. Closing it closes its Log and its lookup.Table.
type Lookup struct {
	*lookup.Table
	// VisibilityTimeout is as for a Table.
	VisibilityTimeout time.Duration

	log    *Log
	logger *slog.Logger
	wake   chan struct{}
	// ready is closed once what was cached before the start has been dropped.
	ready chan struct{}

	ctx    context.Context
	stop   context.CancelFunc
	worker sync.WaitGroup

	mu      sync.Mutex
	tracker *tracker // nil until the first index
	indexed []string

	// These are the worker's. failure is the last check's error, and missing says that changes may be going unseen.
	failure string
	missing bool
	// repeat, if set, is when everything must be invalidated again, in case a commit was slow to become visible.
	repeat time.Time
}

// NewLookup does no I/O.
func NewLookup(inner *lookup.Table, log *Log, logger *slog.Logger) *Lookup {
	f := &Lookup{Table: inner, log: log, logger: logger, wake: make(chan struct{}, 1), ready: make(chan struct{})}
	f.VisibilityTimeout = visibilityTimeout
	f.ctx, f.stop = context.WithCancel(context.Background())
	return f
}

// Describe implements connector.Lookup.
func (f *Lookup) Describe(ctx context.Context) (row.Schema, error) {
	schema, err := f.Table.Describe(ctx)
	if err != nil {
		return schema, err
	}
	return schema, f.log.checkTable(ctx, f.Client, f.Source)
}

// Close implements connector.Lookup.
func (f *Lookup) Close() error {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.worker.Wait()
	return errors.Join(f.log.Close(), f.Table.Close())
}

// Index makes the tracker's key all the columns that any index has.
func (f *Lookup) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	index, err := f.Table.Index(schema, columns)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	first, known := f.tracker == nil, len(f.indexed)
	if first {
		f.tracker = newTracker(f.Client, f.Source, schema, nil, f.log.stream, f.wake)
		f.tracker.forCache = true
	}
	for _, c := range columns {
		if name := schema.Columns[c].Name; !slices.Contains(f.indexed, name) {
			f.indexed = append(f.indexed, name)
		}
	}
	if len(f.indexed) > known {
		f.tracker.rekey(table.KeyAmong(row.Names(f.tracker.schema.Columns), f.indexed))
	}
	if first && f.ctx.Err() == nil {
		f.worker.Go(f.follow)
	}
	return gatedIndex{index.(connector.CachingIndex), f}, nil
}

// gatedIndex holds back loads until the binlog is followed. The cache is empty until then, so FindCached need not wait.
type gatedIndex struct {
	connector.CachingIndex
	owner *Lookup
}

func (g gatedIndex) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	select {
	case <-g.owner.ready:
	case <-g.owner.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return g.CachingIndex.Find(ctx, request, found)
}

func (f *Lookup) follow() {
	ticks := time.Tick(AgeInterval)
	follower := f.log.stream.Follow(binlog.Position{}, f.tracker)
	defer follower.Close()
	f.checkStream(follower)
	f.invalidate()
	close(f.ready)
	for {
		select {
		case <-f.wake:
		case <-ticks:
			f.checkStream(follower)
		case <-f.ctx.Done():
			return
		}
		f.invalidate()
	}
}

// checkStream drops the cache if MySQL answers but its log cannot be used, and once more when it can. With MySQL
// down, the cache is all that there is, and the log is read on from the same place afterwards.
func (f *Lookup) checkStream(follower *binlog.Follower) {
	s, err := f.log.recentStatus(f.ctx)
	down := errors.Is(err, dimension.ErrUnreachable)
	if err == nil {
		err = f.log.checkTracked(f.ctx, s, f.tracker)
	}
	if err == nil {
		_, err = f.log.await(f.ctx, follower, lagTimeout, s.end)
	}
	switch {
	case f.ctx.Err() != nil:
		return
	case err != nil && err.Error() != f.failure:
		f.failure = err.Error()
		f.logger.Warn("following the binlog failed", "error", err)
	case err == nil && f.failure != "":
		f.failure = ""
		f.logger.Info("following the binlog works again")
	}
	if !down && (err != nil || f.missing) {
		f.missing = err != nil
		f.Changed(f.tracker.schema, nil)
	}
}

func (f *Lookup) invalidate() {
	k := f.tracker
	work := k.backlog()
	if work.isLost() || !f.repeat.IsZero() && time.Now().After(f.repeat) {
		// The loss stays until the layout can be read.
		err := cmp.Or(retry.Sleep(f.ctx, time.Until(work.loss.at.Add(commitGrace))), k.loadLayouts(f.ctx))
		if f.ctx.Err() == nil && !errors.Is(err, dimension.ErrUnreachable) {
			f.Changed(k.schema, nil)
		}
		if err == nil {
			k.clearLoss(work.loss)
			f.repeat = time.Time{}
		}
		if work.isLost() {
			f.repeat = work.loss.at.Add(f.VisibilityTimeout)
		}
		return
	}
	if len(work.due) > 0 {
		images := &row.Batch{Width: len(k.schema.Columns)}
		for key := range work.due {
			table.DecodeKey(images.Add(1), work.key, key)
		}
		f.Changed(k.schema, images)
	}
	k.acknowledge(work.due, nil, invalidationPauses)
}
