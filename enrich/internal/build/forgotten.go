package build

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/row"
)

// checkForgotten refuses a rebuild that would go wrong for want of rows that a TTL has taken.
// absorbed lists the inputs whose forgotten rows count in state that is not inherited.
func (d *Draft) checkForgotten(r, previous *catalog.Relation, absorbed []uint64) error {
	for _, input := range r.Inputs {
		// A total has such rows only as part of itself, and an upsert sink only at its destination.
		needed := func(old *catalog.Relation) bool {
			leftBehind := r.Kind == catalog.Sink && !catalog.SameDestination(previous, r) && previous.Program.Retained[old.ID] == nil
			return old.Name == input.Name && old.HasForgotten() && (leftBehind || slices.Contains(absorbed, old.ID))
		}
		if slices.ContainsFunc(previous.Inputs, needed) && d.lacksRows(input) {
			return d.needsConsent(r, "it loses what it had from the rows that "+input.Name+" has lost to its state TTL",
				"rebuilding %s needs rows that %s has lost to its state TTL; to rebuild it from those that remain", r.Name, input.Name)
		}
	}
	if d.wouldSendAgain(r, previous) {
		return d.needsConsent(r, "it is sent again the rows that have outlived a state TTL",
			"rebuilding %s would send it again the rows that have outlived a state TTL, and it has no key by which to replace them; to do that anyway", r.Name)
	}
	return nil
}

// lacksRows reports whether a relation has forgotten rows, or is being built from one that has.
func (d *Draft) lacksRows(r *catalog.Relation) bool {
	if d.IsPublished(r) {
		return r.HasForgotten()
	}
	return r.HasForgotten() || slices.ContainsFunc(r.Inputs, d.lacksRows)
}

// wouldSendAgain reports whether a changelog sink with no key has rows that its old INSERT has forgotten and its new one would make anew.
func (d *Draft) wouldSendAgain(r, previous *catalog.Relation) bool {
	if r.Target() != plan.ToSink || r.Link.Traits.SinkMode != changelog.Retract || !previous.HasForgotten() || !catalog.SameDestination(previous, r) {
		return false
	}
	return slices.ContainsFunc(r.Inputs, func(input *catalog.Relation) bool {
		return input.Source.Endless && (input.IsLogged() || !d.IsPublished(input))
	})
}

// carryForgotten gives a rebuilt query the rows that its inputs have forgotten and its previous build still holds.
func (d *Draft) carryForgotten(r, previous *catalog.Relation) error {
	if d.Dry || previous == nil || previous.Program == nil {
		return nil
	}
	for _, input := range r.Inputs {
		if held := previous.Program.Retained[input.ID]; held != nil {
			if err := d.carryHeld(r, previous, input, held); err != nil {
				return err
			}
		}
	}
	return d.Refusal
}

func (d *Draft) carryHeld(r, previous, input *catalog.Relation, held *operator.Retain) error {
	rd := d.reading(previous)
	defer rd.Close()
	var rows read.Collector
	rows.Batch.Reset(held.Width)
	held.HeldRows(&rd.ReadContext, func(b *row.Batch) {
		commit.EachRow(rows.Add)(b)
		if rows.Batch.Len() >= operator.BatchRows {
			d.insertAndForget(r, input, &rows.Batch)
			rd.Abort(d.Context.Err())
		}
	})
	d.insertAndForget(r, input, &rows.Batch)
	return rd.Failure
}

// insertAndForget takes an updating build through the whole life of some rows of its input, and empties the batch.
func (d *Draft) insertAndForget(r, input *catalog.Relation, rows *row.Batch) {
	flow := d.flow
	flow.Feed(input, rows)
	d.pinLookups(r, func() { flow.ApplyQuery(r, func(*row.Batch) {}) })
	flow.Clear()
	forgotten := flow.NewSet()
	commit.EachRow(commit.AddCopies(forgotten, changelog.Delete))(rows)
	flow.Changed = append(flow.Changed, commit.Changes{Relation: input, Set: flow.NewSet(), Forgotten: forgotten})
	if lost := flow.RunForgetting(r); lost != nil {
		flow.Recycle(lost)
	}
	flow.Clear()
	rows.Truncate(0)
}
