package replica

import (
	"context"

	"github.com/joinery/joinery/row"
)

// TopicSource is a source whose topics a client can read, apart from any consumer group. Every replica finds the
// same rows at the same cursors.
type TopicSource interface {
	OpenReader(ctx context.Context, schema *row.Schema, from Start) (TopicReader, error)
}

// Start says where a TopicReader begins: at a cursor if that is still good, and otherwise at the oldest row.
type Start struct {
	Cursor string
	// Now begins after the newest row.
	Now bool
	// Recent, if above 0, begins at most that many offsets before the end of each partition, in place of the oldest row.
	Recent int64
}

// TopicReader reads all the partitions of a TopicSource in order. It is for one goroutine.
type TopicReader interface {
	// Resumed reports whether it began where Cursor or Now asked.
	Resumed() bool
	// Next returns up to limit rows, which are valid until the next call. With none to give, it waits a moment first.
	Next(ctx context.Context, limit int) ([][]row.Value, error)
	// CaughtUp reports whether it has given all that was there when it began.
	CaughtUp() bool
	// Cursor goes on after the rows given so far, and Seq rises with it.
	Cursor() string
	Seq() uint64
	Close()
}
