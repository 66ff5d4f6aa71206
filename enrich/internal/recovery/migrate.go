package recovery

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
)

// loadState gives a planned query its stored state, migrated if need be. A query whose state does not fit its plan
// keeps that state but does not run.
func (l *loader) loadState(r *catalog.Relation) {
	def := r.Statement
	sources, fits := r.Query.Fit(def.Layout)
	if !fits || r.IsStopped() {
		var kept []*store.Map
		for _, id := range def.State {
			kept = append(kept, l.tx.Map(id))
		}
		r.Program, r.Outdated = r.Query.Inert(kept), !r.IsStopped()
		return
	}
	layout := r.Query.Layout()
	migrates := !slices.Equal(layout, def.Layout)
	if migrates {
		state := make([]uint64, len(sources))
		for i, source := range sources {
			state[i] = l.migrate(source, def.State)
		}
		// The definition is stored in the same transaction as its new maps, so that a crash leaves both or neither.
		def.State, def.Layout = state, layout
		saveDefinition(l.tx, &catalog.Relation{Definition: l.stored[r.Name]})
	}
	r.Program = r.Query.Build(catalog.Each(def.State, l.tx.Map))
	if migrates {
		r.Program.FillRanges(l.tableRows)
	}
}

// tableRows visits the rows of a table that has been loaded.
func (l *loader) tableRows(id uint64, visit func(encoded []byte, copies int64)) {
	for _, table := range l.relations {
		if table.ID == id {
			rows := table.Rows.View()
			rows.Scan(nil, func(key, value []byte) bool {
				visit(catalog.StoredRow(table, key, value))
				return true
			})
			rows.Close()
		}
	}
}

// migrate returns the number of the map that a source describes, which it fills if that is new.
func (l *loader) migrate(source plan.StateSource, stored []uint64) uint64 {
	if source.From >= 0 && source.Convert == nil {
		return stored[source.From]
	}
	made := l.tx.Map(l.db.NewID())
	if source.From >= 0 {
		l.eachEntry(stored[source.From], func(key, value []byte) { source.Convert(key, value, made.Put) })
	}
	for from, merge := range source.Merged {
		l.eachEntry(stored[from], func(key, value []byte) { merge(made, key, value) })
	}
	return made.ID()
}

func (l *loader) eachEntry(id uint64, visit func(key, value []byte)) {
	view := l.tx.View(id)
	defer view.Close()
	view.Scan(nil, func(key, value []byte) bool {
		visit(key, value)
		return true
	})
}

// reserve keeps a new map from getting a number that a stored definition has.
func (l *loader) reserve(def *catalog.Definition) {
	l.tx.Reserve(max(def.ID, def.RowsMap))
	if def.Statement != nil && len(def.Statement.State) > 0 {
		l.tx.Reserve(slices.Max(def.Statement.State))
	}
}

// stopUnplanned marks a query as stopped, and gives it a plan that stands in for its own. The stand-in updates,
// so that nothing takes the records in its channel for its rows.
func (l *loader) stopUnplanned(r *catalog.Relation, cause error) error {
	standIn, err := sql.ParseQuery("SELECT TRUE AS stopped")
	if err == nil {
		r.Query, err = plan.View(standIn, nil, r.Sources(nil, nil), l.planner.Functions)
	}
	if err != nil {
		return err
	}
	r.Unplanned, r.Query.Updates = true, plan.UpdatedBy("an upgrade")
	if r.Kind == catalog.View {
		r.Stored = &r.Query.Schema
	}
	l.db.Logger.Warn("stopping a stored query that can no longer be planned", r.Kind.String(), r.Name, "error", cause)
	r.Statement.Stopped = problem.From(cause, "").Detail
	saveDefinition(l.tx, &catalog.Relation{Definition: l.stored[r.Name]})
	return nil
}

// bindStoredColumns lets a table start whose computed column compares under a collation that cannot be reproduced.
func (l *loader) bindStoredColumns(r *catalog.Relation) error {
	err := r.BindColumns(l.planner.Functions, nil)
	if err == nil || r.BindColumns(l.planner.Functions.Former(), nil) != nil {
		return err
	}
	l.db.Logger.Warn("a computed column still compares text exactly; define the table again", "table", r.Name, "error", err)
	return nil
}

// planStoredQuery moves a former query to the present functions at once if its state allows that, as most does.
func (l *loader) planStoredQuery(r *catalog.Relation, parsed *sql.Query, names []sql.Ident, def *catalog.QueryDefinition, sources plan.Catalog) error {
	if err := l.planner.PlanQuery(r, parsed, names, def, sources); err != nil || !def.Former {
		return err
	}
	revised, revisedDef := *r, *def
	revisedDef.Former = false
	plans := l.planner.PlanQuery(&revised, parsed, names, &revisedDef, sources) == nil
	// The state of a query that reads this one was made under the collations of these columns.
	if plans && revised.Query.CanContinue(r.Query) && catalog.SameSchema(r.Stored, revised.Stored) && catalog.SameCollations(*r.Stored, *revised.Stored) {
		r.Query, r.Stored, def.Former = revised.Query, revised.Stored, false
	}
	return nil
}
