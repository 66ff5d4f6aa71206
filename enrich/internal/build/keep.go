package build

import (
	"cmp"
	"maps"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An edit keeps the state that it does not touch, where a replay could not make that again: because events have
// expired, or because a TTL has acted on it. The planner finds that state, and it is copied from the draft's snapshot.

// runsLike reports whether a query can go on in the very maps of previous.
func runsLike(r, previous *catalog.Relation) bool {
	return previous != nil && previous.Query != nil && r.RunsLike(previous) && !holdsFormerTypes(r, previous) && !r.Query.ShortensTTL(previous.Program)
}

// holdsFormerTypes reports whether a query's state may have whole rows of a table whose values now have another form.
func holdsFormerTypes(r, previous *catalog.Relation) bool {
	return len(previous.Program.State) > 0 && !slices.EqualFunc(r.Inputs, previous.Inputs, func(a, b *catalog.Relation) bool { return a.Rows == b.Rows })
}

// findKept decides which state of previous a build inherits. It may give the query a lingering TTL, under which it runs like previous.
func (d *Draft) findKept(b *build, r, previous *catalog.Relation) error {
	if d.erasure.rebuilding {
		b.kept = d.keepTotals(r)
	}
	if previous == nil || previous.Query == nil || previous.IsStopped() || b.replaces || d.Unattended || runsLike(r, previous) {
		return d.checkOrderKept(r, b.kept)
	}
	past := plan.Past{Query: previous.Query, Program: previous.Program, State: d.stateOf(previous), Late: previous.Statement.Late}
	defer d.release(past.State)
	err := d.traceInputs(&past, r, previous)
	mayLinger := r.Query.TTL == 0 && previous.Program.Expires
	for _, find := range []func(r, previous *catalog.Relation, past plan.Past) *plan.Keeping{keepAll, keepLost} {
		b.kept = find(r, previous, past)
		if mayLinger && (b.kept == nil || hidesForgetting(r, previous)) {
			r.Query.TTL, r.Statement.Lingers = plan.Lingering, true
			b.kept = find(r, previous, past)
			if b.kept == nil {
				r.Query.TTL, r.Statement.Lingers = 0, false
			}
			r.Statement.Layout = r.Query.Layout()
		}
		if b.kept != nil {
			break
		}
	}
	if err != nil {
		return err
	}
	return d.checkOrderKept(r, b.kept)
}

func (d *Draft) checkOrderKept(r *catalog.Relation, kept *plan.Keeping) error {
	if kept == nil || !kept.LosesOrder {
		return nil
	}
	return d.needsConsent(r, "rows from expired events lose their order of arrival",
		"%s has a FIRST_VALUE, a list or the like that must be made from rows whose events have expired, so their order of arrival is not known; "+
			"use an ORDER BY or, to take them in any order", r.Name)
}

// hidesForgetting reports whether a query would no longer tell its readers that it lacks rows, or has repeated a key.
func hidesForgetting(r, previous *catalog.Relation) bool {
	forgets, keyRepeats := r.Query.Forgetting()
	return (r.Kind == catalog.View && previous.HasForgotten() && previous.Program.Forgets && !forgets) || (previous.Program.KeyLife > 0 && !keyRepeats)
}

// keepAll is for an edit that changes nothing but a TTL.
func keepAll(r, previous *catalog.Relation, past plan.Past) *plan.Keeping {
	if !r.HasPlaceOf(previous) || holdsFormerTypes(r, previous) || !r.Query.SamePlan(previous.Query) {
		return nil
	}
	return r.Query.KeepAll(past)
}

// keepLost is for any edit of a query whose inputs have lost rows. An append-only one keeps whatever it can.
func keepLost(r, previous *catalog.Relation, past plan.Past) *plan.Keeping {
	leavesRowsBehind := r.Kind == catalog.Sink && previous.HasForgotten() && !catalog.SameDestination(previous, r)
	if len(past.Lost) == 0 || leavesRowsBehind {
		return nil
	}
	if kept := r.Query.Keep(past); kept != nil && (kept.Whole || r.IsLogged()) {
		return kept
	}
	return nil
}

// stateOf returns the snapshot with a query's maps in it, which the script may have built itself. The caller must release it.
func (d *Draft) stateOf(query *catalog.Relation) store.Snapshot {
	state := maps.Clone(d.views)
	state.Add(query.Maps()...)
	return state
}

func (d *Draft) release(state store.Snapshot) {
	maps.DeleteFunc(state, func(m *store.Map, _ *store.View) bool { return d.views[m] != nil })
	state.Close()
}

// traceInputs finds the inputs that have lost rows, and those that go on from the rows of another relation.
func (d *Draft) traceInputs(past *plan.Past, r, previous *catalog.Relation) error {
	formerly := func(input *catalog.Relation) *catalog.Relation {
		if i := slices.IndexFunc(previous.Inputs, func(old *catalog.Relation) bool { return old.Name == input.Name }); i >= 0 {
			return previous.Inputs[i]
		}
		return nil
	}
	for _, input := range r.Inputs {
		old := formerly(input)
		isAbsorbed := old != nil && old.HasForgotten() && slices.Contains(previous.Program.Absorbed, old.ID) && d.lacksRows(input)
		if isAbsorbed || d.expiredStream(input) != nil {
			past.Lost = append(past.Lost, input.ID)
		}
	}
	past.Lineages = map[uint64]plan.Lineage{}
	for _, input := range r.Inputs {
		old := formerly(input)
		if len(past.Lost) == 0 || old == nil || old.ID == input.ID || d.isReplacement(input) || !previous.Query.Scans(old.ID) {
			continue
		}
		columns, err := d.continuedColumns(input, old)
		if err != nil {
			return err
		}
		if columns != nil {
			past.Lineages[input.ID] = plan.Lineage{ID: old.ID, Columns: columns}
		}
	}
	return nil
}

// continuedColumns names those in which a new relation has the rows of the one that it replaces. It is nil if there are none.
func (d *Draft) continuedColumns(r, old *catalog.Relation) (names []string, err error) {
	switch {
	case r.Kind != old.Kind || r.IsLogged() != old.IsLogged():
		return nil, nil
	case r.Kind == catalog.View && r.IsLogged():
		if d.IsPublished(old) { // its rows are carried over
			names = row.Names(old.Stored.Columns)
		}
		return names, nil
	case r.Kind == catalog.View:
		names = r.Query.SharedColumns(old.Query)
	case r.Kind == catalog.Dimension:
		names = comparableColumns(old, r)
	}
	if d.Dry || names == nil {
		return names, nil
	}
	if same, err := d.haveSameRows(old, r, names); !same {
		return nil, err
	}
	return names, nil
}

func (b *build) keepsAll() bool { return b.kept != nil && b.kept.InPlace }

// checkLosses refuses a build that needs rows which are gone, unless it inherits the state that they made.
func (d *Draft) checkLosses(b *build, previous *catalog.Relation) error {
	switch r := b.relation; {
	case b.kept == nil:
		return cmp.Or(d.CheckRetained(r), d.checkForgotten(r, previous, previous.Program.Absorbed))
	case !b.kept.InPlace:
		return d.checkForgotten(r, previous, nil)
	}
	return nil
}

// goesOn reports whether a query that inherits all its state can take over the channel of previous, with no reset.
func (d *Draft) goesOn(b *build, r, previous *catalog.Relation) bool {
	if !b.keepsAll() || !d.IsPublished(previous) || !r.Query.FollowsLog() {
		return false
	}
	earlier := d.buildOf(previous)
	return earlier == nil || earlier.continues
}

// fillKept gives a new query the state that it inherits, and makes the rest.
func (d *Draft) fillKept(b *build, previous *catalog.Relation) error {
	r := b.relation
	if r.Kind == catalog.View && previous.HasForgotten() {
		r.Runtime.Forgetful.Store(r.ID)
	}
	if names := b.kept.Partial; len(names) == 1 {
		d.Note(r.Name, "the new column "+names[0]+" covers only the events that are still retained")
	} else if len(names) > 1 {
		d.Note(r.Name, "the new columns "+catalog.Listed(names)+" cover only the events that are still retained")
	}
	if names := b.kept.Dropped; len(names) > 0 {
		d.Note(r.Name, "it loses for good what expired events gave to the "+listedColumns(names))
	}
	if d.Dry {
		return nil
	}
	scratch, rd, flow, discard := d.db.NewGroup(), d.readingState(r, previous), d.flow, func(*row.Batch) {}
	defer scratch.Discard()
	defer rd.Close()
	pinned := d.pinEvents(r)
	running := func(program *plan.Program) *catalog.Relation { return pinned.running(r, program) }
	err := b.kept.Fill(r.Program, &rd.ReadContext, plan.Replayer{
		NewMap: scratch.NewMap,
		Backfill: func(program *plan.Program) error {
			if err := d.backfill(running(program), discard, nil); err != nil || r.IsLogged() {
				return err
			}
			return d.carryForgotten(running(program), previous)
		},
		BackfillAside: func(program *plan.Program) error { return d.backfillAside(running(program)) },
		BackfillOld:   func(program *plan.Program) error { return d.backfillUnerased(r, program, pinned) },
		Step: func(program *plan.Program) error {
			d.pinLookups(running(program), func() { flow.ApplyQuery(running(program), discard) })
			flow.Clear()
			return cmp.Or(d.Refusal, rd.Failure)
		},
	})
	return cmp.Or(err, d.Context.Err())
}

// backfillAside is backfill for a program whose output and failures do not count.
func (d *Draft) backfillAside(q *catalog.Relation) error {
	failures := d.flow.Failures
	defer func() { d.flow.Failures = failures }()
	d.flow.Failures = commit.FailureList{}
	return d.backfill(q, func(*row.Batch) {}, nil)
}

// readingState starts a reading of a query's inputs and of the state of previous.
func (d *Draft) readingState(r, previous *catalog.Relation) *read.Reading {
	// The query's own maps are left out, since they are yet to be filled.
	rd := d.reading(&catalog.Relation{Query: r.Query, Inputs: r.Inputs, Program: &plan.Program{Reads: r.Program.Reads}})
	rd.Snapshot.Add(previous.Maps()...)
	rd.Now = row.Micros(d.db.Now(), 0)
	return rd
}
