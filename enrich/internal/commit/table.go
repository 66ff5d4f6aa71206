package commit

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// WriteTable is a whole transaction on a stream or a pushed table.
func (flow *Flow) WriteTable(tx *Tx, table *catalog.Relation, events *row.Batch, remove bool) {
	if table.Kind != catalog.Stream && !table.Stored.Keyed() {
		flow.AddWeighted(table, events, &flow.Failures)
		flow.SaveTableStatus(tx, table)
	} else if table.Kind != catalog.Stream {
		tx.noteFirstPost(table)
		if overwrote := flow.Upsert(table, events, remove); overwrote && table.Watermark != nil {
			versions := flow.NewSet()
			flow.AddVersions(versions)
			tx.LogHistory(table.ID, versions)
			flow.Recycle(versions)
		}
		flow.SaveTableStatus(tx, table)
	} else if flow.ChangesOf(table.ID) == nil {
		flow.AppendEvents(table, events)
	}
	if flow.Progress != nil {
		flow.runWithoutRows(table)
	} else if table.Watermark != nil && table.Kind != catalog.Stream && !remove {
		flow.noteFutureRows(tx, table, events)
	}
	flow.logAnswers(tx)
	flow.Finish(tx, table)
}

// Upsert writes rows to a keyed table, or deletes their keys, and adds the net changes to the flow.
// It reports whether those hide any write, because its key was written again.
func (flow *Flow) Upsert(table *catalog.Relation, rows *row.Batch, removeAll bool) (overwrote bool) {
	key, before, changes := table.Stored.Key, flow.Batch(rows.Width), 0
	before.Add(-1)
	flow.Netter.Begin(key)
	versioned := table.Watermark != nil
	flow.versions.Reset(rows.Width)
	for i := range rows.Len() {
		flow.key, flow.row = row.AppendKey(flow.key[:0], rows.Row(i), key), row.AppendRow(flow.row[:0], rows.Row(i))
		entry := table.Rows.Entry(flow.key)
		old, remove := entry.Value(), removeAll || rows.Weights[i] < 0
		if (remove && old == nil) || (!remove && bytes.Equal(old, flow.row)) {
			continue
		}
		if remove {
			entry.Delete()
		} else {
			entry.Put(flow.row)
			flow.Netter.Add(rows.Row(i), 1)
			table.Runtime.RowCount.Add(1)
			changes++
		}
		if old != nil {
			row.DecodeRow(before.Values, old)
			flow.Netter.Add(before.Values, -1)
			table.Runtime.RowCount.Add(-1)
			changes++
		}
		if versioned && remove {
			flow.versions.Append(before.Values, -1)
		} else if versioned {
			flow.versions.Append(rows.Row(i), 1)
		}
	}
	if flow.versions.Len() > 0 {
		flow.Versions.Relation, flow.Versions.Rows = table.ID, &flow.versions
	}
	flow.Release(before)
	net := flow.OutputOf(table)
	flow.Netter.Finish(net)
	return net.Len() < changes
}

// AddVersions adds to a set every row that the last Upsert wrote to a table with a watermark, or deleted from it.
func (flow *Flow) AddVersions(set *change.Set) { set.AddWeighted(&flow.versions) }

const unmatchedRetraction = "a delete or an update names an old row that equals none of the table's, so no row is taken away; " +
	"declare the table's PRIMARY KEY, so that rows are found by that"

// AddWeighted writes weighted rows to a table with no key. A retraction of a row that is not there is a failure.
func (flow *Flow) AddWeighted(table *catalog.Relation, rows *row.Batch, failures *FailureList) {
	var writer *codec.RowWriter
	flow.Netter.Begin(nil)
	for i, weight := range rows.Weights {
		flow.row = row.AppendRow(flow.row[:0], rows.Row(i))
		if weight < 0 && table.Rows.Get(flow.row) == nil {
			if writer == nil {
				writer = codec.NewRowWriter(table.Stored.Columns, codec.Style{})
			}
			flow.AddFailure(failures, table, FailureOf(connector.Rejection{Detail: unmatchedRetraction, Input: string(writer.Append(nil, rows.Row(i)))}))
			continue
		}
		operator.AddCount(table.Rows, flow.row, weight)
		flow.Netter.Add(rows.Row(i), weight)
		table.Runtime.RowCount.Add(weight)
	}
	flow.Netter.Finish(flow.OutputOf(table))
}

// ApplyNet writes net changes to a table's map.
func (flow *Flow) ApplyNet(table *catalog.Relation, changes *change.Set) {
	values := make([]row.Value, len(table.Stored.Columns))
	changes.Each(func(op changelog.Op, encoded []byte) {
		table.Runtime.RowCount.Add(change.Weight(op))
		if !table.Stored.Keyed() {
			operator.AddCount(table.Rows, encoded, change.Weight(op))
			return
		}
		row.DecodeRow(values, encoded)
		switch flow.key = row.AppendKey(flow.key[:0], values, table.Stored.Key); op {
		case changelog.Delete:
			table.Rows.Delete(flow.key)
		case changelog.Insert, changelog.UpdateAfter:
			table.Rows.Put(flow.key, encoded)
		case changelog.UpdateBefore:
		}
	})
}

// SaveTableStatus writes a table's size and age to the open transaction.
func (flow *Flow) SaveTableStatus(tx *Tx, table *catalog.Relation) {
	tx.Put(catalog.StatusMap, IDKey(table.ID), tableStatus(table))
}

func tableStatus(table *catalog.Relation) []byte {
	status := [4]row.Value{row.Int(table.Runtime.RowCount.Load())}
	if version := table.Runtime.Freshness.Version.Load(); version != nil {
		status[1], status[2] = row.Int(version.AsOf.UnixMicro()), row.String(version.Tier)
		status[3] = row.Bytes(version.Position)
	}
	return row.AppendRow([]byte{}, status[:])
}

func storedRowCount(status []byte) int64 {
	var count [1]row.Value
	row.DecodeRow(count[:], status)
	return count[0].Int()
}

func (tx *WriteTx) LoadTableStatus(table *catalog.Relation) {
	var status [4]row.Value
	row.DecodeRow(status[:], tx.Map(catalog.StatusMap).Get(IDKey(table.ID)))
	table.Runtime.RowCount.Store(status[0].Int())
	if !status[1].IsNull() {
		table.Runtime.Freshness.Version.Store(&connector.Version{AsOf: time.UnixMicro(status[1].Int()), Tier: status[2].Clone().Text(), Position: status[3].Clone().Bytes()})
	}
}

// ErrRedefined says that a table was redefined or dropped while its scan or its source was at work.
var ErrRedefined = errors.New("the table was redefined during the scan")

// CommitNet durably applies the net changes that the flow holds for a table, and what also writes at the commit, as one
// transaction. It returns ErrRedefined if the table has had a new link since the changes were worked out.
func (flow *Flow) CommitNet(ctx context.Context, table *catalog.Relation, also func(*WriteTx)) (uint64, error) {
	changes, isRedefined := flow.ChangesOf(table.ID).Set, false
	flow.Limit(changes.Len())
	if flow.DB.IsFull() { // the caller has then found that the changes free space
		flow.MayOverfill()
	}
	seq, err := flow.commit(ctx, table.ID, Updating, func(tx *Tx) {
		isRedefined = tx.Catalog.ByID[table.ID].Link != table.Link
		if isRedefined {
			return
		}
		flow.ApplyNet(table, changes)
		flow.Finish(tx, table)
		tx.Numbered(func(tx *WriteTx) {
			also(tx)
			tx.Put(catalog.StatusMap, IDKey(table.ID), tableStatus(table))
		})
	})
	if isRedefined {
		return 0, ErrRedefined
	}
	return seq, err
}

// SavePosition stores how far a table's source has got. From its first position until it has caught up, it also marks
// the table as unread.
func (tx *WriteTx) SavePosition(table *catalog.Relation, events *connector.Events) {
	cursors := tx.Map(catalog.CursorsMap)
	switch {
	case events.CaughtUp:
		cursors.Delete(CursorKey(table.ID, UnreadSuffix))
		tx.noteLoaded(table)
	case events.Position != nil && table.CatchesUp() && cursors.Get(IDKey(table.ID)) == nil:
		cursors.Put(CursorKey(table.ID, UnreadSuffix), []byte{1})
	}
	if events.Position != nil {
		cursors.Put(IDKey(table.ID), events.Position)
	}
}

// rememberedFor is how long a 'dedup-key' or an idempotency key counts. Each is stored with its time in the first 8 bytes.
const rememberedFor = 24 * time.Hour

// IsExpired reports whether a stored value that starts with its time has expired.
func (db *DB) IsExpired(stored []byte) bool {
	return db.Now()-int64(binary.BigEndian.Uint64(stored)) > rememberedFor.Microseconds()
}

// DropRepeats takes out the events whose dedup-key was seen in the last day, and returns how many.
func (flow *Flow) DropRepeats(tx *Tx, table *catalog.Relation, events *row.Batch) int {
	now := IDKey(uint64(flow.Time))
	return flow.KeepFirsts(table, events, func(key []byte) bool {
		if seen := tx.Get(catalog.DedupKeysMap, key); seen != nil && !flow.DB.IsExpired(seen) {
			return false
		}
		tx.Put(catalog.DedupKeysMap, key, now)
		return true
	})
}

// KeepFirsts takes out the events whose dedup-key is not a first, and returns how many. A key with a NULL is always one.
func (flow *Flow) KeepFirsts(table *catalog.Relation, events *row.Batch, isFirst func(key []byte) bool) int {
	if table.Link.Traits.DedupKey == nil {
		return 0
	}
	names, kept := row.Names(table.Stored.Columns), 0
	key := make([]int, len(table.Link.Traits.DedupKey))
	for i, name := range table.Link.Traits.DedupKey {
		key[i] = slices.Index(names, name)
	}
	prefix := row.AppendValues(IDKey(table.ID), []row.Value{row.String(catalog.Listed(table.Link.Traits.DedupKey))})
	for i := range events.Len() {
		values := events.Row(i)
		if !slices.ContainsFunc(key, func(c int) bool { return values[c].IsNull() }) {
			flow.key = row.AppendKey(append(flow.key[:0], prefix...), values, key)
			if !isFirst(flow.key) {
				continue
			}
		}
		copy(events.Row(kept), values)
		kept++
	}
	repeats := events.Len() - kept
	events.Truncate(kept)
	return repeats
}
