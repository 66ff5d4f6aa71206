// Package changelog defines the changes that tables and views emit, and the
// modes and formats in which subscribers and sinks receive them.
package changelog

import "github.com/joinery/joinery/row"

// Op says what a change does. The numbers are stored in data folders.
type Op uint8

// An UpdateBefore is always followed directly by its UpdateAfter, which has the same key.
const (
	Insert Op = iota
	UpdateBefore
	UpdateAfter
	Delete
)

// String returns +I, -U, +U or -D.
func (op Op) String() string { return [...]string{"+I", "-U", "+U", "-D"}[op] }

// Retracts reports whether op takes a row away.
func (op Op) Retracts() bool { return op == UpdateBefore || op == Delete }

// Change inserts or retracts one copy of a row.
type Change struct {
	Op  Op
	Row []row.Value
	// Seq numbers the transaction, and Index the change within it, from 0.
	Seq   uint64
	Index int
}

// Mode is the form of changelog that a reader can take.
type Mode uint8

// The modes.
const (
	Retract Mode = iota // every change
	Upsert              // the latest row of each key; needs a key
	Append              // inserts alone; needs a view that never updates
)

// Part is a transaction's changes or, where there are many, a run of them. It never splits an update.
type Part struct {
	Seq     uint64
	Changes []Change
	More    bool // another Part of this transaction follows
}
