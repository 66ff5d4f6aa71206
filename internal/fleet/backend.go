package fleet

import (
	"context"
	"sync/atomic"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/replicated"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

const (
	// maxTopicReaders bounds the subscribers and pages that read Kafka, since each has connections of its own.
	maxTopicReaders = 256
	topicPartRows   = 1000
	// A page ends early once it has this much text, or has passed over this many rows for a filter.
	topicPageBytes, topicPageScan = 16 << 20, 1_000_000
	// A tail is sought in four offsets for each row, since markers and aborted records take some, and in at least this many.
	leastTailOffsets = 10_000
)

// Backend is a replica's engine as the API serves it. An append-only table or view that is kept in Kafka is read
// from there, so that every replica gives the whole fleet's rows, and the same cursors.
type Backend struct {
	*replicated.Engine
	topicReaders atomic.Int64
}

// Readable returns the topic of a table or view that is kept in Kafka, and the engine's reader of any other.
func (b *Backend) Readable(kind enrich.Kind, name string) (enrich.Readable, error) {
	if info, recording := b.Recording(kind, name); recording != nil {
		return &topicTable{info: info, recording: recording, readers: &b.topicReaders}, nil
	}
	return b.Engine.Readable(kind, name)
}

// topicTable is an enrich.Readable whose rows are in a topic.
type topicTable struct {
	info      enrich.Info
	recording replica.Recording
	readers   *atomic.Int64
}

func (t *topicTable) Info() enrich.Info { return t.info }

func (t *topicTable) open(ctx context.Context, from replica.Start) (*topicLog, error) {
	if t.readers.Add(1) > maxTopicReaders {
		t.readers.Add(-1)
		return nil, problem.New(problem.Overloaded, "the server has its limit of %d readers of Kafka; close some, or try again", maxTopicReaders)
	}
	reader, err := t.recording.Play(ctx, t.info.Schema, from)
	if err != nil {
		t.readers.Add(-1)
		return nil, err
	}
	return &topicLog{ctx: ctx, table: t, reader: reader}, nil
}

func (t *topicTable) Page(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (page enrich.Page, _ error) {
	log, err := t.open(ctx, replica.Start{Cursor: after})
	if err != nil {
		return page, err
	}
	defer log.Unsubscribe()
	reader := log.reader
	if after != "" && !reader.Resumed() {
		return page, problem.New(problem.BadRequest, "after is not the next of a page of %s, or its rows have expired; start again without it", t.info.Name)
	}
	for size, scanned := 0, 0; !reader.CaughtUp() && len(page.Rows) < limit && size < topicPageBytes && scanned < topicPageScan; {
		rows, err := reader.Next(ctx, min(limit-len(page.Rows), topicPartRows))
		if err != nil {
			return page, err
		}
		scanned += len(rows)
		for _, values := range rows {
			if keep == nil || keep(values) {
				encoded, copied := row.AppendRow(nil, values), make([]row.Value, len(values))
				row.DecodeRow(copied, encoded)
				page.Rows = append(page.Rows, copied)
				size += len(encoded)
			}
		}
	}
	page.Seq = reader.Seq()
	if !reader.CaughtUp() {
		page.Next = reader.Cursor()
	}
	return page, nil
}

func (t *topicTable) Subscribe(ctx context.Context, from enrich.Start) (enrich.Subscription, error) {
	start := replica.Start{Cursor: from.Cursor, Now: from.Now}
	if from.Tail != nil {
		start.Recent = max(4*int64(*from.Tail), leastTailOffsets)
	}
	log, err := t.open(ctx, start)
	if err != nil {
		return enrich.Subscription{}, err
	}
	return enrich.Subscription{Changelog: log, Resumed: log.reader.Resumed(), Seq: log.reader.Seq()}, nil
}

// topicLog is one subscriber's enrich.Changelog, and its only Stream. It moves forward only, so the transaction
// that its methods are given is always the one that it has just read.
type topicLog struct {
	ctx    context.Context
	table  *topicTable
	reader replica.Tape
	part   changelog.Part
	// unsent is set from when Next gives a part until it is called again.
	unsent bool
}

// read puts the next rows in part, as inserts. With none to give, it waits a moment first.
func (l *topicLog) read(ctx context.Context) error {
	rows, err := l.reader.Next(ctx, topicPartRows)
	l.part = changelog.Part{Seq: l.reader.Seq(), Changes: l.part.Changes[:0]}
	for _, values := range rows {
		l.part.Changes = append(l.part.Changes, changelog.Change{Op: changelog.Insert, Row: values})
	}
	return err
}

func (l *topicLog) Snapshot(ctx context.Context, emit func(*changelog.Part) error) (uint64, error) {
	l.part.Seq = l.reader.Seq()
	for !l.reader.CaughtUp() {
		if err := l.read(ctx); err != nil {
			return 0, err
		}
		if l.reader.CaughtUp() {
			break
		}
		l.part.More = true
		if err := emit(&l.part); err != nil {
			return 0, err
		}
	}
	return l.part.Seq, emit(&l.part)
}

// Next gives no part straight after giving one. The caller then sends what it has before the next wait for Kafka,
// and so never holds rows that come before the Cursor.
func (l *topicLog) Next() (*changelog.Part, error) {
	if l.unsent {
		l.unsent = false
		return nil, nil
	}
	if err := l.read(l.ctx); err != nil || len(l.part.Changes) == 0 {
		return nil, err
	}
	l.unsent = true
	return &l.part, nil
}

// Changed is closed already, since it is Next that waits for Kafka.
func (l *topicLog) Changed() <-chan struct{} {
	changed := make(chan struct{})
	close(changed)
	return changed
}

func (l *topicLog) Changes(uint64) enrich.Stream { return l }
func (l *topicLog) Cursor(uint64) string         { return l.reader.Cursor() }
func (l *topicLog) Seq() uint64                  { return l.reader.Seq() }

// Close ends the Stream, which holds nothing of its own.
func (l *topicLog) Close() {}

func (l *topicLog) Unsubscribe() {
	l.reader.Close()
	l.table.readers.Add(-1)
}
