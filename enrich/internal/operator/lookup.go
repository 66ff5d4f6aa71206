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
// an outer join with none. State: none; on updating input it runs inside a Memo.
type Lookup struct {
	Input Operator
	In    Shape
	Key   Key
	// Bounds is set if the table is a RangeFinder.
	Bounds *Bounds
	Table  Finder
	// Historic is the table's ID, unless a replay must see its current rows.
	Historic uint64
	// Carried copies the input's columns that are passed on.
	Carried Outputs
	// Stored describes the table's rows, and Columns computes from one the columns that are joined on.
	Stored  Shape
	Columns Outputs
	// Condition is what must hold besides equal keys; it sees both sides' columns.
	Condition expr.Func
	Out       Shape
	Outer     bool
	Counts    *LookupCounts
	Retry     Retry

	direct bool // it may write to the Output directly
}

// Retry asks again for keys that miss, for an event that arrives before its row.
type Retry struct {
	Delay    time.Duration
	Attempts int
}

var errUnanswered = errors.New("the key of a lookup in another system changed from one evaluation to the next")

// LookupCounts counts the lookups on one table that found rows, and that found none.
type LookupCounts struct{ Hits, Misses atomic.Int64 }

func (c *LookupCounts) add(hits, misses int) {
	c.Hits.Add(int64(hits))
	c.Misses.Add(int64(misses))
}

// Finder answers the lookups of a batch together.
type Finder interface {
	// Find calls p.Found for the rows under each key, and p.Done after each key.
	Find(tx *ApplyContext, p *Probe)
}

// Probe is a batch of keys and the rows found under them.
type Probe struct {
	keys    keyRun
	rows    [][]byte
	rowEnds []int
	inputs  []int // for each input row the number of its key, or noMatch or failedKey
	// unanswered lists the keys for which a Remote has no answer yet.
	unanswered []int
	// For a RangeFinder, searches has what is sought under each key.
	searches []intervalSearch
	group    searchGroup
}

const (
	noMatch = -1 - iota
	failedKey
)

// Len returns the number of keys.
func (p *Probe) Len() int { return p.keys.len() }

// Key returns key i.
func (p *Probe) Key(i int) []byte { return p.keys.key(i) }

// Found adds an encoded row, which must never change, to the answer for the current key.
func (p *Probe) Found(encoded []byte) { p.rows = append(p.rows, encoded) }

// Done moves on to the next key.
func (p *Probe) Done() { p.rowEnds = append(p.rowEnds, len(p.rows)) }

// Apply implements Operator.
func (l *Lookup) Apply(tx *ApplyContext, emit Emit) {
	l.Input.Apply(tx, func(in *row.Batch) { l.join(tx, in, emit) })
}

func (l *Lookup) join(tx *ApplyContext, in *row.Batch, emit Emit) {
	p, out, stored := borrow(&tx.probes), tx.Batch(l.Out.Width), tx.Batch(l.Stored.Width)
	stored.Add(1)
	hits, step := 0, BatchRows
	if _, remote := l.Table.(*Remote); remote {
		step = in.Len()
	} else if l.Bounds != nil {
		step = rangeProbes
	}
	for start := 0; start < in.Len(); start += step {
		end := min(start+step, in.Len())
		l.probe(tx, p, in, start, end)
		if len(p.unanswered) > 0 && tx.Remote.mode == trying {
			// The whole batch waits, so that a lookup after this one asks for all of its keys together.
			tx.Remote.stall(l)
			break
		}
		found, most := p.count()
		hits += found
		if found < p.Len() && tx.Remote.mode != answersOnly && tx.Remote.retries < l.Retry.Attempts {
			tx.Remote.RetryAfter = max(tx.Remote.RetryAfter, l.Retry.Delay, 1)
		}
		switch {
		case most > 1 || l.Condition != nil || !l.Columns.onlyCopies() || p.Len() != end-start || len(p.unanswered) > 0:
			l.joinAny(&tx.Env, p, in, start, stored.Values, out, emit)
		case l.direct && tx.output.inserts() != nil && slices.Min(in.Weights[start:end]) > 0:
			l.writeOneEach(tx.output.inserts(), p, in, start, stored.Values, out.Add(1))
			out.Truncate(0)
		default:
			l.joinOneEach(p, in, start, stored.Values, out)
		}
		flush(out, emit)
	}
	if !tx.Tracing {
		tx.Remote.count(l.Counts, hits, in.Len()-hits)
	}
	tx.probes = append(tx.probes, p)
	tx.Release(out)
	tx.Release(stored)
}

// count returns how many keys found rows, and the most that one found.
func (p *Probe) count() (found, most int) {
	for k := range p.Len() {
		rows := p.rowEnds[k+1] - p.rowEnds[k]
		found, most = found+min(rows, 1), max(most, rows)
	}
	return found, most
}

func (l *Lookup) probe(tx *ApplyContext, p *Probe, in *row.Batch, start, end int) {
	p.rows, p.rowEnds, p.unanswered = p.rows[:0], append(p.rowEnds[:0], 0), p.unanswered[:0]
	p.keys.reset()
	bytes, ends, inputs := p.keys.bytes, p.keys.ends, p.inputs[:0]
	for i := start; i < end; i++ {
		extended, matchable := l.Key.append(&tx.Env, bytes, in.Row(i))
		switch {
		case tx.Err != nil:
			l.In.fail(&tx.Env, in.Row(i), in.Weights[i])
			inputs = append(inputs, failedKey)
		case !matchable:
			inputs = append(inputs, noMatch)
		default:
			inputs = append(inputs, len(ends)-1)
			bytes, ends = extended, append(ends, len(extended))
		}
	}
	p.keys, p.inputs = keyRun{bytes, ends}, inputs
	if l.Bounds != nil {
		l.fillSpans(&tx.Env, p, in, start)
	}
	if tx.Past != nil {
		tx.Past.Finder(l.Historic, l.Table).Find(tx, p)
	} else {
		l.Table.Find(tx, p)
	}
	if index, ok := l.Table.(PrimaryIndex); ok && tx.Erased != nil {
		p.drop(func(encoded []byte) bool { return tx.Erased(index.Rows, encoded) })
	}
}

func (l *Lookup) fillSpans(env *Env, p *Probe, in *row.Batch, start int) {
	if p.searches == nil {
		p.searches = make([]intervalSearch, rangeProbes)
	}
	for i, k := range p.inputs {
		if k >= 0 {
			l.Bounds.fill(&env.Context, &p.searches[k].sought, in.Row(start+i))
		}
	}
}

// drop takes some of the rows that were found out of the answers.
func (p *Probe) drop(isDropped func(encoded []byte) bool) {
	found, start := p.rows, 0
	p.rows = p.rows[:0]
	for k := 1; k < len(p.rowEnds); k++ {
		p.rows = append(p.rows, slices.DeleteFunc(found[start:p.rowEnds[k]], isDropped)...)
		start, p.rowEnds[k] = p.rowEnds[k], len(p.rows)
	}
}

// joinOneEach is joinAny for the usual batch, in which every row has a key with at most one match and nothing can fail.
func (l *Lookup) joinOneEach(p *Probe, in *row.Batch, start int, stored []row.Value, out *row.Batch) {
	kept, values := 0, out.AddAll(in.Weights[start:start+p.Len()])
	stored = stored[:l.Columns.reach]
	for k := range p.Len() {
		joined := values[kept*out.Width:][:out.Width]
		if first := p.rowEnds[k]; first < p.rowEnds[k+1] {
			row.DecodeRow(stored, p.rows[first])
			l.Columns.copy(joined[l.Carried.width:], stored)
		} else if l.Outer {
			clear(joined[l.Carried.width:])
		} else {
			continue
		}
		l.Carried.copy(joined, in.Row(start+k))
		out.Weights[kept] = in.Weights[start+k]
		kept++
	}
	out.Truncate(kept)
}

func (l *Lookup) joinAny(env *Env, p *Probe, in *row.Batch, start int, stored []row.Value, out *row.Batch, emit Emit) {
	for i, k := range p.inputs {
		values, weight := in.Row(start+i), in.Weights[start+i]
		switch {
		case k == noMatch:
			l.joinRow(env, values, weight, nil, stored, out, emit)
		case slices.Contains(p.unanswered, k):
			env.Err = errUnanswered
			l.In.fail(env, values, weight)
		case k != failedKey:
			l.joinRow(env, values, weight, p.rows[p.rowEnds[k]:p.rowEnds[k+1]], stored, out, emit)
		}
	}
}

func (l *Lookup) joinRow(env *Env, values []row.Value, weight int64, found [][]byte, stored []row.Value, out *row.Batch, emit Emit) {
	matched := false
	for _, encoded := range found {
		joined := out.Add(weight)
		l.Carried.copy(joined, values)
		row.DecodeRow(stored, encoded)
		l.Columns.Fill(&env.Context, joined[l.Carried.width:], stored)
		if env.Err != nil {
			l.Stored.fail(env, stored, weight)
		} else if l.Out.holds(env, l.Condition, joined, weight) {
			matched = true
			flushIfFull(out, emit)
			continue
		}
		out.Truncate(out.Len() - 1)
	}
	if l.Outer && !matched {
		padded := out.Add(weight)
		l.Carried.copy(padded, values)
		clear(padded[l.Carried.width:])
		flushIfFull(out, emit)
	}
}
