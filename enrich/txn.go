package enrich

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// A txn carries changes from one table through the queries that read it.
type txn struct {
	operator.Tx
	engine   *Engine
	time     int64
	changed  []changed
	netter   *change.Netter
	pairer   change.Pairer
	failures failureList
	running  *relation

	spare    []*change.Set
	returned change.Decoder
	versions row.Batch
	key, row []byte
}

// changed is a relation's changes in a transaction.
type changed struct {
	relation *relation
	set      *change.Set
	// batch, if set, holds the same changes already decoded.
	batch *row.Batch
	// forgotten, if set, holds the rows that it has lost to a TTL. A view's set then has those too, and own has the rest.
	forgotten, own *change.Set
}

func (e *Engine) newTxn() *txn {
	t, _ := e.txns.Get().(*txn)
	if t == nil {
		t = &txn{engine: e, netter: e.scratch.NewNetter()}
		t.Inputs = t
		t.Fail = func(f operator.Failure) { t.failures.add(t.running, f) }
	}
	t.at(e.now())
	return t
}

func (t *txn) at(time int64) { t.time, t.Now = time, row.Micros(time, 0) }

// reset readies the txn for another transaction.
func (t *txn) reset() {
	for _, c := range t.changed {
		t.recycle(c.set)
		t.recycle(c.forgotten)
		t.recycle(c.own)
	}
	clear(t.changed)
	t.changed, t.First, t.Posted.Relation = t.changed[:0], false, 0
	t.Unstage()
}

func (t *txn) release() {
	t.reset()
	t.Remote.Reset()
	t.failures, t.Pinned, t.running = failureList{}, nil, nil
	t.engine.txns.Put(t)
}

// output returns the set for a relation's changes.
func (t *txn) output(r *relation) *change.Set {
	set := t.newSet()
	t.changed = append(t.changed, changed{relation: r, set: set})
	return set
}

func (t *txn) recycle(set *change.Set) {
	if set != nil {
		set.Reset()
		t.spare = append(t.spare, set)
	}
}

func (t *txn) newSet() *change.Set {
	var set *change.Set
	if last := len(t.spare) - 1; last >= 0 {
		set, t.spare = t.spare[last], t.spare[:last]
	} else {
		set = t.engine.scratch.NewSet()
	}
	set.At(t.time)
	return set
}

func (t *txn) find(id uint64) *changed {
	for i := range t.changed {
		if t.changed[i].relation.ID == id {
			return &t.changed[i]
		}
	}
	return nil
}

func (t *txn) hasChanges(id uint64) bool {
	c := t.find(id)
	return c != nil && (c.batch != nil || c.set.Len() > 0 || c.forgotten != nil)
}

// Changes implements operator.Inputs.
func (t *txn) Changes(id uint64, emit operator.Emit) {
	c := t.find(id)
	if c == nil || (t.Forgetting && c.forgotten == nil) {
		return
	}
	set := cmp.Or(c.own, c.set)
	if t.Forgetting {
		set = c.forgotten
	} else if c.batch != nil {
		if c.batch.Len() > 0 {
			emit(c.batch)
		}
		return
	}
	batch := t.Batch(len(c.relation.schema.Columns))
	set.Blocks(func(b change.Block, _ int64, _ bool) bool {
		emitBlock(b, batch, emit)
		return true
	})
	t.Release(batch)
}

func emitBlock(b change.Block, batch *row.Batch, emit operator.Emit) {
	for len(b) > 0 {
		batch.Truncate(0)
		b = b.Fill(batch, operator.BatchRows)
		emit(batch)
	}
}

// Rows implements operator.Inputs. A transaction reads only changes.
func (t *txn) Rows(uint64, operator.Emit) { panic("enrich: a transaction was asked for rows") }

// appendEvents adds a stream's events.
func (t *txn) appendEvents(stream *relation, events *row.Batch) {
	t.output(stream).Insert(events)
	t.changed[len(t.changed)-1].batch = events
}

// prepare runs whatever needs no state, ahead of the committer.
func (t *txn) prepare(queries []*relation) {
	for _, q := range queries {
		t.running = q
		if q.program.Stateless != 0 && t.hasChanges(q.program.Stateless) {
			t.run(q)
			continue
		}
		for _, stage := range q.program.Stages {
			if t.hasChanges(stage.Relation) {
				stage.Prepare(&t.Tx)
			}
		}
	}
}

// propagate runs each query that has input and has not run yet. They must be in order.
func (t *txn) propagate(queries []*relation) {
	for _, q := range queries {
		if t.find(q.ID) == nil && slices.ContainsFunc(q.program.Reads, t.hasChanges) {
			t.run(q)
		}
	}
}

func (t *txn) run(q *relation) {
	forgotten, out := t.forget(q), t.output(q)
	if !t.Expiring {
		t.runInto(q, out)
	}
	if forgotten != nil {
		t.addForgotten(t.find(q.ID), forgotten)
	}
}

// runInto adds a query's net changes to out.
func (t *txn) runInto(q *relation, out *change.Set) {
	t.Direct = out
	defer func() { t.Direct = nil }()
	if q.updatedBy() == "" {
		t.apply(q, out.Insert)
		return
	}
	t.netter.Begin(q.query.Schema.Key)
	t.pairer.Begin(out, q.query.Schema.Key)
	t.Repeats = false
	onlyInserts := true
	t.apply(q, func(b *row.Batch) {
		if q.program.Paired && !t.Repeats {
			t.pairer.AddBatch(b)
			return
		}
		// Insertions alone are net as they are, and they are all that most events cause in a join.
		if onlyInserts && slices.Min(b.Weights) < 0 {
			onlyInserts, t.Direct = false, nil
			t.netter.TakeBack(out, b.Width)
		}
		if onlyInserts {
			out.Insert(b)
		} else {
			t.netter.AddBatch(b)
		}
	})
	t.pairer.Finish()
	t.netter.Finish(out)
}

func (t *txn) apply(q *relation, emit operator.Emit) {
	t.running = q
	q.program.Apply(&t.Tx, emit)
}
