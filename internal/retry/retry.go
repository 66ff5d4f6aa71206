// Package retry holds the waits between attempts: a sleep that a context can end, a wake-up, and an exponential back-off.
package retry

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx ends first, it returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Wake signals a worker that waits on a buffered channel. It never blocks, since one pending signal is enough.
func Wake(worker chan<- struct{}) {
	select {
	case worker <- struct{}{}:
	default:
	}
}

// Backoff gives pauses that start at First and double until they reach Max.
type Backoff struct {
	First, Max time.Duration
	last       time.Duration
}

// Next returns the pause before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last
}

// Wait sleeps for the next pause.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the next pause First again. Call it after a success.
func (b *Backoff) Reset() { b.last = 0 }
