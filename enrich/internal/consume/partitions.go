package consume

import (
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// Interleave has a source merge its partitions by event time, if it can and the table has a watermark.
func Interleave(db *commit.DB, r *catalog.Relation) {
	if source, ok := r.Link.Source.(connector.Interleaver); ok && r.Source.Watermark != nil {
		source.InterleaveBy(mergeTime(db, r))
	}
}

// mergeTime gives the time by which a source merges a table's partitions. It is NULL for an event that moves no watermark.
func mergeTime(db *commit.DB, table *catalog.Relation) func([]row.Value) row.Value {
	eventTime, scope := table.Source.Watermark.Compiled, new(expr.Context)
	latest := int64(0)
	return func(values []row.Value) row.Value {
		at := eventTime.Time(scope, values)
		if scope.Err != nil {
			at, scope.Err = row.Null, nil
		}
		if !at.IsNull() && at.Int() > latest {
			latest = db.Now() + eventTime.MaxAhead // the clock is read only when it could matter
		}
		if at.IsNull() || at.Int() > latest {
			return row.Null
		}
		return at
	}
}

// WakePartitions marks every partition of a table as busy. While a source cannot be read, records may be waiting in any.
func WakePartitions(db *commit.DB, table *catalog.Relation) {
	if table.Watermark == nil {
		return
	}
	report := connector.Partitions{Names: commit.PartitionNames(db.Get(catalog.CursorsMap, commit.CursorKey(table.ID, commit.PartitionsSuffix)))}
	for i := range report.Names {
		report.Busy = append(report.Busy, int32(i))
	}
	if len(report.Names) > 0 {
		db.CommitProgress(table.ID, &report, false)
	}
}

// savingSilence wraps a source's emit so that a quiet source writes nothing until a partition becomes idle.
// The silence that is not committed at once goes with the next report that is.
func savingSilence(db *commit.DB, table *catalog.Relation, emit func(connector.Events) error) func(connector.Events) error {
	var unsaved time.Duration
	return func(events connector.Events) error {
		if events.Partitions == nil {
			return emit(events)
		}
		report := *events.Partitions
		report.Listened += unsaved
		events.Partitions, unsaved = &report, 0
		if events.Rows != nil || events.Position != nil || len(events.Rejected) > 0 || events.CaughtUp {
			return emit(events)
		}
		if !db.CommitProgress(table.ID, &report, len(report.Busy) > 0) {
			unsaved = report.Listened
		}
		return nil
	}
}
