package build

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// keepStopped puts a stopped query, planned against the next catalog, in the place of previous. It keeps the state of that.
func (d *Draft) keepStopped(r, previous *catalog.Relation) error {
	if r.Kind == catalog.View && (!catalog.SameSchema(r.Stored, previous.Stored) || r.IsLogged() != previous.IsLogged()) {
		return previous.CheckRunning() // the rows in its channel would be misread
	}
	r.Statement.Layout, r.Program = previous.Statement.Layout, r.Query.Inert(previous.Maps())
	return d.Put(r, previous)
}

// checkLossless refuses a rebuild that could give other rows than the old state would have, unless that is asked for.
func (d *Draft) checkLossless(r, previous *catalog.Relation) error {
	forgot := slices.IndexFunc(r.Inputs, (*catalog.Relation).HasForgotten)
	var loss string
	switch {
	case d.ForceRebuild || (!d.Unattended && !previous.IsStopped()):
		return nil
	case forgot >= 0:
		loss = fmt.Sprintf("needs rows that %s has lost to its state TTL", r.Inputs[forgot].Name)
	case d.Unattended && !r.Query.Repeatable():
		return problem.New(problem.BadSQL, "its rows depend on when they were worked out, as those of a lookup do")
	case d.Unattended:
		return d.CheckRetained(r)
	case r.Kind == catalog.Sink && !previous.IsLogged():
		loss = "cannot delete the rows that it sent before it was stopped"
	case previous.Unplanned:
		loss = "cannot keep the rows that it had before it was stopped"
	default:
		return nil
	}
	return problem.New(problem.BadSQL, "rebuilding %s %s; to rebuild it anyway, put SET '%s' = 'true'; before this statement", r.Name, loss, catalog.ForceRebuildKey)
}
