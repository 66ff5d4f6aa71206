package plan

import "slices"

// A Lookup is one of a query's lookup joins.
type Lookup struct {
	// Table is the relation that is looked up, and Inputs lists those that the rows which look it up come from.
	Table  uint64
	Inputs []uint64
}

// Lookups lists the query's lookup joins.
func (q *Query) Lookups() (lookups []Lookup) {
	for _, l := range all[*lookup](q.root) {
		found := Lookup{Table: l.table.ID}
		for _, s := range all[*scan](l.input) {
			found.Inputs = append(found.Inputs, s.source.ID)
		}
		lookups = append(lookups, found)
	}
	return lookups
}

// HasValues reports whether the query has rows that are written out in it.
func (q *Query) HasValues() bool { return len(all[*values](q.root)) > 0 }

// Origins lists the relations whose rows are the query's own past. It leaves out a table that a stream's events were
// only joined to, since those keep the rows that they met.
func (q *Query) Origins() []uint64 { return originsOf(q.root) }

func originsOf(n node) (ids []uint64) {
	if s, ok := n.(*scan); ok {
		return []uint64{s.source.ID}
	}
	if l, ok := n.(*lookup); ok && !isEndless(n) {
		ids = append(ids, l.table.ID)
	}
	for _, input := range n.inputs() {
		if n.traits().flow == merges || isEndless(input) || !isEndless(n) {
			ids = append(ids, originsOf(input)...)
		}
	}
	return ids
}

func isEndless(n node) bool {
	return slices.ContainsFunc(all[*scan](n), func(s *scan) bool { return s.source.Endless })
}
