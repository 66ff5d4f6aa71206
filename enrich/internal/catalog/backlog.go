package catalog

import (
	"slices"

	"github.com/joinery/joinery/connector"
)

// A table that a connector.Loader feeds is incomplete until its backlog has been read, and a lookup keeps its first
// answer for good. So whatever would send rows to a lookup in such a table waits until the table is loaded.

func (r *Relation) hasBacklog() bool { return r.Rows != nil && r.CatchesUp() }

// CatchesUp reports whether a table's source says when it has read its backlog.
func (r *Relation) CatchesUp() bool {
	if r.Link == nil {
		return false
	}
	_, ok := r.Link.Source.(connector.Loader)
	return ok || (r.IsUnopened() && r.Link.Traits.Kafka)
}

// IsUnopened reports whether a table's source is a stand-in for one that could not be opened.
func (r *Relation) IsUnopened() bool { return r.Link.Source != nil && r.Link.Failure.Load() != nil }

// IsBehind reports whether a table's source has a backlog that its present link has yet to read.
func (r *Relation) IsBehind() bool  { return r.CatchesUp() && r.Runtime.loadedBy.Load() != r.Link }
func (r *Relation) IsLoading() bool { return r.Rows != nil && r.IsBehind() }

// SetLoaded records that a table's backlog is all in the transactions up to seq.
func (r *Relation) SetLoaded(seq uint64) {
	if r.IsBehind() {
		r.Runtime.LoadedAt.Store(seq)
		r.Runtime.loadedBy.Store(r.Link)
	}
}

// EachBacklogLookup visits a query's lookups in tables with a backlog. Upstream holds the query itself, and every
// relation whose rows reach the lookup.
func (r *Relation) EachBacklogLookup(visit func(table *Relation, upstream []*Relation)) {
	if r.Query == nil || !slices.ContainsFunc(r.Inputs, (*Relation).hasBacklog) {
		return
	}
	for _, lookup := range r.Query.Lookups() {
		table := r.InputByID(lookup.Table)
		if !table.hasBacklog() {
			continue
		}
		upstream := []*Relation{r}
		add := func(reader *Relation, ids []uint64) {
			for _, id := range ids {
				if input := reader.InputByID(id); !slices.Contains(upstream, input) {
					upstream = append(upstream, input)
				}
			}
		}
		add(r, lookup.Inputs)
		for i := 1; i < len(upstream); i++ {
			if view := upstream[i]; view.Program != nil {
				add(view, view.Program.Reads)
			}
		}
		visit(table, upstream)
	}
}

// awaited gives, by a relation's ID, the tables with a backlog that its rows lead to a lookup in.
type awaited map[uint64][]*Relation

func findAwaited(queries []*Relation) awaited {
	a := awaited{}
	for _, query := range queries {
		query.EachBacklogLookup(func(table *Relation, upstream []*Relation) {
			for _, r := range upstream {
				if !slices.Contains(a[r.ID], table) {
					a[r.ID] = append(a[r.ID], table)
				}
			}
		})
	}
	return a
}

// LeadsTo reports whether one relation is another, or waits for it, directly or not.
func (a awaited) LeadsTo(from, to uint64) bool {
	reached := []uint64{from}
	for i := 0; i < len(reached); i++ {
		for _, table := range a[reached[i]] {
			if !slices.Contains(reached, table.ID) {
				reached = append(reached, table.ID)
			}
		}
	}
	return slices.Contains(reached, to)
}

// WithoutCycles lets tables that look themselves or each other up go on together, or none could ever be loaded.
// The script that defined such a lookup has loaded them once already.
func (a awaited) WithoutCycles() awaited {
	acyclic := awaited{}
	for id, tables := range a {
		acyclic[id] = slices.DeleteFunc(slices.Clone(tables), func(table *Relation) bool { return a.LeadsTo(table.ID, id) })
	}
	return acyclic
}

// Blocker returns a table that a relation's rows must still wait for, or nil.
func (c *Catalog) Blocker(r *Relation) *Relation {
	for _, table := range c.awaited[r.ID] {
		if table.IsLoading() {
			return table
		}
	}
	return nil
}
