package build

import (
	"cmp"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
)

// pinLookups runs one step of q's build, during which the tables that are looked up cannot change.
// Its events are in the past, so there is no row to wait for, and RetryAfter is not heeded.
func (d *Draft) pinLookups(q *catalog.Relation, step func()) { d.pinLookupsOf(d.flow, q, step) }

func (d *Draft) pinLookupsOf(flow *commit.Flow, q *catalog.Relation, step func()) {
	flow.Remote.Refusal = d.Refusal
	if len(d.erasure.erasers) > 0 {
		flow.Erased = d.isErased
		defer func() { flow.Erased = nil }()
	}
	var hold *commit.Hold
	release := func() {
		if hold != nil {
			hold.Release()
			hold = nil
		}
	}
	defer release()
	pin := func() {
		if d.hold != nil {
			return
		}
		var err error
		if hold, err = d.db.EnterToLookUp(d.Context, q); err != nil {
			commit.Abandon(err)
		}
		d.checkInputs(q, hold.Catalog)
	}
	err := flow.Interruptible(d.Context, nil, func() {
		if flow.Pinned == nil {
			// A step changes state and cannot be run again, so its keys are found and fetched first.
			for pin(); flow.Remote.Converges() && !flow.Remote.Try(func() { q.Program.Rehearse(&flow.ApplyContext) }); pin() {
				release()
				d.fetch(flow)
			}
		}
		flow.Remote.Block(d.Context, step)
	})
	if err != nil {
		commit.Abandon(err)
	}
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
