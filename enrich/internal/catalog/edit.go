package catalog

import (
	"maps"
	"slices"
)

// An Edit is the next catalog while a script works on it.
type Edit struct {
	// Base is the catalog that was published when the script began.
	Base      *Catalog
	Relations map[string]*Relation
	// Dropped names what the script has dropped, even if it has created that again.
	Dropped []string
}

// Edit starts the next version of a catalog.
func (c *Catalog) Edit() Edit { return Edit{Base: c, Relations: maps.Clone(c.ByName)} }

// Names lists the relations in order.
func (e *Edit) Names() []string { return slices.Sorted(maps.Keys(e.Relations)) }

// Match finds a relation by its name, in any letter case where that is unambiguous.
func (e *Edit) Match(name string) *Relation { return match(e.Relations, name) }

// IsPublished reports whether r's channel was in use before the script began.
func (e *Edit) IsPublished(r *Relation) bool { return e.Base.ByID[r.ID] != nil }

// IsStale reports whether the script has redefined something that a query reads.
func (e *Edit) IsStale(r *Relation) bool {
	return slices.ContainsFunc(r.Inputs, func(input *Relation) bool { return e.Relations[input.Name] != input || e.IsStale(input) })
}

// ReadersOf names the views and sinks that read a relation, directly or not.
func (e *Edit) ReadersOf(r *Relation) (names []string) {
	for name, other := range e.Relations {
		if other.DependsOn(r.Name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Awaited finds the backlogs that the next catalog's relations must wait for. It leaves out one query, which may be nil.
func (e *Edit) Awaited(except *Relation) awaited {
	return findAwaited(slices.DeleteFunc(slices.Collect(maps.Values(e.Relations)), func(r *Relation) bool { return r == except }))
}
