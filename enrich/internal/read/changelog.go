package read

import (
	"context"
	"errors"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
)

// Readable is a table or view as a client reads it: in pages, or as a changelog. A Reader is one. A wrapper of the
// engine may give another, for rows that are kept elsewhere.
type Readable interface {
	Info() Info
	PageWhere(ctx context.Context, filter Filter, after string, limit int) (Page, error)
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
	// NewCursor says that a resumed subscriber may lack the cursor of Seq, and so must be sent it at once.
	NewCursor bool
}

// Changelog gives a snapshot and the changes after it, as the methods of Reader describe. Subscriptions whose
// Changelogs are equal read the same transactions, so one Stream can serve them all.
type Changelog interface {
	SnapshotWhere(ctx context.Context, filter Filter, emit func(*changelog.Part) error) (uint64, error)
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
		return Subscription{Changelog: r, Resumed: true, Seq: r.Head(), NewCursor: true}, nil
	}
	seq, resumed := r.Resume(from.Cursor)
	return Subscription{Changelog: r, Resumed: resumed, Seq: seq}, nil
}

// Unsubscribe implements Changelog. A reader holds nothing for a subscriber.
func (Reader) Unsubscribe() {}

// logStream is the Stream of a channel of the log.
type logStream struct {
	reader  Reader
	cursor  *journal.Cursor
	decoder change.Decoder
	context expr.Context
	part    changelog.Part
	index   int
}

// Changes returns a stream of the changes after transaction seq.
func (r Reader) Changes(seq uint64) Stream {
	return &logStream{reader: r, cursor: r.db.Journal.Read(r.output.Channel, seq)}
}

var alreadyClosed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Changed returns a channel that is closed at the next durable change, or when the reader is retired.
// Take it before calling Next, so that no change falls between the two.
func (r Reader) Changed() <-chan struct{} {
	changed := r.db.Journal.Watch(r.output.Channel)
	if r.output.Retired.Load() {
		return alreadyClosed
	}
	return changed
}

func (s *logStream) Next() (*changelog.Part, error) {
	record, ok, err := s.nextRecord()
	if !ok {
		return nil, err
	}
	s.decoder.Reset(s.reader.output.StoredWidth)
	s.index = s.decoder.Decode(record.Payload, record.Seq, s.index)
	if !record.More {
		s.index = 0
	}
	s.reader.output.Present(&s.context, s.decoder.Changes)
	s.part = changelog.Part{Seq: record.Seq, Changes: s.decoder.Changes, More: record.More}
	return &s.part, nil
}

func (s *logStream) nextRecord() (journal.Record, bool, error) {
	record, ok, err := s.cursor.Next()
	if s.reader.output.Retired.Load() || errors.Is(err, journal.ErrTrimmed) {
		return record, false, ErrReset
	}
	return record, ok, err
}

var _ change.EncodedStream = (*logStream)(nil)

// Encoded gives nil if the rows as stored lack computed columns.
func (s *logStream) Encoded() func() (change.Part, bool, error) {
	if s.reader.output.Columns != nil {
		return nil
	}
	return func() (change.Part, bool, error) {
		record, ok, err := s.nextRecord()
		return change.Part{Seq: record.Seq, Changes: record.Payload, More: record.More}, ok, err
	}
}

func (s *logStream) Seq() uint64 { return s.cursor.Seq() }
func (s *logStream) Close()      { s.cursor.Close() }
