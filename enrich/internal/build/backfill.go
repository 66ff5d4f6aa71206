package build

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// pinLookups runs one step of q's build, during which the tables that are looked up cannot change.
// Its events are in the past, so there is no row to wait for, and RetryAfter is not heeded.
func (d *Draft) pinLookups(q *catalog.Relation, step func()) { d.pinLookupsOf(d.flow, q, step) }

func (d *Draft) pinLookupsOf(flow *commit.Flow, q *catalog.Relation, step func()) {
	gate := &d.db.Gate
	flow.Remote.Refusal = d.Refusal
	if len(d.erasure.erasers) > 0 {
		flow.Erased = d.isErased
		defer func() { flow.Erased = nil }()
	}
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

// withOwnState returns a copy of a query whose state is empty, and in a scratch group.
func withOwnState(q *catalog.Relation, scratch *store.Group) *catalog.Relation {
	copied := *q
	copied.Runtime, copied.Program = catalog.NewRuntime(), q.Query.Build(scratch.NewMap)
	return &copied
}

// backfill takes a new query through the past of its inputs, until stop, if set, says that it has enough.
func (d *Draft) backfill(q *catalog.Relation, emit operator.Emit, stop func() bool) error {
	if d.Dry {
		return nil
	}
	if err := d.loadLookedUp(q, q); err != nil {
		return err
	}
	defer d.db.PinHistory()()
	d.past.Lost = nil
	d.runReplay(replay{flow: d.flow, query: q, emit: emit, afterRun: stop})
	return cmp.Or(d.Refusal, d.past.Err, d.Context.Err(), d.checkLost(q))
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
