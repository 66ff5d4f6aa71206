package plan

import "slices"

// A Lookup is one of a query's lookup joins.
type Lookup struct {
	// Table is the relation that is looked up, and Inputs lists those that the rows which look it up come from.
	Table  uint64
	Inputs []uint64
	// Key lists the stored columns by which a remote table is asked.
	Key []int
	// Temporal marks a join by event time, which only Consulted lists.
	Temporal bool
}

// Lookups lists the query's lookup joins.
func (q *Query) Lookups() (lookups []Lookup) {
	for _, l := range all[*lookup](q.root) {
		lookups = append(lookups, Lookup{Table: l.table.ID, Inputs: scanned(l.input), Key: l.keyColumns()})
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

// What a query needs of an engine that runs it, beyond its operators.

// NeedsTimeAttribute reports whether the query has windows or keeps a row by its event time, even if it waits for no watermark.
func (q *Query) NeedsTimeAttribute() bool {
	return anyNode(q.root, func(n node) bool { return n.traits().needsEventTime })
}

// Filters reports whether the query has a condition that leaves rows out.
func (q *Query) Filters() bool { return len(all[*filter](q.root)) > 0 }

// IsUniqueIn reports whether no two of the query's rows are alike in some columns.
func (q *Query) IsUniqueIn(columns []int) bool { return covers(columns, q.root.keys()) }

// KeepsEveryGroup reports whether the query ends in a GROUP BY from which no row ever goes.
// passesOn says instead that it has a row for each of those of the one table or view that it reads.
func (q *Query) KeepsEveryGroup() (keeps, passesOn bool) {
	groups, ok := below(q.root, projects).(*aggregate)
	return ok && appendOnly(groups.input), scanBelow(q.root, projects) != nil
}

// OrderDependence names a part of the query whose result depends on the order in which rows arrive, if there is one.
// straight says that every such part takes the rows of one stream as they come.
func (q *Query) OrderDependence() (construct string, straight bool) {
	straight = true
	for _, n := range all[node](q.root) {
		if name := n.traits().byArrival; name != "" && straight {
			s := scanBelow(n.inputs()[0], projects, filters, extends, regroups)
			construct, straight = name, s != nil && s.source.Streamed
		}
	}
	return construct, straight
}
