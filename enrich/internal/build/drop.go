package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// Remove drops a relation and, if cascade is set, the views and INSERTs that read it.
func (d *Draft) Remove(r *catalog.Relation, cascade bool) error {
	readers := d.ReadersOf(r)
	if len(readers) > 0 && !cascade {
		return problem.New(problem.BadSQL, "%s is read by %s; drop that first, or add CASCADE", r.Name, catalog.Listed(readers))
	}
	for _, name := range append(readers, r.Name) {
		dropped := d.Relations[name]
		d.abandon(dropped)
		d.Dropped = append(d.Dropped, name)
		if name == r.Name || dropped.Kind != catalog.Sink {
			delete(d.Relations, name)
			continue
		}
		// A sink loses its INSERT, but still delivers what it was given.
		idle := *dropped
		idle.Statement, idle.Query, idle.Program, idle.Inputs = nil, nil, nil, nil
		d.Reopen(&idle)
		idle.Complete(nil)
		d.Relations[name] = &idle
	}
	return nil
}
