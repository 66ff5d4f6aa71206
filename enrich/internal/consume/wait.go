package consume

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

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
