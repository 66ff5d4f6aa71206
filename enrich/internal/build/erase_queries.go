package build

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/internal/problem"
)

// RebuildErased has define make anew each query that may hold something of what the last Erase has removed.
// If the script does nothing else, before or after, a query that holds only current rows is simply sent their deletion.
// It names those whose old rows now follow from another definition than the one that gave them.
func (d *Draft) RebuildErased(found Erased, isLast bool, define func(next, previous *catalog.Relation) error) (restated []string, err error) {
	e := d.erasure.erasers[len(d.erasure.erasers)-1]
	sendsDeletes := e.deletes && e.isFirstChange && isLast
	touched, err := d.touchedBy(e, found.Rows > 0 && !sendsDeletes, found.Rows+found.Versions > 0 || found.Unknown)
	if err != nil {
		return nil, err
	}
	var rebuild func(name string) error
	rebuild = func(name string) error {
		if !touched[name] {
			return nil
		}
		delete(touched, name)
		previous := d.Relations[name]
		for _, input := range previous.Inputs {
			if err := rebuild(input.Name); err != nil {
				return err
			}
		}
		if previous.Amended && (previous.Kind == catalog.View || holdsSentRows(previous)) {
			restated = append(restated, name)
		}
		return d.rebuildErased(previous, define)
	}
	for _, name := range d.Names() {
		if err := rebuild(name); err != nil {
			return nil, err
		}
	}
	return restated, nil
}

func (d *Draft) rebuildErased(previous *catalog.Relation, define func(next, previous *catalog.Relation) error) error {
	d.rebuild, d.erasure.rebuilding = previous.Name, true
	defer func() { d.rebuild, d.erasure.rebuilding = "", false }()
	next := *previous
	if err := define(&next, previous); err != nil {
		return err
	}
	// An append-only sink is sent nothing old, but its state would still lose what expired events have put there.
	if b := d.buildOf(&next); b != nil && b.continues && next.Program.Stateless == 0 {
		return d.CheckRetained(&next)
	}
	return nil
}

// touchedBy names the queries to rebuild: all that read the table, or else those that depend on its past, if that changes.
func (d *Draft) touchedBy(e *eraser, all, past bool) (map[string]bool, error) {
	table, touched := e.table.Name, map[string]bool{}
	reaches := func(r *catalog.Relation) bool { return r.Name == table || r.DependsOn(table) }
	for _, name := range d.Names() {
		q := d.Relations[name]
		isFormer := slices.Contains(q.FormerSources, table) && q.Query != nil && (q.Kind == catalog.View || holdsSentRows(q))
		switch {
		case slices.Contains(e.outlived, name):
			touched[name] = true
		case !past || (!isFormer && !q.DependsOn(table)):
		case q.IsStopped():
			return nil, q.CheckRunning()
		case isFormer && !d.ForceRebuild:
			return nil, problem.New(problem.BadSQL, "%s keeps rows that an earlier definition made from %s, and which of them to erase cannot be told; "+
				"to rebuild it without any of them, %s", name, table, d.ConsentAdvice())
		default:
			touched[name] = all || isFormer || q.Expires() || q.DependsOn(catalog.FailuresName) || slices.ContainsFunc(q.Inputs, func(input *catalog.Relation) bool {
				return reaches(input) && remembers(q, input)
			})
		}
	}
	// A rebuilt query must not be built from a view that is sent the deletion only afterwards.
	for grew := true; grew; {
		grew = false
		for name, q := range d.Relations {
			for _, input := range q.Inputs {
				if touched[name] != touched[input.Name] && (touched[input.Name] || (e.deletes && input.DependsOn(table))) {
					touched[name], touched[input.Name], grew = true, true, true
				}
			}
		}
	}
	return touched, nil
}

// hasUnknownPast reports whether a retained event may have seen a version of a table, or an answer, that is no longer kept.
func (d *Draft) hasUnknownPast(table *catalog.Relation) bool {
	if len(d.lineageOf(table).Gaps) > 0 {
		return true
	}
	known := d.past.KnownFrom(table)
	if !table.HasHistory() || known == 0 {
		return false
	}
	for _, q := range d.Relations {
		if q.Query == nil {
			continue
		}
		isOlder := func(input uint64) bool {
			oldest, _ := d.oldestArrival(q.InputByID(input), false)
			return oldest < known
		}
		for _, join := range q.Query.Consulted() {
			if join.Table == table.ID && slices.ContainsFunc(join.Inputs, isOlder) {
				return true
			}
		}
	}
	return false
}

// readsDeleted reports whether a query reads a table from which an ERASE removes current rows.
func (d *Draft) readsDeleted(q *catalog.Relation) bool {
	return slices.ContainsFunc(d.erasure.erasers, func(e *eraser) bool { return e.deletes && q.DependsOn(e.table.Name) })
}

// remembers reports whether a query may hold something of the rows that an input no longer has.
func remembers(q, input *catalog.Relation) bool {
	isToInput := func(join plan.Lookup) bool { return join.Table == input.ID }
	return q.IsLogged() || q.Query.NeedsChanges(input.ID) || slices.ContainsFunc(append(q.Query.Consulted(), q.Query.Lookups()...), isToInput)
}

// holdsSentRows reports whether a sink's channel is the only record of the rows that it can be told to delete.
func holdsSentRows(sink *catalog.Relation) bool {
	return sink.Query != nil && sink.KeepsRowsInLog() && (sink.IsRewritten() || sink.Link.Traits.SinkMode != changelog.Append)
}

// noteEarlierRows records what an ERASE must know of the rows that a query's earlier definitions have left in its channel.
func noteEarlierRows(r, previous *catalog.Relation, b *build) {
	r.FormerSources, r.Amended = nil, false
	if previous == nil || r.Kind.IsTable() || r.Kind == catalog.Index {
		return
	}
	keepsRows := previous.IsLogged() && r.IsLogged() && (b == nil || !b.replaces)
	r.Amended = keepsRows && (previous.Amended || (previous.Statement != nil && r.Statement != nil && b != nil && previous.Statement.SQL != r.Statement.SQL))
	if !keepsRows && (r.Kind != catalog.Sink || holdsSentRows(r)) {
		return
	}
	r.FormerSources = slices.DeleteFunc(appendTables(slices.Clone(previous.FormerSources), previous), r.DependsOn)
}

// Unreached names the queries in which an ERASE from a table cannot reach everything.
type Unreached struct {
	// Appended lists the sinks that take no deletes.
	Appended []string
	// Outlived lists the other sinks that may have rows which Joinery has let go of.
	Outlived []string
	// Absorbed lists the queries that may hold something of rows which the log no longer has.
	Absorbed []string
}

// UnreachedFrom finds what an ERASE from a table leaves. It must be called before any query is rebuilt.
func (d *Draft) UnreachedFrom(table *catalog.Relation) (u Unreached) {
	oldest := d.db.Journal.Extent(table.ID)
	for _, name := range d.Names() {
		q := d.Relations[name]
		if q.Kind == catalog.Index || !q.MayHoldRowsOf(table.Name) {
			continue
		}
		all := append(q.Upstream(), q)
		hasExpired := slices.ContainsFunc(q.Upstream(), func(r *catalog.Relation) bool { return d.expiredStream(r) != nil })
		switch {
		case q.Kind != catalog.Sink || q.IsRewritten():
		case q.Link.Traits.SinkMode == changelog.Append || (q.IsLogged() && !q.Stored.Keyed()):
			u.Appended = append(u.Appended, name)
		case !q.DependsOn(table.Name) || (q.IsLogged() && hasExpired) || slices.ContainsFunc(all, (*catalog.Relation).HasForgotten):
			u.Outlived = append(u.Outlived, name)
		}
		own := d.db.Journal.Extent(q.ID)
		hasOlderRows := q.IsLogged() && own.Bytes > 0 && (oldest.Bytes == 0 || own.Oldest < oldest.Oldest)
		if q.Program != nil && d.past.KnownFrom(table) > 0 && (hasOlderRows || (q.Program.Stateless == 0 && hasExpired)) {
			u.Absorbed = append(u.Absorbed, name)
		}
	}
	return u
}
