package connector

import (
	"context"
	"errors"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

// ErrRejected is in the chain of a Write's error if the first change not delivered can never be, as when it is
// too large. The engine goes on trying, since the destination may be reconfigured, until someone skips that change.
var ErrRejected = errors.New("the destination will never take this change")

// Sink receives the changes of an INSERT INTO, in order and at least once.
type Sink interface {
	// Write delivers changes, and returns how many from the start are safely there. With an error, the engine
	// pauses and sends the rest again. Calls never overlap or split an update, and must not keep the rows.
	// A call may have no changes, as the first does: the sink then prepares its destination.
	Write(ctx context.Context, schema *row.Schema, changes []changelog.Change) (int, error)
	Close() error
}

// Rewriter is a Sink that holds a query's rows rather than its changes, as a file does. The engine calls
// Rewrite after changes, and never Write.
type Rewriter interface {
	Sink
	// Rewrite replaces the content, whole or not at all. rows emits the new content as inserts, which are
	// valid only during each call of emit.
	Rewrite(ctx context.Context, schema *row.Schema, rows func(emit func([]changelog.Change) error) error) error
}

// TargetChecker is a Sink that can refuse the script that defines it.
type TargetChecker interface {
	Sink
	// CheckTarget may ask the destination, but must not fail only because that is out of reach.
	CheckTarget(ctx context.Context, check TargetCheck) error
}

// TargetCheck says what a sink is about to be used for.
type TargetCheck struct {
	Schema *row.Schema
	// Running says that the sink already writes these columns to this destination, so that a fault there is no reason to refuse.
	Running bool
	// Dry says that the script is only being checked, so nothing may be created.
	Dry bool
}

// ColumnWriter is a Sink that leaves alone the columns that an INSERT does not name, where others write NULL.
// The engine calls WriteColumns in place of each Write that has changes.
type ColumnWriter interface {
	Sink
	// WriteColumns is Write for the given columns of schema, in rising order. They include its key.
	WriteColumns(ctx context.Context, schema *row.Schema, columns []int, changes []changelog.Change) (int, error)
}

// TransactionWriter is a Sink that may refuse a part of a transaction although it would take the whole.
type TransactionWriter interface {
	Sink
	// MaxTransactionBytes is the size in the log up to which the engine hands it a transaction in one call.
	MaxTransactionBytes() int
}

// ErrEmptied is in the chain of a Write's error if the destination no longer has what was delivered to it, as when a
// topic was deleted. Before it calls Write again, the engine arranges for the sink to be sent its rows again, so
// that call is the time for a StatefulSink to save what it knows of the new destination.
var ErrEmptied = errors.New("it was deleted or replaced")

// StatefulSink is a Sink that keeps a few bytes in the data folder.
type StatefulSink interface {
	Sink
	// Restore is called once, before the first Write.
	Restore(state SinkState)
}

// SinkState is what the engine keeps for a StatefulSink.
type SinkState struct {
	// ID names the sink's changelog, in which a change has the same Seq and Index every time that it is sent.
	// It differs for every other sink and data folder, a restored backup included.
	ID string
	// Progress belongs to that changelog. It is for telling which changes have been written.
	Progress Slot
	// Destination is handed on to each sink of this name, whatever its definition. It is for recognizing where they write.
	Destination Slot
	// Peers returns what the other sinks with the same Traits.Destination have saved in theirs by now.
	Peers func() [][]byte
	// Delivered says that some of the changelog has been sent before.
	Delivered bool
	// Legacy marks a sink that was defined before sinks could refuse their targets. It must go on without
	// a guarantee that its destination cannot give.
	Legacy bool
}

// Slot is a place in the data folder.
type Slot struct {
	// Saved is what it held at Restore, or nil.
	Saved []byte
	// Save replaces that, and returns once it is on disk. It may be called during Write, and for Progress during Finish too.
	Save func(state []byte) error
}

// Waker is a Sink that watches its destination while it has nothing to write.
type Waker interface {
	Sink
	// Wake brings on a Write with no changes, in which an idle sink can find that its destination was emptied.
	Wake() <-chan struct{}
}

// Finisher is a StatefulSink whose interrupted Write may still hold something at the destination.
type Finisher interface {
	StatefulSink
	// Finish is called after the last Write, to release that. If it fails for a sink that was dropped, it is called again.
	Finish(ctx context.Context) error
}
