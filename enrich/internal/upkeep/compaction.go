package upkeep

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/retry"
)

// compactWhileFull turns deletions into free space while the folder is full, until ctx ends.
// It rests for as long as each compaction took, so it works at most half of the time.
func compactWhileFull(ctx context.Context, db *commit.DB) {
	compacted, rest := int64(-1), upkeepInterval
	for retry.Sleep(ctx, rest) == nil {
		began, checkpoints := time.Now(), db.Stats().Checkpoints
		if db.IsFull() && checkpoints != compacted {
			if err := db.Compact(ctx); err == nil {
				compacted = checkpoints
			} else if ctx.Err() == nil && !disk.IsFull(err) {
				db.Logger.Warn("compacting the state", "error", err)
			}
		}
		rest = max(time.Since(began), upkeepInterval)
	}
}
