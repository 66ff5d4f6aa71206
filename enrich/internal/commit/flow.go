package commit

import (
	"cmp"
	"slices"
	"sync"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// A Flow carries changes from one table through the queries that read it, and holds the buffers for that. The methods
// that need the live state take a WriteTx. The others may also run ahead of the commit, or on state that is built aside.
type Flow struct {
	operator.ApplyContext
	DB   *DB
	Time int64
	// Origin is the transaction that a script's work stands for.
	Origin   uint64
	Changed  []Changes
	Netter   *change.Netter
	output   operator.Output
	Failures FailureList
	running  *catalog.Relation
	raised   FailureList // by the running query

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
		flow = &Flow{DB: db, Netter: db.scratch.NewNetter()}
		flow.Inputs, flow.output.Netter = flow, flow.Netter
		flow.Sets = flow
		flow.Fail = func(f operator.Failure) { flow.raised.Add(flow.running, f) }
	}
	flow.At(db.Now())
	return flow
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
	flow.Changed, flow.First, flow.Versions.Relation = flow.Changed[:0], false, 0
	flow.Unstage()
}

func (flow *Flow) Close() {
	flow.Clear()
	flow.Remote.Reset()
	flow.Failures, flow.raised = FailureList{}, FailureList{}
	flow.Run, flow.running = operator.Run{}, nil
	flow.DB.CountVisited(flow.Visited)
	flow.Visited = 0
	flow.DB.flows.Put(flow)
}

// OutputOf returns the set for a relation's changes.
func (flow *Flow) OutputOf(r *catalog.Relation) *change.Set {
	set := flow.NewSet()
	flow.Changed = append(flow.Changed, Changes{Relation: r, Set: set})
	return set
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
		set = flow.DB.scratch.NewSet()
	}
	set.At(flow.Time)
	return set
}

func (flow *Flow) ChangesOf(id uint64) *Changes {
	for i := range flow.Changed {
		if flow.Changed[i].Relation.ID == id {
			return &flow.Changed[i]
		}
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

// Prepare runs whatever needs no state, ahead of the committer.
func (flow *Flow) Prepare(queries []*catalog.Relation) {
	for _, q := range queries {
		flow.running = q
		if q.Program.Stateless != 0 && flow.HasChanges(q.Program.Stateless) {
			flow.RunQuery(q)
			continue
		}
		for _, stage := range q.Program.Stages {
			if flow.HasChanges(stage.Relation) {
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
	forgotten, out := flow.RunForgetting(q), flow.OutputOf(q)
	if !flow.Expiring {
		flow.running = q
		q.Program.Collect(&flow.ApplyContext, &flow.output, out)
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
func (flow *Flow) Finish(tx *WriteTx, table *catalog.Relation) {
	flow.FinishWith(tx, flow.DB.Catalog().Routes[table.ID].Queries)
}

// FinishWith is Finish for the given queries, which must be in order.
func (flow *Flow) FinishWith(tx *WriteTx, queries []*catalog.Relation) {
	c := flow.DB.Catalog()
	flow.Propagate(queries)
	flow.recordFailures(tx, c)
	flow.Propagate(c.AfterFailures)
	// A failure among these would have to feed the very table that it came from.
	for _, f := range flow.Failures.Take() {
		flow.DB.Logger.Warn("a view over "+catalog.FailuresName+" left a row out", "view", f.view, "detail", f.Detail)
	}
	for _, changed := range flow.Changed {
		tx.LogChanges(changed.Relation, changed.Set)
		if changed.Forgotten != nil {
			tx.noteForgotten(changed.Relation)
		}
	}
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
	flow.Changed = append(flow.Changed, Changes{Relation: input, Batch: rows})
}

// RunAlone commits what a query does with no input, and what that does downstream.
func (db *DB) RunAlone(id uint64, run func(flow *Flow, q *catalog.Relation)) {
	db.writeShared(func(tx *WriteTx, flow *Flow, _ *catalog.Catalog) { flow.runAlone(tx, id, run) })
}

func (flow *Flow) runAlone(tx *WriteTx, id uint64, run func(flow *Flow, q *catalog.Relation)) {
	c := flow.DB.Catalog()
	if q := c.ByID[id]; q != nil && q.Program != nil {
		run(flow, q)
	}
	flow.Expiring, flow.Phase = false, operator.Live
	if len(flow.Changed) > 0 {
		runsElsewhere := func(r *catalog.Relation) bool { return r.Program == nil || slices.Contains(c.AfterFailures, r) }
		flow.FinishWith(tx, slices.DeleteFunc(slices.Clone(c.Ordered), runsElsewhere))
	}
}

// writeShared durably commits work that changes no table which can be looked up, and so holds the gate only for reading.
func (db *DB) writeShared(work func(*WriteTx, *Flow, *catalog.Catalog)) {
	flow := db.NewFlow()
	defer flow.Close()
	db.Journal.Await(db.writeHolding(db.Gate.RLocker(), func(tx *WriteTx) { work(tx, flow, db.Catalog()) }))
}

// writeHolding is Write with the gate held, for reading or for writing.
func (db *DB) writeHolding(gate sync.Locker, work func(*WriteTx)) uint64 {
	gate.Lock()
	defer gate.Unlock()
	return db.Write(work)
}
