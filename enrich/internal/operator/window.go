package operator

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

var errNoTime = errors.New("the row's time is NULL")

// timeOf returns a row's time, or reports the row.
func (s *Shape) timeOf(env *Env, values []row.Value, column int, weight int64) (int64, bool) {
	if !values[column].IsNull() {
		return millis(values[column]), true
	}
	if env.Fail != nil {
		failure := s.failure(errNoTime, values, weight)
		failure.Row = string(row.AppendRow(nil, values[:s.Width]))
		env.Fail(failure)
	}
	return 0, false
}

// WindowColumns is how many columns a window adds to a row: its start, its end and its last millisecond.
const WindowColumns = 3

func addWindowed(out *row.Batch, values []row.Value, weight, start, end, last int64) {
	windowed := out.Add(weight)
	added := windowed[copy(windowed, values):]
	added[0], added[1], added[2] = timestamp(start), timestamp(end), timestamp(last)
}

// Windows gives each row once for every window that holds it. It is TUMBLE where Step equals Size.
type Windows struct {
	In                 Shape
	Time               int
	Size, Step, Offset int64
	// Cumulate has a window grow by Step up to Size, where otherwise it would slide.
	Cumulate bool
	// OnWall says that Time is on the clock of Zone already.
	Zone   Zone
	OnWall bool
}

// Transform implements Step.
func (w *Windows) Transform(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(in.Width + WindowColumns)
	align := func(time, to int64) int64 { return floorDiv(time-w.Offset, to)*to + w.Offset }
	for i, weight := range in.Weights {
		time, ok := w.In.timeOf(env, in.Row(i), w.Time, weight)
		if !w.OnWall {
			time = w.Zone.wall(time)
		}
		switch {
		case !ok:
		case w.Cumulate:
			for start, end := align(time, w.Size), align(time, w.Step)+w.Step; end <= start+w.Size; end += w.Step {
				addWindowed(out, in.Row(i), weight, start, end, w.Zone.instant(end-1))
				flushIfFull(out, emit)
			}
		default:
			for start := align(time, w.Step); start+w.Size > time; start -= w.Step {
				addWindowed(out, in.Row(i), weight, start, start+w.Size, w.Zone.instant(start+w.Size-1))
				flushIfFull(out, emit)
			}
		}
	}
	env.finish(out, emit)
}

// TimeSort keeps each row until the watermark reaches its time, so that rows come out in order. Late ones are dropped.
//
// State: the rows that wait.
type TimeSort struct {
	Input Operator
	In    Shape
	Time  int
	// Early is subtracted from the column: a window is complete a millisecond before its end.
	Early int64
	Zone  Zone
	// Lenient takes a row that is exactly at the watermark. Given, if set, holds the time of the last row given, and any later row is taken.
	Lenient bool
	Given   *store.Map
	Timers  *TimerQueue
	Late    *atomic.Int64

	encoded []byte
}

// Apply implements Operator.
func (h *TimeSort) Apply(tx *ApplyContext, emit Emit) {
	passed := h.passed()
	h.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			time, ok := h.In.timeOf(&tx.Env, in.Row(i), h.Time, weight)
			time = h.Zone.instant(time - h.Early)
			if ok && time <= passed {
				h.Late.Add(1)
			} else if ok {
				h.encoded = row.AppendRow(h.encoded[:0], in.Row(i))
				h.Timers.add(time, h.encoded, weight)
			}
		}
	})
	out := tx.Batch(h.In.Width)
	last := passed
	h.Timers.advance(tx, func(time int64, encoded []byte, weight int64) {
		row.DecodeRow(out.Add(weight), encoded)
		flushIfFull(out, emit)
		last = time
	}, nil)
	flush(out, emit)
	if h.Given != nil && last != passed {
		h.Given.Put(nil, le.AppendUint64(nil, uint64(last)))
	}
	tx.Release(out)
}

// passed returns the latest time that is late.
func (h *TimeSort) passed() int64 {
	if h.Given == nil {
		return h.Timers.watermark() - row.Bool(h.Lenient).Int()
	}
	if stored := h.Given.Get(nil); stored != nil {
		return min(int64(le.Uint64(stored)), h.Timers.watermark()) // the watermark may have been rewound
	}
	return BeginningOfTime
}

// Zone is the wall clock by which windows of instants are aligned. Their bounds are on that clock, while watermarks
// stay instants. Its zero value is UTC, or windows of timestamps that have no zone. All times are in milliseconds.
type Zone struct{ Location *time.Location }

func (z Zone) offset(instant int64) int64 {
	_, seconds := time.UnixMilli(instant).In(z.Location).Zone()
	return int64(seconds) * 1000
}

func (z Zone) wall(instant int64) int64 {
	if z.Location == nil {
		return instant
	}
	return instant + z.offset(instant)
}

// instant returns when the clock shows a time for the last time or, if it skips that, the moment before it does.
func (z Zone) instant(wall int64) int64 {
	if z.Location == nil {
		return wall
	}
	const day = 24 * 3600 * 1000
	after := wall - z.offset(wall+day)
	if z.wall(after) == wall {
		return after
	}
	before := wall - z.offset(wall-day)
	if z.wall(before) == wall {
		return before
	}
	jump, _ := time.UnixMilli(before).In(z.Location).ZoneBounds()
	return jump.UnixMilli() - 1
}
