package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

// PutRemote adds a table whose rows stay in another system. If it replaces one with other columns, it takes over the
// answers that this has given.
func (d *Draft) PutRemote(table *catalog.Relation) error {
	table.Complete(nil)
	old := d.predecessor(table)
	if d.Dry || d.IsPublished(table) || old == nil || !d.canInherit(table, old) {
		return d.add(table, nil)
	}
	b := &build{rows: d.db.NewSet(d.began)}
	if err := d.add(table, b); err != nil {
		return err
	}
	rows, keys := newConverter(old.Stored, table.Stored), map[string]*indexConverter{}
	for given := range d.past.Answers(old, 0, d.pinned) {
		if _, known := keys[given.Columns]; !known {
			keys[given.Columns] = newIndexConverter(old.Stored, table.Stored, given.Columns)
		}
		index, answer := keys[given.Columns], given.Answer
		answer.Columns, answer.Key = index.name, index.encoded(answer.Key)
		for i, found := range answer.Rows {
			answer.Rows[i] = rows.encoded(found)
		}
		b.rows.From(given.Seq)
		answer.AddTo(b.rows)
	}
	return d.past.Err
}

// losesLookupKey reports whether a remote table lacks a column by which a published query asks its predecessor, as when
// that is renamed. The query's answers could then not be found.
func (d *Draft) losesLookupKey(table, old *catalog.Relation) bool {
	names := row.Names(table.Stored.Columns)
	isGone := func(column int) bool { return row.Match(names, old.Stored.Columns[column].Name) < 0 }
	return slices.ContainsFunc(d.Base.Ordered, func(q *catalog.Relation) bool {
		return q.Query != nil && slices.ContainsFunc(q.Query.Lookups(), func(join plan.Lookup) bool {
			return join.Table == old.ID && slices.ContainsFunc(join.Key, isGone)
		})
	})
}

// keySources names the tables from whose rows the keys of a remote table's answers may come.
func (d *Draft) keySources(remote *catalog.Relation) []string {
	names := d.lineageOf(remote).KeySources
	for _, q := range slices.Concat(d.Base.Ordered, d.added) {
		if looksUp(q, remote) {
			names = appendTables(names, q)
		}
	}
	return names
}

// noteLookups brings a remote table's lineage up to the transaction that publishes the draft.
func (d *Draft) noteLookups(l *commit.Lineage, remote *catalog.Relation, seq uint64) {
	l.KeySources = slices.DeleteFunc(d.keySources(remote), func(name string) bool { return d.Relations[name] == nil })
	for _, q := range d.Base.Ordered {
		if looksUp(q, remote) && slices.ContainsFunc(append(q.Upstream(), q), d.isEdited) {
			l.Edited = seq
		}
	}
	l.Gaps = slices.DeleteFunc(l.Gaps, func(g commit.Gap) bool { return g.Through < d.past.KnownFrom(remote) })
	oldest, hasRemoved := d.erasure.asked.oldestRemoved[remote.ID]
	if hasRemoved && oldest <= l.Edited && !slices.ContainsFunc(l.Gaps, func(g commit.Gap) bool { return g.Through == l.Edited }) {
		l.Gaps = append(l.Gaps, commit.Gap{Through: l.Edited, Seen: d.pinned, Erased: seq})
	}
}

// isEdited reports whether a published query is dropped or stopped, or may give other rows for the same events from now on.
func (d *Draft) isEdited(q *catalog.Relation) bool {
	if q.Statement == nil {
		return false
	}
	next := d.Relations[q.Name]
	if next == nil || next.Statement == nil || next.IsStopped() {
		return true
	}
	a, b := q.Statement, next.Statement
	return a.SQL != b.SQL || !slices.Equal(a.Names, b.Names) || a.Scope != b.Scope || a.Zone != b.Zone || a.CurrentAsOf != b.CurrentAsOf
}

// appendTables adds the names of the tables that a query reads, directly or not, to a list that has each once.
func appendTables(names []string, q *catalog.Relation) []string {
	for _, r := range q.Upstream() {
		if r.Kind.IsTable() && !slices.Contains(names, r.Name) {
			names = append(names, r.Name)
		}
	}
	return names
}

// An indexConverter converts the keys of one of a remote table's indexes, which has a new name.
type indexConverter struct {
	*converter
	name string
}

// newIndexConverter gives an index that has lost a column no key at all. No query can then ask for its answers,
// but an ERASE still finds their rows, which a view may hold.
func newIndexConverter(from, to *row.Schema, name string) *indexConverter {
	var before, after row.Schema
	var places []int
	for _, column := range operator.IndexColumns(name) {
		place := row.Match(row.Names(to.Columns), from.Columns[column].Name)
		if place < 0 {
			return newIndexConverter(from, to, operator.IndexName(nil))
		}
		before.Columns, after.Columns = append(before.Columns, from.Columns[column]), append(after.Columns, to.Columns[place])
		places = append(places, place)
	}
	return &indexConverter{newConverter(&before, &after), operator.IndexName(places)}
}
