package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// A stream or a pushed table keeps its channel when its values change their form; see catalog.FormerTypes.
// A pushed table's map is converted aside, and follows the log until it is published.

// Widen returns the schema in which a table keeps its rows under wanted columns, or else why it cannot.
func (d *Draft) Widen(table *catalog.Relation, wanted row.Schema) (row.Schema, string) {
	schema, misfit := catalog.Widen(table.Schema, wanted)
	switch {
	case misfit != "" || catalog.Wideners(row.Types(table.Schema.Columns), schema.Columns) == nil:
		return schema, misfit
	case !d.IsPublished(table) || d.DefersRowsFor(func(target *catalog.Relation) bool { return target.ID == table.ID }):
		return schema, "it changes how a column is stored, below a statement that writes to the table; move it above that"
	}
	return schema, table.WhyNotConverted(schema)
}

// PutWidened is Put for a table that has the identity and the rows of previous, in the schema that Widen gave.
func (d *Draft) PutWidened(table, previous *catalog.Relation) error {
	types := row.Types(catalog.Declaration(previous.Schema).Columns)
	wideners := catalog.Wideners(types, table.Schema.Columns)
	former := slices.DeleteFunc(slices.Clone(previous.Former), func(f catalog.FormerTypes) bool {
		return f.Until > 0 && f.Until <= d.db.Journal.Floor(table.ID) && d.db.Journal.Extent(commit.HistoryChannel(table.ID)).Bytes == 0
	})
	if wideners != nil && !previous.IsBeingWidened() {
		former = append(former, catalog.FormerTypes{Types: types})
	}
	table.SetFormer(former)
	if wideners == nil || table.Rows == nil {
		return d.Put(table, previous)
	}
	table.Rows = d.group.NewMap().Share()
	table.RowsMap = table.Rows.ID()
	if d.Dry {
		return d.Put(table, previous)
	}
	rd, widened := d.reading(previous), make([]row.Value, len(table.Stored.Columns))
	defer rd.Close()
	err := rd.Read(previous, commit.EachRow(func(values []row.Value, weight int64) {
		for c, widen := range wideners {
			widened[c] = widen.Apply(values[c])
		}
		storeRow(table, widened, weight)
	}))
	if err != nil {
		return err
	}
	return d.Put(table, previous)
}

func storeRow(table *catalog.Relation, values []row.Value, weight int64) {
	switch key, encoded := catalog.EncodeRow(table.Stored, nil, nil, values); {
	case !table.Stored.Keyed():
		operator.AddCount(table.Rows, key, weight)
	case weight > 0:
		table.Rows.Put(key, encoded)
	case slices.Equal(table.Rows.Get(key), encoded):
		table.Rows.Delete(key)
	}
}

// followWidened takes the converted maps through what was committed since they last looked.
func (d *Draft) followWidened(to uint64) {
	for _, table := range d.Relations {
		if table.Rows == nil || !table.IsBeingWidened() {
			continue
		}
		for step := range d.past.Changes(table, d.seq, to) {
			commit.EachRow(func(values []row.Value, weight int64) { storeRow(table, values, weight) })(step.Rows)
		}
	}
}

// endFormerTypes notes that the rows of the open transaction are the first in their new types.
func endFormerTypes(tx *commit.Tx, next *catalog.Catalog) {
	for _, table := range next.Ordered {
		if table.IsBeingWidened() {
			widenNewest(tx, table)
			tx.Numbered(func(tx *commit.WriteTx) { table.Former[len(table.Former)-1].Until = tx.Open() - 1 })
		}
	}
}

// widenNewest converts the rows that are stored for having taken a table's watermarks furthest.
func widenNewest(tx *commit.Tx, table *catalog.Relation) {
	const timeSize = 8
	newest := &row.Batch{Width: len(table.Stored.Columns)}
	newest.Add(1)
	for _, key := range commit.NewestKeys(table.ID, tx.Cursor) {
		if stored := tx.Cursor(key); stored != nil {
			row.DecodeRow(newest.Values, stored[timeSize:])
			table.Widen(tx.Seq()+1, newest)
			tx.Put(catalog.CursorsMap, key, row.AppendRow(slices.Clone(stored[:timeSize]), newest.Values))
		}
	}
}
