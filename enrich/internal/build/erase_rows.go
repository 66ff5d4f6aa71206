package build

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An eraser tells which rows of a table one ERASE removes, and works out the patches that take them out of the log.
type eraser struct {
	table     *catalog.Relation
	written   *expr.Expr
	condition expr.Func
	// current holds, by key, the rows that matched when the script began. Their past versions go too.
	current *store.Map
	// deletes says that those rows go as well, and with them any that match by the time of the commit.
	deletes bool
	// isFirstChange says that the script had changed no definition, and erased nothing, before.
	isFirstChange bool
	// outlived names the queries that hold a matching group of a stream which has no matching event, and the indexes of
	// rows that have expired.
	outlived []string
	// failure is the first error of the condition.
	failure error

	// loggedAt is the transaction of the record that is being read, or 0.
	loggedAt     uint64
	context      expr.Context
	values       []row.Value
	key, encoded []byte
}

// inRecord has rows read in the types that they had in a record of the log, until the function is called.
func (e *eraser) inRecord(at journal.Place) (done func()) {
	e.loggedAt = at.Seq
	return func() { e.loggedAt = 0 }
}

// matches decodes a row into values, and reports whether the condition holds for it.
func (e *eraser) matches(encoded []byte) bool {
	row.DecodeRow(e.values, encoded)
	if e.loggedAt > 0 {
		e.table.Widen(e.loggedAt, &row.Batch{Width: len(e.values), Values: e.values})
	}
	result := e.condition(&e.context, e.values)
	failed := e.context.Err
	e.failure, e.context.Err = cmp.Or(e.failure, failed), nil
	return failed == nil && !result.IsNull() && result.Bool()
}

// erases reports whether a row goes. A later one was written while the script ran, and is no past version of another.
func (e *eraser) erases(encoded []byte, isLater bool) bool {
	matches := e.matches(encoded)
	if e.table.Rows == nil || isLater {
		return matches
	}
	e.key, e.encoded = catalog.EncodeRow(e.table.Stored, e.key, e.encoded, e.values)
	current := e.current.Get(e.key)
	return (matches || current != nil) && (e.deletes || !bytes.Equal(current, e.encoded))
}

// patchChanges takes the erased rows out of a block of changes, and visits each with its number in the block, while
// values holds it. An update that loses one half becomes a delete or an insert.
func (e *eraser) patchChanges(block change.Block, isLater bool, visit func(op changelog.Op, index int)) (patch journal.Patch, changes int) {
	beforeAt, keptBefore := 0, false
	for rest := block; len(rest) > 0; changes++ {
		start := len(block) - len(rest)
		op, encoded, after := rest.Next()
		rest = after
		erased := op != change.Erased && e.erases(encoded, isLater)
		if op == changelog.UpdateAfter && erased && keptBefore {
			patch.Splice(beforeAt, beforeAt+1, byte(changelog.Delete))
		} else if op == changelog.UpdateAfter && !erased && !keptBefore {
			patch.Splice(start, start+1, byte(changelog.Insert))
		}
		if erased {
			patch.Splice(start, len(block)-len(rest), e.placeholder()...)
			visit(op, changes)
		}
		beforeAt, keptBefore = start, !erased
	}
	return patch, changes
}

// placeholder returns what stays of the event that values holds: nothing, or the times by which it moved a watermark.
func (e *eraser) placeholder() []byte {
	if !e.keepsTimes() {
		return nil
	}
	times := e.table.Source.Watermark.Compiled.AppendTimes(nil, &e.context, e.values)
	return append([]byte{byte(change.Erased), byte(len(times))}, times...)
}

func (e *eraser) keepsTimes() bool { return e.table.Kind == catalog.Stream && e.table.Watermark != nil }

// patchAnswers takes the erased rows out of a remote table's answers, so that their keys have missed.
func (e *eraser) patchAnswers(block change.Block, visit func()) journal.Patch {
	return editAnswers(block, func(answer *commit.Answer) (stays bool) {
		answer.Rows = slices.DeleteFunc(answer.Rows, func(found []byte) bool {
			erased := e.matches(found)
			if erased {
				visit()
			}
			return erased
		})
		return true
	})
}

// editAnswers returns the patch that leaves out some answers of a block, or some of their rows.
func editAnswers(block change.Block, edit func(*commit.Answer) (stays bool)) (patch journal.Patch) {
	for rest := block; len(rest) > 0; {
		start := len(block) - len(rest)
		_, encoded, after := rest.Next()
		rest = after
		answer, end := commit.DecodeAnswer(encoded), len(block)-len(rest)
		rows := slices.Clone(answer.Rows)
		if !edit(&answer) {
			patch.Splice(start, end)
		} else if len(answer.Rows) < len(rows) {
			cutRows(&patch, start, end, len(encoded), rows, answer.Rows)
		}
	}
	return patch
}

// cutRows splices out of the answer between start and end, whose size is given, the rows that are not kept.
// The rows come last in it.
func cutRows(patch *journal.Patch, start, end, size int, rows, kept [][]byte) {
	sizeOf := func(rows ...[]byte) (total int) {
		for _, found := range rows {
			total += len(row.AppendValue(nil, row.Bytes(found)))
		}
		return total
	}
	patch.Splice(start+1, end-size, binary.AppendUvarint(nil, uint64(size-sizeOf(rows...)+sizeOf(kept...)))...)
	at := end - sizeOf(rows...)
	for _, found := range rows {
		if len(kept) > 0 && bytes.Equal(kept[0], found) {
			kept = kept[1:]
		} else {
			patch.Splice(at, at+sizeOf(found))
		}
		at += sizeOf(found)
	}
}

// patchProgress takes the erased events, given by their numbers in the transaction, out of a report on partitions.
// If an erased row had taken a watermark furthest, the report keeps only the times of its rows.
func (e *eraser) patchProgress(payload []byte, isLater bool, events []int) (patch journal.Patch) {
	p := operator.DecodeProgress(e.table.ID, payload)
	ofRow := p.OfRow
	p.OfRow = nil
	for i, partition := range ofRow {
		if _, erased := slices.BinarySearch(events, i); !erased {
			p.OfRow = append(p.OfRow, partition)
		}
	}
	if slices.ContainsFunc(p.Newest, func(newest operator.NewestRow) bool { return e.erasesNewest(newest.Encoded, isLater) }) {
		for i := range p.Newest {
			p.Newest[i].Encoded = e.timeOnly(p.Newest[i].Encoded)
		}
	}
	if edited := p.Append(nil); len(edited) < len(payload) {
		patch.Splice(0, len(payload), edited...)
	}
	return patch
}

// erasesNewest is erases for a row that timeOnly may have been applied to, on which the condition may fail.
func (e *eraser) erasesNewest(encoded []byte, isLater bool) bool {
	failure := e.failure
	defer func() { e.failure = failure }()
	return !bytes.Equal(encoded, e.timeOnly(encoded)) && e.erases(encoded, isLater)
}

// timeOnly returns a row with only the columns that the table's watermark is worked out from.
func (e *eraser) timeOnly(encoded []byte) []byte {
	row.DecodeRow(e.values, encoded)
	kept := make([]row.Value, len(e.values))
	if w := e.table.Source.Watermark; w != nil {
		keep := func(column int) {
			// Text or a nested value may hold more than the time.
			if kind := e.table.Stored.Columns[column].Type.Kind; !kind.IsText() && !kind.IsBinary() && !kind.IsNested() {
				kept[column] = e.values[column]
			}
		}
		w.Time.Columns(keep)
		w.Mark.Columns(keep)
	}
	return row.AppendRow(nil, kept)
}
