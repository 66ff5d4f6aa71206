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
// that need the live state take a WriteTx. The others may also run ahead of the commit, or on state that is built aside.
type Flow struct {
	operator.Tx
	Db       *DB
	Time     int64
	Changed  []Changes
	Netter   *change.Netter
	pairer   change.Pairer
	Failures FailureList
	running  *catalog.Relation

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

func (db *DB) NewFlow() *Flow {
	flow, _ := db.flows.Get().(*Flow)
	if flow == nil {
		flow = &Flow{Db: db, Netter: db.scratch.NewNetter()}
		flow.Inputs = flow
		flow.Fail = func(f operator.Failure) { flow.Failures.Add(flow.running, f) }
	}
	flow.At(db.Now())
	return flow
}

func (flow *Flow) At(time int64) { flow.Time, flow.Now = time, row.Micros(time, 0) }

// Clear readies the txn for another transaction.
func (flow *Flow) Clear() {
	for _, c := range flow.Changed {
		flow.Recycle(c.Set)
		flow.Recycle(c.Forgotten)
		flow.Recycle(c.own)
	}
	clear(flow.Changed)
	flow.Changed, flow.First, flow.Posted.Relation = flow.Changed[:0], false, 0
	flow.Unstage()
}

func (flow *Flow) Close() {
	flow.Clear()
	flow.Remote.Reset()
	flow.Failures, flow.Pinned, flow.running = FailureList{}, nil, nil
	flow.Db.flows.Put(flow)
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
		set = flow.Db.scratch.NewSet()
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

// Changes implements operator.Inputs.
func (flow *Flow) Changes(id uint64, emit operator.Emit) {
	c := flow.ChangesOf(id)
	if c == nil || (flow.Forgetting && c.Forgotten == nil) {
		return
	}
	set := cmp.Or(c.own, c.Set)
	if flow.Forgetting {
		set = c.Forgotten
	} else if c.Batch != nil {
		if c.Batch.Len() > 0 {
			emit(c.Batch)
		}
		return
	}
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
		emit(batch)
	}
}

// Rows implements operator.Inputs. A transaction reads only changes.
func (flow *Flow) Rows(uint64, operator.Emit) { panic("enrich: a transaction was asked for rows") }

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
				stage.Prepare(&flow.Tx)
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

func (flow *Flow) RunQuery(q *catalog.Relation) {
	forgotten, out := flow.RunForgetting(q), flow.OutputOf(q)
	if !flow.Expiring {
		flow.runInto(q, out)
	}
	if forgotten != nil {
		flow.addForgotten(flow.ChangesOf(q.ID), forgotten)
	}
}

// runInto adds a query's net changes to out.
func (flow *Flow) runInto(q *catalog.Relation, out *change.Set) {
	flow.Direct = out
	defer func() { flow.Direct = nil }()
	if q.UpdatedBy() == "" {
		flow.ApplyQuery(q, out.Insert)
		return
	}
	flow.Netter.Begin(q.Query.Schema.Key)
	flow.pairer.Begin(out, q.Query.Schema.Key)
	flow.Repeats = false
	onlyInserts := true
	flow.ApplyQuery(q, func(b *row.Batch) {
		if q.Program.Paired && !flow.Repeats {
			flow.pairer.AddBatch(b)
			return
		}
		// Insertions alone are net as they are, and they are all that most events cause in a join.
		if onlyInserts && slices.Min(b.Weights) < 0 {
			onlyInserts, flow.Direct = false, nil
			flow.Netter.TakeBack(out, b.Width)
		}
		if onlyInserts {
			out.Insert(b)
		} else {
			flow.Netter.AddBatch(b)
		}
	})
	flow.pairer.Finish()
	flow.Netter.Finish(out)
}

func (flow *Flow) ApplyQuery(q *catalog.Relation, emit operator.Emit) {
	flow.running = q
	q.Program.Apply(&flow.Tx, emit)
}

// Finish takes a table's changes through every query, records the rows that failed, and logs it all.
func (flow *Flow) Finish(tx *WriteTx, table *catalog.Relation) {
	flow.FinishWith(tx, flow.Db.Catalog().Routes[table.ID].Queries)
}

// FinishWith is finish for the given queries, which must be in order.
func (flow *Flow) FinishWith(tx *WriteTx, queries []*catalog.Relation) {
	c := flow.Db.Catalog()
	flow.Propagate(queries)
	flow.recordFailures(tx, c)
	flow.Propagate(c.AfterFailures)
	// A failure among these would have to feed the very table that it came from.
	for _, f := range flow.Failures.Take() {
		flow.Db.Logger.Warn("a view over "+catalog.FailuresName+" left a row out", "view", f.view, "detail", f.Detail)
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
