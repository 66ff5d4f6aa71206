package read

import (
	"errors"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
)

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
