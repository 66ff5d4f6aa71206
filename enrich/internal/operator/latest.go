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
// State: each key's rows, oldest first, freed as they are retracted.
type Latest struct {
	Input Operator
	Key   []int
	Width int
	State *store.Map

	key, encoded, stack []byte
}

// Apply implements Operator.
func (l *Latest) Apply(tx *Tx, emit Emit) {
	out := tx.Batch(l.Width)
	l.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			l.change(tx, in.Row(i), weight, out)
			flushIfFull(out, emit)
		}
	})
	flush(out, emit)
	tx.Release(out)
}

func (l *Latest) change(tx *Tx, values []row.Value, weight int64, out *row.Batch) {
	l.key, l.encoded = row.AppendKey(l.key[:0], values, l.Key), row.AppendRow(l.encoded[:0], values)
	entry := l.State.Entry(l.key)
	_, before, held := top(entry.Value())
	l.stack, _, _ = adjust(l.stack[:0], entry.Value(), l.encoded, weight, 0)
	_, after, left := top(l.stack)
	if held > 0 && (left == 0 || !bytes.Equal(before, after)) {
		row.DecodeRow(out.Add(-1), tx.Arena.Copy(before).Bytes())
	}
	if left > 0 && (held == 0 || !bytes.Equal(before, after)) {
		row.DecodeRow(out.Add(1), tx.Arena.Copy(after).Bytes())
	}
	if left == 0 {
		entry.Delete()
	} else {
		entry.Put(l.stack)
	}
}

// Rows implements Operator.
func (l *Latest) Rows(tx *Tx, emit Emit) {
	out := tx.Batch(l.Width)
	tx.scan(l.State, func(_, stack []byte) {
		_, latest, _ := top(stack)
		row.DecodeRow(out.Add(1), latest)
		flush(out, emit)
	})
	tx.Release(out)
}
