package commit

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// Each query keeps a watermark for every partition of a source. This file turns what the source reports into an
// operator.Progress for them, and logs that in a channel beside the table's own.

// RecordProgress logs a report on a table's partitions, and gives it to the queries of the open transaction.
// A stream's is logged even with no WATERMARK, which it may be given later.
func (flow *Flow) RecordProgress(tx *Tx, table *catalog.Relation, events *row.Batch, report *connector.Partitions) {
	if table.Watermark == nil && table.Kind != catalog.Stream {
		return
	}
	p := &operator.Progress{Relation: table.ID, Count: len(report.Names), Ended: report.Ended, Listened: report.Listened.Microseconds()}
	p.Moved, p.Heard = tx.savePartitions(table, report.Names), flow.heardPartitions(table, events, report)
	if table.Kind != catalog.Stream {
		p.Newest = flow.saveNewest(tx, table, events, report.Names, report.OfRow)
	} else if p.Count > 1 {
		p.OfRow = report.OfRow
	}
	flow.row = p.Append(flow.row[:0])
	tx.log(ProgressChannel(table.ID), flow.Time, flow.row, false)
	flow.Progress = p
}

// savePartitions stores a table's partitions. If they have changed, it returns the former place of each, or -1.
func (tx *Tx) savePartitions(table *catalog.Relation, names []string) (moved []int32) {
	key, joined := CursorKey(table.ID, PartitionsSuffix), strings.Join(names, "\n")
	stored := tx.Cursor(key)
	if string(stored) == joined {
		return nil
	}
	former := map[string]int32{}
	for i, name := range PartitionNames(stored) {
		former[name] = int32(i)
	}
	for _, name := range names {
		place, known := former[name]
		if !known {
			place = -1
		}
		moved = append(moved, place)
		delete(former, name)
	}
	for gone := range former {
		tx.Put(catalog.CursorsMap, CursorKey(table.ID, NewestSuffix+gone), nil)
	}
	tx.Put(catalog.CursorsMap, key, []byte(joined))
	return moved
}

// heardPartitions lists those that are busy, or have an event which could move their watermark. Other events count
// as silence, or one producer with a wrong clock would hold the table back for good.
func (flow *Flow) heardPartitions(table *catalog.Relation, events *row.Batch, report *connector.Partitions) []int32 {
	heard, isHeard := slices.Clone(report.Busy), make([]bool, len(report.Names))
	for _, p := range heard {
		isHeard[p] = true
	}
	for i, p := range report.OfRow[:min(len(report.OfRow), events.Len())] {
		if isHeard[p] || events.Weights[i] < 0 {
			continue
		}
		if w := table.Source.Watermark; w != nil {
			if mark, _ := w.Compiled.Read(&flow.Context, events.Row(i), flow.Time); mark == operator.BeginningOfTime {
				continue
			}
		}
		heard, isHeard[p] = append(heard, p), true
	}
	slices.Sort(heard)
	return heard
}

// saveNewest stores and returns the rows that take the watermarks of a keyed table's partitions further. Its rows
// do not say where or when they came, so a query that is created later starts from these.
func (flow *Flow) saveNewest(tx *Tx, table *catalog.Relation, events *row.Batch, names []string, ofRow []int32) (newest []operator.NewestRow) {
	type candidate struct {
		mark  int64
		index int
	}
	best, hasFuture := map[int32]candidate{}, false
	for i, p := range ofRow[:min(len(ofRow), events.Len())] {
		if events.Weights[i] < 0 {
			continue
		}
		mark, isFuture := table.Source.Watermark.Compiled.Read(&flow.Context, events.Row(i), flow.Time)
		hasFuture = hasFuture || isFuture
		if known, ok := best[p]; mark != operator.BeginningOfTime && (!ok || mark > known.mark) {
			best[p] = candidate{mark, i}
		}
	}
	if hasFuture {
		flow.saveFirstFuture(tx, table)
	}
	for p, found := range best {
		key := CursorKey(table.ID, NewestSuffix+names[p])
		if stored := tx.Cursor(key); stored != nil && int64(binary.BigEndian.Uint64(stored)) >= found.mark {
			continue
		}
		value := row.AppendRow(binary.BigEndian.AppendUint64(nil, uint64(found.mark)), events.Row(found.index))
		tx.Put(catalog.CursorsMap, key, value)
		newest = append(newest, operator.NewestRow{Partition: p, Encoded: value[8:]})
	}
	return newest
}

func (flow *Flow) saveFirstFuture(tx *Tx, table *catalog.Relation) {
	if key := CursorKey(table.ID, FirstFutureSuffix); tx.Cursor(key) == nil {
		tx.Put(catalog.CursorsMap, key, binary.BigEndian.AppendUint64(nil, uint64(flow.Time)))
	}
}

// noteFutureRows is for a keyed table with no partitions, whose rows tell its watermark until one comes from the future.
func (flow *Flow) noteFutureRows(tx *Tx, table *catalog.Relation, events *row.Batch) {
	hasFuture := tx.Cursor(CursorKey(table.ID, FirstFutureSuffix)) != nil
	for i := 0; !hasFuture && i < events.Len(); i++ {
		_, hasFuture = table.Source.Watermark.Compiled.Read(&flow.Context, events.Row(i), flow.Time)
	}
	if hasFuture {
		flow.saveNewest(tx, table, events, []string{""}, make([]int32, events.Len()))
	}
}

// runWithoutRows has the queries of a table run in this transaction even if none of its rows has changed.
func (flow *Flow) runWithoutRows(table *catalog.Relation) {
	if c := flow.ChangesOf(table.ID); c.Batch == nil && c.Set.Len() == 0 {
		c.Batch = &row.Batch{Width: len(table.Stored.Columns)}
	}
}

// CommitProgress commits a report that comes with no rows, and says whether it did.
// Unless it is forced, it does so only if a partition becomes idle by it, or ceases to be.
func (db *DB) CommitProgress(ctx context.Context, id uint64, report *connector.Partitions, force bool) (committed bool, err error) {
	silence := &operator.Progress{Count: len(report.Names), Heard: report.Busy, Ended: report.Ended, Listened: report.Listened.Microseconds()}
	err = db.Commit(ctx, id, Appending, func(tx *Tx, flow *Flow) {
		c := tx.Catalog
		table := c.ByID[id]
		// An idle partition may close windows, whose rows must not reach a lookup in a table that is still loading.
		if table.Watermark == nil || (c.Blocker(table) != nil && len(report.Busy) < len(report.Names)) {
			return
		}
		queries := c.Routes[id].Queries
		committed = force || slices.ContainsFunc(queries, func(q *catalog.Relation) bool {
			clock := q.Program.Running().Timeline.ClockOf(id)
			return clock != nil && clock.IsAffectedBy(&flow.Env, silence)
		})
		if !committed {
			return
		}
		flow.RecordProgress(tx, table, new(row.Batch), report)
		for i, q := range queries {
			if q.Program.Timeline.ClockOf(id) != nil {
				flow.RunQuery(q)
			} else {
				flow.Propagate(queries[i : i+1])
			}
		}
		flow.Finish(tx, table)
		flow.Progress = nil
	})
	return committed && err == nil, err
}
