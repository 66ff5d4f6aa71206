package catalog

import "slices"

// A Pipeline is the relations that one another's changes reach, directly or not. Two pipelines share no state that
// either one changes, so they commit independently.
type Pipeline struct {
	// Members is in the catalog's order.
	Members []*Relation
	// LooksUp lists the tables of other pipelines whose rows it looks up.
	LooksUp []uint64
}

// findPipelines divides the relations. A query over joinery_errors can be run by a transaction of any pipeline,
// which holds no other's tables still. So those that it looks up are members of its own.
func (c *Catalog) findPipelines() {
	parent := map[uint64]uint64{}
	root := func(id uint64) uint64 {
		for parent[id] != id {
			parent[id] = parent[parent[id]]
			id = parent[id]
		}
		return id
	}
	for _, r := range c.Ordered {
		parent[r.ID] = r.ID
		if r.Program != nil {
			for _, id := range r.Program.Reads {
				parent[root(r.ID)] = root(id)
			}
		}
	}
	for _, q := range c.AfterFailures {
		for _, input := range q.Inputs {
			parent[root(q.ID)] = root(input.ID)
		}
	}
	byRoot := map[uint64]*Pipeline{}
	for _, r := range c.Ordered {
		p := byRoot[root(r.ID)]
		if p == nil {
			p = &Pipeline{}
			byRoot[root(r.ID)], c.Pipelines = p, append(c.Pipelines, p)
		}
		p.Members = append(p.Members, r)
		for _, input := range r.Inputs {
			if input.Rows != nil && root(input.ID) != root(r.ID) && !slices.Contains(p.LooksUp, input.ID) {
				p.LooksUp = append(p.LooksUp, input.ID)
			}
		}
	}
}
