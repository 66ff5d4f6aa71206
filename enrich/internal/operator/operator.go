// Package operator holds the incremental operators, one to a file. Each takes
// and returns batches of weighted rows.
//
// Every operator keeps one invariant and may rely on it: taken in order, its
// output never retracts a row more often than it has inserted it. The output
// need not be minimal, since the engine nets each view's changes.
package operator

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// BatchRows is the size at which an operator passes its output on, which bounds the memory of any fan-out.
const BatchRows = 1024

// Emit takes a batch, which is never empty. It must copy whatever it keeps, and must not change the batch.
type Emit func(*row.Batch)

// Operator is a node of a running query.
type Operator interface {
	// Apply emits how the output changes in this transaction. Only the owner of the state may call it.
	Apply(tx *Tx, emit Emit)
	// Rows emits the whole output as of tx.Snapshot, from tx.From on, setting tx.Position before each batch.
	// Any goroutine may call it. It is defined for updating operators; the log holds the rows of the others.
	Rows(tx *Tx, emit Emit)
}

// Step is a transformation with no state of its own, which any goroutine may run.
type Step interface {
	Transform(tx *Tx, in *row.Batch, emit Emit)
}

// Inputs supplies the tables and views that a query reads.
type Inputs interface {
	Changes(relation uint64, emit Emit)
	Rows(relation uint64, emit Emit)
}

// Failure is a row on which an expression failed. It is weighted, so that it is retracted with its row.
type Failure struct {
	Detail string
	Input  string
	Weight int64
}

// Tx is one run through a query's operators, with the scratch memory for it.
type Tx struct {
	expr.Context
	Inputs Inputs
	// First marks the run that creates the query, in which constant rows are emitted.
	First bool
	// Repeats is set by an Aggregate before it emits part of its output, and so may emit a group twice.
	Repeats bool
	// Forgetting marks a run in which a negative weight means that a row is forgotten, not that it is no longer true.
	// Such a run inserts nothing, fires no timer and lowers no total.
	Forgetting bool
	// Expiring marks a Forgetting run in which operators let go of state that has outlived its TTL.
	// Backlog says that there is more to do.
	Expiring, Backlog bool
	Phase             Phase
	// Posted is the rows posted to a keyed table, in order, where its changes have only the last of each key.
	Posted Posted
	// Progress is set if the transaction has word of a table's partitions.
	Progress *Progress
	// Direct, while it is set, is the query's changes, to which its last operator may add what it would have emitted.
	Direct *change.Set
	// Fail records a row that is left out. It is nil where failures are already on record.
	Fail func(Failure)
	// Pinned, if it has a table's map, is the version that lookups see.
	Pinned store.Snapshot

	Remote RemoteLookups

	// Snapshot is the state that Rows reads.
	Snapshot store.Snapshot
	// From and Position are places in the output of Rows, in an order that is the same for every snapshot.
	From, Position []byte
	// Stopped asks Rows to return.
	Stopped bool

	staged  []stagedRows
	batches []*row.Batch
	probes  []*Probe
	pageKey []byte
}

// Batch lends an empty batch, to be given back with Release.
func (tx *Tx) Batch(width int) *row.Batch {
	b := borrow(&tx.batches)
	b.Reset(width)
	return b
}

// maxKeptValues keeps one large request from pinning its memory.
const maxKeptValues = 64 << 10

// Release takes back a batch.
func (tx *Tx) Release(b *row.Batch) {
	if cap(b.Values) <= maxKeptValues {
		tx.batches = append(tx.batches, b)
	}
}

func borrow[T any](free *[]*T) *T {
	last := len(*free) - 1
	if last < 0 {
		return new(T)
	}
	item := (*free)[last]
	*free = (*free)[:last]
	return item
}

// flush emits a batch unless it is empty, and empties it.
func flush(out *row.Batch, emit Emit) {
	if out.Len() > 0 {
		emit(out)
		out.Truncate(0)
	}
}

func flushIfFull(out *row.Batch, emit Emit) {
	if out.Len() >= BatchRows {
		flush(out, emit)
	}
}

func (tx *Tx) get(m *store.Map, key []byte) []byte {
	if tx.Snapshot != nil {
		return tx.Snapshot[m].Get(key)
	}
	return m.Get(key)
}

// scan visits a map's keys from tx.From on, with each as the position.
func (tx *Tx) scan(m *store.Map, visit func(key, value []byte)) {
	tx.Snapshot[m].Scan(tx.From, func(key, value []byte) bool {
		tx.Position = append(tx.Position[:0], key...)
		visit(key, value)
		return !tx.Stopped
	})
}

// maxFailureText bounds each text that is recorded about a failed row.
const maxFailureText = 4 << 10

// Shape describes the rows that an operator evaluates expressions on, to report those that fail.
type Shape struct {
	Width  int
	writer func() *codec.RowWriter
}

// NewShape describes rows with the given columns.
func NewShape(columns []row.Column) Shape {
	return Shape{len(columns), sync.OnceValue(func() *codec.RowWriter { return codec.NewRowWriter(distinctlyNamed(columns), codec.Style{}) })}
}

// distinctlyNamed numbers repeated names, as a join has, since a JSON object would keep only one of them.
func distinctlyNamed(columns []row.Column) []row.Column {
	columns, taken := slices.Clone(columns), map[string]bool{}
	for i := range columns {
		for base, n := columns[i].Name, 0; taken[columns[i].Name]; n++ {
			columns[i].Name = base + strconv.Itoa(n)
		}
		taken[columns[i].Name] = true
	}
	return columns
}

// fail records tx.Err against a row, and clears it.
func (s *Shape) fail(tx *Tx, values []row.Value, weight int64) {
	if tx.Fail != nil {
		tx.Fail(Failure{Clip(tx.Err.Error()), Clip(string(s.writer().Append(nil, values[:s.Width]))), weight})
	}
	tx.Err = nil
}

// Clip cuts text to the length that is recorded about a failed row.
func Clip(text string) string {
	if len(text) > maxFailureText {
		text = text[:maxFailureText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// holds evaluates a condition; a nil one is true. A row on which it fails is reported and does not pass.
func (s *Shape) holds(tx *Tx, condition expr.Func, values []row.Value, weight int64) bool {
	if condition == nil {
		return true
	}
	passes := condition(&tx.Context, values).Bool()
	if tx.Err != nil {
		s.fail(tx, values, weight)
		return false
	}
	return passes
}
