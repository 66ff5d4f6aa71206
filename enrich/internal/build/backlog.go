package build

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/refresh"
	"github.com/joinery/joinery/internal/problem"
)

// A script that has rows to look up in a table with a backlog needs that table loaded. It reads a new table's backlog
// itself. For a published table it waits, holding nothing, and then starts again from a later snapshot.

// AwaitBacklog takes the error with which an ended draft failed. If a backlog was the cause, it waits for that and
// returns nil, and the script can start again. A one-off SELECT waits no longer than selectPatience.
func (d *Draft) AwaitBacklog(ctx context.Context, cause error, selectPatience time.Duration) error {
	if d.blockedBy == nil {
		return cause
	}
	patience, use := time.Duration(0), link.LookingUp
	if errors.Is(cause, errUnread) {
		patience, use = selectPatience, link.Selecting
	}
	return link.AwaitLoaded(ctx, d.db, patience, use, func(c *catalog.Catalog) *catalog.Relation {
		if table := c.ByID[d.blockedBy.ID]; table != nil && table.IsBehind() {
			return table
		}
		return nil
	})
}

// loadLookedUp loads the tables that a query looks up, unless it has no rows to look up before it is published.
// Unfilled is the query if its backfill is still to come, and otherwise nil.
func (d *Draft) loadLookedUp(query, unfilled *catalog.Relation) (err error) {
	query.EachBacklogLookup(func(table *catalog.Relation, upstream []*catalog.Relation) {
		if err != nil || d.isLoaded(table) {
			return
		}
		waits, inputs := d.Awaited(query), upstream[1:]
		isInCycle := func(input *catalog.Relation) bool { return waits.LeadsTo(table.ID, input.ID) }
		if query.Query.HasValues() || slices.ContainsFunc(inputs, d.mayHaveRows) || slices.ContainsFunc(inputs, isInCycle) {
			err = d.requireLoaded(table, unfilled)
			return
		}
		if d.unloaded == nil {
			d.unloaded = map[uint64]*catalog.Relation{}
		}
		for _, input := range inputs {
			d.unloaded[input.ID] = table
		}
	})
	return err
}

// loadBeforePublishing covers the rows that no backfill has seen: those from the log, and VALUES for published tables.
func (d *Draft) loadBeforePublishing() error {
	for _, b := range slices.Clone(d.builds) {
		if err := d.loadLookedUp(b.relation, nil); err != nil {
			return err
		}
	}
	for _, values := range d.deferred {
		if err := d.loadAwaitedBy(values.target, nil); err != nil {
			return err
		}
	}
	return nil
}

// checkNotAwaiting starts the script again if an input that was empty has been written to meanwhile.
func (d *Draft) checkNotAwaiting(input *catalog.Relation) error {
	if table := d.unloaded[input.ID]; table != nil && !d.isLoaded(table) {
		d.blockedBy = table
		return link.ErrLoading(table)
	}
	return nil
}

func (d *Draft) mayHaveRows(r *catalog.Relation) bool {
	if b := d.buildOf(r); b != nil && b.rows != nil && b.rows.Len() > 0 {
		return true
	}
	return r.Runtime.RowCount.Load() > 0 || r.Runtime.LastChange.Load() > 0 || (r.Query != nil && r.Query.HasValues()) || d.InsertsLater(r.Name)
}

// isLoaded reports whether the script sees all of a table's backlog.
func (d *Draft) isLoaded(table *catalog.Relation) bool {
	if published := d.Base.ByID[table.ID]; published != nil {
		// A script that mends a table which could not be opened cannot wait for it, and goes by the rows that it had.
		if published.IsUnopened() && published.Link != table.Link && published.Runtime.RowCount.Load() > 0 {
			return true
		}
		return !published.IsLoading() && published.Runtime.LoadedAt.Load() <= d.pinned
	}
	b := d.buildOf(table)
	return b == nil || b.position != nil
}

func (d *Draft) loadAwaitedBy(r, unfilled *catalog.Relation) error {
	for _, table := range d.Awaited(unfilled).WithoutCycles()[r.ID] {
		if err := d.requireLoaded(table, unfilled); err != nil {
			return err
		}
	}
	return nil
}

// requireLoaded takes a new table's backlog through every build but that of unfilled, whose backfill is still to come.
func (d *Draft) requireLoaded(table, unfilled *catalog.Relation) error {
	if d.isLoaded(table) {
		return nil
	}
	if d.IsPublished(table) {
		d.blockedBy = table
		return link.ErrLoading(table)
	}
	if err := d.loadAwaitedBy(table, unfilled); err != nil {
		return err
	}
	b, flow := d.buildOf(table), d.flow
	builds, pinned := d.builds, flow.Pinned
	defer func() { d.builds, flow.Pinned = builds, pinned }()
	d.builds, flow.Pinned = slices.DeleteFunc(slices.Clone(builds), func(b *build) bool { return b.relation == unfilled }), nil
	return d.loadBacklog(b)
}

func (d *Draft) loadBacklog(b *build) error {
	table := b.relation
	source, ok := table.Link.Source.(connector.Loader)
	if !ok {
		return nil
	}
	consume.Interleave(d.db, table)
	var position []byte
	err := source.Load(d.Context, table.Stored, func(events connector.Events) error {
		if events.Position != nil {
			position = slices.Clone(events.Position)
		}
		return d.takeEvents(b, events)
	})
	if d.Refusal != nil {
		return d.Refusal
	}
	if err != nil {
		cause := table.Link.SafeError(err, problem.SourceFailed)
		return problem.New(cause.Code, "reading %s, which has rows waiting to look it up: %s", table.Name, cause.Detail)
	}
	b.position = position
	table.SetLoaded(0)
	return nil
}

// takeEvents writes a source's events to a table that is not yet published.
func (d *Draft) takeEvents(b *build, events connector.Events) error {
	table, flow := b.relation, d.flow
	flow.At(d.db.Now())
	consume.FillUnchanged(table, &events)
	for _, rejected := range events.Rejected {
		flow.AddFailure(&b.failures, table, commit.FailureOf(rejected))
	}
	switch {
	case events.Keep != nil:
		changes := flow.OutputOf(table)
		if err := refresh.FindGone(d.Context, d.db, table, events, changes); err != nil {
			return err
		}
		flow.ApplyNet(table, changes)
		if b.versions != nil {
			changes.Each(b.versions.AddEncoded)
		}
	case events.Rows == nil:
	case table.Stored.Keyed():
		d.upsert(b, events.Rows)
	default:
		flow.AddWeighted(table, events.Rows, &b.failures)
	}
	d.advance()
	if d.Refusal != nil {
		return d.Refusal
	}
	return d.checkSpace()
}

// A one-off SELECT waits for a table's first backlog, or it would answer from an arbitrary part. Unlike a lookup it does
// not wait again after a restart, so the rows that a table holds can be read while its source is down.

// errUnread makes a script wait for the table that it is blocked by, and start again.
var errUnread = errors.New("a table's first backlog has not been read")

// isUnread reports whether the script sees a table as it was before its first backlog had been read.
func (d *Draft) isUnread(table *catalog.Relation) bool {
	if !table.CatchesUp() {
		return false
	}
	if !d.IsPublished(table) {
		return !d.isLoaded(table)
	}
	if !table.IsBehind() && table.Runtime.LoadedAt.Load() <= d.pinned {
		return false
	}
	cursors := d.cursors
	return cursors.Get(commit.IDKey(table.ID)) == nil || cursors.Get(commit.CursorKey(table.ID, commit.UnreadSuffix)) != nil
}

// CheckRead returns errUnread if a one-off query must wait for a source that is running. It reports whether the query
// needs one that starts only once the script is published.
func (d *Draft) CheckRead(query *catalog.Relation) (needsStart bool, err error) {
	for _, table := range d.Relations {
		if !d.isUnread(table) || !query.DependsOn(table.Name) {
			continue
		}
		if published := d.Base.ByID[table.ID]; published != nil && published.Link == table.Link {
			d.blockedBy = table
			return false, errUnread
		}
		needsStart = true
	}
	return needsStart, nil
}
