package build

import (
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Rebuild has define make a query anew from the retained events, even if it is unchanged. With current rows, those
// events see tables as they are now, in this build and in every later edit. Otherwise they see them as they were.
func (d *Draft) Rebuild(name string, def *catalog.QueryDefinition, currentRows bool, define func() error) error {
	def.CurrentAsOf = 0
	if currentRows {
		def.CurrentAsOf = d.past.Now()
	}
	d.rebuild = name
	defer func() { d.rebuild = "" }()
	return define()
}

func (d *Draft) rebuilding(r *catalog.Relation) bool { return r.Name == d.rebuild }

// followsRebuild reports whether a REBUILD has changed the past of a query.
func (d *Draft) followsRebuild(r, previous *catalog.Relation) bool {
	isRebuilt := func(r *catalog.Relation) bool {
		b := d.buildOf(r)
		return b != nil && b.rebuilt
	}
	return d.rebuilding(r) || slices.ContainsFunc(r.Inputs, isRebuilt) || (previous != nil && (isRebuilt(previous) || d.isReconnected(previous)))
}

// checkHistory refuses a build that would look old rows up anew, unless the script asks for that.
func (d *Draft) checkHistory(r, previous *catalog.Relation) error {
	table := d.lacksHistory(r, previous != nil && previous.Query != nil)
	switch {
	case table == nil:
		return nil
	case d.AsksForCurrentRows(r.Name):
		r.Statement.CurrentAsOf = d.past.Now()
		return nil
	}
	return d.errNoHistory(r, table, "is not kept")
}

// checkLost refuses, in the same way, a replay that has needed an answer which an ERASE may have removed.
func (d *Draft) checkLost(r *catalog.Relation) error {
	if d.past.Lost == nil || (d.AsksForCurrentRows != nil && d.AsksForCurrentRows(r.Name)) {
		return nil
	}
	return d.errNoHistory(r, d.past.Lost, "may have gone with an ERASE, since no query was using it then")
}

func (d *Draft) errNoHistory(r, table *catalog.Relation, cause string) error {
	remedy := "follow this statement with ALTER %s %s REBUILD WITH CURRENT ROWS;"
	if d.rebuilding(r) {
		remedy = "run ALTER %s %s REBUILD WITH CURRENT ROWS"
	}
	return problem.New(problem.BadSQL, "%s needs %s as it was when older rows arrived, and that history %s; to join them to its rows as they are now, "+remedy,
		r.Name, table.Name, cause, r.StatementKind(), row.QuoteName(r.Name))
}

// lacksHistory returns a table that a query consults, and whose past is not known for every row that would meet it.
// A new query takes a row whose arrival is unknown as new. One that has given rows would change those.
func (d *Draft) lacksHistory(r *catalog.Relation, hasGivenRows bool) *catalog.Relation {
	for _, join := range r.Query.Consulted() {
		table := r.InputByID(join.Table)
		if !table.HasHistory() {
			continue
		}
		known, seenAsOf := d.past.KnownFrom(table), r.Statement.CurrentAsOf
		lastChange := max(known, table.Runtime.LastChange.Load())
		for _, id := range join.Inputs {
			oldest, hasUndated := d.oldestArrival(r.InputByID(id), hasGivenRows)
			if max(oldest, seenAsOf) < known || (hasGivenRows && hasUndated && lastChange > max(seenAsOf, d.past.FirstLoad(table))) {
				return table
			}
		}
	}
	return nil
}

// oldestArrival returns the transaction that brought the oldest of a relation's rows, or of its events alone.
// It also reports whether the relation has rows whose arrival can no longer be told.
func (d *Draft) oldestArrival(r *catalog.Relation, anyRow bool) (oldest uint64, hasUndated bool) {
	oldest = math.MaxUint64
	switch {
	case !anyRow && !r.Source.Endless:
		return oldest, false
	case r.Rows != nil:
		seq, isFirst := d.past.Oldest(r)
		return seq, !isFirst
	case r.IsLogged() && (d.IsPublished(r) || !d.Dry):
		for step := range d.past.ChangesAfter(r, 0) {
			if step.Rows.Len() > 0 {
				return step.Seq, false
			}
		}
		return oldest, false
	}
	for _, input := range r.Inputs {
		if r.Query.Scans(input.ID) {
			seq, undated := d.oldestArrival(input, anyRow)
			oldest, hasUndated = min(oldest, seq), hasUndated || undated || (!r.IsLogged() && d.expiredStream(input) != nil)
		}
	}
	return oldest, hasUndated || (r.Query != nil && !r.IsLogged() && d.lacksHistory(r, anyRow) != nil)
}
