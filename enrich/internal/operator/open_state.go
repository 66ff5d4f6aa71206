package operator

import (
	"hash/crc32"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A windowed operator holds each row for a span of time, if it has timers. Its methods read only a snapshot, so it may be running.
type windowed interface {
	timers() *TimerQueue
	// openAfter sums up, in a way of its own, what can still count in a result once the watermark has passed mark.
	openAfter(state store.Snapshot, mark int64) int64
}

// HasWindows reports whether an operator holds rows for a span of time.
func HasWindows(op Operator) bool {
	w, ok := op.(windowed)
	return ok && w.timers() != nil
}

// SameWindows reports whether two such operators, built from one plan, hold as much in the windows that neither has closed.
func SameWindows(state store.Snapshot, op, other Operator) bool {
	a, b := op.(windowed), other.(windowed)
	mark := max(a.timers().markIn(state), b.timers().markIn(state))
	return a.openAfter(state, mark) == b.openAfter(state, mark)
}

func (w *WindowAggregate) timers() *TimerQueue { return w.Timers }
func (s *Sessions) timers() *TimerQueue        { return s.Timers }
func (o *Over) timers() *TimerQueue            { return o.Timers }
func (r *Rank) timers() *TimerQueue            { return r.Timers }
func (j *IntervalJoin) timers() *TimerQueue    { return j.Timers }
func (j *TemporalJoin) timers() *TimerQueue    { return j.Timers }
func (h *TimeSort) timers() *TimerQueue        { return h.Timers }

func (q *TimerQueue) markIn(state store.Snapshot) int64 {
	if stored := state[q.Spans].Get(nil); stored != nil {
		return int64(le.Uint64(stored))
	}
	return BeginningOfTime
}

// sumAfter sums a measure over the entries that are due after a time.
func (q *TimerQueue) sumAfter(state store.Snapshot, mark int64, measure func(entry []byte, weight int64) int64) (sum int64) {
	state[q.Entries.Pages].Scan(nil, func(key, entries []byte) bool {
		if isHead := len(key) == 8; isHead {
			entries = entries[4:]
		}
		for timeOfKey(key) > mark && len(entries) > 0 {
			entry, weight, rest := nextEntry(entries)
			sum, entries = sum+measure(entry, weight), rest
		}
		return true
	})
	return sum
}

func copiesOf(_ []byte, weight int64) int64 { return weight }

func (j *IntervalJoin) openAfter(state store.Snapshot, mark int64) int64 {
	rows := j.Timers.sumAfter(state, mark, copiesOf)
	for side := range j.Sides {
		if waiting, ok := j.Sides[side].Input.(*TimeSort); ok { // as in a window join
			rows += waiting.openAfter(state, mark)
		}
	}
	return rows
}

func (j *TemporalJoin) openAfter(state store.Snapshot, mark int64) int64 {
	return j.Timers.sumAfter(state, mark, copiesOf)
}

func (h *TimeSort) openAfter(state store.Snapshot, mark int64) int64 {
	return h.Timers.sumAfter(state, mark, copiesOf)
}

func (w *WindowAggregate) openAfter(state store.Snapshot, mark int64) int64 {
	return w.Timers.sumAfter(state, mark, func(key []byte, call int64) int64 {
		if call > 0 {
			return 0
		}
		rows, _ := row.DecodeValue(state[w.Groups].Get(key))
		return rows.Int()
	})
}

// A count would not show that another row has taken a leader's place.
func (r *Rank) openAfter(state store.Snapshot, mark int64) int64 {
	return r.Timers.sumAfter(state, mark, func(key []byte, _ int64) int64 { return int64(crc32.ChecksumIEEE(state[r.Leaders].Get(key))) })
}

func (s *Sessions) openAfter(state store.Snapshot, mark int64) (length int64) {
	state[s.Bounds].Scan(nil, func(_, stored []byte) bool {
		for _, open := range appendSessions(nil, stored) {
			if open.end-1 > mark {
				length += open.end - open.start
			}
		}
		return true
	})
	return length
}

// A row that waits in one operator may be in a frame in the other, so both are counted for as long as a frame can hold them.
func (o *Over) openAfter(state store.Snapshot, mark int64) int64 {
	values := make([]row.Value, o.In.Width)
	counts := func(encoded []byte, weight int64) int64 {
		if weight == 0 { // the timer frees a partition
			return 0
		}
		row.DecodeRow(values, encoded)
		return weight * row.Bool(o.ByRows || millis(values[o.Time])+o.Preceding > mark).Int()
	}
	rows := o.Timers.sumAfter(state, BeginningOfTime, counts)
	state[o.Frames].Scan(nil, func(_, encoded []byte) bool {
		rows += counts(encoded, 1)
		return true
	})
	return rows
}
