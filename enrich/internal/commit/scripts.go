package commit

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/retry"
)

// maxScripts bounds the scripts that change something at once, since each has memory of its own for what it builds.
const maxScripts = 8

// scripts orders those that change the catalog. They work at once, and publish one at a time.
type scripts struct {
	running, publishing *semaphore.Weighted
	// waiting counts those that want their turn to publish.
	waiting atomic.Int64
}

// AdmitScript waits until a script may begin. One that is to run alone waits for all others, and they then wait for it.
func (db *DB) AdmitScript(ctx context.Context, alone bool) (done func(), err error) {
	weight := int64(1)
	if alone {
		weight = maxScripts
	}
	if err := db.scripts.running.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return func() { db.scripts.running.Release(weight) }, nil
}

// A Turn is the right to publish a catalog. It is taken before any pipeline's locks, and must be released.
type Turn struct{ scripts *scripts }

// AwaitTurn waits until no other script is publishing.
func (db *DB) AwaitTurn(ctx context.Context) (Turn, error) {
	s := &db.scripts
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	return Turn{s}, s.publishing.Acquire(ctx, 1)
}

// Release ends the turn.
func (t Turn) Release() { t.scripts.publishing.Release(1) }

// UntilWanted returns a context that ends once another script is waiting for its turn, as seen at each interval.
func (t Turn) UntilWanted(ctx context.Context, interval time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for retry.Sleep(ctx, interval) == nil && t.scripts.waiting.Load() == 0 {
		}
	}()
	return ctx, cancel
}
