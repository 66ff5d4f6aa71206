package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// tickInterval is how late a timer may fire that no event brings on.
	tickInterval  = 100 * time.Millisecond
	ticksToExpiry = 5
	refusalPause  = 30 * time.Second
)

// RunTimers fires timers and expires state until ctx ends. Each pipeline has a goroutine while it has such work, so
// that one which is busy delays no other.
func RunTimers(ctx context.Context, db *commit.DB) {
	var running sync.WaitGroup
	var isRunning sync.Map // by *catalog.Pipeline
	for tick := 1; retry.Sleep(ctx, tickInterval) == nil; tick++ {
		ticking, expiring := map[*catalog.Pipeline][]*catalog.Relation{}, map[*catalog.Pipeline][]*catalog.Relation{}
		group := func(into map[*catalog.Pipeline][]*catalog.Relation, queries []*catalog.Relation) {
			for _, q := range queries {
				p := db.PipelineOf(q.ID)
				into[p] = append(into[p], q)
			}
		}
		group(ticking, db.Ticking(operator.Ticking))
		if tick%ticksToExpiry == 0 {
			group(expiring, expiringQueries(db))
		}
		for _, p := range slices.AppendSeq(slices.Collect(maps.Keys(ticking)), maps.Keys(expiring)) {
			if _, isBusy := isRunning.LoadOrStore(p, nil); !isBusy {
				running.Go(func() {
					defer isRunning.Delete(p)
					defer db.Latch.Recover(nil)
					runDue(ctx, db, ticking[p], expiring[p])
				})
			}
		}
	}
	running.Wait()
	db.LogUptime(commit.EngineStopped)
}

// runDue rests after a refusal, since the next try will most likely hold the pipeline for as long again.
func runDue(ctx context.Context, db *commit.DB, ticking, expiring []*catalog.Relation) {
	refused := false
	for _, q := range ticking {
		refused = report(db, q, db.FireTimersOf(ctx, q.ID, operator.Ticking)) || refused
	}
	for _, q := range expiring {
		refused = report(db, q, expire(ctx, db, q)) || refused
	}
	if refused {
		_ = retry.Sleep(ctx, refusalPause)
	}
}

// report shows a refusal in a query's status, until its next run passes.
func report(db *commit.DB, q *catalog.Relation, err error) (refused bool) {
	if commit.IsRefusal(err) {
		db.Logger.Warn("firing timers or expiring state failed", q.Kind.String(), q.Name, "error", err)
		q.Runtime.SetError(fmt.Errorf("its timers or its expiry are held up: %w", err))
		q.Runtime.HeldUp.Store(true)
		return true
	}
	if err == nil && q.Runtime.HeldUp.Swap(false) {
		q.Runtime.SetError(nil)
	}
	return false
}

func expiringQueries(db *commit.DB) []*catalog.Relation {
	return slices.DeleteFunc(slices.Clone(db.Catalog().Ordered), func(q *catalog.Relation) bool { return q.Program == nil || !q.Program.Expires })
}

// ExpireState lets go of all operator state that has outlived its TTL.
func ExpireState(ctx context.Context, db *commit.DB) (err error) {
	for _, q := range expiringQueries(db) {
		err = errors.Join(err, expire(ctx, db, q))
	}
	return err
}

// expire is ExpireState for one query, in short transactions.
func expire(ctx context.Context, db *commit.DB, q *catalog.Relation) (err error) {
	for more := true; more && err == nil && ctx.Err() == nil; {
		more = false
		err = db.RunAlone(ctx, q.ID, func(flow *commit.Flow, q *catalog.Relation) {
			// A script's builds follow the log, where they could not tell a forgotten row from a deleted one.
			if db.Building.Load() > 0 {
				return
			}
			flow.Expiring = true
			flow.IgnoreCap()
			flow.RunQuery(q)
			more = flow.TakeBacklog()
		})
	}
	return err
}

// ResumeWatermarks prepares the watermarks at a start, before any event is taken.
func ResumeWatermarks(db *commit.DB) {
	c := db.Catalog()
	db.LogUptime(commit.EngineStarted)
	for _, q := range c.Timed {
		rewindWatermarks(db, q)
	}
	for _, r := range c.Ordered {
		consume.WakePartitions(db, r)
	}
}

// rewindWatermarks repairs a query whose watermark an older version has let an event move into the future.
func rewindWatermarks(db *commit.DB, q *catalog.Relation) {
	db.Latch.Must(db.Commit(db.Context(), q.ID, commit.Appending, func(tx *commit.Tx, flow *commit.Flow) {
		flow.Unlimit()
		recount := func(clock *operator.Clock) int64 {
			return recountWatermark(db, &tx.StateTx, tx.Catalog.ByID[clock.Scan.Relation], clock)
		}
		if q.Program.Timeline.Rewind(&flow.ApplyContext, recount) {
			db.Logger.Warn("took back a watermark that an event from the future had moved; the rows that were late meanwhile stay out", "view", q.Name)
		}
	}))
}

// recountWatermark works a table's watermark out from the rows that it holds.
func recountWatermark(db *commit.DB, tx *commit.StateTx, table *catalog.Relation, clock *operator.Clock) int64 {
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
