package post

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// Post is a request to write to a table.
type Post struct {
	Table string
	// Decode appends the events, with weight 1, to a batch as wide as schema. Their memory must stay unchanged
	// until Post returns. The schema pointer stays the same for as long as the table's columns do.
	Decode func(schema *row.Schema, into *row.Batch) error
	// Size is the request's size in bytes, which counts against the bound on requests in progress.
	Size int
	// Delete removes a pushed table's rows by key; only their key columns are read.
	Delete bool
	// Each gives every event a transaction of its own. They are still committed together.
	Each bool
	// DryRun decodes and checks the events, and replies with their number, but writes nothing and uses up no key.
	DryRun bool
	// Return names a table or view whose changes are wanted in the Outcome.
	Return string
	// IdempotencyKey, if set, makes a repeat with the same Digest get the first reply, and apply nothing.
	IdempotencyKey string
	Digest         [32]byte
	// Reply, if set, renders the outcome, which is valid only during the call. Post returns what it makes.
	// It is not called for a repeat, unless ERASE has removed the first reply. It must be quick, and must not call the engine.
	Reply func(*Outcome) []byte
}

// Outcome is what a Post did.
type Outcome struct {
	Seq      uint64
	Accepted int
	// Duplicates counts the events that were left out because their 'dedup-key' had been seen.
	Duplicates int
	// Schema and Changes are those of Post.Return.
	Schema  *row.Schema
	Changes []changelog.Change
	// Truncated says that Changes stops short, at 100,000 or twice the events, whichever is more, or that they have been erased.
	Truncated bool
	// Failures lists the first 100 rows that views left out.
	Failures []commit.Failure
	// Late lists the views and sinks that found some of the events late.
	Late []Late
}

// Late says how many of a post's events came too late for a view, or for a sink's INSERT.
type Late struct {
	View   string
	Events int
}

// collectLate adds the events that each query has found late in this transaction to the outcome.
func (w *Write) collectLate() {
	for _, c := range w.Changed {
		q := c.Relation
		if q.Program == nil || q.Program.Timeline == nil || q.Program.Running().Timeline.LateEvents == 0 {
			continue
		}
		i := slices.IndexFunc(w.Outcome.Late, func(late Late) bool { return late.View == q.Name })
		if i < 0 {
			i, w.Outcome.Late = len(w.Outcome.Late), append(w.Outcome.Late, Late{View: q.Name})
		}
		w.Outcome.Late[i].Events += q.Program.Running().Timeline.LateEvents
	}
}

// CollectReturned adds the returned view's changes to the outcome. Their seq counts from the commit's first transaction,
// until Number is called. If the flow will be reset before the reply is rendered, they must be copies.
func (w *Write) CollectReturned(seq uint64, copies bool) {
	if c, index := w.ChangesOf(w.Returned.ID), 0; c != nil {
		c.Set.Blocks(func(b change.Block, _ int64, _ bool) bool {
			w.Outcome.Truncated = len(w.ReturnedChanges.Changes) >= max(minReturned, 2*w.Events.Len())
			if w.Outcome.Truncated {
				return false
			}
			if copies {
				b = slices.Clone(b)
			}
			index = w.ReturnedChanges.Decode(b, seq, index)
			return true
		})
	}
}

// Number gives the returned changes their transactions.
func (w *Write) Number(first uint64) {
	if w.Returned != nil {
		for i := range w.ReturnedChanges.Changes {
			w.ReturnedChanges.Changes[i].Seq += first
		}
	}
}

// render returns the reply, which it makes at the first call.
func (w *Write) render() []byte {
	if w.Reply == nil || w.reply != nil {
		return w.reply
	}
	if w.Returned != nil {
		reader := w.Returned.Output
		w.Outcome.Schema, w.Outcome.Changes = reader.Schema, w.ReturnedChanges.Changes
		reader.Present(&w.Context, w.Outcome.Changes)
	}
	w.reply = w.Reply(&w.Outcome)
	return w.reply
}
