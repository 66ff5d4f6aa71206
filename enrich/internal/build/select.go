package build

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// ErrCatalogChanged says that a draft which was Selecting must start again, since another script has been published.
var ErrCatalogChanged = errors.New("the catalog changed while a SELECT was planned")

// PathsOf gives, by input, the way to find a one-off query's rows with no scan, where there is one.
func (d *Draft) PathsOf(query *catalog.Relation) map[uint64]*read.Path {
	paths := map[uint64]*read.Path{}
	if len(d.erasure.erasers) > 0 {
		return paths
	}
	for id, match := range query.Query.Matches() {
		input := query.InputByID(id)
		// Another input may be listed from this one's rows, and events are merged by their place in the log.
		isEntangled := slices.ContainsFunc(query.Inputs, func(other *catalog.Relation) bool {
			return other != input && (other.DependsOn(input.Name) || other.IsLogged() && input.IsLogged())
		})
		if isEntangled || d.Base.ByID[id] != input {
			continue
		}
		if path := read.FindPath(d.db, input, match, d.Base.IndexesOn); path != nil {
			paths[id] = path
		}
	}
	return paths
}

// pinInputs moves a draft that is Selecting on to the latest transaction. It fetches the rows of each path that has
// few, and takes a snapshot of only the other inputs.
func (d *Draft) pinInputs(query *catalog.Relation) error {
	var stateful []uint64
	for _, input := range query.Inputs {
		if !input.IsLogged() || d.paths[input.ID] != nil {
			stateful = append(stateful, input.ID)
		}
	}
	isCurrent, err := d.db.ReadStates(d.Context, d.Base, stateful, func(tx *commit.StateTx) {
		d.pinned = tx.Seq()
		for _, input := range query.Inputs {
			if path := d.paths[input.ID]; path != nil {
				d.paths[input.ID] = cmp.Or(path.Fetch(d.db, tx), path)
			}
			for _, r := range d.paths[input.ID].Relations(input) {
				if !r.IsLogged() {
					tx.Snapshot(d.views, r)
				}
			}
		}
	})
	if err == nil && !isCurrent {
		return ErrCatalogChanged
	}
	d.db.Journal.Await(d.pinned)
	d.seq, d.past.Seq = d.pinned, d.pinned
	return err
}

// Evaluate runs a query once over the rows as they are, with state of its own. It stops early once enough is true,
// and fails after the timeout, unless that is 0.
func (d *Draft) Evaluate(r *catalog.Relation, timeout time.Duration, emit operator.Emit, enough func() bool) error {
	if err := r.CheckInputs(); err != nil {
		return err
	}
	d.paths = d.PathsOf(r)
	defer func() { d.paths = nil }()
	defer func() { d.selecting.end() }()
	if err := d.admitSelect(r, timeout == 0); err != nil {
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
	d.selecting.ctx = d.Context
	err := commit.Abandonable(func() error { return d.evaluate(r, emit, enough) })
	err = cmp.Or(err, d.selecting.err)
	for _, f := range flow.Failures.List {
		if f.Weight > 0 && f.Input == "{}" {
			return problem.New(problem.QueryFailed, "%s", f.Detail)
		} else if f.Weight > 0 {
			return problem.New(problem.QueryFailed, "%s, on the row %s", f.Detail, f.Input)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && outer.Err() == nil {
		if d.selecting.scan.Waited() > timeout/2 {
			return problem.New(problem.Overloaded, "a one-off SELECT may run for at most %s, and this one spent most of that behind other reads; try again", timeout)
		}
		return problem.New(problem.QueryFailed, "a one-off SELECT may run for at most %s; make it a view", timeout)
	}
	return err
}

func (d *Draft) evaluate(r *catalog.Relation, emit operator.Emit, enough func() bool) error {
	refused := func() bool { return !d.selecting.mayGoOn() }
	// The rows of a table come as insertions, so a query with no state takes back none that it has given.
	if r.Updates().AppendOnly() || r.Query.Stateless() {
		return d.backfill(r, emit, func() bool { return len(d.flow.Failures.List) > 0 || enough() || refused() })
	}
	if err := d.backfill(r, func(*row.Batch) {}, refused); err != nil || d.selecting.err != nil {
		return err
	}
	rd := d.reading(r)
	defer rd.Close()
	return rd.Read(r, func(b *row.Batch) {
		emit(b)
		rd.Stopped = enough() || refused()
	})
}

// firstStepRows is the size of a one-off query's first step. Each is twice the last, so that a LIMIT ends a scan early.
const firstStepRows = 16

// selectedRows gives a one-off query the current rows of an input, or those of its path. Events keep their times.
func (d *Draft) selectedRows(input *catalog.Relation, now int64) history.Steps {
	return func(yield func(history.Step) bool) {
		rd := d.reading(input)
		defer rd.Close()
		rows := read.Collector{Batch: row.Batch{Width: len(input.Stored.Columns)}}
		step, size := history.Step{Of: input, Time: now, Rows: &rows.Batch, Partial: true}, firstStepRows
		send := func() {
			rd.Stopped = rd.Stopped || rows.Batch.Len() > 0 && !yield(step)
			rows.Batch.Truncate(0)
		}
		err := rd.Read(input, commit.EachRow(func(values []row.Value, weight int64) {
			if input.IsLogged() && rd.Time != step.Time {
				send()
				step.Time = rd.Time
			}
			rows.Add(values, weight)
			if rows.Batch.Len() >= size {
				send()
				size = min(2*size, operator.BatchRows)
			}
		}))
		send()
		d.past.Err = cmp.Or(d.past.Err, err)
	}
}
