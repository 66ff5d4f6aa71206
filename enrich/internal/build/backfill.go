package build

import (
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// pinLookups runs one step of q's build, during which the tables that are looked up cannot change.
// Its events are in the past, so there is no row to wait for, and RetryAfter is not heeded.
func (d *Draft) pinLookups(q *catalog.Relation, step func()) {
	flow, gate := d.flow, &d.db.Gate
	flow.Remote.Refusal = d.Refusal
	if !d.exclusive && flow.Pinned == nil {
		// A step changes state and cannot be run again, so its keys are found and fetched first.
		gate.RLock()
		for flow.Remote.Converges() && !flow.Remote.Try(func() { q.Program.Rehearse(&flow.ApplyContext) }) {
			gate.RUnlock()
			flow.Remote.Fetch(d.Context)
			gate.RLock()
		}
		defer gate.RUnlock()
	}
	flow.Remote.Block(d.Context, step)
	d.Refusal = flow.Remote.Refusal
	flow.Remote.Reset()
}

// backfill takes a new query through all the rows of its inputs, until stop, if set, says that it has enough.
// An event keeps the time at which it arrived.
func (d *Draft) backfill(q *catalog.Relation, emit operator.Emit, stop func() bool) error {
	if d.Dry {
		return nil
	}
	if err := d.loadLookedUp(q, q); err != nil {
		return err
	}
	flow, last := d.flow, operator.Live
	flow.Phase = operator.Replaying
	if q.Kind == catalog.OneOff {
		flow.Phase, last = operator.Gathering, operator.Finishing
	}
	defer func() { flow.Phase = operator.Live }()
	step := func(input *catalog.Relation, rows *row.Batch, time int64) {
		flow.At(time)
		if input != nil {
			flow.Feed(input, rows)
		}
		d.pinLookups(q, func() { flow.ApplyQuery(q, emit) })
		flow.Clear()
	}
	now := d.db.Now()
	// Constant rows come after the indexes that they may be looked up in, and before anything is aggregated.
	first := func() {
		flow.First = true
		step(nil, nil, now)
	}
	indexed := q.Program.Indexed()
	for i, id := range q.Program.Reads {
		if i == indexed {
			first()
		}
		input := q.InputByID(id)
		if err := d.replayInput(q, input, now, step, stop); err != nil {
			return err
		}
	}
	if indexed == len(q.Program.Reads) {
		first()
	}
	flow.Phase = last
	if q.Program.Timeline != nil {
		step(nil, nil, now)
	}
	flow.At(now)
	return d.Refusal
}

func (d *Draft) feed(input *catalog.Relation, now int64, step func(*catalog.Relation, *row.Batch, int64), stop func() bool) error {
	rd := d.reading(input)
	defer rd.Close()
	var rows read.Collector
	rows.Batch.Reset(len(input.Stored.Columns))
	err := rd.Read(input, func(b *row.Batch) {
		if input.IsLogged() {
			step(input, b, rd.Time)
		} else {
			for i, weight := range b.Weights {
				rows.Add(b.Row(i), weight)
			}
		}
		if rows.Batch.Len() >= operator.BatchRows {
			step(input, &rows.Batch, now)
			rows.Batch.Truncate(0)
		}
		rd.Stopped = d.Refusal != nil || (stop != nil && stop())
	})
	if err == nil && rows.Batch.Len() > 0 {
		step(input, &rows.Batch, now)
	}
	return err
}

// Evaluate runs a query once over the rows as they are, with state of its own. It stops early once enough is true,
// and fails after the timeout, unless that is 0.
func (d *Draft) Evaluate(r *catalog.Relation, timeout time.Duration, emit operator.Emit, enough func() bool) error {
	if err := r.CheckInputs(); err != nil {
		return err
	}
	scratch, flow, outer := d.db.NewGroup(), d.flow, d.Context
	r.Stored, r.Runtime, r.Program = &r.Query.Schema, catalog.NewRuntime(), r.Query.Build(scratch.NewMap)
	if timeout > 0 {
		var cancel context.CancelFunc
		d.Context, cancel = context.WithTimeout(outer, timeout)
		defer cancel()
	}
	flow.Pinned = d.views
	defer func() {
		scratch.Discard()
		d.Context, flow.Pinned, flow.Failures = outer, nil, commit.FailureList{}
	}()
	var err error
	if r.Updates().AppendOnly() {
		err = d.backfill(r, emit, func() bool { return len(flow.Failures.List) > 0 || enough() })
	} else if err = d.backfill(r, func(*row.Batch) {}, nil); err == nil {
		rd := d.reading(r)
		defer rd.Close()
		err = rd.Read(r, func(b *row.Batch) {
			emit(b)
			rd.Stopped = enough()
		})
	}
	for _, f := range flow.Failures.List {
		if f.Weight > 0 && f.Input == "{}" {
			return problem.New(problem.QueryFailed, "%s", f.Detail)
		} else if f.Weight > 0 {
			return problem.New(problem.QueryFailed, "%s, on the row %s", f.Detail, f.Input)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && outer.Err() == nil {
		return problem.New(problem.QueryFailed, "a one-off SELECT may run for at most %s; make it a view", timeout)
	}
	return err
}
