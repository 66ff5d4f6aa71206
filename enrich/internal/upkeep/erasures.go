package upkeep

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/retry"
)

// finishErasures goes on with each ERASE that a crash, a sink or a reader has held up, until ctx ends.
func finishErasures(ctx context.Context, db *commit.DB) {
	for warned := false; ; {
		err := db.FinishErasures(ctx)
		if err == nil && warned {
			db.Logger.Info("the erased values are now in no file of the data folder")
		} else if err != nil && !warned && ctx.Err() == nil {
			db.Logger.Warn("erased values are still in the data folder", "cause", err)
		}
		warned = err != nil
		if retry.Sleep(ctx, upkeepInterval) != nil {
			return
		}
	}
}
