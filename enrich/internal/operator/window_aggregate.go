package operator

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/row"
)

// WindowAggregate is GROUP BY a window: each group gives one row, when the watermark closes its window.
//
// State: as Aggregate's, and a timer for each group and DISTINCT value, all freed at the close.
// A timer's weight is 0 for a group, and otherwise the number, from 1, of a call that has its DistinctSet.
type WindowAggregate struct {
	Aggregate
	// End is the place in Key of the window's end.
	End    int
	Zone   Zone
	Timers *TimerQueue
	// Late, if set, counts the rows whose window has closed. PassLate gives them a group that closes at once.
	Late     *atomic.Int64
	PassLate bool

	grouping []row.Value
	opened   []openedGroup
}

// An openedGroup is a touched group that has no timer yet.
type openedGroup struct {
	closes int64
	group  int
}

// Apply implements Operator.
func (w *WindowAggregate) Apply(tx *ApplyContext, emit Emit) {
	width := w.width()
	if w.grouping == nil {
		w.grouping = make([]row.Value, len(w.Key))
		w.noteSeen = func(call int, key []byte) { w.Timers.add(w.closing(key), key, int64(call+1)) }
	}
	w.Input.Apply(tx, func(in *row.Batch) {
		end, mark, start := w.Key[w.End], w.Timers.watermark(), 0
		foldUpTo := func(i int) {
			if start < i {
				w.fold(&tx.Env, in, start, i, width)
			}
			start = i
			if w.touched.Len() >= maxTouched {
				w.save(&tx.Env, width)
			}
		}
		for i := range in.Weights {
			late := w.Zone.instant(millis(in.Values[i*in.Width+end])-1) <= mark
			if late && w.Late != nil {
				w.Late.Add(1)
			}
			if late && !w.PassLate {
				foldUpTo(i)
				start++
			} else if i-start == BatchRows {
				foldUpTo(i)
			}
		}
		foldUpTo(in.Len())
	})
	w.save(&tx.Env, width)
	w.close(tx, width, emit)
}

func (w *WindowAggregate) closing(key []byte) int64 {
	row.DecodeRow(w.grouping[:w.End+1], key)
	return w.Zone.instant(millis(w.grouping[w.End]) - 1)
}

func (w *WindowAggregate) save(env *Env, width int) {
	w.completeFolds(env, 0, w.touched.Len(), width)
	for g := range w.touched.Len() {
		key, now := w.touched.Key(g), w.slots[g*width:][:width]
		now[0] = row.Int(now[0].Int())
		w.put(g, now)
		if w.earlier[g*width].IsNull() {
			w.opened = append(w.opened, openedGroup{w.closing(key), g})
		}
	}
	// The timers of one time are stored together if they are added together, and a row in several windows would mix them.
	slices.SortFunc(w.opened, func(a, b openedGroup) int { return cmp.Or(cmp.Compare(a.closes, b.closes), a.group-b.group) })
	for _, opened := range w.opened {
		w.Timers.add(opened.closes, w.touched.Key(opened.group), 0)
	}
	w.opened = w.opened[:0]
	w.storeTouched()
}

func (w *WindowAggregate) close(tx *ApplyContext, width int, emit Emit) {
	out, slots := tx.Batch(len(w.Key)+len(w.Calls)), tx.Batch(width)
	slots.Add(1)
	w.Timers.advance(tx, func(_ int64, key []byte, call int64) {
		if call > 0 {
			w.Calls[call-1].Seen.Counts.Delete(key)
			return
		}
		group := w.Groups.Entry(key)
		row.DecodeRow(slots.Values, tx.Arena.Copy(group.Value()).Bytes())
		group.Delete()
		w.dropDetails(&tx.Env, key, nil)
		if w.Backlog != nil {
			w.takeBacklogs(&tx.Env, key, slots.Values)
		}
		row.DecodeRow(w.grouping, key)
		if slots.Values[0].Int() > 0 {
			w.result(&tx.Env, w.grouping, slots.Values, 1, out)
			flushIfFull(out, emit)
		}
	}, nil)
	tx.finish(out, emit)
	tx.Release(slots)
}
