// Package admission bounds the memory and the cores that reads use, so that they queue behind each other and leave
// posts alone.
//
// A Scan reserves its memory before it starts, and then takes turns on a core with the other scans. A Client holds the
// rows of its result until they are sent. An Account bounds those together with all else that a server's clients hold.
package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/problem"
)

// Limits are the bounds of a Pool.
type Limits struct {
	// ScanBytes is for all scans together. Those of one table or view get half of it, so they cannot keep out the others.
	ScanBytes int64
	// SnapshotBytes is for the state that their snapshots keep in memory.
	SnapshotBytes int64
	// ResultBytes is for all results together, but for one at a time that may grow to LargestResult.
	ResultBytes, LargestResult int64
	// Cores is how many scans run at once.
	Cores int
	// Queued is how many reads may wait for memory, and Patience is for how long.
	Queued   int
	Patience time.Duration
}

// A Pool is what the reads of one engine share.
type Pool struct {
	limits Limits

	scans, snapshots, results resource
	// largeResult is the right to go past ResultBytes. Without it, results that grow could all wait for each other.
	largeResult       resource
	cores, spareCores *semaphore.Weighted

	queued, waiting, refused atomic.Int64

	mu     sync.Mutex
	shares map[string]*share
}

// A resource is a semaphore that knows whether anyone waits for it.
type resource struct {
	*semaphore.Weighted
	size int64
	// bound words the limit for a refusal.
	bound         string
	waiting, used atomic.Int64
}

func (r *resource) init(size, bytes int64, holders string) {
	r.Weighted, r.size = semaphore.NewWeighted(size), size
	r.bound = fmt.Sprintf("the %d MB of --memory that is for %s", bytes>>20, holders)
}

// share is the part of the scans' memory that one table or view may take.
type share struct {
	resource
	users int
}

// NewPool returns a pool of which nothing is taken.
func NewPool(limits Limits) *Pool {
	p := &Pool{limits: limits, shares: map[string]*share{}}
	p.scans.init(limits.ScanBytes, limits.ScanBytes, "scans")
	p.snapshots.init(limits.SnapshotBytes, limits.SnapshotBytes, "snapshots")
	p.results.init(limits.ResultBytes, limits.ResultBytes, "results")
	p.largeResult.init(1, limits.ResultBytes, "results")
	p.cores, p.spareCores = semaphore.NewWeighted(int64(limits.Cores)), semaphore.NewWeighted(int64(limits.Cores))
	return p
}

// Stats is how a Pool is being used.
type Stats struct {
	// Bytes is what scans, snapshots and small results hold, and Waiting is how many reads wait for some of that.
	Bytes, Waiting int64
	// Refused counts the reads that were turned away.
	Refused int64
}

// Stats says how the pool is being used.
func (p *Pool) Stats() Stats {
	bytes := p.scans.used.Load() + p.snapshots.used.Load() + p.results.used.Load()
	return Stats{Bytes: bytes, Waiting: p.waiting.Load(), Refused: p.refused.Load()}
}

func (r *resource) tryTake(amount int64) bool {
	taken := r.TryAcquire(amount)
	if taken {
		r.used.Add(amount)
	}
	return taken
}

func (r *resource) take(ctx context.Context, amount int64) error {
	if err := r.Acquire(ctx, amount); err != nil {
		return err
	}
	r.used.Add(amount)
	return nil
}

func (r *resource) give(amount int64) {
	r.used.Add(-amount)
	r.Release(amount)
}

// await takes some of a resource, and queues for it if need be.
func (p *Pool) await(ctx context.Context, c *Client, r *resource, amount int64) error {
	if r.tryTake(amount) {
		return nil
	}
	return p.queue(ctx, c, r, func(ctx context.Context) error { return r.take(ctx, amount) })
}

// queue runs a wait for a resource, within the bounds of the queue unless the client is patient.
func (p *Pool) queue(ctx context.Context, c *Client, r *resource, wait func(context.Context) error) error {
	limited := ctx
	if !c.Patient {
		defer p.queued.Add(-1)
		if p.queued.Add(1) > int64(p.limits.Queued) {
			return p.refuse(r, fmt.Sprintf("the limit of %d reads are waiting", p.limits.Queued))
		}
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, p.limits.Patience)
		defer cancel()
	}
	for _, count := range []*atomic.Int64{&p.waiting, &r.waiting} {
		count.Add(1)
		defer count.Add(-1)
	}
	err := wait(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return p.refuse(r, fmt.Sprintf("this read has waited the limit of %s", p.limits.Patience))
	}
	return err
}

func (p *Pool) refuse(r *resource, why string) error {
	p.refused.Add(1)
	return problem.New(problem.Overloaded, "%s is in use, and %s; try again, or read by key", r.bound, why)
}

func (p *Pool) joinShare(name string) *share {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.shares[name]
	if s == nil {
		s = &share{}
		s.init(p.limits.ScanBytes/2, p.limits.ScanBytes/2, "the scans of one table or view")
		p.shares[name] = s
	}
	s.users++
	return s
}

func (p *Pool) leaveShare(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.shares[name]
	s.users--
	if s.users == 0 {
		delete(p.shares, name)
	}
}
