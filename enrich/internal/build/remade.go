package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
)

// checkRemade is for an append-only query that changes from now on. State that it does not inherit is made from the
// retained events, as the plan then says, but no running total or open window may lose events unasked.
func (d *Draft) checkRemade(b *build, previous *catalog.Relation) error {
	r := b.relation
	var lost *catalog.Relation
	for _, input := range r.Inputs {
		stream := d.expiredStream(input)
		if stream == nil || b.keepsAll() {
			continue
		}
		switch some, runningTotal := r.Query.Remade(b.kept, []uint64{input.ID}); {
		case runningTotal && previous.Query.HasRunningTotal():
			return d.CheckRetained(r)
		case some:
			lost = stream
			d.Note(r.Name, "the state that the edit touches is made again from the events of "+stream.Name+" that are still retained")
		}
	}
	if lost == nil {
		return nil
	}
	return d.checkWindows(previous, previous.Program.UnkeptWindows(b.kept), lost)
}

// checkWindows refuses an edit if a replay of the old query would not fill some of its windows as they are.
func (d *Draft) checkWindows(previous *catalog.Relation, windows []int, stream *catalog.Relation) error {
	if len(windows) == 0 {
		return nil
	}
	if !d.ForceRebuild {
		if loses, err := d.outlivesEvents(previous, windows); !loses {
			return err
		}
	}
	return d.needsConsent(previous, "its open windows lose any that have expired",
		"the open windows of %s depend on events of %s that have expired, and this edit would lose those; to make it anyway", previous.Name, stream.Name)
}

func (d *Draft) outlivesEvents(q *catalog.Relation, windows []int) (bool, error) {
	if d.Dry {
		return false, nil
	}
	scratch := d.db.NewGroup()
	defer scratch.Discard()
	replayed := withOwnState(q, scratch)
	if err := d.backfillAside(replayed); err != nil {
		return false, err
	}
	state := d.stateOf(q)
	defer d.release(state)
	state.Add(replayed.Maps()...)
	return !q.Program.SameWindows(state, replayed.Program, windows), nil
}
