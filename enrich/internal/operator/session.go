package operator

import (
	"slices"
	"sort"
	"sync/atomic"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Sessions gives each row with the bounds of its session, once the watermark has closed that.
// Rows of one partition are in the same session if no more than Gap lies between them.
//
// State: per partition, the rows of its open sessions, their bounds and one timer.
// session_large.go handles a partition with many of those.
type Sessions struct {
	Input     Operator
	In        Shape
	Time      int
	Partition []int
	Gap       int64
	Zone      Zone
	// Bounds holds when a partition's timer is due, and then the start and end of each session, in order.
	Bounds  *store.Map
	Waiting ListState
	// Sorted and Buckets take the place of those two for a large partition.
	Sorted  *Trees
	Buckets ListState
	Timers  *TimerQueue
	Late    *atomic.Int64

	// These describe the partition that is loaded.
	open          []session
	large         bool
	due, arrivals int64

	key, encoded, entry []byte
}

type session struct{ start, end int64 }

// Apply implements Operator.
func (s *Sessions) Apply(tx *ApplyContext, emit Emit) {
	s.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			if time, ok := s.In.timeOf(&tx.Env, in.Row(i), s.Time, weight); ok {
				s.add(&tx.Env, in.Row(i), time, weight)
			}
		}
	})
	out, values := tx.Batch(s.In.Width+WindowColumns), make([]row.Value, s.In.Width)
	s.Timers.advance(tx, func(time int64, key []byte, _ int64) {
		s.load(&tx.Env, key)
		switch {
		case s.due != time: // an earlier timer has replaced this one
		case s.large:
			s.closeLarge(&tx.Env, key, values, out, emit)
		default:
			s.close(&tx.Env, key, values, out, emit)
		}
	}, nil)
	s.Sorted.flush()
	tx.finish(out, emit)
}

func (s *Sessions) load(env *Env, key []byte) {
	stored := s.Bounds.Get(key)
	s.open, s.large, s.due, s.arrivals = s.open[:0], len(stored) == largeBoundsSize, EndOfTime, 0
	if stored == nil {
		return
	}
	s.due = int64(le.Uint64(stored))
	if s.large {
		s.arrivals = int64(le.Uint64(stored[8:]))
		return
	}
	for rest := stored[8:]; len(rest) > 0; rest = rest[16:] {
		s.open = append(s.open, session{int64(le.Uint64(rest)), int64(le.Uint64(rest[8:]))})
	}
	env.Visit(len(s.open))
}

// wakeBy sets a new timer for the loaded partition, unless its own is due by the end of a session.
func (s *Sessions) wakeBy(key []byte, open session) {
	if open.end-1 < s.due {
		s.due = open.end - 1
		s.Timers.add(s.due, key, 1)
	}
}

func (s *Sessions) save(key []byte, open []session) {
	if len(open) == 0 {
		s.Bounds.Delete(key)
		return
	}
	s.wakeBy(key, open[0])
	s.encoded = le.AppendUint64(s.encoded[:0], uint64(s.due))
	for _, session := range open {
		s.encoded = le.AppendUint64(le.AppendUint64(s.encoded, uint64(session.start)), uint64(session.end))
	}
	s.Bounds.Put(key, s.encoded)
}

func (s *Sessions) add(env *Env, values []row.Value, time, weight int64) {
	s.key = row.AppendKey(s.key[:0], values, s.Partition)
	s.load(env, s.key)
	if s.large {
		s.loadNear(env, s.key, time)
	}
	merged := session{time, time + s.Gap}
	from := sort.Search(len(s.open), func(i int) bool { return s.open[i].end >= time })
	to := from
	for ; to < len(s.open) && s.open[to].start <= time+s.Gap; to++ {
		merged = session{min(merged.start, s.open[to].start), max(merged.end, s.open[to].end)}
	}
	if merged.end-1 <= s.Timers.watermark() {
		s.Late.Add(1)
		return
	}
	// A row behind the watermark that starts a session may belong to one that has closed.
	if time < s.Timers.watermark() && (from == to || time < s.open[from].start) {
		s.Late.Add(1)
	}
	s.encoded = row.AppendRow(s.encoded[:0], values)
	if s.large {
		s.addToLarge(s.key, s.open, merged, time, weight)
		return
	}
	s.entry = appendEntry(s.entry[:0], s.encoded, weight)
	s.Waiting.add(s.key, s.entry)
	s.open = slices.Replace(s.open, from, to, merged)
	if len(s.open) > maxListedSessions {
		s.overflow(env, s.key)
	} else {
		s.save(s.key, s.open)
	}
}

func (s *Sessions) give(values []row.Value, weight int64, bounds session, out *row.Batch, emit Emit) {
	addWindowed(out, values, weight, s.Zone.wall(bounds.start), s.Zone.wall(bounds.end), bounds.end-1)
	flushIfFull(out, emit)
}

// close gives the rows of every session of a partition that has ended.
func (s *Sessions) close(env *Env, key []byte, values []row.Value, out *row.Batch, emit Emit) {
	closed := sort.Search(len(s.open), func(i int) bool { return s.open[i].end-1 > s.Timers.watermark() })
	s.due = EndOfTime
	s.save(key, s.open[closed:])
	if closed == 0 {
		return
	}
	// The rows that stay go under a key of their own for now, since a list cannot be added to while it is taken.
	aside := append([]byte{0x7f}, key...)
	s.Waiting.take(env, key, func(encoded []byte, weight int64) {
		env.Visit(1)
		row.DecodeRow(values, encoded)
		time := millis(values[s.Time])
		if i := sort.Search(closed, func(i int) bool { return s.open[i].end > time }); i < closed {
			s.give(values, weight, s.open[i], out, emit)
		} else {
			s.entry = appendEntry(s.entry[:0], encoded, weight)
			s.Waiting.add(aside, s.entry)
		}
	})
	if closed < len(s.open) {
		s.Waiting.take(env, aside, func(encoded []byte, weight int64) {
			s.entry = appendEntry(s.entry[:0], encoded, weight)
			s.Waiting.add(key, s.entry)
		})
	}
}
