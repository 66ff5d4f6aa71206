package build

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// PutQuery adds a planned view or INSERT to the next catalog. It goes on from the state of previous if it is the same
// computation, and is otherwise built anew.
func (d *Draft) PutQuery(r, previous *catalog.Relation) error {
	r.Outdated, r.Unplanned = false, false
	if r.IsStopped() {
		return d.keepStopped(r, previous)
	}
	if err := r.CheckInputs(); err != nil {
		return err
	}
	cause := d.outdatedBy(r, previous)
	if cause != "" && r.Kind == catalog.Sink {
		if err := d.startOver(r, previous, cause); err != nil {
			return err
		}
	}
	if cause == "" && previous != nil && previous.Query != nil && r.RunsLike(previous) {
		r.ID, r.Runtime, r.Statement.State = previous.ID, previous.Runtime, previous.Statement.State
		r.Program = r.Query.Build(catalog.Each(previous.Program.State, func(m *store.Map) *store.Map { return m }))
		return d.Put(r, previous)
	}
	if previous != nil {
		if err := d.checkLossless(r, previous); err != nil {
			return err
		}
	}
	return d.buildQuery(r, previous, &build{replaces: cause != "" || (previous != nil && d.isReplacement(previous))})
}

// buildQuery gives a query new state, and takes it through the rows of its inputs.
func (d *Draft) buildQuery(r, previous *catalog.Relation, b *build) error {
	db := d.db
	// An append-only query keeps the rows that it has given, and changes from now on.
	fromNowOn := previous != nil && previous.Query != nil && previous.IsLogged() && r.IsLogged() && d.IsPublished(previous) &&
		!b.replaces && (r.Kind == catalog.View || catalog.SameDestination(previous, r))
	if r.Kind == catalog.Sink && previous.Query != nil && r.ID == previous.ID && previous.IsLogged() != r.IsLogged() {
		d.Reopen(r) // an append-only channel is read as rows, so it must hold nothing else
	}
	if r.Kind == catalog.View {
		r.ID, r.Runtime = db.NewID(), catalog.NewRuntime()
		if fromNowOn && catalog.SameSchema(previous.Stored, r.Stored) {
			r.ID, r.Runtime = previous.ID, previous.Runtime
		}
	}
	// A file is written whole from its channel, so a new channel needs the earlier rows too.
	b.continues = fromNowOn && (r.ID == previous.ID || (r.Kind == catalog.Sink && !r.IsRewritten()))
	b.continues = b.continues || (d.Unattended && r.Kind == catalog.Sink) // it has been sent these very rows
	if r.IsLogged() && !b.continues {
		b.rows = d.db.NewSet(d.flow.Time)
	}
	r.Program, r.Statement.State = r.Query.Build(d.group.NewMap), nil
	for _, m := range r.Program.State {
		r.Statement.State = append(r.Statement.State, m.ID())
	}
	r.Complete(previous)
	if err := d.add(r, b); err != nil {
		return err
	}
	if previous != nil && previous.Query != nil && !fromNowOn {
		if err := cmp.Or(d.CheckRetained(r), d.checkForgotten(r, previous)); err != nil {
			return err
		}
	}
	if fromNowOn && !b.continues && !d.Dry {
		if err := d.carryOver(previous, b); err != nil {
			return err
		}
	}
	if fromNowOn && len(r.Program.State) == 0 {
		return nil
	}
	err := d.backfill(r, func(rows *row.Batch) {
		if b.rows != nil && !fromNowOn {
			b.rows.At(d.flow.Time)
			b.rows.Insert(rows)
		}
	}, nil)
	if err == nil && !r.IsLogged() {
		err = d.carryForgotten(r, previous)
	}
	if failures := d.flow.Failures; !fromNowOn {
		b.failures = failures
	}
	d.flow.Failures = commit.FailureList{}
	return err
}

// CheckRetained refuses a rebuild that would silently leave out events which the query had taken in.
func (d *Draft) CheckRetained(r *catalog.Relation) error {
	for _, input := range r.Inputs {
		extent := d.db.Journal.Extent(input.ID)
		expired := d.db.Journal.Floor(input.ID) > 0 || (extent.Bytes > 0 && extent.Oldest < d.db.Expiry(input))
		if input.IsLogged() && expired && !d.ForceRebuild {
			return problem.New(problem.BadSQL, "rebuilding %s needs events of %s that have expired; to rebuild it from those that remain, put SET '%s' = 'true'; before this statement",
				r.Name, input.Name, catalog.ForceRebuildKey)
		}
	}
	return nil
}

// carryOver copies an append-only view's rows into its successor, matching columns by name.
// A column that is new, or whose value does not convert, is NULL.
func (d *Draft) carryOver(previous *catalog.Relation, b *build) error {
	columns := b.relation.Stored.Columns
	converters, converted := make([]expr.Func, len(columns)), make([]row.Value, len(columns))
	for i, column := range columns {
		convert := expr.Constant(row.Null, column.Type.Nullable())
		if from := row.Match(row.Names(previous.Stored.Columns), column.Name); from >= 0 {
			if cast, err := expr.Cast(catalog.StoredColumn(previous.Stored, from).Expr, column.Type.Nullable()); err == nil {
				convert = cast
			}
		}
		converters[i] = convert.Compile()
	}
	rd := d.reading(previous)
	defer rd.Close()
	copyRow := commit.EachRow(func(values []row.Value, _ int64) {
		for i, convert := range converters {
			converted[i] = convert(&rd.Context, values)
			if rd.Err != nil {
				converted[i], rd.Err = row.Null, nil
			}
		}
		b.rows.At(rd.Time)
		b.rows.Add(changelog.Insert, converted)
	})
	return rd.Read(previous, copyRow)
}

// keepStopped puts a stopped query, planned against the next catalog, in the place of previous. It keeps the state of that.
func (d *Draft) keepStopped(r, previous *catalog.Relation) error {
	if r.Kind == catalog.View && (!catalog.SameSchema(r.Stored, previous.Stored) || r.IsLogged() != previous.IsLogged()) {
		return previous.CheckRunning() // the rows in its channel would be misread
	}
	r.Statement.Layout, r.Program = previous.Statement.Layout, r.Query.Inert(previous.Maps())
	return d.Put(r, previous)
}

// checkLossless refuses a rebuild that could give other rows than the old state would have, unless that is asked for.
func (d *Draft) checkLossless(r, previous *catalog.Relation) error {
	forgot := slices.IndexFunc(r.Inputs, (*catalog.Relation).HasForgotten)
	var loss string
	switch {
	case d.ForceRebuild || (!d.Unattended && !previous.IsStopped()):
		return nil
	case forgot >= 0:
		loss = fmt.Sprintf("needs rows that %s has lost to its state TTL", r.Inputs[forgot].Name)
	case d.Unattended && !r.Query.Repeatable():
		return problem.New(problem.BadSQL, "its rows depend on when they were worked out, as those of a lookup do")
	case d.Unattended:
		return d.CheckRetained(r)
	case r.Kind == catalog.Sink && !previous.IsLogged():
		loss = "cannot delete the rows that it sent before it was stopped"
	case previous.Unplanned:
		loss = "cannot keep the rows that it had before it was stopped"
	default:
		return nil
	}
	return problem.New(problem.BadSQL, "rebuilding %s %s; to rebuild it anyway, put SET '%s' = 'true'; before this statement", r.Name, loss, catalog.ForceRebuildKey)
}
