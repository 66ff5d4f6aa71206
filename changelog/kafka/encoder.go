package kafka

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/row"
)

// record is a Kafka record, whose key, value and own headers lie, in that order, in a round's data.
type record struct {
	position
	// change is the place in the round of the change, or of an update's first half.
	change                       int
	start, middle, valueEnd, end int
	nullKey, tombstone           bool
	// millis is its timestamp if it hasTime. Otherwise that is the time of sending.
	hasTime bool
	millis  int64
}

// position is the place of a change in the changelog.
type position struct {
	seq   uint64
	index int
}

// round is the records of a run of changes, which are sent together.
type round struct {
	data    []byte
	records []record
}

func (r *round) key(rec *record) []byte   { return r.data[rec.start:rec.middle] }
func (r *round) value(rec *record) []byte { return r.data[rec.middle:rec.valueEnd] }

// headers returns the encoded parts of a MAP.
func (r *round) headers(rec *record) []byte { return r.data[rec.valueEnd:rec.end] }

// encoder turns the changes of one schema into records.
type encoder struct {
	schema row.Schema
	*layout
	keyIndexes, valueIndexes []int
	appendKey, appendValue   format.Encoder
	// timeIndex and headersIndex are the columns of that METADATA, or -1.
	timeIndex, headersIndex int

	keyRow, valueRow, beforeRow []row.Value
}

func (e *encoder) fits(schema *row.Schema) bool {
	same := func(a, b row.Column) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	return slices.Equal(e.schema.Key, schema.Key) && slices.EqualFunc(e.schema.Columns, schema.Columns, same)
}

// fill replaces the round with the first changes, and returns how many it took: all, or enough to reach roundBytes,
// or those before one that cannot be encoded. It fails only if that one is the first, and never splits an update.
func (e *encoder) fill(r *round, changes []changelog.Change) (taken int, err error) {
	r.data, r.records = r.data[:0], r.records[:0]
	for taken < len(changes) && len(r.data) < roundBytes {
		size, whole := 1, len(r.records)
		if changes[taken].Op == changelog.UpdateBefore && taken+1 < len(changes) {
			size, err = 2, e.addUpdate(r, taken, &changes[taken], &changes[taken+1])
		} else {
			err = e.add(r, taken, &changes[taken], nil)
		}
		if err != nil && taken == 0 {
			return 0, err
		} else if err != nil {
			r.records = r.records[:whole]
			break
		}
		taken += size
	}
	return taken, nil
}

// addUpdate makes one record where the format can and the key stays; otherwise the old row is retracted first.
func (e *encoder) addUpdate(r *round, at int, before, after *changelog.Change) error {
	if (e.mode == changelog.Upsert || e.value.PairsUpdates) && e.sameKey(before.Row, after.Row) {
		return e.add(r, at, after, before.Row)
	}
	if err := e.add(r, at, before, nil); err != nil {
		return err
	}
	return e.add(r, at, after, nil)
}

func (e *encoder) sameKey(before, after []row.Value) bool {
	return !slices.ContainsFunc(e.keyIndexes, func(i int) bool { return !before[i].Same(after[i]) })
}

func (e *encoder) add(r *round, at int, change *changelog.Change, before []row.Value) error {
	rec := record{position: position{change.Seq, change.Index}, change: at, start: len(r.data)}
	if e.appendKey != nil {
		data, err := e.appendKey(r.data, changelog.Insert, nil, project(&e.keyRow, change.Row, e.keyIndexes))
		if err != nil {
			return fmt.Errorf("the key: %w", err)
		}
		r.data = data
	}
	rec.middle = len(r.data)
	rec.nullKey = e.key == nil || e.key.WritesNull && change.Row[e.keyIndexes[0]].IsNull()
	rec.tombstone = e.mode == changelog.Upsert && change.Op.Retracts()
	if !rec.tombstone {
		values := change.Row
		if len(e.valueIndexes) < len(values) {
			values = project(&e.valueRow, values, e.valueIndexes)
			if before != nil {
				before = project(&e.beforeRow, before, e.valueIndexes)
			}
		}
		data, err := e.appendValue(r.data, change.Op, before, values)
		if err != nil {
			return err
		}
		r.data = data
		rec.tombstone = e.value.WritesNull && values[0].IsNull()
	}
	rec.valueEnd = len(r.data)
	if e.headersIndex >= 0 && !change.Row[e.headersIndex].IsNull() {
		r.data = append(r.data, change.Row[e.headersIndex].Bytes()...)
	}
	if e.timeIndex >= 0 && !change.Row[e.timeIndex].IsNull() {
		rec.millis, rec.hasTime = change.Row[e.timeIndex].Time().UnixMilli(), true
	}
	rec.end = len(r.data)
	r.records = append(r.records, rec)
	return nil
}

// project picks columns into scratch. The result is never nil, even with no columns.
func project(scratch *[]row.Value, values []row.Value, indexes []int) []row.Value {
	if *scratch == nil {
		*scratch = make([]row.Value, len(indexes))
	}
	for to, from := range indexes {
		(*scratch)[to] = values[from]
	}
	return *scratch
}
