package deliver

import (
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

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
			seq, err = reader.Snapshot(ctx, func(part *changelog.Part) error {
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
