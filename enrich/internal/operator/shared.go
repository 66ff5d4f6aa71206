package operator

import (
	"sync/atomic"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// Shared is an operator with state that several others of one query read. It runs once in each pass through the
// query. Every reader gets its rows, its failures and its count of late rows, as if from a copy of its own.
//
// State: none. The output of a pass is held in a change.Set, which goes to a file once it is large.
type Shared struct {
	Operator
	Width int
	Late  *atomic.Int64
}

// A SetLender lends sets of changes.
type SetLender interface {
	NewSet() *change.Set
	Recycle(*change.Set)
}

// A sharedOutput is what a Shared gave in this pass. Each record is a weight, and then a row or the texts of a Failure.
type sharedOutput struct {
	records *change.Set
	late    int64
}

// The Op of a record tells the two apart.
const rowRecord, failureRecord = changelog.Insert, changelog.Delete

// Apply implements Operator.
func (s *Shared) Apply(tx *ApplyContext, emit Emit) {
	output := tx.shared[s]
	if output == nil {
		output = s.record(tx)
	} else {
		s.Late.Add(output.late)
	}
	out := tx.Batch(s.Width)
	output.records.Each(func(op changelog.Op, record []byte) {
		weight, size := row.DecodeValue(record)
		if op == rowRecord {
			row.DecodeRow(out.Add(weight.Int()), record[size:])
			flushIfFull(out, emit)
		} else if tx.Fail != nil {
			var texts [3]row.Value
			row.DecodeRow(texts[:], row.Bytes(record[size:]).Clone().Bytes())
			tx.Fail(Failure{Detail: texts[0].Text(), Input: texts[1].Text(), Row: texts[2].Text(), Weight: weight.Int()})
		}
	})
	tx.finish(out, emit)
}

func (s *Shared) record(tx *ApplyContext) *sharedOutput {
	output, late, fail := &sharedOutput{records: tx.Sets.NewSet()}, s.Late.Load(), tx.Fail
	if tx.shared == nil {
		tx.shared = map[*Shared]*sharedOutput{}
	}
	tx.shared[s] = output
	add := func(op changelog.Op, values []row.Value, weight int64) {
		output.records.End(row.AppendRow(row.AppendValue(output.records.Begin(op), row.Int(weight)), values))
	}
	defer func() { tx.Fail = fail }()
	if fail != nil {
		tx.Fail = func(f Failure) {
			add(failureRecord, []row.Value{row.String(f.Detail), row.String(f.Input), row.String(f.Row)}, f.Weight)
		}
	}
	s.Operator.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			add(rowRecord, in.Row(i), weight)
		}
	})
	output.late = s.Late.Load() - late
	return output
}

// Rows implements Lister.
func (s *Shared) Rows(rd *ReadContext, emit Emit) { s.Operator.(Lister).Rows(rd, emit) }

// EndPass lets go of the output of each Shared, so that it runs again when it is next asked.
func (tx *ApplyContext) EndPass() {
	for _, output := range tx.shared {
		tx.Sets.Recycle(output.records)
	}
	clear(tx.shared)
}
