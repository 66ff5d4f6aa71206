// Package consume runs the sources of tables. It writes their events as posts, each in one transaction with the source's position.
package consume

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/enrich/internal/refresh"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// A Consumer runs sources.
type Consumer struct {
	DB    *commit.DB
	Posts *post.Poster
}

// Run runs a table's source until its link is stopped, or it has no more events.
func (c *Consumer) Run(table *catalog.Relation) {
	l := table.Link
	defer link.Close(l)
	if table.Runtime.Working.Acquire(l.Context, 1) != nil {
		return
	}
	defer table.Runtime.Working.Release(1)
	Interleave(c.DB, table)
	tried := sync.OnceFunc(func() { close(l.Tried) })
	defer tried()
	for backoff := link.Backoff(); l.Context.Err() == nil; {
		position := c.DB.Get(catalog.CursorsMap, commit.IDKey(table.ID))
		err := l.Source.Run(l.Context, table.Stored, position, savingSilence(c.DB, table, func(events connector.Events) error {
			backoff.Reset()
			defer tried()
			err := c.takeEvents(table, events)
			if err == nil && events.CaughtUp {
				table.SetLoaded(c.DB.Journal.Synced())
			}
			return err
		}))
		if l.Context.Err() != nil {
			return
		}
		if err == nil && l.Traits.Bounded {
			l.Exhausted.Store(true)
			return
		}
		if err != nil {
			link.Report(table, "reading", l.SafeError(err, problem.SourceFailed))
		}
		tried()
		WakePartitions(c.DB, table)
		_ = backoff.Wait(l.Context)
	}
}

// takeEvents commits a source's events, waiting out whatever refuses them.
func (c *Consumer) takeEvents(table *catalog.Relation, events connector.Events) (err error) {
	defer c.DB.Latch.Recover(&err)
	if events.Keep != nil {
		return c.dropGone(table, events)
	}
	FillUnchanged(table, &events)
	ctx := table.Link.Context
	for backoff := link.Backoff(); ; {
		err := c.Posts.FromSource(ctx, table, events)
		if errors.Is(err, commit.ErrRedefined) {
			<-ctx.Done()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, unknown := errors.AsType[post.UnknownOutcome](err); unknown { // the source must find its position again
			return err
		}
		link.Report(table, "reading", err)
		if err == nil {
			return nil
		}
		WakePartitions(c.DB, table)
		_ = backoff.Wait(ctx)
	}
}

// dropGone deletes the rows that a source no longer has, in one transaction with its position.
func (c *Consumer) dropGone(table *catalog.Relation, events connector.Events) error {
	ctx, flow := table.Link.Context, c.DB.NewFlow()
	defer flow.Close()
	changes := flow.OutputOf(table)
	if err := refresh.FindGone(ctx, c.DB, table, events, changes); err != nil {
		return err
	}
	for backoff := link.Backoff(); ; {
		err := link.AwaitLookedUp(ctx, c.DB, table, 0) // a deletion can make a view insert, and so look up
		if err == nil {
			err = c.DB.CheckSpaceToFree()
		}
		if err == nil {
			break
		}
		link.Report(table, "reading", err)
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	flow.Reject(table, events.Rejected)
	_, err := flow.CommitNet(ctx, table, func(tx *commit.WriteTx) { tx.SavePosition(table, &events) })
	if errors.Is(err, commit.ErrRedefined) {
		<-ctx.Done()
	}
	return cmp.Or(ctx.Err(), err)
}

// firstTryPatience is how long a script waits for a source that it has started.
const firstTryPatience = 2 * time.Second

// AwaitFirstTry lets a source fix where it starts, so that what is produced after the script's reply is not before that.
func AwaitFirstTry(ctx context.Context, l *catalog.Link) {
	if !l.Started {
		return
	}
	select {
	case <-l.Tried:
	case <-ctx.Done():
	case <-time.After(firstTryPatience):
	}
}

// AwaitSources waits until every source has ended, which an unbounded one never does. A bounded one that fails ends the wait.
func AwaitSources(ctx context.Context, db *commit.DB) error {
	for _, r := range db.Catalog().Ordered {
		for r.Link != nil && (r.Link.Monitor != nil || (r.Link.Source != nil && !r.Link.Exhausted.Load())) {
			if cause := r.LastError(); cause != "" && !r.IsEndless() {
				return problem.New(problem.SourceFailed, "reading %s: %s", r.Name, cause)
			}
			if err := retry.Sleep(ctx, 5*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// Interleave has a source merge its partitions by event time, if it can and the table has a watermark.
func Interleave(db *commit.DB, r *catalog.Relation) {
	if source, ok := r.Link.Source.(connector.Interleaver); ok && r.Source.Watermark != nil {
		source.InterleaveBy(mergeTime(db, r))
	}
}

// mergeTime gives the time by which a source merges a table's partitions. It is NULL for an event that moves no watermark.
func mergeTime(db *commit.DB, table *catalog.Relation) func([]row.Value) row.Value {
	eventTime, scope := table.Source.Watermark.Compiled, new(expr.Context)
	latest := int64(0)
	return func(values []row.Value) row.Value {
		at := eventTime.Time(scope, values)
		if scope.Err != nil {
			at, scope.Err = row.Null, nil
		}
		if !at.IsNull() && at.Int() > latest {
			latest = db.Now() + eventTime.MaxAhead // the clock is read only when it could matter
		}
		if at.IsNull() || at.Int() > latest {
			return row.Null
		}
		return at
	}
}

// WakePartitions marks every partition of a table as busy. While a source cannot be read, records may be waiting in any.
func WakePartitions(db *commit.DB, table *catalog.Relation) {
	if table.Watermark == nil {
		return
	}
	report := connector.Partitions{Names: commit.PartitionNames(db.Get(catalog.CursorsMap, commit.CursorKey(table.ID, commit.PartitionsSuffix)))}
	for i := range report.Names {
		report.Busy = append(report.Busy, int32(i))
	}
	if len(report.Names) > 0 {
		if _, err := db.CommitProgress(db.Context(), table.ID, &report, false); commit.IsRefusal(err) {
			link.Report(table, "reading", err)
		}
	}
}

// savingSilence wraps a source's emit so that a quiet source writes nothing until a partition becomes idle.
// The silence that is not committed at once goes with the next report that is.
func savingSilence(db *commit.DB, table *catalog.Relation, emit func(connector.Events) error) func(connector.Events) error {
	var unsaved time.Duration
	return func(events connector.Events) error {
		if events.Partitions == nil {
			return emit(events)
		}
		report := *events.Partitions
		report.Listened += unsaved
		events.Partitions, unsaved = &report, 0
		if events.Rows != nil || events.Position != nil || len(events.Rejected) > 0 || events.CaughtUp {
			return emit(events)
		}
		committed, err := db.CommitProgress(table.Link.Context, table.ID, &report, len(report.Busy) > 0)
		if !committed {
			unsaved = report.Listened
		}
		return err
	}
}
