package build

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// PutQuery adds a planned view, index or INSERT to the next catalog. It goes on from the state of previous if it is the same
// computation, and is otherwise built anew.
func (d *Draft) PutQuery(r, previous *catalog.Relation) error {
	r.Outdated, r.Unplanned = false, false
	if r.Kind == catalog.Index {
		return d.putIndex(r, previous)
	}
	if r.IsStopped() {
		return d.keepStopped(r, previous)
	}
	if err := r.CheckInputs(); err != nil {
		return err
	}
	cause := d.outdatedBy(r, previous)
	b := &build{replaces: cause != "" || (previous != nil && d.isReplacement(previous)), rebuilt: d.followsRebuild(r, previous)}
	if cause != "" && r.Kind == catalog.Sink {
		if err := d.startOver(b, r, previous, cause); err != nil {
			return err
		}
	}
	if previous != nil && previous.Statement != nil && !d.rebuilding(r) {
		r.Statement.CurrentAsOf = previous.Statement.CurrentAsOf
	}
	// It is compared with the old query as if it had its state in the same way.
	if old := cmp.Or(previous, d.Base.ByName[r.Name]); old != nil && old.Query != nil {
		setSharing(r, old.Query.Shares())
	}
	if err := d.findKept(b, r, previous); err != nil {
		return err
	}
	if cause == "" && runsLike(r, previous) {
		r.ID, r.Runtime, r.Statement.State = previous.ID, previous.Runtime, previous.Statement.State
		r.Statement.Late = previous.Statement.Late
		r.Program = r.Query.Build(catalog.Each(previous.Program.State, func(m *store.Map) *store.Map { return m }))
		return d.Put(r, previous)
	}
	if previous != nil {
		if err := d.checkLossless(r, previous); err != nil {
			return err
		}
	}
	if d.isExcused(b, r, previous) {
		defer d.excuse()()
	}
	if d.erasure.rebuilding && b.kept != nil {
		return d.subtractErased(r, previous, b)
	}
	return d.buildQuery(r, previous, b)
}

func setSharing(r *catalog.Relation, shares bool) {
	if r.Query.Shares() != shares {
		r.Query.SetSharing(shares)
		r.Statement.Layout = r.Query.Layout()
	}
}

// buildQuery gives a query new state, and takes it through the rows of its inputs.
func (d *Draft) buildQuery(r, previous *catalog.Relation, b *build) error {
	db := d.db
	// An append-only query keeps the rows that it has given, and changes from now on.
	fromNowOn := previous != nil && previous.Query != nil && previous.IsLogged() && r.IsLogged() && d.hasGivenRows(previous) &&
		!b.replaces && (r.Kind == catalog.View || catalog.SameDestination(previous, r))
	if r.IsLogged() && !fromNowOn {
		b.kept = nil // it must give its earlier rows, which no state holds
	}
	r.Statement.Late = nil
	if b.kept != nil {
		r.Statement.Late = b.kept.Late
	}
	setSharing(r, b.kept == nil)
	goesOn := d.goesOn(b, r, previous)
	if r.Kind == catalog.Sink && previous.Query != nil && r.ID == previous.ID && previous.IsLogged() != r.IsLogged() {
		d.Reopen(r) // an append-only channel is read as rows, so it must hold nothing else
	}
	if r.Kind == catalog.View {
		r.ID, r.Runtime = db.NewID(), catalog.NewRuntime()
		if goesOn || (fromNowOn && catalog.SameSchema(previous.Stored, r.Stored)) {
			r.ID, r.Runtime = previous.ID, previous.Runtime
		}
	}
	// A file is written whole from its channel, so a new channel needs the earlier rows too.
	b.continues = goesOn || (fromNowOn && (r.ID == previous.ID || (r.Kind == catalog.Sink && !r.IsRewritten())))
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
	// A query that only filters, projects and looks up has lost its rows along with their events.
	expiresAlike := b.replaces && previous.IsLogged() && r.Program.Stateless != 0 && !r.IsRewritten()
	// One that this script has created has nothing to lose.
	published := d.Base.ByName[r.Name]
	hasRows := previous != nil && previous.Query != nil && published != nil && published.Query != nil
	if hasRows && !fromNowOn && !expiresAlike {
		if err := d.checkLosses(b, previous); err != nil {
			return err
		}
	}
	if fromNowOn {
		if err := d.checkRemade(b, previous); err != nil {
			return err
		}
	} else if !b.keepsAll() {
		if err := d.checkHistory(r, previous); err != nil {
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
	err := d.fill(b, previous, fromNowOn)
	if failures := d.flow.Failures; !fromNowOn {
		b.failures = failures
	}
	d.flow.Failures = commit.FailureList{}
	return err
}

// fill gives a new query its state.
func (d *Draft) fill(b *build, previous *catalog.Relation, fromNowOn bool) error {
	if b.kept != nil {
		return d.fillKept(b, previous)
	}
	from := d.resumesFrom(b.relation)
	err := d.backfill(b.relation, func(rows *row.Batch) {
		if b.rows != nil && !fromNowOn && d.flow.Origin >= from {
			b.dateRows(d.flow)
			b.rows.Insert(rows)
		}
	}, nil)
	if err != nil || b.relation.IsLogged() {
		return err
	}
	return d.carryForgotten(b.relation, previous)
}

// hasGivenRows reports whether a query is the published one, or a sink that the script has had go on from that.
func (d *Draft) hasGivenRows(query *catalog.Relation) bool {
	b := d.buildOf(query)
	if query.Kind == catalog.Sink && b != nil {
		return b.continues
	}
	return d.IsPublished(query)
}

// CheckRetained refuses a rebuild that would silently leave out events which the query had taken in.
func (d *Draft) CheckRetained(r *catalog.Relation) error {
	for _, input := range r.Inputs {
		stream := d.expiredStream(input)
		if stream == nil {
			continue
		}
		if err := d.needsConsent(r, lostTo(stream), "rebuilding %s needs events of %s that have expired; to rebuild it from those that remain", r.Name, stream.Name); err != nil {
			return err
		}
	}
	return nil
}

// expiredStream returns an append-only relation that has lost rows to its retention: r, or one that r's rows come from.
// A view that was rebuilt since then shows no loss of its own.
func (d *Draft) expiredStream(r *catalog.Relation) *catalog.Relation {
	if !r.IsLogged() || r.Kind == catalog.Remote {
		return nil
	}
	if extent := d.db.Journal.Extent(r.ID); d.db.Journal.Floor(r.ID) > 0 || (extent.Bytes > 0 && extent.Oldest < d.db.Expiry(r)) {
		return r
	}
	for _, input := range r.Inputs {
		if stream := d.expiredStream(input); stream != nil {
			return stream
		}
	}
	return nil
}

// carryOver copies an append-only view's rows into its successor, matching columns by name.
func (d *Draft) carryOver(previous *catalog.Relation, b *build) error {
	convert := newConverter(previous.Stored, b.relation.Stored)
	for step := range d.past.ChangesAfter(previous, 0) {
		b.rows.At(step.Time)
		b.rows.From(step.Seq)
		b.rows.Insert(convert.rows(step.Rows))
		if err := d.Context.Err(); err != nil {
			return err
		}
	}
	return d.past.Err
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
	case !d.Unattended && !previous.IsStopped():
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
	return d.needsConsent(r, "it "+loss, "rebuilding %s %s; to rebuild it anyway", r.Name, loss)
}
