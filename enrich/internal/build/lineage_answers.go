package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// PutRemote adds a table whose rows stay in another system. If it replaces one with other columns, it takes over the
// answers that this has given.
func (d *Draft) PutRemote(table *catalog.Relation) error {
	table.Complete(nil)
	old := d.predecessor(table)
	if d.Dry || d.IsPublished(table) || old == nil || !canInherit(table, old) {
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
		if index == nil {
			continue // no query can ask by those columns any more
		}
		answer.Columns, answer.Key = index.name, index.encoded(answer.Key)
		for i, found := range answer.Rows {
			answer.Rows[i] = rows.encoded(found)
		}
		b.rows.From(given.Seq)
		answer.AddTo(b.rows)
	}
	return d.past.Err
}

// An indexConverter converts the keys of one of a remote table's indexes, which has a new name.
type indexConverter struct {
	*converter
	name string
}

// newIndexConverter returns nil if a column of the index is gone.
func newIndexConverter(from, to *row.Schema, name string) *indexConverter {
	var before, after row.Schema
	var places []int
	for _, column := range operator.IndexColumns(name) {
		place := row.Match(row.Names(to.Columns), from.Columns[column].Name)
		if place < 0 {
			return nil
		}
		before.Columns, after.Columns = append(before.Columns, from.Columns[column]), append(after.Columns, to.Columns[place])
		places = append(places, place)
	}
	return &indexConverter{newConverter(&before, &after), operator.IndexName(places)}
}
