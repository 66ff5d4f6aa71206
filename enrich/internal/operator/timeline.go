package operator

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/row"
)

// Watermarks and timers count milliseconds. These two are far enough from overflow to take any interval.
const (
	BeginningOfTime = math.MinInt64 / 4
	EndOfTime       = math.MaxInt64 / 4
)

func floorDiv(n, by int64) int64 {
	if n < 0 {
		n -= by - 1
	}
	return n / by
}

func millis(timestamp row.Value) int64 { return floorDiv(timestamp.Int(), 1000) }
func timestamp(ms int64) row.Value     { return row.Micros(ms*1000, 0) }

// A Watermark says that no more rows are expected at or before a time. An idle one is left out when several are combined.
type Watermark func(tx *ApplyContext) (time int64, idle bool)

// Slowest combines the watermarks of several inputs. With none, time passes only when the input ends.
func Slowest(marks []Watermark) Watermark {
	if len(marks) == 1 {
		return marks[0]
	}
	return func(tx *ApplyContext) (int64, bool) {
		lowest, highest, allIdle := int64(EndOfTime), int64(BeginningOfTime), true
		for _, mark := range marks {
			if time, idle := mark(tx); idle {
				highest = max(highest, time)
			} else {
				lowest, allIdle = min(lowest, time), false
			}
		}
		if allIdle && tx.Phase != Finishing {
			return highest, true
		}
		return lowest, false
	}
}

// A Phase says what a run means for time.
type Phase uint8

// The phases.
const (
	Live      Phase = iota
	Replaying       // a new query takes in the past of its tables
	Gathering       // a one-off query takes in what its tables hold, and no row is late
	Ticking         // no input: clocks move, and sources that have ended count as such
	Finishing       // no input, and none to come
)

// Timeline is the clocks and timers of one query.
//
// Results must not depend on how events are batched. Only a late event can see the difference, so a batch
// is split just before each event that may be late.
type Timeline struct {
	Clocks []*Clock
	Queues []*TimerQueue
	// LateRows is where the operators count. Multiplies says that one event can make several late rows.
	LateRows   *atomic.Int64
	Multiplies bool
	// FutureRows counts the events that were too far ahead of their arrival to move a watermark.
	FutureRows atomic.Int64
	// LateEvents is how many events of the last run were late.
	LateEvents int

	parts splitter
	part  partInputs
}

// A splitter decides where a batch is cut. A suspect is an event that may be late.
type splitter struct {
	// passed is the furthest that any operator has got. That is past a table's own watermark if the table was idle.
	passed int64
	// isolate keeps suspects of different times apart, so that the late ones can be counted.
	mayCut, isolate bool

	// clock and events are those of the stream that may be cut.
	clock  *Clock
	events *row.Batch
	cuts   []cut
	// These describe the last part: the watermark at its start, its suspects, and the time of the last of them.
	mark, time int64
	suspects   int
	cutting    bool
	future     int64
}

// A cut ends a part of a batch: its place, the watermark there, and the suspects in that part.
type cut struct {
	index    int
	mark     int64
	suspects int
}

func (s *splitter) begin(clock *Clock, events *row.Batch) {
	s.cutting = s.mayCut && clock.Ordered && len(s.cuts) == 0
	if s.cutting {
		s.clock, s.events, s.mark = clock, events, clock.mark
	}
}

func (s *splitter) addSuspect(index int, time, mark int64) {
	if s.cutting && index > 0 && (mark > s.mark || (s.isolate && s.suspects > 0 && time != s.time)) {
		s.cuts = append(s.cuts, cut{index, mark, s.suspects})
		s.mark, s.suspects = mark, 0
	}
	s.time = time
	s.suspects++
}

type partInputs struct {
	ChangeSource
	relation uint64
	rows     row.Batch
	first    bool
}

func (p *partInputs) Changes(relation uint64, emit Emit) {
	if relation == p.relation {
		emit(&p.rows)
	} else if p.first {
		p.ChangeSource.Changes(relation, emit)
	}
}

// Run moves the clocks through a transaction's events, and calls apply for each part of them.
func (t *Timeline) Run(tx *ApplyContext, stages []*Stage, apply func()) {
	parts := &t.parts
	*parts = splitter{passed: BeginningOfTime, mayCut: tx.Phase != Gathering, isolate: t.Multiplies && tx.Phase == Live, cuts: parts.cuts[:0]}
	for _, queue := range t.Queues {
		parts.passed = max(parts.passed, queue.watermark())
	}
	for _, clock := range t.Clocks {
		clock.observe(tx, parts)
	}
	t.FutureRows.Add(parts.future)
	t.LateEvents = 0
	split, events := parts.clock, parts.events
	parts.events = nil
	if len(parts.cuts) == 0 {
		t.runPart(apply, parts.suspects)
		return
	}
	for _, stage := range stages {
		if stage.Relation == split.Scan.Relation {
			delete(tx.staged, stage)
		}
	}
	t.part = partInputs{ChangeSource: tx.Inputs, relation: split.Scan.Relation, first: true}
	tx.Inputs = &t.part
	tx.output.unpair()
	start, width := 0, events.Width
	for _, c := range append(parts.cuts, cut{events.Len(), split.mark, parts.suspects}) {
		t.part.rows = row.Batch{Width: width, Values: events.Values[start*width : c.index*width], Weights: events.Weights[start:c.index]}
		split.mark = c.mark
		t.runPart(apply, c.suspects)
		start, t.part.first = c.index, false
	}
	tx.Inputs, t.part = t.part.ChangeSource, partInputs{}
}

func (t *Timeline) runPart(apply func(), suspects int) {
	before := t.LateRows.Load()
	apply()
	t.LateEvents += min(int(t.LateRows.Load()-before), suspects)
}

// ClockOf returns the clock of a table, or nil. t may be nil.
func (t *Timeline) ClockOf(table uint64) *Clock {
	if t == nil {
		return nil
	}
	if i := slices.IndexFunc(t.Clocks, func(c *Clock) bool { return c.Scan.Relation == table }); i >= 0 {
		return t.Clocks[i]
	}
	return nil
}

// Due reports whether a run with no input would fire a timer.
func (t *Timeline) Due(tx *ApplyContext) bool {
	return slices.ContainsFunc(t.Queues, func(q *TimerQueue) bool {
		mark, _ := q.Input(tx)
		next, pending := q.next()
		return pending && next <= mark && mark > q.watermark()
	})
}

// Rewind takes back each watermark that an older version let an event move into the future, along with those of
// the operators that followed it. recount gives a clock's true watermark. It reports whether there was any.
func (t *Timeline) Rewind(tx *ApplyContext, recount func(*Clock) int64) (rewound bool) {
	latest := int64(EndOfTime)
	for _, c := range t.Clocks {
		c.load(&tx.Env)
		if len(c.State.Get(nil)) != shortClockState || c.mark <= c.latest(c.lastEvent) {
			continue
		}
		c.mark = recount(c)
		c.highest, latest, rewound = c.mark, min(latest, c.latest(c.lastEvent)), true
		c.save()
	}
	// Each queue comes after those of its inputs. One at the end of time got there because its input ended.
	for _, q := range t.Queues {
		if mark, _ := q.Input(tx); q.watermark() > max(latest, mark) && !q.hasEnded() {
			q.mark = mark
			q.Spans.Put(nil, le.AppendUint64(nil, uint64(mark)))
		}
	}
	return rewound
}

// HasEnded reports whether the end of an input has taken an operator past every time.
func (t *Timeline) HasEnded() bool { return slices.ContainsFunc(t.Queues, (*TimerQueue).hasEnded) }

func (q *TimerQueue) hasEnded() bool { return q.watermark() >= EndOfTime/2 }
