package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Env is what every run through the operators has: the means to evaluate expressions, and scratch memory.
type Env struct {
	expr.Context
	// Fail records a row that is left out. It is nil where failures are already on record.
	Fail func(Failure)
	// Visited counts the stored rows that have been read or tried.
	Visited int64

	// state is the snapshot that is being read, or nil for the live maps.
	state store.Snapshot
	// live is set while a reader is reading the live maps.
	live     *liveReads
	batches  []*row.Batch
	pageKey  []byte
	unpolled int
}

// ApplyContext is one run that takes changes through a query's operators.
type ApplyContext struct {
	Env
	Run
	Inputs ChangeSource
	Sets   SetLender
	Remote RemoteLookups
	// Erased, if set, tells the rows of a table's map that a script has erased, which lookups must miss.
	Erased func(rows *store.Map, encoded []byte) bool

	// output is set while the run's changes go to an Output.
	output       *Output
	backlog      bool
	staged       map[*Stage]bufferedRows
	stagedValues int
	prefixes     sharedPrefixes
	shared       map[*Shared]*sharedOutput
	probes       []*Probe
}

// Run says what a run is for. The caller sets it, and operators only read it.
type Run struct {
	// First marks the run that creates the query, in which constant rows are emitted.
	First bool
	// Forgetting marks a run in which a negative weight means that a row is forgotten, not that it is no longer true.
	// Such a run inserts nothing, fires no timer and lowers no total.
	Forgetting bool
	// Expiring marks a Forgetting run in which operators let go of state that has outlived its TTL.
	Expiring bool
	Phase    Phase
	// Versions is every row posted to a keyed table, in order, where its changes have only the last of each key.
	Versions RowVersions
	// Progress is set if the transaction reports on a table's partitions.
	Progress *Progress
	// Partial marks a run of a replay that has only some of a table's transaction, or of its first rows. Time stands still in it.
	Partial bool
	// Pinned, if it has a table's map, is the version that lookups see.
	Pinned store.Snapshot
	// Tracing marks a run that is made again to find which events failed, and must count nothing.
	Tracing bool
	// Past is set in a replay.
	Past PastLookups
}

// PastLookups has lookups answered as they were at the transaction that is being replayed.
type PastLookups interface {
	// Finder returns what stands in for one of a table's finders, which may be that finder itself.
	Finder(table uint64, live Finder) Finder
}

// ChangeSource supplies what a transaction has done to the tables and views that a query reads.
type ChangeSource interface {
	Changes(relation uint64, emit Emit)
	// Forgotten emits, with negative weights, the rows that a view has lost to a TTL.
	Forgotten(relation uint64, emit Emit)
}

// TakeBacklog reports whether an Expiring run has left expired state for another, since the last call.
func (tx *ApplyContext) TakeBacklog() (more bool) {
	more, tx.backlog = tx.backlog, false
	return more
}

// ReadContext is one listing of a query's rows from a snapshot.
type ReadContext struct {
	Env
	Inputs   RowSource
	Snapshot store.Snapshot
	// From is where to start, and Position is the place of the batch being emitted. Places are in the same
	// order in every snapshot.
	From, Position []byte
	// Stopped is set by the receiver of the rows, to end the listing.
	Stopped bool
	// Time is when the rows being emitted arrived, if they are ones that the log holds.
	Time int64

	// only, if set, has the keys that a scan visits.
	only [][]byte
}

// RowSource supplies the rows of the tables and views that a query reads.
type RowSource interface {
	Rows(relation uint64, emit Emit)
}

// NewReadContext reads a snapshot, to which the caller may still add maps.
func NewReadContext(inputs RowSource, snapshot store.Snapshot) ReadContext {
	return ReadContext{Env: Env{state: snapshot}, Inputs: inputs, Snapshot: snapshot}
}

// scan visits a map's keys from rd.From on, with each as the position.
func (rd *ReadContext) scan(m *store.Map, visit func(key, value []byte)) {
	rd.scanKeys(m, func(key, value []byte) bool {
		rd.Visit(1)
		rd.Position = append(rd.Position[:0], key...)
		visit(key, value)
		return !rd.Stopped
	})
}

// Visit counts stored rows that are read or tried. Every loop whose length depends on the data calls it.
// The work may be abandoned here.
func (env *Env) Visit(rows int) {
	env.Visited += int64(rows)
	env.unpolled += rows
	if env.unpolled >= BatchRows {
		env.poll()
	}
}

func (env *Env) poll() {
	env.unpolled = 0
	env.Poll()
}

func (env *Env) get(m *store.Map, key []byte) []byte {
	if env.state != nil {
		return env.state[m].Get(key)
	}
	if env.live != nil {
		return env.getLive(m, key)
	}
	return m.Get(key)
}

// Batch lends an empty batch, to be given back with Release.
func (env *Env) Batch(width int) *row.Batch {
	b := borrow(&env.batches)
	b.Reset(width)
	return b
}

// maxKeptValues keeps one large request from pinning its memory.
const maxKeptValues = 64 << 10

// Release takes back a batch.
func (env *Env) Release(b *row.Batch) {
	if cap(b.Values) <= maxKeptValues {
		env.batches = append(env.batches, b)
	}
}

// finish emits what is left in a lent batch, and takes it back.
func (env *Env) finish(out *row.Batch, emit Emit) {
	flush(out, emit)
	env.Release(out)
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
