package operator

import (
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// IntervalJoin joins two append-only inputs whose times must be within bounds of each other.
//
// Delta rule: a row joins the matching rows that the other side holds, and is held for as long as a partner
// could still come. An outer side's row that has met none by then is padded with NULLs.
//
// State: the rows held, by key and in an index, with a timer for each, and how many copies of an outer side's row have matched.
// A timer is the side, the key after its length, and the row.
type IntervalJoin struct {
	Sides [2]IntervalSide
	// Condition is all that must hold besides equal keys, the bounds included.
	Condition expr.Func
	Out       Shape
	Timers    *TimerQueue
	// Marks, if set, replaces the pairs by each left row, once it can meet no more, and whether it has met any.
	// The left side must then be outer, and no row may come behind the watermark.
	Marks *Marks
	// Late, if set, counts the rows behind the watermark. They meet only the partners that are still held.
	Late *atomic.Int64
	// ByWindow says that each input is a TimeSort, which gives a window's rows when that closes.
	ByWindow bool

	partners            cursor
	key, encoded, timer []byte
}

// Marks says which rows an IntervalJoin gives in place of pairs.
type Marks struct{ MatchedOnly bool }

// IntervalSide is one input of an IntervalJoin.
type IntervalSide struct {
	Input Operator
	In    Shape
	Key   Key
	Time  int
	// A row is held if the watermark is not yet Reach past its time, and until it is Keep past.
	Reach, Keep int64
	Zone        Zone
	Rows        *Bag
	// Ranges finds the rows by their times or, in a window, by what else the condition compares. It may be nil.
	Ranges *RangeIndex
	// Matched is set on an outer side.
	Matched *store.Map
}

func (s *IntervalSide) store(env *Env, key, encoded []byte, weight int64) {
	hash := keyhash.Of(key)
	left := s.Rows.addHashed(hash, key, encoded, weight)
	s.Ranges.update(env, hash, key, encoded, weight, 0, left)
}

func (j *IntervalJoin) columns(joined []row.Value, side int) []row.Value {
	return sideOf(joined, j.Sides[0].In.Width, side)
}

// Apply implements Operator.
func (j *IntervalJoin) Apply(tx *ApplyContext, emit Emit) {
	out := tx.Batch(j.Out.Width)
	if j.ByWindow {
		j.applyWindows(tx, out, emit)
	} else {
		for side := range j.Sides {
			j.Sides[side].Input.Apply(tx, func(in *row.Batch) { j.absorbAll(&tx.Env, side, in, out, emit) })
		}
	}
	if j.Marks != nil {
		tx.Release(out)
		out = tx.Batch(j.Sides[0].In.Width + 1)
	}
	j.Timers.advance(tx, func(_ int64, timer []byte, weight int64) {
		side := int(timer[0])
		key, _, encoded := nextEntry(timer[1:])
		own := &j.Sides[side]
		own.store(&tx.Env, key, encoded, -weight)
		if own.Matched == nil {
			return
		}
		matched := min(countOf(own.Matched.Get(encoded)), weight)
		if matched > 0 {
			AddCount(own.Matched, encoded, -matched)
		}
		if j.Marks != nil {
			j.Marks.add(out, encoded, true, matched)
			j.Marks.add(out, encoded, false, weight-matched)
		} else if matched < weight {
			row.DecodeRow(j.pad(out, side, weight-matched), encoded)
		}
		flushIfFull(out, emit)
	}, nil)
	for side := range j.Sides {
		j.Sides[side].Ranges.flush()
	}
	tx.finish(out, emit)
}

func (m *Marks) add(out *row.Batch, encoded []byte, matched bool, weight int64) {
	if weight > 0 && (matched || !m.MatchedOnly) {
		marked := out.Add(weight)
		row.DecodeRow(marked[:out.Width-1], encoded)
		marked[out.Width-1] = row.Bool(matched)
	}
}

// pad adds a row of NULLs, and returns one side's part of it.
func (j *IntervalJoin) pad(out *row.Batch, side int, weight int64) []row.Value {
	padded := out.Add(weight)
	clear(padded)
	return j.columns(padded, side)
}

func (j *IntervalJoin) absorbAll(env *Env, side int, in, out *row.Batch, emit Emit) {
	for i, weight := range in.Weights {
		j.absorb(env, side, in.Row(i), weight, out, emit)
	}
	flush(out, emit)
}

func (j *IntervalJoin) absorb(env *Env, side int, values []row.Value, weight int64, out *row.Batch, emit Emit) {
	own := &j.Sides[side]
	time, ok := own.In.timeOf(env, values, own.Time, weight)
	if !ok {
		return
	}
	var matchable bool
	j.key, matchable = own.Key.append(env, j.key[:0], values)
	if env.Err != nil {
		own.In.fail(env, values, weight)
		return
	}
	if j.Late != nil && matchable {
		j.countIfLate(side, time)
	}
	matched := matchable && j.joinPartners(env, side, values, weight, out, emit)
	if own.Zone.instant(time+own.Reach) > j.Timers.watermark() && (matchable || own.Matched != nil) {
		j.encoded = row.AppendRow(j.encoded[:0], values)
		own.store(env, j.key, j.encoded, weight)
		j.timer = append(appendEntry(append(j.timer[:0], byte(side)), j.key, 1), j.encoded...)
		j.Timers.add(own.Zone.instant(time+own.Keep), j.timer, weight)
		if matched && own.Matched != nil {
			AddCount(own.Matched, j.encoded, weight)
		}
	} else if !matched && own.Matched != nil {
		copy(j.pad(out, side, weight), values)
		flushIfFull(out, emit)
	}
}

// countIfLate counts a row exactly at the watermark only if a row of that time, which it could have met, was not held.
func (j *IntervalJoin) countIfLate(side int, time int64) {
	own, mark := &j.Sides[side], j.Timers.watermark()
	if time < mark || (time == mark && j.Timers.hasFlag(1<<(1-side))) {
		j.Late.Add(1)
	}
	if time == mark && own.Reach == 0 {
		j.Timers.setFlag(1 << side)
	}
}

func (j *IntervalJoin) joinPartners(env *Env, side int, values []row.Value, weight int64, out *row.Batch, emit Emit) (matched bool) {
	other, rows := &j.Sides[1-side], &j.partners
	for rows.openMatches(env, other.Rows, other.Ranges, j.key, other.Rows.Heads.Get(j.key), values); rows.next(); flushIfFull(out, emit) {
		joined := out.Add(weight * rows.weight)
		copy(j.columns(joined, side), values)
		row.DecodeRow(j.columns(joined, 1-side), rows.row)
		if !j.Out.holds(env, j.Condition, joined, weight*rows.weight) {
			out.Truncate(out.Len() - 1)
			continue
		}
		if j.Marks != nil {
			out.Truncate(out.Len() - 1)
		}
		matched = true
		if other.Matched != nil {
			if before := countOf(other.Matched.Get(rows.row)); before < rows.weight {
				AddCount(other.Matched, rows.row, rows.weight-before)
			}
		}
	}
	return matched
}
