package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// A truncate does not say which rows it deletes, and a delete that compaction has removed was never seen. In both
// cases the topics are read again, only to list the rows that are to stay. No old value is applied a second time.

// dropGoneRows applies a truncate or a sweep that is due. All that was taken must have been flushed.
func (r *reading) dropGoneRows(ctx context.Context) error {
	if t := r.pendingTruncate(); t != nil {
		if err := r.applyTruncate(ctx, t); err != nil {
			return err
		}
	}
	if r.isSweepDue() {
		return r.applySweep(ctx)
	}
	return nil
}

// keepOnly commits the position with the deletion of every row that list does not give.
func (r *reading) keepOnly(list func(func(*row.Batch)) error) error {
	encoded, err := json.Marshal(r.position())
	if err != nil {
		return err
	}
	if err := r.emit(connector.Events{Keep: list, Position: encoded}); err != nil {
		return err
	}
	r.stored = encoded
	return nil
}

// A visitor is given the records that are read again.
type visitor struct {
	// rows takes what is readable of a record. The decoder's change is that of the record.
	rows func(*kgo.Record, *row.Batch)
	// keys, if it is set, takes the keys of a record that is set aside, whole or in part.
	keys func(origin, *row.Batch)
}

// reread visits the records of a partition from one offset up to another, or with noEnd until there are no more.
func (r *reading) reread(ctx context.Context, p *partition, from, to int64, visit visitor) error {
	cursor := &partition{partitionID: p.partitionID, topicID: p.topicID, leader: p.leader, fetched: from}
	var rows row.Batch
	finder := newKeyFinder(r.decoder)
	for cursor.fetched < to {
		records, next, available, err := r.fetchAlone(ctx, cursor)
		if errors.Is(err, kerr.OffsetOutOfRange) { // retention may have moved the start since it was asked for
			first, listErr := r.listOffsets(ctx, []*partition{p}, earliestTime)
			if listErr == nil && first[p] > cursor.fetched {
				cursor.fetched = first[p]
				continue
			}
		}
		if err != nil {
			return err
		}
		for _, record := range records {
			if record.Offset >= to {
				break
			}
			fault := r.decoder.decode(record, &rows)
			if fault == nil {
				visit.rows(record, &rows)
			}
			if visit.keys != nil && finder != nil && (fault != nil || slices.ContainsFunc(r.decoder.change.Parts, isBad)) {
				visit.keys(origin{record.Topic, finder.find(record, &rows)}, &rows)
			}
		}
		if next >= available {
			return nil
		}
		if next == cursor.fetched {
			if ended, err := r.awaitRecords(ctx, cursor, available); ended || err != nil {
				return err
			}
		}
		cursor.fetched = next
	}
	return nil
}

func isBad(part format.Part) bool { return part.Fault != nil }

// awaitRecords pauses after a fetch that returned none of a backlog, unless compaction has removed it, which it reports.
func (r *reading) awaitRecords(ctx context.Context, p *partition, available int64) (ended bool, err error) {
	if available != noEnd {
		if ended, err = r.isCompacted(ctx, p.topic); ended || err != nil {
			return ended, err
		}
	}
	return false, retry.Sleep(ctx, retryPause)
}

// A keyFinder reads the keys of records that are set aside. Such a record left its key's row as it was, and after
// compaction may be all that shows the key to exist.
type keyFinder struct {
	// strict is the table's decoder. lenient takes every column outside the key as text, which any value is.
	strict, lenient *decoder
}

// newKeyFinder returns nil for a table with no key.
func newKeyFinder(strict *decoder) *keyFinder {
	if !strict.schema.Keyed() {
		return nil
	}
	schema := row.Schema{Columns: slices.Clone(strict.schema.Columns), Key: strict.schema.Key}
	for i := range schema.Columns {
		if column := &schema.Columns[i]; !slices.Contains(schema.Key, i) && strict.metadata[column.Name] == "" {
			column.Type = row.StringType
		}
	}
	lenient, bad := strict.newDecoder(&schema)
	if bad != nil {
		return &keyFinder{strict, strict}
	}
	lenient.required = schema.Key
	lenient.metadataColumns = slices.DeleteFunc(lenient.metadataColumns, func(f metadataColumn) bool { return !slices.Contains(schema.Key, f.column) })
	return &keyFinder{strict, lenient}
}

// find replaces the batch with a row for each key that a record's value names, or else for that in its own key.
// Their other columns are NULL. It returns the source table, if the record names it.
func (k *keyFinder) find(record *kgo.Record, into *row.Batch) (table string) {
	if k.lenient.decode(record, into) != nil && k.strict.key.decode != nil {
		d := k.strict
		d.change.NeedsKey = true
		if d.readKey(record) == nil && d.checkNulls(d.known, d.schema.Key) == nil {
			into.Append(d.known, 1)
		}
	}
	for i := range into.Values {
		if !slices.Contains(k.strict.schema.Key, i%into.Width) {
			into.Values[i] = row.Null
		}
	}
	return k.lenient.change.Table
}
