package operator

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Lookup joins each row to a table as it is at that moment. The table's later changes revise nothing.
//
// Delta rule: a row of weight w gives weight w for each match, or one row padded with NULLs if it is
// an outer join with none. State: none; on updating input it runs inside a Remember.
type Lookup struct {
	In    Shape
	Key   Key
	Table Finder
	// Stored describes the table's rows, and Columns computes from one the columns that are joined on.
	Stored  Shape
	Columns Outputs
	// Condition is what must hold besides equal keys; it sees both sides' columns.
	Condition expr.Func
	Out       Shape
	Outer     bool
	Counts    *LookupCounts
	Retry     Retry
}

// Retry asks again for keys that miss, for an event that arrives before its row.
type Retry struct {
	Delay    time.Duration
	Attempts int
}

var errUnanswered = errors.New("the key of a lookup in another system changed from one evaluation to the next")

// LookupCounts counts the lookups on one table that found rows, and that found none.
type LookupCounts struct{ Hits, Misses atomic.Int64 }

// Finder answers the lookups of a batch together.
type Finder interface {
	// Find calls p.Found for the rows under each key, and p.Done after each key.
	Find(tx *Tx, p *Probe)
}

// Probe is a batch of keys and the rows found under them.
type Probe struct {
	keys    []byte
	keyEnds []int
	rows    [][]byte
	rowEnds []int
	inputs  []int // for each input row the number of its key, or noMatch or failedKey
	// unanswered lists the keys that a Remote was not asked for in time.
	unanswered []int
}

const (
	noMatch = -1 - iota
	failedKey
)

// Len returns the number of keys.
func (p *Probe) Len() int { return len(p.keyEnds) - 1 }

// Key returns key i.
func (p *Probe) Key(i int) []byte { return p.keys[p.keyEnds[i]:p.keyEnds[i+1]] }

// Found adds an encoded row, which must never change, to the answer for the current key.
func (p *Probe) Found(encoded []byte) { p.rows = append(p.rows, encoded) }

// Done moves on to the next key.
func (p *Probe) Done() { p.rowEnds = append(p.rowEnds, len(p.rows)) }

// Transform implements Step.
func (l *Lookup) Transform(tx *Tx, in *row.Batch, emit Emit) {
	p, out, stored := borrow(&tx.probes), tx.Batch(l.Out.Width), tx.Batch(l.Stored.Width)
	stored.Add(1)
	hits, step := 0, BatchRows
	if _, remote := l.Table.(*Remote); remote {
		step = in.Len()
	}
	for start := 0; start < in.Len(); start += step {
		l.probe(tx, p, in, start, min(start+step, in.Len()))
		for i, k := range p.inputs {
			var found [][]byte
			if k >= 0 {
				found = p.rows[p.rowEnds[k]:p.rowEnds[k+1]]
				hits += min(len(found), 1)
				if len(found) == 0 && tx.Asking.Allowed && tx.Asking.Retries < l.Retry.Attempts {
					tx.Asking.RetryAfter = max(tx.Asking.RetryAfter, l.Retry.Delay, 1)
				}
			}
			if len(p.unanswered) > 0 && slices.Contains(p.unanswered, k) {
				tx.Err = errUnanswered
				l.In.fail(tx, in.Row(start+i), in.Weights[start+i])
			} else if k != failedKey {
				l.join(tx, in.Row(start+i), in.Weights[start+i], found, stored.Values, out, emit)
			}
		}
	}
	flush(out, emit)
	l.Counts.Hits.Add(int64(hits))
	l.Counts.Misses.Add(int64(in.Len() - hits))
	tx.probes = append(tx.probes, p)
	tx.Release(out)
	tx.Release(stored)
}

func (l *Lookup) probe(tx *Tx, p *Probe, in *row.Batch, start, end int) {
	*p = Probe{p.keys[:0], append(p.keyEnds[:0], 0), p.rows[:0], append(p.rowEnds[:0], 0), p.inputs[:0], p.unanswered[:0]}
	for i := start; i < end; i++ {
		keys, matchable := l.Key.append(tx, p.keys, in.Row(i))
		switch {
		case tx.Err != nil:
			l.In.fail(tx, in.Row(i), in.Weights[i])
			p.inputs = append(p.inputs, failedKey)
		case !matchable:
			p.inputs = append(p.inputs, noMatch)
		default:
			p.inputs = append(p.inputs, p.Len())
			p.keys, p.keyEnds = keys, append(p.keyEnds, len(keys))
		}
	}
	l.Table.Find(tx, p)
}

func (l *Lookup) join(tx *Tx, values []row.Value, weight int64, found [][]byte, stored []row.Value, out *row.Batch, emit Emit) {
	matched := false
	for _, encoded := range found {
		joined := out.Add(weight)
		copy(joined, values)
		row.DecodeRow(stored, encoded)
		if l.Columns.Fill(&tx.Context, joined[len(values):], stored); tx.Err != nil {
			l.Stored.fail(tx, stored, weight)
		} else if l.Out.holds(tx, l.Condition, joined, weight) {
			matched = true
			flushIfFull(out, emit)
			continue
		}
		out.Truncate(out.Len() - 1)
	}
	if l.Outer && !matched {
		padded := out.Add(weight)
		clear(padded[copy(padded, values):])
		flushIfFull(out, emit)
	}
}
