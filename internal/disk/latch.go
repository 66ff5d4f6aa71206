package disk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// ErrFailed is wrapped by the error of a Latch that has tripped.
var ErrFailed = errors.New("storage failed, and the data folder must be opened again to recover from its log")

// A Latch stops one engine at its first storage failure. A rollback needs the storage too,
// so after a failed write only recovery from the log is safe.
//
// The journal, the store and change sets return no errors from their hot paths. They call Must or Check,
// which unwind the goroutine by a panic. Code that calls them must therefore:
//
//   - defer Recover in every exported method, background goroutine and callback handed to a connector;
//   - release every lock, snapshot and slot by defer;
//   - call Check once it holds a lock on the state, and defer TripOnPanic while it changes live state;
//   - return Err from new calls, and derive its background work's context from Context.
//
// Closing a journal, store, view or cursor never unwinds.
type Latch struct {
	logger  *slog.Logger
	onFatal func(error)
	once    sync.Once
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

// unwinding is the value with which Check panics.
type unwinding struct{ error }

// NewLatch returns a latch that calls onFatal, unless it is nil, on the goroutine that trips it.
func NewLatch(logger *slog.Logger, onFatal func(error)) *Latch {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Latch{logger: logger, onFatal: onFatal, ctx: ctx, cancel: cancel}
}

// Context returns a context that ends when the latch trips.
func (l *Latch) Context() context.Context { return l.ctx }

// Err returns the first failure, or nil if there has been none.
func (l *Latch) Err() error { return context.Cause(l.ctx) }

// Trip records err if it is the first failure, and returns. A nil error does nothing.
func (l *Latch) Trip(err error) {
	if err == nil {
		return
	}
	l.once.Do(func() {
		l.logger.Error("storage failed; stopping, so that the next start recovers from the log", "error", err)
		l.cancel(fmt.Errorf("%w: %w", ErrFailed, err))
		if l.onFatal != nil {
			l.onFatal(l.Err())
		}
	})
}

// Check unwinds to the nearest Recover if the latch has tripped.
func (l *Latch) Check() {
	if err := l.Err(); err != nil {
		panic(unwinding{err})
	}
}

// Must trips the latch and unwinds if err is not nil.
func (l *Latch) Must(err error) {
	if err != nil {
		l.Trip(err)
		l.Check()
	}
}

// Recover, when deferred, stops the unwinding and stores the failure in err, which may be nil. Other panics go on.
func (l *Latch) Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case unwinding:
		if err != nil {
			*err = cause.error
		}
	default:
		panic(cause)
	}
}

// TripOnPanic, when deferred, treats any panic as a storage failure, because it may have left the state half changed.
func (l *Latch) TripOnPanic() {
	if cause := recover(); cause != nil {
		l.Must(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
	}
}

// Guard returns a file system that refuses every change once the latch has tripped, so that the folder stays as a crash
// would leave it. Pebble would otherwise clean up after a failed write, and remove files that its manifest may name.
func (l *Latch) Guard(files vfs.FS) vfs.FS {
	return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind == errorfs.OpFileClose {
			return nil
		}
		return l.Err()
	}))
}
