package operator

import (
	"bytes"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Latest keeps one row for each key: of those not retracted, the one inserted
// last. It stands before an upsert sink whose key the query does not prove
// unique, where a retraction would otherwise delete a key that still has rows.
//
// State: each key's rows, oldest first, freed as they are retracted. A last entry of weight 0 stands for a newer row that
// is forgotten. The sink still has that one, so the others stay hidden until the next insertion.
type Latest struct {
	Input Operator
	Key   []int
	Width int
	State *store.Map

	key, encoded, stack []byte
}

// Apply implements Operator.
func (l *Latest) Apply(tx *ApplyContext, emit Emit) {
	out := tx.Batch(l.Width)
	l.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			l.change(tx, in.Row(i), weight, out)
			flushIfFull(out, emit)
		}
	})
	tx.finish(out, emit)
}

func (l *Latest) change(tx *ApplyContext, values []row.Value, weight int64, out *row.Batch) {
	l.key, l.encoded = row.AppendKey(l.key[:0], values, l.Key), row.AppendRow(l.encoded[:0], values)
	entry := l.State.Entry(l.key)
	stack := entry.Value()
	below, before, held := top(stack)
	if held == 0 {
		stack = below
	}
	l.stack, _, _ = adjust(l.stack[:0], stack, l.encoded, weight, 0)
	_, after, left := top(l.stack)
	if weight < 0 && left > 0 && (held == 0 || (tx.Forgetting && !bytes.Equal(before, after))) {
		l.stack, left = appendEntry(l.stack, nil, 0), 0
	}
	if held > 0 && (left == 0 || !bytes.Equal(before, after)) {
		row.DecodeRow(out.Add(-1), tx.Arena.Copy(before).Bytes())
	}
	if left > 0 && (held == 0 || !bytes.Equal(before, after)) {
		row.DecodeRow(out.Add(1), tx.Arena.Copy(after).Bytes())
	}
	if len(l.stack) == 0 {
		entry.Delete()
	} else {
		entry.Put(l.stack)
	}
}

// Rows implements Lister.
func (l *Latest) Rows(rd *ReadContext, emit Emit) {
	out := rd.Batch(l.Width)
	rd.scan(l.State, func(_, stack []byte) {
		if _, latest, copies := top(stack); copies > 0 {
			row.DecodeRow(out.Add(1), latest)
			flush(out, emit)
		}
	})
	rd.Release(out)
}
