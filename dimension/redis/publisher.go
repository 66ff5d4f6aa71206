package redis

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// closeGrace is how long closing a table waits for its last scan to be published.
	closeGrace = time.Second
	// renewEvery is how many upkeeps pass between checks of every blob.
	renewEvery = 12
	// retryFactor makes the pause after a failed upload that many times its length.
	retryFactor = 4
)

// publisher keeps Redis supplied with a table's committed rows, from a goroutine of its own.
type publisher struct {
	*table
	// throttled publishes once an upkeep, for a source that may commit many times a second.
	throttled bool
	wake      chan struct{}
	stop      func()
	// readingEngine is held while the engine's rows are read, which must end before the table closes.
	readingEngine sync.Mutex
	checked       time.Time
}

func startPublisher(t *table, throttled bool) *publisher {
	p := &publisher{table: t, throttled: throttled, wake: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		p.run(ctx, stopping)
	}()
	p.stop = sync.OnceFunc(func() {
		close(stopping)
		if !t.cache.outage.on.Load() {
			select {
			case <-stopped:
			case <-time.After(closeGrace):
			}
		}
		cancel()
		p.readingEngine.Lock() // waits for a read of the engine's rows to end
		defer p.readingEngine.Unlock()
	})
	return p
}

func (p *publisher) run(ctx context.Context, stopping <-chan struct{}) {
	timer, wake := time.NewTimer(p.cache.upkeep), p.wake
	defer timer.Stop()
	for {
		select {
		case <-wake:
		case <-timer.C:
		case <-stopping:
			if len(p.wake) > 0 {
				p.attempt(ctx)
			}
			if p.current().schema != nil {
				p.store.release(p.token, true)
			}
			return
		}
		rest := p.attempt(ctx)
		wake = p.wake
		if p.throttled || rest > p.cache.upkeep {
			wake = nil
		}
		timer.Reset(max(rest, p.cache.upkeep))
	}
}

// attempt returns how long to rest before the next.
func (p *publisher) attempt(ctx context.Context) time.Duration {
	p.mu.Lock()
	job := &upload{publisher: p, of: p.held, steps: slices.Clone(p.changes), outdated: p.refreshed}
	p.mu.Unlock()
	if p.oversized.Load() {
		job.forget(true)
		return 0
	}
	err := job.run(ctx)
	job.forget(err == nil)
	switch {
	case ctx.Err() != nil, errors.Is(err, errLeaseLost), errors.Is(err, errNoCopy), errors.Is(err, errRowsUnavailable):
	case errors.Is(err, errOversized):
		p.oversized.Store(true)
		p.logger.Warn("the table is not shared through Redis", "cause", err)
		job.abandon(ctx)
	case err != nil:
		p.cache.outage.note(p.logger, err)
		job.abandon(ctx)
		return retryFactor * job.spent
	default:
		p.cache.outage.note(p.logger, nil)
	}
	return 0
}

// run publishes the rows held if Redis has none, or older ones, and the lease can be had.
func (u *upload) run(ctx context.Context) (err error) {
	wanted := leaveLease
	if u.pace == 0 {
		wanted = keepLease // one server goes on publishing, so that its deltas fit
	}
	if u.seen, err = u.poll(ctx, wanted); err != nil {
		return err
	}
	if !u.seen.ours && u.isDue() && (!u.seen.leased || u.outdated != 0) {
		wanted = takeLease
		if u.outdated != 0 {
			wanted = seizeLease
		}
		seen, err := u.poll(ctx, wanted)
		if err != nil {
			return err
		}
		u.seen, u.of.led = seen, false
	}
	if u.seen.ours && u.isDue() {
		if err := u.publish(ctx); err != nil {
			return err
		}
	}
	if u.seen.copy == nil || u.seen.leased && !u.seen.ours || time.Since(u.checked) < renewEvery*u.cache.upkeep {
		return nil
	}
	u.checked = time.Now()
	return u.store.renew(ctx, u.seen.copy)
}

// isDue reports whether the rows held are worth publishing. It may compare clocks, since each follower
// checks for itself that a copy is newer than its own rows.
func (u *upload) isDue() bool {
	switch current := u.seen.copy; {
	case u.of.stamp == stamp{}:
		return false
	case current == nil:
		return true
	case current.Stamp.Epoch == u.of.stamp.Epoch:
		return current.Stamp.Seq < u.of.stamp.Seq
	default:
		return u.seen.ours && u.of.led || u.of.stamp.Epoch == u.token && current.At < u.seen.at(u.of.asOf)
	}
}

// forget frees what was recorded for this upload. A later one can read the engine's rows.
func (u *upload) forget(succeeded bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.held.revision == u.of.revision && u.held.rows != nil {
		u.held.records = nil
	}
	next := slices.IndexFunc(u.changes, func(c change) bool { return c.from == u.of.revision })
	if next < 0 && u.held.revision == u.of.revision {
		next = len(u.changes)
	}
	for _, c := range u.changes[:max(next, 0)] {
		u.changeBytes -= len(c.records)
	}
	u.changes = slices.Delete(u.changes, 0, max(next, 0))
	if succeeded && u.refreshed == u.outdated {
		u.refreshed = 0
	}
}

// abandon clears up after a failure, with commands that a full Redis still takes.
func (u *upload) abandon(ctx context.Context) {
	if u.seen == nil {
		return
	}
	if u.seen.copy != nil && u.outdated != 0 && u.isDue() {
		_ = u.store.drop(ctx, u.seen.copy) // the next attempt tries again
	}
	_ = u.store.expire(ctx, u.written, 0) // they expire in any case
	u.store.release(u.token, false)
}
