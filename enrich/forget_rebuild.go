package enrich

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// checkForgotten refuses a rebuild that would go wrong for want of rows that a TTL has taken.
func (d *draft) checkForgotten(r, previous *relation) error {
	if d.forceRebuild {
		return nil
	}
	for _, input := range r.inputs {
		// A total has such rows only as part of itself, and an upsert sink only at its destination.
		needed := func(old *relation) bool {
			leftBehind := r.Kind == KindSink && !sameDestination(previous, r) && previous.program.Retained[old.ID] == nil
			return old.Name == input.Name && old.hasForgotten() && (leftBehind || slices.Contains(previous.program.Absorbed, old.ID))
		}
		if slices.ContainsFunc(previous.inputs, needed) && d.lacksRows(input) {
			return problem.New(problem.BadSQL, "rebuilding %s needs rows that %s has lost to its state TTL; "+
				"to rebuild it from those that remain, put SET '%s' = 'true'; before this statement", r.Name, input.Name, forceRebuildKey)
		}
	}
	if d.wouldSendAgain(r, previous) {
		return problem.New(problem.BadSQL, "rebuilding %s would send it again the rows that have outlived a state TTL, and it has no key "+
			"by which to replace them; to do that anyway, put SET '%s' = 'true'; before this statement", r.Name, forceRebuildKey)
	}
	return nil
}

// lacksRows reports whether a relation has forgotten rows, or is being built from one that has.
func (d *draft) lacksRows(r *relation) bool {
	if d.isPublished(r) {
		return r.hasForgotten()
	}
	return slices.ContainsFunc(r.inputs, d.lacksRows)
}

// wouldSendAgain reports whether a changelog sink with no key has rows that its old INSERT has forgotten and its new one would make anew.
func (d *draft) wouldSendAgain(r, previous *relation) bool {
	if r.target() != plan.ToSink || r.link.traits.SinkMode != changelog.Retract || !previous.hasForgotten() || !sameDestination(previous, r) {
		return false
	}
	return slices.ContainsFunc(r.inputs, func(input *relation) bool {
		return input.source.Endless && (input.isLogged() || !d.isPublished(input))
	})
}

// carryForgotten gives a rebuilt query the rows that its inputs have forgotten and its previous build still holds.
func (d *draft) carryForgotten(r, previous *relation) error {
	if d.dry || previous == nil || previous.program == nil {
		return nil
	}
	for _, input := range r.inputs {
		if held := previous.program.Retained[input.ID]; held != nil {
			if err := d.carryHeld(r, previous, input, held); err != nil {
				return err
			}
		}
	}
	return d.refusal
}

func (d *draft) carryHeld(r, previous, input *relation, held *operator.Retain) error {
	rd, done := d.reading(previous)
	defer done()
	var rows collector
	rows.batch.Reset(held.Width)
	held.HeldRows(&rd.Tx, func(b *row.Batch) {
		eachRow(rows.add)(b)
		if rows.batch.Len() >= operator.BatchRows {
			d.insertAndForget(r, input, &rows.batch)
			rd.fail(d.ctx.Err())
		}
	})
	d.insertAndForget(r, input, &rows.batch)
	return rd.err
}

// insertAndForget takes an updating build through the whole life of some rows of its input, and empties the batch.
func (d *draft) insertAndForget(r, input *relation, rows *row.Batch) {
	t := d.txn
	t.changed = append(t.changed, changed{relation: input, batch: rows})
	d.pinLookups(r, func() { t.apply(r, func(*row.Batch) {}) })
	t.reset()
	forgotten := t.newSet()
	eachRow(addCopies(forgotten, changelog.Delete))(rows)
	t.changed = append(t.changed, changed{relation: input, set: t.newSet(), forgotten: forgotten})
	if lost := t.forget(r); lost != nil {
		t.recycle(lost)
	}
	t.reset()
	rows.Truncate(0)
}
