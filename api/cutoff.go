package api

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

// These say how long work may go on once the server is stopping. A script that builds can take hours.
const scriptsGrace, postsGrace = time.Second, 5 * time.Second

// A cutoff ends one kind of work when the server stops.
type cutoff struct {
	context.Context
	cut func()
}

func newCutoff() cutoff {
	ctx, cut := context.WithCancel(context.Background())
	return cutoff{ctx, cut}
}

// runUntil ends work when its client leaves, or at a cutoff. Nothing of it is then applied.
func runUntil[T any](end cutoff, r *http.Request, run func(context.Context) (T, error)) (T, error) {
	ctx := &eitherContext{Context: r.Context(), other: end.Context}
	defer ctx.release()
	result, err := run(ctx)
	// A post that a replica was sending to Kafka may have been applied after all, and its error says so.
	if err != nil && end.Err() != nil && problem.From(err, "").Code != problem.Unavailable {
		err = errShuttingDown
	}
	return result, err
}

// An eitherContext ends when either of two does. It joins them only once somebody waits for it, which few posts do:
// for each to register with the cutoff took a twentieth of the CPU of a small post.
type eitherContext struct {
	context.Context
	other context.Context

	once   sync.Once
	joined context.Context
	leave  func()
}

func (c *eitherContext) Err() error { return cmp.Or(c.Context.Err(), c.other.Err()) }

func (c *eitherContext) Done() <-chan struct{} {
	c.once.Do(func() {
		joined, cancel := context.WithCancel(c.Context)
		stop := context.AfterFunc(c.other, cancel)
		c.joined, c.leave = joined, func() { stop() }
	})
	return c.joined.Done()
}

// release leaves it to end with the first context alone, as a request's soon does.
func (c *eitherContext) release() {
	c.once.Do(func() { c.joined, c.leave = c.Context, func() {} })
	c.leave()
}
