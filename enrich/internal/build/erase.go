package build

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An ERASE finds the rows that go, and from then on the draft sees the log and the table without them. The queries
// that it touches are rebuilt from that view. The commit makes it everyone's, and commit.DB.Purge rewrites the files.

// maxErasureBytes bounds what a script holds in memory about the rows that it erases.
const maxErasureBytes = 128 << 20

// erasure is what a draft's ERASE statements have found.
type erasure struct {
	erasers []*eraser
	patches journal.Patches
	// dedupKeys holds those of the erased events.
	dedupKeys [][]byte
	size      int
	scratch   *store.Group
	asked     askedKeys
	// rebuilding is set while an ERASE defines a query again.
	rebuilding bool
	// purged holds the outcome of Purge, once that has run.
	purged *error
}

// Erased says what an ERASE has found.
type Erased struct {
	// Rows counts events or current rows, and Versions past versions or answers.
	Rows, Versions int64
	// Remaining counts the current rows of a dimension that match.
	Remaining int64
	// Unknown says that retained events have seen versions of the table which are no longer kept, and which may match.
	Unknown bool
	// Any says that something is removed, if only from joinery_errors.
	Any bool
	// Rejections says that joinery_errors holds records which the table could not read.
	Rejections bool
}

// Erase removes from a table what matches a condition over its stored rows. The caller must then call RebuildErased.
func (d *Draft) Erase(table *catalog.Relation, condition *expr.Expr) (found Erased, err error) {
	if d.erasure.scratch == nil {
		d.erasure.scratch, d.erasure.patches = d.db.NewGroup(), journal.Patches{}
		d.onEnd = append(d.onEnd, func(bool) { d.erasure.scratch.Discard() })
		d.past.Edit = d.withoutErased
	}
	e := &eraser{table: table, written: condition, condition: condition.Compile(), current: d.erasure.scratch.NewMap().Share(), values: make([]row.Value, len(table.Stored.Columns))}
	if err := d.findCurrent(e, &found); err != nil {
		return found, err
	}
	if err := d.checkPublished(e, found); err != nil || !d.IsPublished(table) {
		return found, cmp.Or(err, e.check())
	}
	size := d.erasure.size
	if table.Kind == catalog.Stream {
		err = d.findEvents(e, &found)
	} else {
		err = d.findVersions(e, &found)
	}
	if err = cmp.Or(err, e.check()); err != nil {
		return found, err
	}
	if table.Kind == catalog.Stream && found.Rows == 0 {
		e.outlived = d.findOutlivedGroups(e)
	}
	e.outlived = append(e.outlived, d.indexesOfExpired(table)...)
	found.Rejections, found.Unknown = d.hasFailures(table.Name), d.hasUnknownPast(table)
	found.Any = found.Rows > 0 || found.Unknown || len(e.outlived) > 0 || d.erasure.size > size ||
		len(d.erasedNewest(e, d.cursors.Get)) > 0 || (found.Rejections && d.ForceRebuild)
	if !found.Any {
		return found, nil
	}
	d.erasure.erasers = append(d.erasure.erasers, e)
	e.isFirstChange = maps.Equal(d.Relations, d.Base.ByName)
	next := *table
	next.Erasures++
	return found, d.Put(&next, table)
}

// Purge rewrites the files after the commit, once for all of a script's ERASE statements.
func (d *Draft) Purge(ctx context.Context) error {
	if d.erasure.purged == nil {
		d.erasure.purged = new(d.db.UseUntilClosed(ctx, d.db.Purge))
	}
	return *d.erasure.purged
}

func (e *eraser) check() error {
	if e.failure == nil {
		return nil
	}
	return problem.New(problem.QueryFailed, "nothing is erased, because the condition fails on a row of %s: %s", e.table.Name, e.failure)
}

// findCurrent finds the rows of a table's map that match.
func (d *Draft) findCurrent(e *eraser, found *Erased) error {
	if e.table.Rows == nil {
		return nil
	}
	rd := d.reading(e.table)
	defer rd.Close()
	var key, encoded []byte
	err := rd.Read(e.table, commit.EachRow(func(values []row.Value, copies int64) {
		key, encoded = catalog.EncodeRow(e.table.Stored, key, encoded, values)
		if e.matches(encoded) {
			e.current.Put(key, encoded)
			found.Remaining += copies
		}
	}))
	if e.table.Kind == catalog.Updating {
		found.Rows, found.Remaining, e.deletes = found.Remaining, 0, found.Remaining > 0
	}
	return err
}

// checkPublished refuses to erase rows that the script itself has yet to write.
func (d *Draft) checkPublished(e *eraser, found Erased) error {
	matches := found.Rows > 0 && !d.IsPublished(e.table)
	if b := d.buildOf(e.table); b != nil && b.rows != nil {
		b.rows.Each(func(_ changelog.Op, encoded []byte) {
			matches = matches || e.table.Kind == catalog.Remote || e.erases(encoded, false) // a remote table's are answers
		})
	}
	for _, values := range d.deferred {
		for i := 0; values.target.ID == e.table.ID && i < values.rows.Len(); i++ {
			matches = matches || e.matches(row.AppendRow(nil, values.rows.Row(i)))
		}
	}
	if matches {
		return problem.New(problem.BadSQL, "this script itself writes or loads rows of %s that this ERASE matches; take those out of it, or run the ERASE by itself afterwards", e.table.Name)
	}
	return nil
}

// patchChannel has patch look at each record of a channel that the draft sees after one transaction, up to another.
func (d *Draft) patchChannel(channel, after, to uint64, patch func(at journal.Place, payload []byte) journal.Patch) error {
	cursor := d.db.Journal.Read(channel, after)
	cursor.SkipTrimmed, cursor.Edit = true, d.erasure.patches.Apply
	defer cursor.Close()
	for d.erasure.size <= maxErasureBytes {
		record, ok, err := cursor.Next()
		if err = cmp.Or(err, d.Context.Err()); err != nil || !ok || record.Seq > to {
			return err
		}
		d.erasure.add(cursor.Place(), record.Payload, patch(cursor.Place(), record.Payload))
	}
	return problem.New(problem.TooLarge, "the places of the rows that one script erases may take up at most %d MB; narrow the condition, and erase in several steps", maxErasureBytes>>20)
}

// patchOverhead is about the memory that a patch takes besides its splices.
const patchOverhead = 128

func (x *erasure) add(at journal.Place, payload []byte, patch journal.Patch) {
	if len(patch.Splices) > 0 {
		patch.Length = len(payload)
		x.patches[at], x.size = append(x.patches[at], patch), x.size+patchOverhead+len(patch.Splices)
	}
}

// findEvents finds a stream's events that match, those that have expired too.
func (d *Draft) findEvents(e *eraser, found *Erased) error {
	table, dedupKeys := e.table, d.dedupKeysOf(e.table)
	// numbers lists the erased events of each transaction, which its report on partitions goes by.
	numbers, before := map[uint64][]int{}, 0
	hasProgress := !e.keepsTimes() && d.db.Journal.Extent(commit.ProgressChannel(table.ID)).Bytes > 0
	err := d.patchChannel(table.ID, 0, d.pinned, func(at journal.Place, payload []byte) journal.Patch {
		defer e.inRecord(at)()
		if at.Part == 0 {
			before = 0
		}
		patch, events := e.patchChanges(payload, false, func(_ changelog.Op, index int) {
			found.Rows++
			if hasProgress {
				numbers[at.Seq], d.erasure.size = append(numbers[at.Seq], before+index), d.erasure.size+8
			}
			for _, key := range dedupKeys(e.values) {
				d.erasure.dedupKeys, d.erasure.size = append(d.erasure.dedupKeys, key), d.erasure.size+24+len(key)
			}
		})
		before += events
		return patch
	})
	if err != nil || len(numbers) == 0 {
		return err
	}
	return d.patchChannel(commit.ProgressChannel(table.ID), 0, d.pinned, func(at journal.Place, payload []byte) journal.Patch {
		defer e.inRecord(at)()
		return e.patchProgress(payload, false, numbers[at.Seq])
	})
}

// dedupKeysOf returns a function that gives the keys under which an event may be remembered: one for each 'dedup-key'
// that the stream has had in the last day.
func (d *Draft) dedupKeysOf(table *catalog.Relation) func(event []row.Value) [][]byte {
	var stored *store.View
	d.db.Read(func(tx *commit.ReadTx) { stored = tx.View(catalog.DedupKeysMap) })
	defer stored.Close()
	id, columns := commit.IDKey(table.ID), map[string][]int{}
	for from := id; from != nil; {
		start := from
		from = nil
		stored.Scan(start, func(key, _ []byte) bool {
			if bytes.HasPrefix(key, id) {
				names, size := row.DecodeValue(key[len(id):])
				prefix := string(key[:len(id)+size])
				columns[prefix] = columnsListed(table, names.Text())
				from = []byte(prefix)
				from[len(from)-1]++ // which is text, so it cannot overflow
			}
			return false
		})
	}
	return func(event []row.Value) (keys [][]byte) {
		for prefix, key := range columns {
			keys = append(keys, row.AppendKey([]byte(prefix), event, key))
		}
		return keys
	}
}

// findVersions finds the past versions of a table's rows that go, or its stored answers.
func (d *Draft) findVersions(e *eraser, found *Erased) error {
	var overwritten int64
	for _, channel := range pastChannels(e.table) {
		err := d.patchChannel(channel, 0, d.pinned, func(at journal.Place, payload []byte) journal.Patch {
			return e.patchPast(at, payload, false, func(op changelog.Op) {
				if e.table.Kind == catalog.Remote || (channel == e.table.ID && op.Retracts()) {
					found.Versions++
				} else if channel != e.table.ID && !op.Retracts() {
					overwritten++
				}
			})
		})
		if err != nil {
			return err
		}
	}
	// A transaction that wrote a key twice has all its rows in the side channel, and some of them in the table's too.
	found.Versions = max(found.Versions, overwritten-found.Rows-found.Remaining)
	return nil
}

func pastChannels(table *catalog.Relation) []uint64 {
	return []uint64{table.ID, commit.HistoryChannel(table.ID), commit.ProgressChannel(table.ID)}
}

// patchPast returns the patch for a record of one of pastChannels, and visits each row that it erases.
func (e *eraser) patchPast(at journal.Place, payload change.Block, isLater bool, visit func(changelog.Op)) journal.Patch {
	defer e.inRecord(at)()
	switch {
	case at.Channel == commit.ProgressChannel(e.table.ID):
		return e.patchProgress(payload, isLater, nil)
	case e.table.Kind == catalog.Remote:
		return e.patchAnswers(payload, func() { visit(changelog.Insert) })
	}
	patch, _ := e.patchChanges(payload, isLater, func(op changelog.Op, _ int) {
		visit(op)
		if isLater && !op.Retracts() {
			e.key, e.encoded = catalog.EncodeRow(e.table.Stored, e.key, e.encoded, e.values)
			e.current.Put(e.key, e.encoded)
		}
	})
	return patch
}

// withoutErased gives a record as the draft sees it. A table that loses rows also loses those that match and are
// written while the script runs, since the rebuilt queries' lookups could not tell them from the others.
func (d *Draft) withoutErased(at journal.Place, payload []byte) []byte {
	edited := d.erasure.patches.Apply(at, payload)
	for _, e := range d.erasure.erasers {
		if e.deletes && at.Seq > d.pinned && slices.Contains(pastChannels(e.table), at.Channel) {
			d.erasure.add(at, edited, e.patchPast(at, edited, true, func(changelog.Op) {}))
			edited = d.erasure.patches.Apply(at, payload)
		}
	}
	return edited
}

// isErased reports whether the draft has erased a row that a table's map still holds.
func (d *Draft) isErased(rows *store.Map, encoded []byte) bool {
	return slices.ContainsFunc(d.erasure.erasers, func(e *eraser) bool { return e.deletes && e.table.Rows == rows && e.matches(encoded) })
}

// hideErased has a reading leave out what the draft has erased.
func (d *Draft) hideErased(rd *read.Reading) {
	if len(d.erasure.erasers) > 0 {
		rd.Edit, rd.Erased = d.withoutErased, d.isErased
	}
}

// erasedNewest lists the keys under which the cursors' map has an erased row, as one that took a watermark furthest.
func (d *Draft) erasedNewest(e *eraser, get func(key []byte) []byte) (keys [][]byte) {
	for _, key := range commit.NewestKeys(e.table.ID, get) {
		if stored := get(key); stored != nil && e.erasesNewest(stored[8:], false) {
			keys = append(keys, key)
		}
	}
	return keys
}

// hasFailures reports whether joinery_errors has a row under a name.
func (d *Draft) hasFailures(name string) (has bool) {
	prefix := row.AppendValue(nil, row.String(name))
	d.views[d.Base.ByID[catalog.FailuresMap].Rows].Scan(prefix, func(key, _ []byte) bool {
		has = bytes.HasPrefix(key, prefix)
		return false
	})
	return has
}

// columnsListed finds the stored columns whose names catalog.Listed has joined.
func columnsListed(table *catalog.Relation, listed string) (columns []int) {
	for names := row.Names(table.Stored.Columns); listed != ""; {
		i := slices.IndexFunc(names, func(name string) bool { return listed == name || strings.HasPrefix(listed, name+", ") })
		if i < 0 {
			break
		}
		columns, listed = append(columns, i), strings.TrimPrefix(listed[len(names[i]):], ", ")
	}
	return columns
}
