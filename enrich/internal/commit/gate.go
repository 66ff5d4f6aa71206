package commit

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/retry"
)

// patience is how long a wait for a lock may hold up others, unless that lock is usually held for longer.
const patience = 20 * time.Millisecond

// A gate is a readers-writer lock, which is given out in order of arrival.
type gate struct {
	weights *semaphore.Weighted

	mu sync.Mutex
	// longest is the longest recent use, wait included. It counts until expires.
	longest time.Duration
	expires time.Time
}

// The weights with which a gate is taken.
const shared, exclusive = 1, math.MaxInt32

// recentUse is how long a gate remembers how long it was held.
const recentUse = time.Second

func newGate() *gate { return &gate{weights: semaphore.NewWeighted(exclusive)} }

func (g *gate) noteUse(length time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); length > g.longest || now.After(g.expires) {
		g.longest, g.expires = length, now.Add(recentUse)
	}
}

// patience is enough for the gate's usual holders to leave.
func (g *gate) patience() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Now().After(g.expires) {
		return patience
	}
	return max(patience, 2*g.longest)
}

// A claim is a gate and the weight with which it is taken.
type claim struct {
	gate   *gate
	weight int64
}

// claims are taken together, in the order of their pipelines' numbers.
type claims []claim

// acquire takes every gate. A waiting writer keeps new readers out, so one that meets an unusually long holder lets go
// of everything and tries again later. That holder then stalls only those who need what it has.
func (list claims) acquire(ctx context.Context) error {
	for !list.tryAcquire(ctx) {
		if err := retry.Sleep(ctx, patience); err != nil {
			return err
		}
	}
	return nil
}

func (list claims) tryAcquire(ctx context.Context) bool {
	for i, c := range list {
		if !c.gate.weights.TryAcquire(c.weight) && !c.await(ctx, i > 0 || c.weight == exclusive) {
			list[:i].release(0)
			return false
		}
	}
	return true
}

func (c claim) await(ctx context.Context, holdsUpOthers bool) bool {
	if holdsUpOthers {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.gate.patience())
		defer cancel()
	}
	return c.gate.weights.Acquire(ctx, c.weight) == nil
}

func (list claims) release(used time.Duration) {
	for _, c := range list {
		if used > patience/2 {
			c.gate.noteUse(used)
		}
		c.gate.weights.Release(c.weight)
	}
}
