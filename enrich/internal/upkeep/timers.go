package upkeep

import (
	"cmp"
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// tickInterval is how late a timer may fire that no event brings on.
const tickInterval = 100 * time.Millisecond

// RunTimers fires timers until ctx ends.
func RunTimers(ctx context.Context, db *commit.DB) {
	for retry.Sleep(ctx, tickInterval) == nil {
		db.FireTimers(operator.Ticking)
	}
	db.LogUptime(commit.EngineStopped)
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

// ResumeWatermarks prepares the watermarks at a start, before any event is taken.
func ResumeWatermarks(db *commit.DB) {
	c := db.Catalog()
	db.LogUptime(commit.EngineStarted)
	for _, q := range c.Timed {
		rewindWatermarks(db, c, q)
	}
	for _, r := range c.Ordered {
		consume.WakePartitions(db, r)
	}
}

// rewindWatermarks repairs a query whose watermark an older version has let an event move into the future.
func rewindWatermarks(db *commit.DB, c *catalog.Catalog, q *catalog.Relation) {
	flow := db.NewFlow()
	defer flow.Close()
	db.Write(func(tx *commit.WriteTx) {
		recount := func(clock *operator.Clock) int64 {
			return recountWatermark(db, &tx.ReadTx, c.ByID[clock.Scan.Relation], clock)
		}
		if q.Program.Timeline.Rewind(&flow.ApplyContext, recount) {
			db.Logger.Warn("took back a watermark that an event from the future had moved; the rows that were late meanwhile stay out", "view", q.Name)
		}
	})
}

// recountWatermark works a table's watermark out from the rows that it holds.
func recountWatermark(db *commit.DB, tx *commit.ReadTx, table *catalog.Relation, clock *operator.Clock) int64 {
	rd := read.Current(db.Context(), db, tx, db.Journal.Synced(), table)
	defer rd.Close()
	highest, now := int64(operator.BeginningOfTime), db.Now()
	err := rd.Read(table, func(rows *row.Batch) {
		arrival := cmp.Or(rd.Time, now)
		rd.Now = row.Micros(arrival, 0)
		for i := range rows.Len() {
			mark, _ := clock.Read(&rd.Context, rows.Row(i), arrival)
			highest = max(highest, mark)
		}
	})
	if err != nil {
		db.Logger.Error("reading a table to find its watermark", "table", table.Name, "error", err)
	}
	return highest
}
