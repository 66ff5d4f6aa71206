package operator

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Clock is the watermark of one table.
//
// State: the watermark, and when the last event came.
type Clock struct {
	Scan Scan
	// Time and Mark compute an event's time and the watermark that it brings.
	Time, Mark expr.Func
	// Idle is how long a table may be silent before it holds no other back, in microseconds; 0 is for ever.
	Idle int64
	// Ordered marks a stream, whose rows are read in their order of arrival, and Static a table that never changes.
	Ordered, Static bool
	// Ended, if set, reports that a bounded source has no more.
	Ended func() bool
	State *store.Map

	loaded      bool
	mark, heard int64
	encoded     []byte
}

func (c *Clock) load(tx *Tx) {
	if c.loaded {
		return
	}
	c.loaded, c.mark, c.heard = true, BeginningOfTime, tx.Now.Int()
	if stored := c.State.Get(nil); stored != nil {
		c.mark, c.heard = int64(le.Uint64(stored)), max(c.heard, int64(le.Uint64(stored[8:]))) // an outage is not silence
	}
}

// observe takes in a transaction's events. If it may, it returns where to cut them.
func (c *Clock) observe(tx *Tx, cuts []cut, mayCut bool) (_ []cut, events *row.Batch) {
	c.load(tx)
	before, atCut := c.mark, c.mark
	mayCut = mayCut && c.Ordered && tx.Phase != Gathering
	c.Scan.Apply(tx, func(in *row.Batch) {
		events, c.heard = in, max(c.heard, tx.Now.Int())
		for i, weight := range in.Weights {
			// One millisecond more, because a session takes in a row that only touches it.
			if values := in.Row(i); weight > 0 {
				if mayCut && c.mark > atCut && millis(c.Time(&tx.Context, values)) <= c.mark+1 {
					cuts, atCut = append(cuts, cut{i, c.mark}), c.mark
				}
				if mark := c.Mark(&tx.Context, values); tx.Err == nil && !mark.IsNull() {
					c.mark = max(c.mark, millis(mark))
				}
				tx.Err = nil // the operator that needs the time reports the row
			}
		}
	})
	if c.mark != before {
		c.encoded = le.AppendUint64(le.AppendUint64(c.encoded[:0], uint64(c.mark)), uint64(c.heard))
		c.State.Put(nil, c.encoded)
	}
	return cuts, events
}

// Watermark is a Watermark.
func (c *Clock) Watermark(tx *Tx) (time int64, idle bool) {
	c.load(tx)
	switch {
	case tx.Phase == Gathering, tx.Phase == Replaying && !c.Ordered:
		return BeginningOfTime, false
	case tx.Phase == Finishing, c.Static, tx.Phase == Ticking && c.Ended != nil && c.Ended():
		return EndOfTime, false
	}
	return c.mark, c.Idle > 0 && tx.Now.Int()-c.heard >= c.Idle
}

// Stamp sets a column to the processing time. Requests read the clock before they queue for the
// committer, so the time is taken again here, where it cannot go back.
//
// State: the last time given.
type Stamp struct {
	Input  Operator
	Column int
	State  *store.Map

	last int64
}

// Watermark is a Watermark.
func (s *Stamp) Watermark(tx *Tx) (time int64, idle bool) {
	if tx.Phase == Finishing {
		return EndOfTime, false
	}
	return s.now(tx) - 1, false
}

func (s *Stamp) now(tx *Tx) int64 {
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
func (s *Stamp) Apply(tx *Tx, emit Emit) {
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

// Rows implements Operator. The output is append-only.
func (*Stamp) Rows(*Tx, Emit) {}
