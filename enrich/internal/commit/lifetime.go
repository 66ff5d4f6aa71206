package commit

import (
	"cmp"
	"context"
	"sync"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/problem"
)

// ErrShuttingDown refuses a call once the engine has begun to close.
var ErrShuttingDown = problem.New(problem.ShuttingDown, "the server is shutting down; send the request again once it is back")

// A lifetime keeps the storage open for the calls and the background work that use it.
type lifetime struct {
	// Latch trips when storage fails. Work that meets the failure unwinds to the nearest Use or Go.
	Latch   *disk.Latch
	ctx     context.Context
	stop    context.CancelFunc
	closing sync.RWMutex
	closed  bool
	users   sync.WaitGroup
}

// Context ends when the engine closes or its storage fails.
func (l *lifetime) Context() context.Context { return l.ctx }

// Err returns why Context has ended, or nil if it has not.
func (l *lifetime) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return cmp.Or(l.Latch.Err(), error(ErrShuttingDown))
}

// Use runs a call that needs the storage, unless the engine is closing or its storage has failed.
// A failure elsewhere interrupts the call in many ways, so it takes the place of any error that the call returns.
func (l *lifetime) Use(call func() error) (err error) {
	l.closing.RLock()
	closed := l.closed
	if !closed {
		l.users.Add(1)
	}
	l.closing.RUnlock()
	if closed {
		return ErrShuttingDown
	}
	defer l.users.Done()
	defer l.Latch.Recover(&err)
	l.Latch.Check()
	if err := call(); err != nil {
		return cmp.Or(l.Latch.Err(), err)
	}
	return nil
}

// UseUntilClosed is Use for a call that may take long. The context that it is given also ends when the engine closes,
// and a call that then fails says so.
func (l *lifetime) UseUntilClosed(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	if err := l.Use(func() error { return call(ctx) }); err != nil {
		return cmp.Or(l.Err(), err)
	}
	return nil
}

// Go runs background work, which must end with Context. The caller is within Use or Go, or is opening the engine.
func (l *lifetime) Go(work func()) {
	l.users.Go(func() {
		defer l.Latch.Recover(nil)
		work()
	})
}

// Drain refuses new calls, ends Context, and waits for the calls and background work that are under way.
func (l *lifetime) Drain() {
	l.closing.Lock()
	l.closed = true
	l.closing.Unlock()
	l.stop()
	l.users.Wait()
}
