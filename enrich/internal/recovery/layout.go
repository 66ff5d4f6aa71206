package recovery

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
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
	if layout := r.Query.Layout(); !slices.Equal(layout, def.Layout) {
		state := make([]uint64, len(sources))
		for i, source := range sources {
			state[i] = l.migrate(source, def.State)
		}
		// The definition is stored in the same transaction as its new maps, so that a crash leaves both or neither.
		def.State, def.Layout = state, layout
		saveDefinition(l.tx, &catalog.Relation{Definition: l.stored[r.Name]})
	}
	r.Program = r.Query.Build(catalog.Each(def.State, l.tx.Map))
}

// migrate returns the number of the map that a source describes, which it fills if that is new.
func (l *loader) migrate(source plan.StateSource, stored []uint64) uint64 {
	if source.From < 0 {
		return l.db.NewID()
	}
	if source.Convert == nil {
		return stored[source.From]
	}
	old, converted := l.tx.View(stored[source.From]), l.tx.Map(l.db.NewID())
	defer old.Close()
	old.Scan(nil, func(key, value []byte) bool {
		source.Convert(key, value, converted.Put)
		return true
	})
	return converted.ID()
}

// reserve keeps a new map from getting a number that a stored definition has.
func (l *loader) reserve(def *catalog.Definition) {
	l.tx.Reserve(max(def.ID, def.RowsMap))
	if def.Statement != nil && len(def.Statement.State) > 0 {
		l.tx.Reserve(slices.Max(def.Statement.State))
	}
}
