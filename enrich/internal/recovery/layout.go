package recovery

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
)

// fitLayout checks that a stored query's state is what its plan needs. It adds the maps that state
// from an earlier release lacks, where they may start empty.
func (l *loader) fitLayout(r *catalog.Relation) error {
	def, needed := r.Statement, r.Query.Layout()
	if slices.Equal(needed, def.Layout) {
		return nil
	}
	if !slices.Equal(slices.DeleteFunc(slices.Clone(needed), plan.MayStartEmpty), def.Layout) {
		return fmt.Errorf("its state is stored as %q, but its query needs %q", def.Layout, needed)
	}
	l.reserveAll()
	for i, layout := range needed {
		if plan.MayStartEmpty(layout) {
			def.State = slices.Insert(def.State, i, l.db.NewID())
		}
	}
	def.Layout, r.Migrated = needed, true
	return nil
}

// reserveAll keeps a new map from getting a number that a definition yet to be loaded has.
func (l *loader) reserveAll() {
	for _, def := range l.stored {
		l.tx.Reserve(max(def.ID, def.RowsMap))
		if def.Statement != nil && len(def.Statement.State) > 0 {
			l.tx.Reserve(slices.Max(def.Statement.State))
		}
	}
}
