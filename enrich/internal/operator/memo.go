package operator

import (
	"bytes"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Memo runs a step whose answer depends on when it is asked, such as a
// lookup or PROCTIME(), over updating input.
//
// Delta rule: an insertion runs the step and records the outcome; a retraction
// takes back the latest outcome recorded for an equal row.
//
// State: for each input row, a stack of outcomes, freed as it is retracted.
// The stack is bag entries whose weight counts equal outcomes in a row. An
// outcome is entries too: output rows, and failures with their weights negated.
type Memo struct {
	Input Operator
	// Step has no state, and has Current as its input.
	Step     Operator
	Current  OneRow
	Width    int
	Outcomes *store.Map

	key, outcome, stack, encoded []byte
}

// OneRow emits the row that a Memo is inserting.
type OneRow struct{ batch *row.Batch }

// Apply implements Operator.
func (o *OneRow) Apply(_ *ApplyContext, emit Emit) { emit(o.batch) }

// Apply implements Operator.
func (r *Memo) Apply(tx *ApplyContext, emit Emit) {
	out := tx.Batch(r.Width)
	r.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			r.key = row.AppendRow(r.key[:0], in.Row(i))
			if weight > 0 {
				r.push(tx, in.Row(i), weight, out, emit)
			} else {
				r.pop(&tx.Env, -weight, out, emit)
			}
		}
		flush(out, emit)
	})
	tx.Release(out)
}

func (r *Memo) run(tx *ApplyContext, values []row.Value) {
	one, fail := tx.Batch(len(values)), tx.Fail
	one.Append(values, 1)
	r.outcome = r.outcome[:0]
	record := func(values []row.Value, weight int64) {
		r.encoded = row.AppendRow(r.encoded[:0], values)
		r.outcome = appendEntry(r.outcome, r.encoded, weight)
	}
	tx.Fail = func(f Failure) { record([]row.Value{row.String(f.Detail), row.String(f.Input)}, -f.Weight) }
	r.Current.batch = one
	r.Step.Apply(tx, func(b *row.Batch) {
		for i, weight := range b.Weights {
			record(b.Row(i), weight)
		}
	})
	tx.Fail = fail
	tx.Release(one)
}

// top splits a stack into its latest outcome and what lies below.
func top(stack []byte) (below, outcome []byte, count int64) {
	for rest := stack; len(rest) > 0; {
		below = stack[:len(stack)-len(rest)]
		outcome, count, rest = nextEntry(rest)
	}
	return below, outcome, count
}

func (r *Memo) push(tx *ApplyContext, values []row.Value, copies int64, out *row.Batch, emit Emit) {
	r.run(tx, values)
	entry := r.Outcomes.Entry(r.key)
	if below, latest, count := top(entry.Value()); count > 0 && bytes.Equal(latest, r.outcome) {
		r.stack = appendEntry(append(r.stack[:0], below...), latest, count+copies)
		entry.Put(r.stack)
	} else {
		r.stack = appendEntry(r.stack[:0], r.outcome, copies)
		entry.Append(r.stack)
	}
	replay(&tx.Env, tx.Arena.Copy(r.outcome).Bytes(), copies, out, emit)
}

func (r *Memo) pop(env *Env, copies int64, out *row.Batch, emit Emit) {
	for copies > 0 {
		entry := r.Outcomes.Entry(r.key)
		below, latest, count := top(entry.Value())
		if count == 0 {
			panic("operator: a row was retracted that was never inserted")
		}
		taken := min(count, copies)
		latest, copies = env.Arena.Copy(latest).Bytes(), copies-taken
		r.stack = append(r.stack[:0], below...)
		if taken < count {
			r.stack = appendEntry(r.stack, latest, count-taken)
		}
		if len(r.stack) == 0 {
			entry.Delete()
		} else {
			entry.Put(r.stack)
		}
		replay(env, latest, -taken, out, emit)
	}
}

func replay(env *Env, outcome []byte, copies int64, out *row.Batch, emit Emit) {
	for len(outcome) > 0 {
		encoded, weight, rest := nextEntry(outcome)
		outcome = rest
		if weight > 0 {
			row.DecodeRow(out.Add(weight*copies), encoded)
			flushIfFull(out, emit)
		} else if env.Fail != nil {
			var failure [2]row.Value
			row.DecodeRow(failure[:], encoded)
			env.Fail(Failure{Detail: failure[0].Clone().Text(), Input: failure[1].Clone().Text(), Weight: -weight * copies})
		}
	}
}

// Rows implements Lister.
func (r *Memo) Rows(rd *ReadContext, emit Emit) {
	out := rd.Batch(r.Width)
	rd.scan(r.Outcomes, func(_, stack []byte) {
		for len(stack) > 0 {
			outcome, count, rest := nextEntry(stack)
			replay(&rd.Env, outcome, count, out, emit)
			stack = rest
		}
		flush(out, emit)
	})
	rd.Release(out)
}
