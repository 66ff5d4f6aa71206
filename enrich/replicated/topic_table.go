package replicated

import (
	"cmp"
	"context"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/split"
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

// isEventTopic reports whether r is a table over a Kafka topic of plain events, in either role.
func isEventTopic(r *catalog.Relation) bool {
	if !split.IsOnKafka(r) || r.Stored.Keyed() {
		return false
	}
	return r.Kind == catalog.Stream || (r.Link.Traits.Consumable && r.Link.Traits.SinkMode == changelog.Append)
}

// A topicTable is an append-only table or view that is kept in Kafka. It is read from there, so that every replica
// gives the whole fleet's rows, and the same cursors.
type topicTable struct {
	e        *Engine
	relation *catalog.Relation
	info     read.Info
	// topic is the fleet's topic that has the rows, or nil if they are in the table's own.
	topic *replica.Topic
}

// topicTable returns nil unless a table or view is kept in Kafka.
func (e *Engine) topicTable(class catalog.Class, name string) *topicTable {
	r := e.DB.Catalog().Named(name)
	if r == nil || (class == catalog.ClassView) != (r.Kind == catalog.View) {
		return nil
	}
	if topic := e.split.Topics[cmp.Or(e.split.OnFlink[r.Name].Result, r.Name)]; topic != nil && !topic.Schema.Keyed() {
		return &topicTable{e, r, e.describe(r), topic}
	}
	if isEventTopic(r) {
		return &topicTable{e, r, e.describe(r), nil}
	}
	return nil
}

func (t *topicTable) Info() read.Info { return t.info }

func (t *topicTable) open(ctx context.Context, from replica.Start) (log *topicLog, err error) {
	log = &topicLog{ctx: ctx, table: t}
	switch {
	case t.e.topicReaders.Add(1) > maxTopicReaders:
		err = problem.New(problem.Overloaded, "the server has its limit of %d readers of Kafka; close some, or try again", maxTopicReaders)
	case t.topic != nil:
		log.reader, err = t.e.role.Transport.OpenReader(ctx, t.topic, t.info.Schema, from)
	default:
		err = log.openOwnTopic(from)
	}
	if err != nil {
		t.e.topicReaders.Add(-1)
		return nil, log.explain(err)
	}
	return log, nil
}

func (t *topicTable) PageWhere(ctx context.Context, filter read.Filter, after string, limit int) (page read.Page, _ error) {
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
		if err := log.read(ctx, min(limit-len(page.Rows), topicPartRows)); err != nil {
			return page, err
		}
		scanned += len(log.part.Changes)
		for _, change := range log.part.Changes {
			if filter.Keeps(change.Row) {
				encoded, copied := row.AppendRow(nil, change.Row), make([]row.Value, len(change.Row))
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

func (t *topicTable) Subscribe(ctx context.Context, from read.Start) (read.Subscription, error) {
	start := replica.Start{Cursor: from.Cursor, Now: from.Now}
	if from.Tail != nil {
		start.Recent = max(4*int64(*from.Tail), leastTailOffsets)
	}
	log, err := t.open(ctx, start)
	if err != nil {
		return read.Subscription{}, err
	}
	// Even the subscriber's own cursor may be out of date, since it lacks any partitions that were added since.
	return read.Subscription{Changelog: log, Resumed: log.reader.Resumed(), Seq: log.reader.Seq(), NewCursor: true}, nil
}

// topicLog is one subscriber's read.Changelog, and its only Stream. It moves forward only, so the transaction
// that its methods are given is always the one that it has just read.
type topicLog struct {
	ctx    context.Context
	table  *topicTable
	reader replica.TopicReader
	// link is set for a table's own topic. Its records lack the computed columns, and its errors may quote secrets.
	link    *catalog.Link
	context expr.Context
	part    changelog.Part
	// unsent is set from when Next gives a part until it is called again.
	unsent bool
}

// openOwnTopic connects to the table as a source, even if the script only writes to it.
func (l *topicLog) openOwnTopic(from replica.Start) error {
	def := l.table.relation.Definition
	def.Consumed = true
	connected, _, err := l.table.e.Links.Connect(&def)
	if err != nil {
		return problem.New(problem.BadRequest, "%s cannot be read: %s", def.Name, problem.From(err, "").Detail)
	}
	defer link.Close(connected)
	source, ok := connected.Source.(replica.TopicSource)
	if !ok {
		return problem.New(problem.BadRequest, "%s cannot be read back", def.Name)
	}
	l.link = connected
	l.reader, err = source.OpenReader(l.ctx, l.table.relation.Stored, from)
	return err
}

// explain lets a client see why Kafka could not be read.
func (l *topicLog) explain(err error) error {
	if l.link != nil {
		return l.link.SafeError(err, problem.SourceFailed)
	}
	return problem.From(err, problem.SourceFailed)
}

// read puts up to limit rows in part, as inserts. With none to give, it waits a moment first.
func (l *topicLog) read(ctx context.Context, limit int) error {
	rows, err := l.reader.Next(ctx, limit)
	if err != nil {
		return l.explain(err)
	}
	l.part = changelog.Part{Seq: l.reader.Seq(), Changes: l.part.Changes[:0]}
	for _, values := range rows {
		l.part.Changes = append(l.part.Changes, changelog.Change{Op: changelog.Insert, Row: values})
	}
	if l.link != nil {
		l.table.relation.Output.Present(&l.context, l.part.Changes)
	}
	return nil
}

func (l *topicLog) SnapshotWhere(ctx context.Context, filter read.Filter, emit func(*changelog.Part) error) (uint64, error) {
	l.part.Seq = l.reader.Seq()
	for {
		if !l.reader.CaughtUp() {
			if err := l.read(ctx, topicPartRows); err != nil {
				return 0, err
			}
		}
		l.part.Changes = slices.DeleteFunc(l.part.Changes, func(c changelog.Change) bool { return !filter.Keeps(c.Row) })
		l.part.More = !l.reader.CaughtUp()
		if err := emit(&l.part); err != nil || !l.part.More {
			return l.part.Seq, err
		}
	}
}

// Next gives no part straight after giving one. The caller then sends what it has before the next wait for Kafka,
// and so never holds rows that come before the Cursor.
func (l *topicLog) Next() (*changelog.Part, error) {
	if l.unsent {
		l.unsent = false
		return nil, nil
	}
	if err := l.read(l.ctx, topicPartRows); err != nil || len(l.part.Changes) == 0 {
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

func (l *topicLog) Changes(uint64) read.Stream { return l }
func (l *topicLog) Cursor(uint64) string       { return l.reader.Cursor() }
func (l *topicLog) Seq() uint64                { return l.reader.Seq() }

// Close ends the Stream, which holds nothing of its own.
func (l *topicLog) Close() {}

func (l *topicLog) Unsubscribe() {
	l.reader.Close()
	l.table.e.topicReaders.Add(-1)
}
