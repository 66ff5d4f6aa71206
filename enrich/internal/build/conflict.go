package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
)

// No script waits for another to finish. Of two that conflict, the first to publish wins and the other starts again,
// so the outcome is always that of running them one after the other.

// maxConflicts is how often a script starts again before it runs alone, so that it cannot starve.
const maxConflicts = 3

// conflict has the script start again, because another has changed what it goes by.
func (d *Draft) conflict() error {
	if !d.isStale {
		d.Overtaken++
	}
	d.isStale = true
	return ErrStartAgain
}

// conflictsWith reports whether the draft cannot be published after a catalog. An ERASE looks at every relation, and
// may have removed rows that any draft has read.
func (d *Draft) conflictsWith(later *catalog.Catalog) bool {
	if later == d.Base {
		return false
	}
	var filled []string
	for _, values := range d.deferred {
		filled = append(filled, values.target.Name)
	}
	return d.UsesAll || len(d.erasure.erasers) > 0 || d.db.LastErasure() > d.pinned || d.Conflicts(later, filled)
}

// checkInputs gives a step up if another script has changed an input, whose rows may then be gone.
func (d *Draft) checkInputs(q *catalog.Relation, current *catalog.Catalog) {
	isChanged := func(input *catalog.Relation) bool { return current.ByID[input.ID] != d.Base.ByID[input.ID] }
	if current != d.Base && slices.ContainsFunc(q.Inputs, isChanged) {
		commit.Abandon(d.conflict())
	}
}

// rebase goes on from the catalog that is published now. The draft has its turn, so that stays as it is.
func (d *Draft) rebase() error {
	current := d.db.Catalog()
	if current == d.Base {
		return nil
	}
	isValid := !d.conflictsWith(current)
	if isValid && d.IsCurrent != nil {
		d.db.Read(func(tx *commit.ReadTx) { isValid = d.IsCurrent(tx) })
	}
	if !isValid {
		return d.conflict()
	}
	d.Rebase(current)
	if d.HasMoreThan(catalog.MaxRelations) {
		return errTooManyRelations
	}
	return nil
}

var errTooManyRelations = problem.New(problem.TooLarge, "there may be at most %d tables, views and sinks", catalog.MaxRelations)
