package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// A table that a script has to load again, because its columns have changed, gets a new channel. It takes over the past
// of the table that it replaces, so that the queries which are rebuilt on it keep their answers.

// lineageOf gives that of a published table, or the one that a new table will have.
func (d *Draft) lineageOf(table *catalog.Relation) commit.Lineage {
	if d.IsPublished(table) {
		return commit.DecodeLineage(d.cursors.Get(commit.LineageKey(table.ID)))
	}
	old := d.predecessor(table)
	if old != nil && d.canInherit(table, old) {
		inherited := d.lineageOf(old)
		inherited.Since = d.past.KnownFrom(old)
		return inherited
	}
	b := d.buildOf(table)
	l := commit.Lineage{Created: d.past.Now(), CreatedAt: d.began, Loading: table.Rows != nil && table.CatchesUp() && (b == nil || b.position == nil)}
	if old != nil && d.Base.LooksUp(old) {
		l.Since = d.past.Now()
	}
	return l
}

// predecessor returns the published table that a new one replaces, if anything could ask for its past.
func (d *Draft) predecessor(table *catalog.Relation) *catalog.Relation {
	old := d.Base.ByName[table.Name]
	if old == nil || !old.HasHistory() || slices.Contains(d.Dropped, table.Name) || (!d.hadEvents && !d.Base.LooksUp(old)) {
		return nil
	}
	return old
}

// canInherit reports whether a table's old rows can stand in its successor. Under another key they might not be unique.
func (d *Draft) canInherit(table, old *catalog.Relation) bool {
	if table.Kind == catalog.Remote {
		return old.Kind == catalog.Remote && !d.losesLookupKey(table, old)
	}
	sameKey := slices.Equal(catalog.KeyNames(table.Stored), catalog.KeyNames(old.Stored))
	return table.Kind == catalog.Dimension && old.Kind == catalog.Dimension && (sameKey || !table.Stored.Keyed())
}

// inheritPast gives a dimension that has just been loaded the changes of its predecessor, and then those that lead to its own rows.
func (d *Draft) inheritPast(b *build) error {
	table, old := b.relation, d.predecessor(b.relation)
	if d.Dry || old == nil || !d.canInherit(table, old) {
		return nil
	}
	convert, had := newConverter(old.Stored, table.Stored), d.past.NewTally()
	defer had.Close()
	b.rows = d.db.NewSet(d.began)
	add := func(step history.Step, rows *row.Batch) {
		b.rows.At(step.Time)
		b.rows.From(step.Seq)
		b.rows.AddWeighted(rows)
	}
	oldest, _ := d.past.Oldest(old)
	for step := range d.past.ChangesAfter(old, oldest) {
		add(step, convert.rows(step.Rows))
	}
	for step := range d.past.CurrentRows(old, d.began) {
		had.Add(convert.rows(step.Rows), -1)
	}
	for step := range had.Remainder(table, d.began) {
		add(step, step.Rows)
	}
	return d.past.Err
}

// saveLineages stores those of a catalog's new and remote tables, and any versions that a table's first rows have overwritten.
func (d *Draft) saveLineages(tx *commit.Tx, next *catalog.Catalog) {
	for _, table := range next.Ordered {
		isNew := !d.IsPublished(table)
		if !table.Kind.IsTable() || (!isNew && table.Kind != catalog.Remote) {
			continue
		}
		l := d.lineageOf(table)
		if !isNew { // another script may have changed it since the snapshot
			l = commit.DecodeLineage(tx.Cursor(commit.LineageKey(table.ID)))
		}
		tx.Numbered(func(tx *commit.WriteTx) {
			if isNew && l.Created == d.past.Now() {
				l.Created = tx.Open()
			}
			if table.Kind == catalog.Remote {
				d.noteLookups(&l, table, tx.Open())
			}
			tx.SaveLineage(table.ID, l)
		})
		if b := d.buildOf(table); b != nil && b.versions != nil && int64(b.versions.Len()) > table.Runtime.RowCount.Load() {
			tx.LogHistory(table.ID, b.versions)
		}
	}
}

// unlogged implements history.Past.Unlogged.
func (d *Draft) unlogged(r *catalog.Relation) (changes, versions *change.Set, isNew bool) {
	if b := d.buildOf(r); b != nil && !d.IsPublished(r) {
		return b.rows, b.versions, true
	}
	return nil, nil, false
}
