package read

import (
	"context"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

// Readable is a table or view as a client reads it: in pages, or as a changelog. A Reader is one. A wrapper of the
// engine may give another, for rows that are kept elsewhere.
type Readable interface {
	Info() Info
	Page(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (Page, error)
	// Subscribe finds where a subscriber starts. The subscription lasts until it is closed or ctx ends.
	Subscribe(ctx context.Context, from Start) (Subscription, error)
}

// Start says where a subscriber wants to start.
type Start struct {
	// Now starts after the latest change. Otherwise Cursor is used if it is still valid.
	Now    bool
	Cursor string
	// Tail, if set, says that only so many of a snapshot's last rows are wanted, so earlier ones may be left out.
	Tail *int
}

// Subscription is an open changelog and a subscriber's starting point in it.
type Subscription struct {
	Changelog
	// Resumed says that the subscriber goes on after transaction Seq. Otherwise it needs a snapshot first.
	Resumed bool
	Seq     uint64
}

// Changelog gives a snapshot and the changes after it, as the methods of Reader describe. Subscriptions whose
// Changelogs are equal read the same transactions, so one Stream can serve them all.
type Changelog interface {
	Snapshot(ctx context.Context, emit func(*changelog.Part) error) (uint64, error)
	Changes(seq uint64) Stream
	Changed() <-chan struct{}
	Cursor(seq uint64) string
	// Unsubscribe frees what Subscribe took.
	Unsubscribe()
}

// Stream reads the durable changes of a table or view in order. It is for one goroutine at a time.
type Stream interface {
	// Next returns the next part, which is valid until the next call, or nil if there is none yet.
	Next() (*changelog.Part, error)
	// Seq returns the transaction through which the stream has been read whole.
	Seq() uint64
	Close()
}

// Subscribe implements Readable. All subscribers share the reader as their Changelog.
func (r Reader) Subscribe(_ context.Context, from Start) (Subscription, error) {
	if from.Now {
		return Subscription{Changelog: r, Resumed: true, Seq: r.Head()}, nil
	}
	seq, resumed := r.Resume(from.Cursor)
	return Subscription{Changelog: r, Resumed: resumed, Seq: seq}, nil
}

// Unsubscribe implements Changelog. A reader holds nothing for a subscriber.
func (Reader) Unsubscribe() {}
