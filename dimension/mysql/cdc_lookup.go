package mysql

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
	"github.com/joinery/joinery/dimension/internal/binlog"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// invalidationPauses lie between a key's invalidations. One would not do, since a lookup that comes just after it
// may still read the old row.
var invalidationPauses = []time.Duration{commitGrace, 2 * time.Second, 10 * time.Second}

// fedLookup is a looked-up table whose cached keys the binlog invalidates.
type fedLookup struct {
	*lookup
	log    logShare
	logger *slog.Logger
	wake   chan struct{}
	// ready is closed once what was cached before the start has been dropped.
	ready        chan struct{}
	showPatience time.Duration

	ctx    context.Context
	stop   context.CancelFunc
	worker sync.WaitGroup

	mu      sync.Mutex
	tracker *tracker // nil until the first index
	indexed []string

	// These are the worker's. failure is the last check's error, and blind says that changes may be going unseen.
	failure string
	blind   bool
	// repeat, if set, is when everything must be invalidated again, in case a commit was slow to show.
	repeat time.Time
}

func newFedLookup(inner *lookup, log logShare, logger *slog.Logger) *fedLookup {
	f := &fedLookup{lookup: inner, log: log, logger: logger, wake: make(chan struct{}, 1), ready: make(chan struct{})}
	f.showPatience = showPatience
	f.ctx, f.stop = context.WithCancel(context.Background())
	return f
}

func (f *fedLookup) Describe(ctx context.Context) (row.Schema, error) {
	schema, err := f.lookup.Describe(ctx)
	if err != nil {
		return schema, err
	}
	return schema, f.log.checkTable(ctx, f.table)
}

func (f *fedLookup) Close() error {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.worker.Wait()
	return errors.Join(f.log.release(), f.lookup.Close())
}

// Index makes the tracker's key all the columns that any index has.
func (f *fedLookup) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	index, err := f.lookup.Index(schema, columns)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	first, known := f.tracker == nil, len(f.indexed)
	if first {
		f.tracker = newTracker(f.table, schema, nil, f.log.stream, f.wake)
	}
	for _, c := range columns {
		if name := schema.Columns[c].Name; !slices.Contains(f.indexed, name) {
			f.indexed = append(f.indexed, name)
		}
	}
	if len(f.indexed) > known {
		f.tracker.rekey(keyAmong(row.Names(f.tracker.schema.Columns), f.indexed))
	}
	if first && f.ctx.Err() == nil {
		f.worker.Go(f.follow)
	}
	return gatedIndex{index.(connector.CachingIndex), f}, nil
}

// gatedIndex holds back loads until the binlog is followed. The cache is empty until then, so FindCached need not wait.
type gatedIndex struct {
	connector.CachingIndex
	owner *fedLookup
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

func (f *fedLookup) follow() {
	k, ticks := f.tracker, time.NewTicker(ageInterval)
	follower := f.log.stream.Follow(binlog.Position{}, k)
	defer follower.Close()
	defer ticks.Stop()
	f.checkStream(follower)
	f.invalidate()
	close(f.ready)
	for {
		select {
		case <-f.wake:
		case <-ticks.C:
			f.checkStream(follower)
		case <-f.ctx.Done():
			return
		}
		f.invalidate()
	}
}

// checkStream drops the cache if MySQL answers but its log cannot be used, and once more when it can. With MySQL
// down, the cache is all that there is, and the log is read on from the same place afterwards.
func (f *fedLookup) checkStream(follower *binlog.Follower) {
	s, err := f.log.recentSurvey(f.ctx)
	down := errors.Is(err, dimension.ErrUnreachable)
	if err == nil {
		err = f.log.checkTracked(f.ctx, s, f.tracker)
	}
	if err == nil {
		_, err = f.log.await(f.ctx, follower, lagPatience, s.end)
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
	if !down && (err != nil || f.blind) {
		f.blind = err != nil
		f.Changed(f.tracker.schema, nil)
	}
}

func (f *fedLookup) invalidate() {
	k := f.tracker
	work := k.backlog()
	if work.isLost() || !f.repeat.IsZero() && time.Now().After(f.repeat) {
		// The loss stays until the layout can be read.
		err := cmp.Or(retry.Sleep(f.ctx, time.Until(work.loss.at.Add(commitGrace))), k.loadLayouts(f.ctx))
		if f.ctx.Err() == nil && !errors.Is(err, dimension.ErrUnreachable) {
			f.Changed(k.schema, nil)
		}
		if err == nil {
			k.madeGood(work.loss)
			f.repeat = time.Time{}
		}
		if work.isLost() {
			f.repeat = work.loss.at.Add(f.showPatience)
		}
		return
	}
	if len(work.due) > 0 {
		images := &row.Batch{Width: len(k.schema.Columns)}
		for key := range work.due {
			decodeKey(images.Add(1), work.key, key)
		}
		f.Changed(k.schema, images)
	}
	k.settle(work.due, nil, invalidationPauses)
}
