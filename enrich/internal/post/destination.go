package post

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/row"
)

// A Destination is where writes go. It is the data folder's Log, unless a program that wraps the engine sets another.
type Destination interface {
	// CheckTable refuses a table that takes no posts.
	CheckTable(table *catalog.Relation) error
	// CheckReturn refuses a table or view whose changes a reply cannot hold.
	CheckReturn(returned *catalog.Relation) error
	// Admit may refuse or adjust a write before any query runs. The gate is held.
	Admit(w *Write) error
	// Commit takes a write whose stateless operators have run. The gate is held, so it must not use the network.
	Commit(ctx context.Context, w *Write) (Confirm, error)
}

// A Confirm waits, with no lock held, until a write with this reply is durable.
type Confirm func(ctx context.Context, reply []byte) error

// UnknownOutcome is the error of a Confirm after which the write may have been applied, and must not simply be sent again.
type UnknownOutcome struct{ Cause error }

func (u UnknownOutcome) Error() string { return u.Cause.Error() }
func (u UnknownOutcome) Unwrap() error { return u.Cause }

// Log is the Destination that runs the stateful operators, and appends all changes to the log.
type Log struct{}

func (Log) CheckTable(table *catalog.Relation) error { return table.CheckWritable() }
func (Log) CheckReturn(*catalog.Relation) error      { return nil }
func (Log) Admit(*Write) error                       { return nil }

func (Log) Commit(ctx context.Context, w *Write) (Confirm, error) {
	db := w.DB
	seq, err := w.Transact(ctx, w.Hold, w.writeToLog)
	if err != nil {
		return nil, err
	}
	w.Outcome.Seq = seq
	if w.Source != nil {
		if w.Source.Pipelined {
			seq = w.link.Emitted
		}
		w.link.Emitted = w.Outcome.Seq
	}
	return func(context.Context, []byte) error {
		db.Journal.Await(seq)
		return nil
	}, nil
}

func (w *Write) writeToLog(tx *commit.Tx) {
	tx.Lingers = w.hasQueue()
	w.endTurn() // the next post is then decoded on another core, and not on this one between two commits
	if w.Source != nil {
		tx.Numbered(func(tx *commit.WriteTx) { tx.SavePosition(w.Target, w.Source) })
		w.Reject(w.Target, w.Source.Rejected)
	}
	if w.Target.Link.Traits.DedupKey != nil && !w.Delete {
		w.Outcome.Duplicates = w.DropRepeats(tx, w.Target, w.Events)
		w.Outcome.Accepted -= w.Outcome.Duplicates
	}
	if !w.Each || w.Events.Len() == 0 {
		if w.Source != nil && w.Source.Partitions != nil {
			w.RecordProgress(tx, w.Target, w.Events, w.Source.Partitions)
		}
		w.transact(tx, w.Events)
		w.Progress = nil
	}
	for i := 0; w.Each && i < w.Events.Len(); i++ {
		w.Clear()
		tx.Next()
		w.DefersFailures = i < w.Events.Len()-1
		w.transact(tx, &row.Batch{Width: w.Events.Width, Values: w.Events.Row(i), Weights: w.Events.Weights[i : i+1]})
	}
	w.Outcome.Failures = w.Failures.Reported
	if w.Returned != nil || w.IdempotencyKey != "" {
		tx.Numbered(w.finishReply)
	}
}

// finishReply numbers the reply, and stores it if the post has an idempotency key.
func (w *Write) finishReply(tx *commit.WriteTx) {
	w.Number(tx.First())
	if w.IdempotencyKey != "" {
		w.Outcome.Seq = tx.Open()
		tx.Put(catalog.RepliesMap, []byte(w.IdempotencyKey), w.storedReply(tx.First()))
	}
}

func (w *Write) transact(tx *commit.Tx, events *row.Batch) {
	w.WriteTable(tx, w.Target, events, w.Delete)
	w.collectLate()
	if w.Returned != nil {
		w.CollectReturned(tx.Open(), w.Each)
	}
}
