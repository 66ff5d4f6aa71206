package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/row"
)

// findLaterErased looks at all that the tables which lose rows have been written while the script ran.
func (d *Draft) findLaterErased(last uint64) (err error) {
	for _, e := range d.erasure.erasers {
		for _, channel := range pastChannels(e.table) {
			if err == nil && e.deletes {
				err = d.patchChannel(channel, d.pinned, last, func(at journal.Place, payload []byte) journal.Patch {
					return e.patchPast(at, payload, true, func(changelog.Op) {})
				})
			}
		}
		err = cmp.Or(err, e.check())
	}
	return err
}

// writeErasure removes the erased rows from the state, and leaves the files to commit.DB.Purge.
func (d *Draft) writeErasure(tx *commit.Tx, next *catalog.Catalog) {
	if len(d.erasure.erasers) == 0 {
		return
	}
	record := commit.Erasure{Patches: d.erasure.patches, Changelogs: []uint64{catalog.FailuresMap}}
	sources := []string{catalog.FailuresName}
	for _, key := range d.erasure.dedupKeys {
		tx.Put(catalog.DedupKeysMap, key, nil)
	}
	for _, e := range d.erasure.erasers {
		sources, record.Tables = append(sources, e.table.Name), append(record.Tables, e.table.ID)
		record.Lookups = record.Lookups || e.table.Kind != catalog.Stream
		for _, key := range d.erasedNewest(e, tx.Cursor) {
			stored := slices.Clone(tx.Cursor(key))
			tx.Put(catalog.CursorsMap, key, append(stored[:8], e.timeOnly(stored[8:])...))
		}
		if table := next.ByID[e.table.ID]; table != nil && e.deletes {
			d.deleteErased(tx, next, e, table)
		}
	}
	d.flow.Clear()
	tx.Next()
	for _, r := range next.Ordered {
		// A rebuild has cleared what the next catalog knows of earlier definitions.
		published := d.Base.ByName[r.Name]
		isReached := slices.ContainsFunc(sources, r.MayHoldRowsOf) || (published != nil && slices.ContainsFunc(sources, published.MayHoldRowsOf))
		addChannels(&record, r, isReached)
		// The condition cannot be tried on a record that a table could not read, or on a change that a sink has skipped.
		b := d.buildOf(r)
		if slices.Contains(record.Tables, r.ID) || (isReached && r.Kind == catalog.Sink && (b == nil || b.continues)) {
			d.flow.RetractFailures(tx, r.Name)
		}
	}
	d.flow.Finish(tx, next.ByID[catalog.FailuresMap])
	tx.Numbered(func(tx *commit.WriteTx) { tx.AddErasure(record) })
}

// addChannels notes the channels of a relation that may hold erased rows, and that no patch covers.
func addChannels(record *commit.Erasure, r *catalog.Relation, isReached bool) {
	for _, earlier := range r.Earlier { // what they read is not known
		record.Sinks = append(record.Sinks, earlier.ID)
	}
	if r.Kind == catalog.Sink && (isReached || r.Query != nil) { // the rows that were noted while it had no INSERT
		record.Changelogs = append(record.Changelogs, commit.HistoryChannel(r.ID))
	}
	switch {
	case !isReached:
	case r.Kind == catalog.View && !r.IsLogged():
		record.Changelogs = append(record.Changelogs, r.ID)
	case r.Kind == catalog.Sink && !holdsSentRows(r):
		record.Sinks = append(record.Sinks, r.ID)
	case r.Kind == catalog.Sink && !r.IsRewritten():
		record.Folds = append(record.Folds, r.ID)
	}
}

// deleteErased deletes a table's erased rows, and sends that to the queries that are not rebuilt. The table's own
// channel gets nothing, since it no longer has those rows.
func (d *Draft) deleteErased(tx *commit.Tx, next *catalog.Catalog, e *eraser, table *catalog.Relation) {
	flow, keys := d.flow, e.current.View()
	defer keys.Close()
	queries := slices.DeleteFunc(slices.Clone(next.Routes[table.ID].Queries), func(q *catalog.Relation) bool { return d.buildOf(q) != nil })
	rows := row.Batch{Width: len(table.Stored.Columns)}
	send := func() {
		flow.Clear()
		tx.Next()
		flow.OutputOf(table)
		flow.ChangesOf(table.ID).Batch = &rows
		flow.Propagate(queries)
		flow.ChangesOf(table.ID).Batch = nil // the queries that also read joinery_errors are rebuilt
		flow.SaveTableStatus(tx, table)
		flow.FinishWith(tx, nil)
		rows.Truncate(0)
	}
	keys.Scan(nil, func(key, _ []byte) bool {
		key = slices.Clone(key)
		if stored := table.Rows.Get(key); stored != nil {
			if encoded, copies := catalog.StoredRow(table, key, stored); e.matches(encoded) {
				row.DecodeRow(rows.Add(-copies), encoded)
				table.Rows.Delete(key)
				table.Runtime.RowCount.Add(-copies)
			}
		}
		if rows.Len() == operator.BatchRows {
			send()
		}
		return true
	})
	send()
}
