package build

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/row"
)

// Which rows are late depends on the order in which a query's tables moved their watermarks. So a new query takes
// in the tables that have one in the order of their transactions, each with what was logged about its partitions.

// A replayed is a batch of a table's changes in one transaction, its progress in that, or both.
type replayed struct {
	table    *catalog.Relation
	seq      uint64
	time     int64
	rows     *row.Batch
	progress *operator.Progress
}

// A replay gives a table's past to visit, in order, until that returns false.
type replay func(visit func(replayed) bool) error

// replayInput takes a new query through one of its inputs, which may mean through several at once.
func (d *Draft) replayInput(q, input *catalog.Relation, now int64, step func(*catalog.Relation, *row.Batch, int64), stop func() bool) error {
	flow := d.flow
	defer func() { flow.Progress = nil }()
	isTimed := func(r *catalog.Relation) bool {
		return flow.Phase == operator.Replaying && q.Program.Timeline.ClockOf(r.ID) != nil && d.IsPublished(r)
	}
	if !isTimed(input) {
		return d.feed(input, now, step, stop)
	}
	if input.Kind != catalog.Stream {
		flow.Progress = d.storedProgress(input)
		step(input, &row.Batch{Width: len(input.Stored.Columns)}, now)
		flow.Progress = &operator.Progress{Relation: input.ID, Continued: true, Arrival: d.firstFuture(input)}
		return d.feed(input, now, step, stop)
	}
	var replays []replay
	for _, id := range q.Program.Reads {
		r := q.InputByID(id)
		if !isTimed(r) || r.Kind != catalog.Stream {
			continue
		}
		if len(replays) == 0 && r.ID != input.ID {
			return nil // it was replayed along with r
		}
		replays = append(replays, d.withProgress(r, 0, d.pinned, d.storedEvents(r)))
	}
	return inCommitOrder(replays, func(past replayed) bool {
		flow.Progress = past.progress
		step(past.table, past.rows, past.time)
		return d.Refusal == nil && (stop == nil || !stop())
	})
}

// storedProgress returns how far the partitions of a keyed table had got when the script began.
func (d *Draft) storedProgress(table *catalog.Relation) *operator.Progress {
	cursors := d.cursors
	names := commit.PartitionNames(cursors.Get(commit.CursorKey(table.ID, commit.PartitionsSuffix)))
	if !table.Source.Watermark.Partitioned {
		names = nil
	}
	p := &operator.Progress{Relation: table.ID, Count: len(names)}
	for i, name := range append(names, "") {
		if stored := cursors.Get(commit.CursorKey(table.ID, commit.NewestSuffix+name)); stored != nil {
			p.Newest = append(p.Newest, operator.NewestRow{Partition: int32(i), Encoded: slices.Clone(stored[8:])})
		}
	}
	return p
}

// firstFuture returns when a keyed table first got a row from the future, or 0. Every such row is too far ahead of
// that moment as well, and the table's stored progress makes up for the sound rows that have come since.
func (d *Draft) firstFuture(table *catalog.Relation) int64 {
	if stored := d.cursors.Get(commit.CursorKey(table.ID, commit.FirstFutureSuffix)); stored != nil {
		return int64(binary.BigEndian.Uint64(stored))
	}
	return 0
}

// storedEvents replays a stream as of the script's start.
func (d *Draft) storedEvents(stream *catalog.Relation) replay {
	return func(visit func(replayed) bool) error {
		rd := d.reading(stream)
		defer rd.Close()
		return rd.Read(stream, func(rows *row.Batch) {
			rd.Stopped = !visit(replayed{table: stream, seq: binary.BigEndian.Uint64(rd.Position), time: rd.Time, rows: rows})
		})
	}
}

// withProgress adds to a table's changes the progress of the transactions after one, up to another.
// A keyed table's comes after its rows, so that no watermark passes a version before that is known.
func (d *Draft) withProgress(table *catalog.Relation, after, to uint64, changes replay) replay {
	return func(visit func(replayed) bool) error {
		log := progressLog{table: table, to: to, cursor: d.db.Journal.Read(commit.ProgressChannel(table.ID), after)}
		log.cursor.SkipTrimmed = true
		defer log.cursor.Close()
		log.advance()
		var rest replayed // the progress for the next batch of the same transaction
		more := true
		err := changes(func(past replayed) bool {
			more = log.visitBefore(past.seq, visit)
			if table.Kind == catalog.Stream && log.next.progress != nil && log.next.seq == past.seq {
				rest = log.next
				log.advance()
			}
			if p := rest.progress; p != nil && rest.seq == past.seq {
				past.progress = p
				rest.progress = &operator.Progress{Relation: table.ID, Continued: true, OfRow: p.OfRow[min(past.rows.Len(), len(p.OfRow)):]}
			}
			more = more && log.err == nil && visit(past)
			return more
		})
		if err != nil {
			return err
		}
		if more {
			log.visitBefore(to+1, visit)
		}
		return log.err
	}
}

// A progressLog reads a table's progress channel, one record ahead.
type progressLog struct {
	table  *catalog.Relation
	cursor *journal.Cursor
	to     uint64
	// next has no progress once there is no more.
	next replayed
	err  error
}

func (l *progressLog) advance() {
	record, ok, err := l.cursor.Next()
	l.next, l.err = replayed{}, err
	if ok && record.Seq <= l.to {
		none := &row.Batch{Width: len(l.table.Stored.Columns)}
		l.next = replayed{l.table, record.Seq, record.Time, none, operator.DecodeProgress(l.table.ID, record.Payload)}
	}
}

func (l *progressLog) visitBefore(seq uint64, visit func(replayed) bool) bool {
	for ; l.next.progress != nil && l.next.seq < seq; l.advance() {
		if !visit(l.next) {
			return false
		}
	}
	return true
}

// inCommitOrder merges replays by transaction.
func inCommitOrder(replays []replay, visit func(replayed) bool) error {
	if len(replays) == 1 {
		return replays[0](visit)
	}
	type input struct {
		head replayed
		next func() (replayed, bool)
	}
	var (
		inputs []*input
		failed error
	)
	for _, run := range replays {
		next, stop := iter.Pull(func(yield func(replayed) bool) {
			if err := run(yield); err != nil {
				failed = err
			}
		})
		defer stop()
		if head, ok := next(); ok {
			inputs = append(inputs, &input{head, next})
		}
	}
	for len(inputs) > 0 && failed == nil {
		first := slices.MinFunc(inputs, func(a, b *input) int { return cmp.Compare(a.head.seq, b.head.seq) })
		if !visit(first.head) {
			break
		}
		var ok bool
		first.head, ok = first.next()
		if !ok {
			inputs = slices.DeleteFunc(inputs, func(in *input) bool { return in == first })
		}
	}
	return failed
}
