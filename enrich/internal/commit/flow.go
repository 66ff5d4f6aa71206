package commit

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// A Flow carries changes from one table through the queries that read it, and holds the buffers for that. The methods
// that need the live state take a Tx. The others may also run ahead of the commit, or on state that is built aside.
type Flow struct {
	operator.ApplyContext
	DB   *DB
	Time int64
	// Origin is the transaction that a script's work stands for.
	Origin    uint64
	Changed   []Changes
	Netter    *change.Netter
	output    operator.Output
	Failures  FailureList
	running   *catalog.Relation
	raised    FailureList // by the running query
	uncounted map[*catalog.Runtime]int64

	// Watch, if set, is called now and then during long work, which is abandoned if it returns an error.
	Watch func() error
	// DefersFailures leaves the failures of a transaction to a later one of its commit.
	DefersFailures bool

	tx      Tx
	budget  budget
	scratch change.Scratch
	places  map[uint64]int // in Changed, once that is long

	spare           []*change.Set
	ReturnedChanges change.Decoder
	versions        row.Batch
	key, row        []byte
}

// Changes is a relation's changes in a transaction.
type Changes struct {
	Relation *catalog.Relation
	Set      *change.Set
	// Batch, if set, holds the same changes already decoded.
	Batch *row.Batch
	// Forgotten, if set, holds the rows that it has lost to a TTL. A view's set then has those too, and own has the rest.
	Forgotten, own *change.Set
}

// NewFlow returns a flow at the present time. The caller must Close it.
func (db *DB) NewFlow() *Flow {
	flow, _ := db.flows.Get().(*Flow)
	if flow == nil {
		flow = &Flow{DB: db, scratch: *db.scratch}
		flow.scratch.OnGrowth = flow.hold
		flow.Netter = flow.scratch.NewNetter()
		flow.tx.connect(flow)
		flow.connect()
	}
	flow.At(db.Now())
	return flow
}

// connect has the operators call back to the flow.
func (flow *Flow) connect() {
	flow.Inputs, flow.Sets, flow.output.Netter, flow.Interrupt = flow, flow, flow.Netter, flow.checkTime
	flow.Fail = func(f operator.Failure) { flow.AddFailure(&flow.raised, flow.running, f) }
}

// At sets the flow's processing time, in microseconds.
func (flow *Flow) At(time int64) { flow.Time, flow.Now = time, row.Micros(time, 0) }

// Clear readies the flow for another transaction.
func (flow *Flow) Clear() {
	for _, c := range flow.Changed {
		flow.Recycle(c.Set)
		flow.Recycle(c.Forgotten)
		flow.Recycle(c.own)
	}
	clear(flow.Changed)
	clear(flow.places)
	flow.Changed, flow.First, flow.Versions.Relation = flow.Changed[:0], false, 0
	flow.Unstage()
}

func (flow *Flow) Close() {
	if flow.tx.ahead != nil {
		flow.tx.end()
	}
	flow.Clear()
	flow.Remote.Reset()
	flow.Failures, flow.raised = FailureList{}, FailureList{}
	flow.Run, flow.running, flow.Watch = operator.Run{}, nil, nil
	flow.DB.CountVisited(flow.Visited)
	flow.Visited, flow.budget, flow.DefersFailures = 0, budget{}, false
	flow.uncounted = nil
	flow.DB.flows.Put(flow)
}

// OutputOf returns the set for a relation's changes.
func (flow *Flow) OutputOf(r *catalog.Relation) *change.Set {
	set := flow.NewSet()
	flow.add(Changes{Relation: r, Set: set})
	return set
}

// searchedChanges is how many relations ChangesOf searches one by one, before it uses a map.
const searchedChanges = 16

func (flow *Flow) add(c Changes) {
	if place := len(flow.Changed); place >= searchedChanges && flow.ChangesOf(c.Relation.ID) == nil {
		if flow.places == nil {
			flow.places = map[uint64]int{}
		}
		flow.places[c.Relation.ID] = place
	}
	flow.Changed = append(flow.Changed, c)
}

func (flow *Flow) Recycle(set *change.Set) {
	if set != nil {
		set.Reset()
		flow.spare = append(flow.spare, set)
	}
}

func (flow *Flow) NewSet() *change.Set {
	var set *change.Set
	if last := len(flow.spare) - 1; last >= 0 {
		set, flow.spare = flow.spare[last], flow.spare[:last]
	} else {
		set = flow.scratch.NewSet()
	}
	set.At(flow.Time)
	return set
}

func (flow *Flow) ChangesOf(id uint64) *Changes {
	for i := range min(len(flow.Changed), searchedChanges) {
		if flow.Changed[i].Relation.ID == id {
			return &flow.Changed[i]
		}
	}
	if place, found := flow.places[id]; found {
		return &flow.Changed[place]
	}
	return nil
}

func (flow *Flow) HasChanges(id uint64) bool {
	c := flow.ChangesOf(id)
	return c != nil && (c.Batch != nil || c.Set.Len() > 0 || c.Forgotten != nil)
}

// Changes implements operator.ChangeSource.
func (flow *Flow) Changes(id uint64, emit operator.Emit) {
	switch c := flow.ChangesOf(id); {
	case c == nil:
	case c.Batch == nil:
		flow.emitSet(c, cmp.Or(c.own, c.Set), emit)
	case c.Batch.Len() > 0:
		emit(c.Batch)
	}
}

// Forgotten implements operator.ChangeSource.
func (flow *Flow) Forgotten(id uint64, emit operator.Emit) {
	if c := flow.ChangesOf(id); c != nil && c.Forgotten != nil {
		flow.emitSet(c, c.Forgotten, emit)
	}
}

func (flow *Flow) emitSet(c *Changes, set *change.Set, emit operator.Emit) {
	batch := flow.Batch(len(c.Relation.Stored.Columns))
	set.Blocks(func(b change.Block, _ int64, _ bool) bool {
		EmitBlock(b, batch, emit)
		return true
	})
	flow.Release(batch)
}

func EmitBlock(b change.Block, batch *row.Batch, emit operator.Emit) {
	for len(b) > 0 {
		batch.Truncate(0)
		b = b.Fill(batch, operator.BatchRows)
		if batch.Len() > 0 {
			emit(batch)
		} else {
			_, _, b = b.Next() // a placeholder
		}
	}
}

// AppendEvents adds a stream's events.
func (flow *Flow) AppendEvents(stream *catalog.Relation, events *row.Batch) {
	flow.OutputOf(stream).Insert(events)
	flow.Changed[len(flow.Changed)-1].Batch = events
}

// Prepare runs whatever needs no state, ahead of the transaction.
func (flow *Flow) Prepare(queries []*catalog.Relation) {
	for _, q := range queries {
		flow.running = q
		if q.Program.Stateless != 0 && flow.HasChanges(q.Program.Stateless) {
			flow.RunQuery(q)
			continue
		}
		for _, stage := range q.Program.Stages {
			if flow.HasChanges(stage.Relation) && (q.Program.Waits || !flow.IsStagingFull()) {
				stage.Prepare(&flow.ApplyContext)
			}
		}
	}
}

// Propagate runs each query that has input and has not run yet. They must be in order.
func (flow *Flow) Propagate(queries []*catalog.Relation) {
	for _, q := range queries {
		if flow.ChangesOf(q.ID) == nil && slices.ContainsFunc(q.Program.Reads, flow.HasChanges) {
			flow.RunQuery(q)
		}
	}
}

// RunQuery runs a query, and adds its net changes to the flow.
func (flow *Flow) RunQuery(q *catalog.Relation) {
	if flow.tx.id != 0 {
		q.Program.Begin(flow.tx.id)
	}
	forgotten, out := flow.RunForgetting(q), flow.OutputOf(q)
	if !flow.Expiring {
		flow.running = q
		q.Program.Collect(&flow.ApplyContext, &flow.output, out)
		flow.checkTime()
		flow.keepFailures()
	}
	if forgotten != nil {
		flow.addForgotten(flow.ChangesOf(q.ID), forgotten)
	}
}

// ApplyQuery runs a query, and gives its changes to emit without netting them.
func (flow *Flow) ApplyQuery(q *catalog.Relation, emit operator.Emit) {
	flow.running = q
	q.Program.Apply(&flow.ApplyContext, emit)
	flow.keepFailures()
}

// Finish takes a table's changes through every query, records the rows that failed, and logs it all.
func (flow *Flow) Finish(tx *Tx, table *catalog.Relation) {
	flow.FinishWith(tx, tx.Catalog.Routes[table.ID].Queries)
}

// FinishWith is Finish for the given queries, which must be in order.
func (flow *Flow) FinishWith(tx *Tx, queries []*catalog.Relation) {
	flow.Propagate(queries)
	logged := flow.logChanged(tx, 0)
	// Any pipeline may need joinery_errors, so it is taken as late as can be.
	if len(flow.Failures.List) > 0 && !flow.DefersFailures {
		tx.lockFailures()
	}
	if tx.failures == nil {
		return
	}
	flow.recordFailures(tx)
	flow.Propagate(tx.failures.AfterFailures)
	// A failure among these would have to feed the very table that it came from.
	for _, f := range flow.Failures.Take() {
		flow.DB.Logger.Warn("a view over "+catalog.FailuresName+" left a row out", "view", f.view, "detail", f.Detail)
	}
	flow.logChanged(tx, logged)
}

// logChanged logs the flow's changes from a place in Changed on, and returns where those end.
func (flow *Flow) logChanged(tx *Tx, from int) int {
	flow.budget.held = 0 // they now count as logged
	for _, changed := range flow.Changed[from:] {
		tx.LogChanges(changed.Relation, changed.Set)
		if changed.Forgotten != nil {
			tx.noteForgotten(changed.Relation)
		}
	}
	return len(flow.Changed)
}

func EachRow(visit func([]row.Value, int64)) operator.Emit {
	return func(b *row.Batch) {
		for i, weight := range b.Weights {
			visit(b.Row(i), weight)
		}
	}
}

func AddCopies(set *change.Set, op changelog.Op) func([]row.Value, int64) {
	return func(values []row.Value, weight int64) {
		for range weight {
			set.Add(op, values)
		}
	}
}

// Feed gives the queries a batch of an input's changes, which is not logged.
func (flow *Flow) Feed(input *catalog.Relation, rows *row.Batch) {
	flow.add(Changes{Relation: input, Batch: rows})
}
