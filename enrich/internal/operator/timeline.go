package operator

import (
	"math"
	"slices"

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

// A Watermark says that no more rows are expected at or before a time. An idle one holds no other back.
type Watermark func(tx *Tx) (time int64, idle bool)

// Slowest combines the watermarks of several inputs. With none, time passes only when the input ends.
func Slowest(marks []Watermark) Watermark {
	if len(marks) == 1 {
		return marks[0]
	}
	return func(tx *Tx) (int64, bool) {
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
	Replaying       // a new query takes in what its tables hold
	Gathering       // a one-off query does, and no row is late
	Ticking         // no input: clocks move, and sources that have ended count as such
	Finishing       // no input, and none to come
)

// Timeline is the clocks and timers of one query.
//
// A watermark moves after every event, but only a late event can tell. So a batch runs in parts, cut before each late event.
type Timeline struct {
	Clocks  []*Clock
	Agendas []*Agenda

	cuts []cut
	part partInputs
}

// A cut is a place in a batch, and the watermark there.
type cut struct {
	index int
	mark  int64
}

type partInputs struct {
	Inputs
	relation uint64
	rows     row.Batch
	first    bool
}

func (p *partInputs) Changes(relation uint64, emit Emit) {
	if relation == p.relation {
		emit(&p.rows)
	} else if p.first {
		p.Inputs.Changes(relation, emit)
	}
}

// Run moves the clocks through a transaction's events, and calls apply for each part of them.
func (t *Timeline) Run(tx *Tx, stages []*Stage, apply func()) {
	var (
		split  *Clock
		events *row.Batch
	)
	for _, clock := range t.Clocks {
		if cuts, batch := clock.observe(tx, t.cuts[:0], split == nil); len(cuts) > 0 {
			t.cuts, split, events = cuts, clock, batch
		}
	}
	if split == nil {
		apply()
		return
	}
	tx.staged = slices.DeleteFunc(tx.staged, func(s stagedRows) bool {
		return s.stage.Relation == split.Scan.Relation && slices.Contains(stages, s.stage)
	})
	t.part = partInputs{Inputs: tx.Inputs, relation: split.Scan.Relation, first: true}
	tx.Inputs, tx.Repeats = &t.part, true
	start := 0
	for _, c := range append(t.cuts, cut{events.Len(), split.mark}) {
		t.part.rows = row.Batch{Width: events.Width, Values: events.Values[start*events.Width : c.index*events.Width], Weights: events.Weights[start:c.index]}
		split.mark = c.mark
		apply()
		start, t.part.first = c.index, false
	}
	tx.Inputs, t.part = t.part.Inputs, partInputs{}
}

// Due reports whether a run with no input would fire a timer.
func (t *Timeline) Due(tx *Tx) bool {
	return slices.ContainsFunc(t.Agendas, func(a *Agenda) bool {
		mark, _ := a.Input(tx)
		next, pending := a.next()
		return pending && next <= mark && mark > a.reached()
	})
}
