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
	Timers  *TimerQueue
	Late    *atomic.Int64

	open                []session
	key, encoded, entry []byte
}

type session struct{ start, end int64 }

// Apply implements Operator.
func (s *Sessions) Apply(tx *ApplyContext, emit Emit) {
	s.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			if time, ok := s.In.timeOf(&tx.Env, in.Row(i), s.Time, weight); ok {
				s.add(in.Row(i), time, weight)
			}
		}
	})
	out, values := tx.Batch(s.In.Width+WindowColumns), make([]row.Value, s.In.Width)
	s.Timers.advance(tx, func(time int64, key []byte, _ int64) {
		if s.load(key) == time { // otherwise an earlier timer has replaced this one
			s.close(&tx.Env, key, values, out, emit)
		}
	}, nil)
	tx.finish(out, emit)
}

func (s *Sessions) load(key []byte) (due int64) {
	stored := s.Bounds.Get(key)
	s.open = s.open[:0]
	if stored == nil {
		return EndOfTime
	}
	for rest := stored[8:]; len(rest) > 0; rest = rest[16:] {
		s.open = append(s.open, session{int64(le.Uint64(rest)), int64(le.Uint64(rest[8:]))})
	}
	return int64(le.Uint64(stored))
}

func (s *Sessions) save(key []byte, open []session, due int64) {
	if len(open) == 0 {
		s.Bounds.Delete(key)
		return
	}
	if first := open[0].end - 1; first < due {
		due = first
		s.Timers.add(due, key, 1)
	}
	s.encoded = le.AppendUint64(s.encoded[:0], uint64(due))
	for _, session := range open {
		s.encoded = le.AppendUint64(le.AppendUint64(s.encoded, uint64(session.start)), uint64(session.end))
	}
	s.Bounds.Put(key, s.encoded)
}

func (s *Sessions) add(values []row.Value, time, weight int64) {
	s.key = row.AppendKey(s.key[:0], values, s.Partition)
	due, merged := s.load(s.key), session{time, time + s.Gap}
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
	s.open = slices.Replace(s.open, from, to, merged)
	s.save(s.key, s.open, due)
	s.encoded = row.AppendRow(s.encoded[:0], values)
	s.entry = appendEntry(s.entry[:0], s.encoded, weight)
	s.Waiting.add(s.key, s.entry)
}

// close gives the rows of every session of a partition that has ended.
func (s *Sessions) close(env *Env, key []byte, values []row.Value, out *row.Batch, emit Emit) {
	closed := sort.Search(len(s.open), func(i int) bool { return s.open[i].end-1 > s.Timers.watermark() })
	s.save(key, s.open[closed:], EndOfTime)
	if closed == 0 {
		return
	}
	// The rows that stay go under a key of their own for now, since a list cannot be added to while it is taken.
	aside := append([]byte{0x7f}, key...)
	s.Waiting.take(env, key, func(encoded []byte, weight int64) {
		row.DecodeRow(values, encoded)
		time := millis(values[s.Time])
		if i := sort.Search(closed, func(i int) bool { return s.open[i].end > time }); i < closed {
			addWindowed(out, values, weight, s.Zone.wall(s.open[i].start), s.Zone.wall(s.open[i].end), s.open[i].end-1)
			flushIfFull(out, emit)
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
