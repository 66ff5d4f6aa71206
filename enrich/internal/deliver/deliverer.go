// Package deliver sends each sink the changes in its channel of the log, in order and at least once.
package deliver

import (
	"context"
	"fmt"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

// A Deliverer runs sinks.
type Deliverer struct {
	DB    *commit.DB
	links *link.Opener
	// hurried ends once somebody waits for the sinks, which then pause no more between writes.
	hurried context.Context
	hurry   context.CancelFunc
}

// New returns one that opens the links of sinks' earlier definitions with links.
func New(db *commit.DB, links *link.Opener) *Deliverer {
	hurried, hurry := context.WithCancel(context.Background())
	return &Deliverer{db, links, hurried, hurry}
}

// Run runs a sink until its link is stopped. What was written for its earlier definitions goes first.
func (dl *Deliverer) Run(sink *catalog.Relation) {
	ctx := sink.Link.Context
	defer dl.DB.Go(func() { forgetState(dl.DB, sink.Name) })
	defer link.Close(sink.Link)
	if sink.Runtime.Working.Acquire(ctx, 1) != nil {
		return
	}
	defer sink.Runtime.Working.Release(1)
	dl.DB.Sync() // the commit that defined it may have left its first changes
	for _, earlier := range sink.Earlier {
		dl.drain(sink, &earlier)
	}
	d := dl.newDelivery(sink, &sink.Definition)
	defer d.close()
	if rewriter, ok := sink.Link.Sink.(connector.Rewriter); ok {
		d.rewrite(rewriter, dl.hurried.Done())
		return
	}
	d.restoreState(&sink.Definition)
	defer d.finishState()
	d.follow()
}

// drain delivers what was written for an earlier definition of a sink, to where that definition wrote.
func (dl *Deliverer) drain(sink *catalog.Relation, earlier *catalog.Definition) {
	d := dl.newDelivery(sink, earlier)
	defer d.close()
	if dl.DB.IsDelivered(earlier.ID) {
		return
	}
	d.link = dl.links.ConnectEarlier(*earlier)
	defer link.Close(d.link)
	if _, rewritten := d.link.Sink.(connector.Rewriter); rewritten {
		d.save(position{seq: dl.DB.Journal.Synced()}) // its rows went with its query
		return
	}
	d.restoreState(earlier)
	defer d.finishState()
	for d.sendNext() {
	}
}

// AwaitSinks waits until every sink has delivered all that is committed, or one has been failing for longer than patience.
func (dl *Deliverer) AwaitSinks(ctx context.Context, patience time.Duration) error {
	dl.DB.Sync()
	dl.hurry()
	isBehind := func(sink *catalog.Relation) bool {
		return dl.DB.HasUndelivered(sink) || (sink.IsRewritten() && !sink.Link.Prepared.Load())
	}
	for _, sink := range dl.DB.Catalog().Ordered {
		for healthy := time.Now(); sink.Kind == catalog.Sink && isBehind(sink); {
			if cause := sink.LastError(); cause == "" {
				healthy = time.Now()
			} else if time.Since(healthy) >= patience || sink.IsRewritten() {
				return problem.New(problem.SourceFailed, "writing to %s: %s", sink.Name, cause)
			}
			if retry.Sleep(ctx, 2*time.Millisecond) != nil {
				return fmt.Errorf("writing to %s: %w", sink.Name, ctx.Err())
			}
		}
	}
	return nil
}

// shortestRewritePause keeps a busy query from rewriting a small file without end.
const shortestRewritePause = 100 * time.Millisecond

// rewrite gives a sink all its rows again after each change. One that has no INSERT leaves its destination alone.
func (d *delivery) rewrite(sink connector.Rewriter, hurried <-chan struct{}) {
	db, ctx := d.db, d.ctx
	// A new definition may have another format, or a path that starts from another folder.
	for written := d.resumed.seq > 0 && !d.link.Redefined; ctx.Err() == nil; {
		changed, reader := db.Journal.Watch(d.channel), read.ReaderOf(db, d.sink)
		if db.IsDelivered(d.channel) && (written || reader.Relation().Query == nil) {
			d.link.Prepared.Store(true)
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		var seq uint64
		start, rows := time.Now(), 0
		err := sink.Rewrite(ctx, d.schema, func(emit func([]changelog.Change) error) (err error) {
			seq, err = reader.Snapshot(admission.Exempt(ctx), func(part *changelog.Part) error {
				rows += len(part.Changes)
				return emit(part.Changes)
			})
			return err
		})
		rest := max(shortestRewritePause, link.RestFactor*time.Since(start))
		if err == nil {
			written = true
			d.sink.Runtime.Changes.Add(int64(rows))
			link.Report(d.sink, "delivery", nil)
			d.save(position{seq: seq})
			d.link.Prepared.Store(true)
		} else if ctx.Err() == nil {
			rest = link.SlowestRetry
			link.Report(d.sink, "delivery", d.link.SafeError(err, problem.SourceFailed))
		}
		select {
		case <-time.After(rest):
		case <-hurried:
			if err != nil {
				_ = retry.Sleep(ctx, rest)
			}
		case <-ctx.Done():
		}
	}
}
