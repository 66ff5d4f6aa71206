package connector

import (
	"context"
	"time"

	"github.com/joinery/joinery/row"
)

// Source feeds a table with events. Without a primary key the table is a stream; with one, events upsert.
type Source interface {
	// Run emits events until ctx ends or, if the source is bounded, until there are no more, when it returns nil.
	// It goes on after position, which is the last that was committed, or nil. After an error the engine shows it
	// in the table's status, pauses and calls Run again. emit waits out a full disk, and fails only once ctx has ended.
	Run(ctx context.Context, schema *row.Schema, position []byte, emit func(Events) error) error
	Close() error
}

// Interleaver is a Source with several inputs, which it can merge in the order of the table's event time.
type Interleaver interface {
	Source
	// InterleaveBy is called before Run if the table has a WATERMARK. eventTime gives a row's timestamp, or NULL.
	InterleaveBy(eventTime func(values []row.Value) row.Value)
}

// Loader is a Source that starts with a backlog: whatever the other system held by then. Lookups in the table wait until
// Run has emitted CaughtUp, and one-off queries until it has ever done so.
type Loader interface {
	Source
	// Load is Run from no position, but returns once it has caught up. The script that it serves may yet fail,
	// so it leaves no trace in the other system.
	Load(ctx context.Context, schema *row.Schema, emit func(Events) error) error
}

// Events is one commit of a Source. Its memory may be reused once emit returns.
// Emitting an empty one clears the table's last error.
type Events struct {
	// Rows may be nil. A weight is 1 or, in a table with a key, -1 to delete the row's key. From a source that Retracts
	// to a table with no key, -1 takes back one copy of the row, and is reported if there is none.
	Rows *row.Batch
	// Each gives every row a transaction of its own.
	Each bool
	// Position, if not nil, is committed with the rows.
	Position []byte
	// Pipelined lets emit return as soon as all earlier events are on disk, so that the source reads on while these are
	// written. They are on disk once the next emit has returned. Until then, the source must tell nobody that they are.
	Pipelined bool
	// Rejected lists input that could not be read, for joinery_errors.
	Rejected []Rejection
	// Partitions comes from an Interleaver. While it has nothing to read, it sends that alone, to report the silence.
	Partitions *Partitions
	// Unchanged lists, in their order, the rows of a table with a key that give only some of their columns.
	Unchanged []Unchanged
	// Keep, if it is set in place of Rows, is called once to list the rows that the source still has, and the table
	// loses all others. A table with a key keeps every key that is listed, and one without adds up the weights.
	Keep func(list func(*row.Batch)) error
	// CaughtUp says that a Loader's backlog has all been emitted.
	CaughtUp bool
}

// Unchanged marks columns of a row that keep the values which the table has. The engine fills them in.
type Unchanged struct {
	// Row is the row's place in the batch. From is that of the row whose key had the values: the same, or the one before.
	Row, From int
	Columns   []int
	// Place and Input describe the change, in case the table has no such values.
	Place, Input string
}

// Rejection is input that is not an event.
type Rejection struct {
	Detail string
	Input  string
}

// Partitions describes the inputs of an Interleaver as of one commit, so that each can have a watermark of its own.
// The numbers in it are places in Names.
type Partitions struct {
	// Names lists every partition, in an order that changes only when they do. It is never empty.
	Names []string
	// OfRow gives the partition of each of the commit's rows.
	OfRow []int32
	// Busy lists those that have, or may have, records which are still to come. Ended lists those that will have no more.
	Busy, Ended []int32
	// Listened is how long the source has watched the others since its last Events. It leaves out any outage.
	Listened time.Duration
}
