package operator

import (
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// ProcTime sets a column to the processing time. Requests read the clock before they queue for the
// committer, so the time is taken again here, where it cannot go back.
//
// State: the last time given.
type ProcTime struct {
	Input  Operator
	Column int
	State  *store.Map

	last int64
}

// Watermark returns the millisecond before the present, since rows may still come in this one.
func (s *ProcTime) Watermark(tx *ApplyContext) (time int64, idle bool) {
	if tx.Phase == Finishing {
		return EndOfTime, false
	}
	return s.now(tx) - 1, false
}

func (s *ProcTime) now(tx *ApplyContext) int64 {
	if s.last == 0 {
		if stored := s.State.Get(nil); stored != nil {
			s.last = int64(le.Uint64(stored))
		}
	}
	// Replayed events are older than the run that creates the query, so a run with no rows must not move the clock.
	if tx.Phase == Replaying || tx.Phase == Gathering {
		return s.last
	}
	s.last = max(s.last, millis(tx.Now))
	return s.last
}

// Apply implements Operator.
func (s *ProcTime) Apply(tx *ApplyContext, emit Emit) {
	s.Input.Apply(tx, func(in *row.Batch) {
		s.last = max(s.now(tx), millis(tx.Now))
		s.State.Put(nil, le.AppendUint64(nil, uint64(s.last)))
		out := tx.Batch(in.Width)
		copy(out.AddAll(in.Weights), in.Values)
		for i := range out.Len() {
			out.Row(i)[s.Column] = timestamp(s.last)
		}
		emit(out)
		tx.Release(out)
	})
}
