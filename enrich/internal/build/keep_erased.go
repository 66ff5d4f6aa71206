package build

import (
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// An ERASE rebuilds the queries that read its stream, which a total that has outlived its events cannot be. Such an
// aggregate subtracts the erased events instead; see operator.Erasure.

// keepTotals finds the aggregates of a query that can subtract what the script has erased. They start from the
// published state, so that each ERASE subtracts the events of those before it too.
func (d *Draft) keepTotals(r *catalog.Relation) *plan.Keeping {
	old := d.Base.ByName[r.Name]
	if old == nil || old.Query == nil || old.IsStopped() || r.IsLogged() || slices.Contains(d.Dropped, r.Name) ||
		!r.Query.SamePlan(old.Query) || !slices.Equal(r.Statement.Layout, old.Statement.Layout) {
		return nil
	}
	var erased []plan.Erased
	for _, e := range d.erasure.erasers {
		if e.table.Kind != catalog.Stream && r.DependsOn(e.table.Name) {
			return nil // what expired events have looked up is not known
		}
		erased = append(erased, e.erased())
	}
	past := plan.Past{Query: old.Query, Program: old.Program, State: d.views, Late: old.Statement.Late, Lineages: map[uint64]plan.Lineage{}}
	for _, input := range r.Inputs {
		was := d.Base.ByName[input.Name]
		if was == nil || !catalog.SameSchema(was.Stored, input.Stored) || was.HasForgotten() {
			return nil
		}
		past.Lineages[input.ID] = plan.Lineage{ID: was.ID, Columns: row.Names(was.Stored.Columns)}
		if d.expiredStream(input) != nil {
			past.Lost = append(past.Lost, input.ID)
		}
	}
	return r.Query.KeepTotals(past, erased, upstreamQueries(r))
}

// subtractErased builds a query with the totals that keepTotals has found. Only its state tells whether that can be
// done, so consent to lose them is used only once it has failed.
func (d *Draft) subtractErased(r, previous *catalog.Relation, b *build) error {
	anew := *b
	anew.kept = nil
	err := d.Attempt(func() error { return d.buildQuery(r, previous, b) })
	switch {
	case !errors.Is(err, plan.ErrNotSubtractable):
		d.Note(r.Name, "the erased events are subtracted from its totals, which still count any that had expired, unless the condition names their group")
		return err
	case d.ForceRebuild:
		return d.buildQuery(r, previous, &anew)
	}
	return problem.New(problem.BadSQL, "a result of %s, such as a MIN or MAX, may come from the erased events, and others that could take its place have expired; "+
		"to rebuild it from those that remain, %s", r.Name, d.ConsentAdvice())
}

func (e *eraser) erased() plan.Erased {
	return plan.Erased{Stream: e.table.ID, Condition: e.written, Width: len(e.table.Stored.Columns)}
}

func upstreamQueries(r *catalog.Relation) map[uint64]*plan.Query {
	queries := map[uint64]*plan.Query{}
	for _, input := range r.Upstream() {
		queries[input.ID] = input.Query
	}
	return queries
}

// findOutlivedGroups names the queries with a group that an erasure's condition names, although the stream has none of its events left.
func (d *Draft) findOutlivedGroups(e *eraser) (names []string) {
	for _, q := range d.Base.Ordered {
		if q.Program != nil && !q.IsStopped() && q.DependsOn(e.table.Name) && q.Program.HoldsErasedGroup(d.views, e.erased(), upstreamQueries(q)) {
			names = append(names, q.Name)
		}
	}
	return names
}

// sameEvents makes replays take in the same events, although more expire meanwhile.
type sameEvents map[string]retainedEvents

type retainedEvents struct {
	expiry int64
	// floor is how far the log had trimmed the published channel.
	floor uint64
}

func (d *Draft) pinEvents(r *catalog.Relation) sameEvents {
	pinned := sameEvents{}
	for _, input := range r.Inputs {
		if old := d.Base.ByName[input.Name]; old != nil && input.IsLogged() {
			pinned[input.Name] = retainedEvents{max(d.db.Expiry(input), d.db.Expiry(old)), d.db.Journal.Floor(old.ID)}
		}
	}
	return pinned
}

// running returns a query with another program, whose inputs keep their events.
func (pinned sameEvents) running(q *catalog.Relation, program *plan.Program) *catalog.Relation {
	twin := *q
	twin.Program, twin.Inputs = program, slices.Clone(q.Inputs)
	for i, input := range q.Inputs {
		if events, ok := pinned[input.Name]; ok {
			lasting := *input
			lasting.Retention, lasting.ExpiredBefore = 0, events.expiry
			twin.Inputs[i] = &lasting
		}
	}
	return &twin
}

// backfillUnerased replays the published query over the log as it still is. It is the last of a build's replays.
func (d *Draft) backfillUnerased(r *catalog.Relation, program *plan.Program, pinned sameEvents) error {
	edit := d.past.Edit
	d.past.Edit = nil
	defer func() { d.past.Edit = edit }()
	if err := d.backfillAside(pinned.running(d.Base.ByName[r.Name], program)); err != nil {
		return err
	}
	for name, events := range pinned {
		id := d.Base.ByName[name].ID
		if extent := d.db.Journal.Extent(id); d.db.Journal.Floor(id) != events.floor && (extent.Bytes == 0 || extent.Oldest >= events.expiry) {
			return problem.New(problem.BadSQL, "events of %s were trimmed while %s was worked out; lengthen its 'retention', and try again", name, r.Name)
		}
	}
	return nil
}
