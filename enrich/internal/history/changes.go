package history

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// A Step is what one run of a replay takes in: a batch of one transaction's changes to one relation.
// It is valid until the next step of its sequence is asked for.
type Step struct {
	Of   *catalog.Relation
	Seq  uint64
	Time int64
	Rows *row.Batch
	// Versions, if set, is what those who read every version of a keyed table are given in the place of Rows.
	Versions *row.Batch
	Progress *operator.Progress
	// Partial says that more of the table's transaction follows, so its watermark must not move yet.
	Partial bool
	// Undated says that Time is no moment of the replay, since the rows did not all come then.
	Undated bool

	// erased holds the times of an erased event, for which the step stands.
	erased []byte
}

// Steps is a sequence of them, in commit order.
type Steps = iter.Seq[Step]

// Changes gives a relation's changes after one transaction, up to another. It leaves out events that have expired.
// For a table with a watermark, it adds what is needed to move that as it moved at the time.
func (p *Past) Changes(r *catalog.Relation, after, to uint64) Steps {
	rows := p.netChanges(r, after, to)
	if r.Watermark == nil {
		return rows
	}
	if r.Kind == catalog.Stream {
		return withProgress(Merge(p.progress(r, after, to), rows))
	}
	return wholeTransactions(Merge(p.progress(r, after, to), asVersions(p.decode(r, p.records(commit.HistoryChannel(r.ID), after, to))), rows))
}

func (p *Past) netChanges(r *catalog.Relation, after, to uint64) Steps {
	return p.decode(r, p.blocks(r, after, to))
}

func (p *Past) decode(r *catalog.Relation, blocks iter.Seq[record]) Steps {
	return func(yield func(Step) bool) {
		batch, expiry := &row.Batch{Width: len(r.Stored.Columns)}, int64(math.MinInt64)
		if r.IsLogged() {
			expiry = p.DB.Expiry(r)
		}
		for block := range blocks {
			// What is committed while the script runs counts as the running queries count it, however short the retention.
			for rest := change.Block(block.payload); len(rest) > 0 && (block.time >= expiry || block.seq > p.Seq); {
				batch.Truncate(0)
				rest = rest.Fill(batch, operator.BatchRows)
				r.Widen(block.seq, batch)
				step := Step{Of: r, Seq: block.seq, Time: block.time, Rows: batch}
				if batch.Len() == 0 {
					_, step.erased, rest = rest.Next()
				}
				if !yield(step) {
					return
				}
			}
		}
	}
}

func noRows(r *catalog.Relation) *row.Batch { return &row.Batch{Width: len(r.Stored.Columns)} }

func (p *Past) progress(table *catalog.Relation, after, to uint64) Steps {
	return func(yield func(Step) bool) {
		for r := range p.records(commit.ProgressChannel(table.ID), after, to) {
			if !yield(Step{Of: table, Seq: r.seq, Time: r.time, Rows: noRows(table), Progress: operator.DecodeProgress(table.ID, r.payload)}) {
				return
			}
		}
	}
}

// withProgress gives each batch of a stream's events its part of their transaction's progress.
func withProgress(steps Steps) Steps {
	return func(yield func(Step) bool) {
		var report Step // the last progress, less the rows that have had theirs
		for step := range steps {
			isOurs := step.Progress == nil && report.Progress != nil && step.Seq == report.Seq
			if !isOurs && report.Progress != nil && !report.Progress.Continued && !yield(report) {
				return
			}
			switch {
			case step.Progress != nil:
				report = step
				continue
			case isOurs:
				step.Progress = report.Progress
				rest := step.Progress.OfRow[min(max(step.Rows.Len(), 1), len(step.Progress.OfRow)):]
				report.Progress = &operator.Progress{Relation: step.Of.ID, Continued: true, OfRow: rest}
			default:
				report.Progress = nil
			}
			if step.erased != nil {
				step.Progress = cmp.Or(step.Progress, &operator.Progress{Relation: step.Of.ID, Continued: true})
				step.Progress.Erased = step.erased
			}
			if !yield(step) {
				return
			}
		}
		if report.Progress != nil && !report.Progress.Continued {
			yield(report)
		}
	}
}

func asVersions(steps Steps) Steps {
	return func(yield func(Step) bool) {
		for step := range steps {
			step.Rows, step.Versions = noRows(step.Of), step.Rows
			if !yield(step) {
				return
			}
		}
	}
}

// wholeTransactions holds a keyed table's watermark until each transaction has ended, so that it passes no version
// before that is known. Where a transaction's versions come first, its net changes are kept from those who read them.
func wholeTransactions(steps Steps) Steps {
	return func(yield func(Step) bool) {
		var end Step
		hasVersions := false
		for step := range steps {
			if end.Of == nil || step.Seq != end.Seq {
				if end.Of != nil && !yield(end) {
					return
				}
				end, hasVersions = Step{Of: step.Of, Seq: step.Seq, Time: step.Time, Rows: noRows(step.Of)}, false
			}
			if hasVersions && step.Versions == nil {
				step.Versions = end.Rows
			}
			step.Partial, hasVersions = true, step.Versions != nil
			if !yield(step) {
				return
			}
		}
		if end.Of != nil {
			yield(end)
		}
	}
}

// Uptime gives a step with no relation for each start and clean stop of the engine. A start is Partial.
func (p *Past) Uptime() Steps {
	return func(yield func(Step) bool) {
		for r := range p.records(commit.UptimeChannel, 0, p.Seq) {
			if !yield(Step{Seq: r.seq, Time: r.time, Partial: r.payload[0] == commit.EngineStarted}) {
				return
			}
		}
	}
}

// Merge puts sequences in commit order. Within a transaction, they come in the order given.
func Merge(sequences ...Steps) Steps {
	if len(sequences) == 1 {
		return sequences[0]
	}
	type input struct {
		head Step
		next func() (Step, bool)
	}
	return func(yield func(Step) bool) {
		var inputs []*input
		for _, steps := range sequences {
			next, stop := iter.Pull(steps)
			defer stop()
			if head, ok := next(); ok {
				inputs = append(inputs, &input{head, next})
			}
		}
		for len(inputs) > 0 {
			first := slices.MinFunc(inputs, func(a, b *input) int { return cmp.Compare(a.head.Seq, b.head.Seq) })
			if !yield(first.head) {
				return
			}
			var ok bool
			first.head, ok = first.next()
			if !ok {
				inputs = slices.DeleteFunc(inputs, func(in *input) bool { return in == first })
			}
		}
	}
}
