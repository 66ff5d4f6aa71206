package plan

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
