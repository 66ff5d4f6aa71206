package operator

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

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

// SameWindows reports whether two such operators, built from one plan, hold the same in the windows that neither has closed.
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

// An entryMeasure gives a number for some copies of an entry.
type entryMeasure func(entry []byte, weight int64) int64

// each visits the entries of a key. Their memory stays valid.
func (l *ListState) each(state store.Snapshot, key []byte, visit func(entry []byte, weight int64)) {
	head := state[l.Pages].Get(key)
	if head == nil {
		return
	}
	for page, pages := uint32(0), le.Uint32(head); page <= pages; page++ {
		entries := head[4:]
		if page < pages {
			entries = state[l.Pages].Get(appendPageKey(nil, key, page))
		}
		for len(entries) > 0 {
			entry, weight, rest := nextEntry(entries)
			visit(entry, weight)
			entries = rest
		}
	}
}

// sum adds up a measure over the entries of a key.
func (l *ListState) sum(state store.Snapshot, key []byte, of entryMeasure) (sum int64) {
	l.each(state, key, func(entry []byte, weight int64) { sum += of(entry, weight) })
	return sum
}

// sumAfter adds up a measure over the entries that would still wait if the watermark moved on to mark.
func (q *TimerQueue) sumAfter(state store.Snapshot, mark int64, of entryMeasure) (sum int64) {
	if mark <= q.markIn(state) { // it would not move, so even the entries behind it wait
		mark = BeginningOfTime
	}
	state[q.Entries.Pages].Scan(nil, func(key, _ []byte) bool {
		if isHead := len(key) == 8; isHead && timeOfKey(key) > mark {
			sum += q.Entries.sum(state, key, of)
		}
		return true
	})
	return sum
}

func checksum(encoded []byte) int64 { return int64(crc32.ChecksumIEEE(encoded)) }

// checksumAfter measures the rows that count for a span from their time on, if that ends after mark. It leaves the
// time out, because a replay can stamp a row a millisecond before the running query did.
func checksumAfter(mark, span int64, in Shape, time int) entryMeasure {
	values := make([]row.Value, in.Width)
	return func(encoded []byte, weight int64) int64 {
		if weight == 0 { // a timer that holds no row
			return 0
		}
		row.DecodeRow(values, encoded)
		if millis(values[time])+span <= mark {
			return 0
		}
		values[time] = row.Null
		return weight * checksum(row.AppendRow(nil, values))
	}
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
	return j.Timers.sumAfter(state, mark, func(_ []byte, events int64) int64 { return max(events, 0) })
}

func (h *TimeSort) openAfter(state store.Snapshot, mark int64) int64 {
	return h.Timers.sumAfter(state, mark, copiesOf)
}

func (w *WindowAggregate) openAfter(state store.Snapshot, mark int64) int64 {
	return w.Timers.sumAfter(state, mark, func(key []byte, call int64) int64 {
		if call > 0 {
			return 0
		}
		slots := w.gathered(&Env{state: state}, key)
		for c, call := range w.Calls {
			if _, isExtreme := call.Fold.(*Extreme); isExtreme {
				w.slotsOf(c, slots)[1] = row.Null // where its values are depends on how they came
			}
		}
		return checksum(row.AppendRow(nil, slots))
	})
}

func (r *Rank) openAfter(state store.Snapshot, mark int64) int64 {
	return r.Timers.sumAfter(state, mark, func(key []byte, _ int64) int64 {
		var sum uint32
		r.eachListed(&Env{state: state}, key, state[r.Leaders].Get(key), func(item []byte) { sum = crc32.Update(sum, crc32.IEEETable, rowOf(item)) })
		return int64(sum)
	})
}

func (s *Sessions) openAfter(state store.Snapshot, _ int64) (sum int64) {
	env, everyRow := &Env{state: state}, checksumAfter(BeginningOfTime, 0, s.In, s.Time)
	everyNumberedRow := func(item []byte, weight int64) int64 { return everyRow(item[arrivalSize:], weight) }
	state[s.Bounds].Scan(nil, func(key, _ []byte) bool {
		sum += s.Waiting.sum(state, key, everyRow)
		s.Sorted.walk(env, s.Sorted.root(env, key), func(item []byte, _ int64) bool {
			s.eachBucket(key, sessionOf(item), func(bucketKey []byte) { sum += s.Buckets.sum(state, bucketKey, everyNumberedRow) })
			return true
		})
		return true
	})
	return sum
}

// A row that waits in one operator may be in a frame in the other, so both count for as long as a frame can hold them.
func (o *Over) openAfter(state store.Snapshot, mark int64) int64 {
	if o.ByRows {
		mark = BeginningOfTime
	}
	rows := checksumAfter(mark, o.Preceding, o.In, o.Time)
	sum := o.Timers.sumAfter(state, BeginningOfTime, rows)
	state[o.Frames].Scan(nil, func(key, encoded []byte) bool {
		if !o.ByRows || !o.startsFullFrame(state, key) {
			sum += rows(encoded, 1)
		}
		return true
	})
	return sum
}

// startsFullFrame reports whether the next row of a partition will push a stored one out of a ROWS frame.
func (o *Over) startsFullFrame(state store.Snapshot, key []byte) bool {
	partition, number := key[:len(key)-8], binary.BigEndian.Uint64(key[len(key)-8:])
	return state[o.Frames].Get(binary.BigEndian.AppendUint64(slices.Clone(partition), number+uint64(o.Preceding))) != nil
}
