package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
)

// Events is one event or a slice of them: anything that encodes as a JSON object, such as a struct or a Row.
type Events = any

// Row holds a value for each column. Numbers are read as json.Number, since a float64 would round BIGINT and DECIMAL.
type Row map[string]any

// UnmarshalJSON implements json.Unmarshaler.
func (r *Row) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(r))
}

// Fold holds the current rows of a subscription, equal rows included. Its zero value is empty.
// It is not safe for concurrent use.
type Fold[T any] struct {
	rows  map[string]copies[T]
	total int
}

type copies[T any] struct {
	row   T
	count int
}

// Apply takes in the next Update from Subscribe. It fails on the retraction of a row that it does not hold, which
// means that it missed the snapshot or an Update; its rows are then wrong until a Reset.
func (f *Fold[T]) Apply(update Update[T]) error {
	if update.Reset || f.rows == nil {
		*f = Fold[T]{rows: make(map[string]copies[T], len(update.Changes))}
	}
	for _, change := range update.Changes {
		weight := 1
		if change.Op.Retracts() {
			weight = -1
		}
		switch count := f.rows[change.text].count + weight; {
		case count < 0:
			return fmt.Errorf("transaction %d retracts %.200s, which is not held; fold every Update, from a snapshot on", update.Seq, change.text)
		case count == 0:
			delete(f.rows, change.text)
		default:
			f.rows[change.text] = copies[T]{change.Row, count}
		}
		f.total += weight
	}
	return nil
}

// Len returns the number of rows.
func (f *Fold[T]) Len() int { return f.total }

// Rows yields the rows in no set order.
func (f *Fold[T]) Rows() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, held := range f.rows {
			for range held.count {
				if !yield(held.row) {
					return
				}
			}
		}
	}
}
