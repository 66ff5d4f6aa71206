// Package upkeep does the work that time brings on: checkpoints, trimming the log, expiring state, and firing timers.
package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/internal/store"
)

const (
	upkeepInterval     = 500 * time.Millisecond
	trimInterval       = 5 * time.Second
	checkpointInterval = time.Minute
	sweepInterval      = 30 * time.Minute
)

// Run checkpoints and trims the log, until ctx ends.
func Run(ctx context.Context, db *commit.DB) {
	due := func(last *time.Time, interval time.Duration) bool {
		now := db.Clock()
		if now.Sub(*last).Abs() < interval {
			return false
		}
		*last = now
		return true
	}
	db.Go(func() { finishErasures(ctx, db) })
	db.Go(func() { compactWhileFull(ctx, db) })
	checkpointed, trimmed, swept := db.Clock(), db.Clock(), db.Clock().Add(time.Minute-sweepInterval)
	for retry.Sleep(ctx, upkeepInterval) == nil {
		if due(&swept, sweepInterval) {
			SweepKeys(ctx, db)
		}
		tight := db.IsTight()
		if db.TakeCheckpointRequest() || due(&checkpointed, checkpointInterval) || tight {
			_ = db.Checkpoint() // without room it waits for a later round, and trimming may make some
		}
		if due(&trimmed, trimInterval) || tight {
			db.Trim(tight)
		}
		db.MeasureSpace()
	}
}

// SweepKeys deletes the idempotency keys and the values of each 'dedup-key' that have expired.
func SweepKeys(ctx context.Context, db *commit.DB) {
	sweep(ctx, db, catalog.RepliesMap)
	sweep(ctx, db, catalog.DedupKeysMap)
}

// sweepBatch bounds the keys that one commit of a sweep deletes.
const sweepBatch = 4096

// sweep deletes the entries of one of the engine's own maps that have expired, reading it aside.
func sweep(ctx context.Context, db *commit.DB, id uint64) {
	var view *store.View
	db.Read(func(tx *commit.ReadTx) { view = tx.View(id) })
	defer view.Close()
	var keys [][]byte
	remove := func(tx *commit.WriteTx) {
		m := tx.Map(id)
		for _, key := range keys {
			if entry := m.Entry(key); entry.Value() != nil && db.IsExpired(entry.Value()) {
				entry.Delete()
			}
		}
		keys = keys[:0]
	}
	view.Scan(nil, func(key, value []byte) bool {
		if db.IsExpired(value) {
			keys = append(keys, slices.Clone(key))
			if len(keys) == sweepBatch {
				db.Write(remove)
			}
		}
		return ctx.Err() == nil
	})
	db.Write(remove)
}
