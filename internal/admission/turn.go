package admission

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// timeSlice is how long a scan keeps a core while others wait for one.
	timeSlice = 5 * time.Millisecond
	// overrun is how long a scan may go without a check before its core is given to the next.
	overrun = 100 * time.Millisecond
)

// A turn is a scan's hold on a core. One step of a query may take long, and that must not stop every other scan. So
// a scan that overruns is moved to a spare place, of which there are as many as cores.
type turn struct {
	pool   *Pool
	began  time.Time // zero between turns
	waited time.Duration
	watch  *time.Timer
	held   chan *semaphore.Weighted // is told what the scan holds once watch has fired
}

func (t *turn) renew(ctx context.Context) error {
	if !t.began.IsZero() && time.Since(t.began) < timeSlice {
		return nil
	}
	t.end()
	asked := time.Now()
	err := t.pool.cores.Acquire(ctx, 1)
	t.waited += time.Since(asked)
	if err != nil {
		return err
	}
	t.began = time.Now()
	if t.watch == nil {
		t.held = make(chan *semaphore.Weighted, 1)
		t.watch = time.AfterFunc(overrun, t.standAside)
	} else {
		t.watch.Reset(overrun)
	}
	return nil
}

func (t *turn) standAside() {
	if !t.pool.spareCores.TryAcquire(1) {
		t.held <- t.pool.cores
		return
	}
	t.pool.cores.Release(1)
	t.held <- t.pool.spareCores
}

func (t *turn) end() {
	if t.began.IsZero() {
		return
	}
	t.began = time.Time{}
	held := t.pool.cores
	if !t.watch.Stop() {
		held = <-t.held
	}
	held.Release(1)
}
