package history

import (
	"encoding/binary"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// CurrentRows gives the rows that a table or an updating view has as the script sees it, as of a time.
func (p *Past) CurrentRows(r *catalog.Relation, time int64) Steps {
	return batched(Step{Of: r, Seq: p.Now(), Time: time}, func(add func([]row.Value, int64) bool) { p.eachRow(r, add) })
}

func (p *Past) eachRow(r *catalog.Relation, visit func(values []row.Value, weight int64) (more bool)) {
	rd := p.Reading(r)
	defer rd.Close()
	p.fail(rd.Read(r, commit.EachRow(func(values []row.Value, weight int64) { rd.Stopped = rd.Stopped || !visit(values, weight) })))
}

// batched gathers rows into Partial steps that are otherwise like a given one.
func batched(like Step, rows func(add func(values []row.Value, weight int64) (more bool))) Steps {
	return func(yield func(Step) bool) {
		gathered, more := read.Collector{Batch: *noRows(like.Of)}, true
		like.Rows, like.Partial, like.Undated = &gathered.Batch, true, true
		rows(func(values []row.Value, weight int64) bool {
			gathered.Add(values, weight)
			if gathered.Batch.Len() >= operator.BatchRows {
				more = more && yield(like)
				gathered.Batch.Truncate(0)
			}
			return more
		})
		if more && gathered.Batch.Len() > 0 {
			yield(like)
		}
	}
}

// Oldest returns the transaction of a table's oldest known rows, and reports whether those are the ones that it began with.
func (p *Past) Oldest(table *catalog.Relation) (seq uint64, isFirst bool) {
	created, known := p.Lineage(table).Created, p.KnownFrom(table)
	return max(created, known), created > 0 && (known <= created || created == p.Now())
}

// OldestRows gives those rows: the current ones, with every later change undone. If they are not the first, their
// time is unknown, and is given as now.
func (p *Past) OldestRows(table *catalog.Relation, now int64) Steps {
	seq, isFirst := p.Oldest(table)
	like := Step{Of: table, Seq: seq, Time: now}
	if isFirst {
		like.Time = p.Lineage(table).CreatedAt
	}
	rows := batched(like, func(add func([]row.Value, int64) bool) {
		later := p.NewTally()
		defer later.Close()
		for step := range p.netChanges(table, seq, p.last(table)) {
			later.Add(step.Rows, -1)
		}
		later.addRows(table, func(values []row.Value, weight int64) bool { return weight <= 0 || add(values, weight) })
	})
	if !isFirst || table.Watermark == nil {
		return rows
	}
	versions := p.records(commit.HistoryChannel(table.ID), seq-1, seq)
	if _, unlogged, isNew := p.Unlogged(table); isNew {
		versions = recordsOf(unlogged)
	}
	return func(yield func(Step) bool) {
		for step := range wholeTransactions(Merge(asVersions(p.decode(table, versions)), rows)) {
			if step.Partial && !yield(step) {
				return
			}
		}
	}
}

// last returns the last transaction whose changes are among a relation's rows as the script sees them.
func (p *Past) last(r *catalog.Relation) uint64 {
	if _, _, isNew := p.Unlogged(r); isNew {
		return p.Now()
	}
	return p.Seq
}

// ChangesAfter is Changes up to the rows that the script sees.
func (p *Past) ChangesAfter(r *catalog.Relation, after uint64) Steps {
	return p.Changes(r, after, p.last(r))
}

// ChangesBetween is Changes, but no further than the rows that the script sees.
func (p *Past) ChangesBetween(r *catalog.Relation, after, to uint64) Steps {
	return p.Changes(r, after, min(to, p.last(r)))
}

// A Tally sums the weights of rows. It spills to disk, and must be closed.
type Tally struct {
	past    *Past
	scratch *store.Group
	counts  *store.Map
	encoded []byte
}

// NewTally returns an empty one.
func (p *Past) NewTally() *Tally {
	scratch := p.DB.NewGroup()
	return &Tally{past: p, scratch: scratch, counts: scratch.NewMap()}
}

// Close frees the tally.
func (t *Tally) Close() { t.scratch.Discard() }

// Add adds rows, with their weights times a sign.
func (t *Tally) Add(rows *row.Batch, sign int64) {
	for i, weight := range rows.Weights {
		t.encoded = row.AppendRow(t.encoded[:0], rows.Row(i))
		operator.AddCount(t.counts, t.encoded, sign*weight)
	}
}

// addRows visits the sum of the tally and a relation's current rows, and uses the tally up.
func (t *Tally) addRows(r *catalog.Relation, visit func(values []row.Value, weight int64) (more bool)) {
	more, isEmpty := true, t.encoded == nil
	t.past.eachRow(r, func(values []row.Value, weight int64) bool {
		if !isEmpty {
			t.encoded = row.AppendRow(t.encoded[:0], values)
			if entry := t.counts.Entry(t.encoded); entry.Value() != nil {
				count, _ := binary.Varint(entry.Value())
				weight += count
				entry.Delete()
			}
		}
		more = visit(values, weight)
		return more
	})
	if more {
		t.each(len(r.Stored.Columns), visit)
	}
}

func (t *Tally) each(width int, visit func(values []row.Value, weight int64) (more bool)) {
	counts, values := t.counts.View(), make([]row.Value, width)
	defer counts.Close()
	counts.Scan(nil, func(encoded, stored []byte) bool {
		count, _ := binary.Varint(stored)
		row.DecodeRow(values, encoded)
		return visit(values, count)
	})
}

// Remainder gives the changes that lead to a relation's current rows from those that the tally holds negated.
// The retractions come first.
func (t *Tally) Remainder(r *catalog.Relation, time int64) Steps {
	return batched(Step{Of: r, Seq: t.past.Now(), Time: time}, func(add func([]row.Value, int64) bool) {
		t.past.eachRow(r, func(values []row.Value, weight int64) bool {
			t.encoded = row.AppendRow(t.encoded[:0], values)
			operator.AddCount(t.counts, t.encoded, weight)
			return true
		})
		more := true
		for _, retracting := range [...]bool{true, false} {
			t.each(len(r.Stored.Columns), func(values []row.Value, weight int64) bool {
				more = more && ((weight < 0) != retracting || add(values, weight))
				return more
			})
		}
	})
}
