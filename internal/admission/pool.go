// Package admission bounds the memory and the cores that reads use, so that they queue behind each other and leave
// posts alone.
//
// A Scan reserves its memory before it starts, and then takes turns on a core with the other scans. A Client holds the
// rows of its result until they are sent. Every queue is first come, first served.
package admission

import (
	"context"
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
	// ResultBytes is for all results together, but for one that may be of any size.
	ResultBytes int64
	// Cores is how many scans run at once.
	Cores int
	// Queued is how many reads may wait for memory, and Patience is for how long.
	Queued   int
	Patience time.Duration
}

// A Pool is what the reads of one engine share.
type Pool struct {
	limits Limits

	scans, results, cores resource
	// largeResult is the right to go past ResultBytes. Without it, results that grow could all wait for each other.
	largeResult resource

	queued, refused atomic.Int64

	mu     sync.Mutex
	shares map[string]*share
}

// A resource is a semaphore that knows whether anyone waits for it.
type resource struct {
	*semaphore.Weighted
	waiting, used atomic.Int64
}

// share is the part of the scans' memory that one table or view may take.
type share struct {
	resource
	users int
}

// NewPool returns a pool of which nothing is taken.
func NewPool(limits Limits) *Pool {
	p := &Pool{limits: limits, shares: map[string]*share{}}
	p.scans.Weighted = semaphore.NewWeighted(limits.ScanBytes)
	p.results.Weighted = semaphore.NewWeighted(limits.ResultBytes)
	p.cores.Weighted = semaphore.NewWeighted(int64(limits.Cores))
	p.largeResult.Weighted = semaphore.NewWeighted(1)
	return p
}

// Stats is how a Pool is being used.
type Stats struct {
	// Bytes is what scans and results hold, and Waiting is how many reads wait for some of that.
	Bytes, Waiting int64
	// Refused counts the reads that were turned away.
	Refused int64
}

// Stats says how the pool is being used.
func (p *Pool) Stats() Stats {
	waiting := p.scans.waiting.Load() + p.largeResult.waiting.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.shares {
		waiting += s.waiting.Load()
	}
	return Stats{Bytes: p.scans.used.Load() + p.results.used.Load(), Waiting: waiting, Refused: p.refused.Load()}
}

func (r *resource) tryTake(amount int64) bool {
	taken := r.TryAcquire(amount)
	if taken {
		r.used.Add(amount)
	}
	return taken
}

func (r *resource) take(ctx context.Context, amount int64) error {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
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

// await takes some of a resource, within the bounds of the queue unless the client is patient.
func (p *Pool) await(ctx context.Context, c *Client, r *resource, amount int64) error {
	if r.tryTake(amount) {
		return nil
	}
	if c.Patient {
		return r.take(ctx, amount)
	}
	defer p.queued.Add(-1)
	if p.queued.Add(1) > int64(p.limits.Queued) {
		return p.refuse(r, fmt.Sprintf("the limit of %d reads are waiting for it", p.limits.Queued))
	}
	limited, cancel := context.WithTimeout(ctx, p.limits.Patience)
	defer cancel()
	err := r.take(limited, amount)
	if err != nil && ctx.Err() == nil {
		return p.refuse(r, fmt.Sprintf("this read has waited the limit of %s", p.limits.Patience))
	}
	return err
}

func (p *Pool) refuse(r *resource, why string) error {
	p.refused.Add(1)
	limit, holders := p.shareBytes(), "the scans of one table or view"
	switch r {
	case &p.scans:
		limit, holders = p.limits.ScanBytes, "scans"
	case &p.largeResult:
		limit, holders = p.limits.ResultBytes, "results"
	}
	return problem.New(problem.Overloaded, "the %d MB of --memory that is for %s is in use, and %s; try again, or read by key",
		limit>>20, holders, why)
}

func (p *Pool) shareBytes() int64 { return p.limits.ScanBytes / 2 }

func (p *Pool) joinShare(name string) *share {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.shares[name]
	if s == nil {
		s = &share{}
		s.Weighted = semaphore.NewWeighted(p.shareBytes())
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
