package upkeep

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/retry"
)

// tickInterval is how late a timer may fire that no event brings on.
const tickInterval = 100 * time.Millisecond

// RunTimers fires timers until ctx ends.
func RunTimers(ctx context.Context, db *commit.DB) {
	for retry.Sleep(ctx, tickInterval) == nil {
		FireTimers(db, operator.Ticking)
	}
}

// FireTimers runs the queries whose timers have come due with no event.
func FireTimers(db *commit.DB, phase operator.Phase) {
	c := db.Catalog()
	for _, q := range c.Timed {
		if (q.Program.Ticks && c.Blocker(q) == nil) || phase == operator.Finishing {
			db.RunAlone(q.ID, func(flow *commit.Flow, q *catalog.Relation) {
				flow.Phase = phase
				if q.Program.Timeline != nil && q.Program.Timeline.Due(&flow.ApplyContext) {
					flow.RunQuery(q)
				}
			})
		}
	}
}

// ExpireState lets go of operator state that has outlived its TTL, in short transactions.
func ExpireState(ctx context.Context, db *commit.DB) {
	for _, q := range db.Catalog().Ordered {
		for more := q.Program != nil && q.Program.Expires; more && ctx.Err() == nil; {
			more = false
			db.RunAlone(q.ID, func(flow *commit.Flow, q *catalog.Relation) {
				// A script's builds follow the log, where they could not tell a forgotten row from a deleted one.
				if !db.Defining.TryAcquire(1) {
					return
				}
				defer db.Defining.Release(1)
				flow.Expiring = true
				flow.RunQuery(q)
				more = flow.TakeBacklog()
			})
		}
	}
}
