package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// putIndex is PutQuery for an index. It holds only rows that its input does, so to build it again loses nothing and
// needs no consent.
func (d *Draft) putIndex(r, previous *catalog.Relation) error {
	input := r.Inputs[0]
	switch {
	case previous != nil && d.indexStillHolds(r, previous):
		r.ID, r.Runtime, r.Statement.State = previous.ID, previous.Runtime, previous.Statement.State
		r.Program = r.Query.Build(catalog.Each(previous.Program.State, func(m *store.Map) *store.Map { return m }))
		return d.Put(r, previous)
	case previous != nil && (input.IsStopped() || d.Unattended && r.IsStopped()):
		r.Statement.Stopped = cmp.Or(r.Statement.Stopped, input.Name+" is stopped")
		return d.keepStopped(r, previous)
	case input.IsStopped():
		return input.CheckRunning()
	}
	r.ID, r.Runtime, r.Program = d.db.NewID(), catalog.NewRuntime(), r.Query.Build(d.group.NewMap)
	r.Statement.State, r.Statement.Stopped = nil, ""
	for _, m := range r.Program.State {
		r.Statement.State = append(r.Statement.State, m.ID())
	}
	r.Complete(previous)
	if err := d.add(r, &build{}); err != nil {
		return err
	}
	if d.Unattended || d.erasure.rebuilding {
		defer d.excuse()()
	}
	return d.backfill(r, func(*row.Batch) {}, nil)
}

// indexStillHolds reports whether an index would hold the same rows, in the same form, as the one that it replaces.
func (d *Draft) indexStillHolds(r, previous *catalog.Relation) bool {
	if previous.IsStopped() || d.rebuilding(r) {
		return false
	}
	input, before := r.Inputs[0], previous.Inputs[0]
	isOutdated := input.ID != before.ID || d.isReplacement(input) && (d.IsPublished(previous) || input != before)
	return !isOutdated && catalog.SameSchema(input.Stored, before.Stored) && catalog.SameCollations(*input.Stored, *before.Stored) &&
		r.Query.SameAs(previous.Query) && slices.Equal(r.Statement.Layout, previous.Statement.Layout)
}

// effectOnIndex is for one that both catalogs have.
func (d *Draft) effectOnIndex(after *catalog.Relation) string {
	if d.buildOf(after) == nil {
		return ""
	}
	return "is built again"
}

// indexesOfExpired names the indexes whose blocks and files may still have rows made from a table, although those have
// expired and left the log. An ERASE cannot tell whether such rows match, and so builds these indexes again.
func (d *Draft) indexesOfExpired(table *catalog.Relation) (names []string) {
	for name, r := range d.Relations {
		if r.Kind == catalog.Index && r.MayHoldRowsOf(table.Name) && d.expiredStream(r.Inputs[0]) != nil {
			names = append(names, name)
		}
	}
	return names
}
