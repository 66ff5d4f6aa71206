package plan

import "slices"

// Which parts of its inputs' past a query needs, if it is to give the rows that it would have had all along.

// isHistoric reports whether a replay must see the table as it was. A table that is read once has a past only if a
// script has given it other rows, and only the events of a stream keep the rows that they met.
func (l *lookup) isHistoric() bool {
	return !l.live && len(scanned(l.input)) > 0 && (!l.table.Static || isEndless(l.input))
}

func scanned(n node) (ids []uint64) {
	for _, s := range all[*scan](n) {
		ids = append(ids, s.source.ID)
	}
	return ids
}

// Scans reports whether the query takes in a relation's rows, as opposed to only looking them up.
func (q *Query) Scans(relation uint64) bool { return slices.Contains(scanned(q.root), relation) }

// Consulted lists the joins whose result depends on what a table held at some moment: lookup joins and temporal joins.
func (q *Query) Consulted() (joins []Lookup) {
	for _, l := range all[*lookup](q.root) {
		if l.isHistoric() {
			joins = append(joins, Lookup{Table: l.table.ID, Inputs: scanned(l.input)})
		}
	}
	for _, t := range all[*temporalJoin](q.root) {
		for _, s := range all[*scan](t.join.sides[1]) {
			if !appendOnly(s) {
				joins = append(joins, Lookup{Table: s.source.ID, Inputs: scanned(t.join.sides[0]), Temporal: true})
			}
		}
	}
	return joins
}

// NeedsChanges reports whether the result depends on when, or in which order, a relation got the rows that it has now.
func (q *Query) NeedsChanges(relation uint64) bool {
	return anyNode(q.root, func(n node) bool {
		l, looksUp := n.(*lookup)
		t := n.traits()
		isSensitive := (looksUp && l.isHistoric()) || t.volatile || t.timing != untimed || t.needsOrder()
		return isSensitive && slices.Contains(scanned(n), relation)
	})
}
