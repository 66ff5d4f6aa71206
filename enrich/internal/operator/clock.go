package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// EventTime is a table's WATERMARK, compiled.
type EventTime struct {
	// Time and Mark compute an event's time and the watermark that it brings.
	Time, Mark expr.Func
	// MaxAhead is how far an event may be ahead of its arrival and still move the watermark, in microseconds.
	MaxAhead int64
}

// evaluate gives BeginningOfTime for NULL and for a failure, which the operator that needs the time reports.
func evaluate(scope *expr.Context, f expr.Func, values []row.Value) int64 {
	v := f(scope, values)
	if scope.Err != nil || v.IsNull() {
		scope.Err = nil
		return BeginningOfTime
	}
	return millis(v)
}

// latest returns the latest event time that may move a watermark, for an event that arrives at the given microsecond.
func (e *EventTime) latest(arrival int64) int64 { return floorDiv(arrival+e.MaxAhead, 1000) }

// Read returns the watermark that an event brings, which is BeginningOfTime if it has none or is from the future.
func (e *EventTime) Read(scope *expr.Context, values []row.Value, arrival int64) (mark int64, isFuture bool) {
	mark = evaluate(scope, e.Mark, values)
	if max(mark, evaluate(scope, e.Time, values)) > e.latest(arrival) {
		return BeginningOfTime, true
	}
	return mark, false
}

// AppendTimes appends all that a Clock needs of an event: its time, and the watermark that it brings.
func (e *EventTime) AppendTimes(dst []byte, scope *expr.Context, values []row.Value) []byte {
	return binary.AppendVarint(binary.AppendVarint(dst, evaluate(scope, e.Time, values)), evaluate(scope, e.Mark, values))
}

// Clock is the watermark of one table. If the table has partitions, it is the lowest of those that are
// not idle or, when all are, the highest. It never goes back.
//
// State: the watermark, when the last event came, the highest watermark of any event, and each partition's clock.
type Clock struct {
	EventTime
	Scan Scan
	// Width is that of the table's rows.
	Width int
	// Idle is how long a table or partition may be silent before it holds no other back, in microseconds; 0 is for ever.
	Idle int64
	// Ordered marks a stream, whose rows are read in their order of arrival, and Static a table that never changes.
	Ordered, Static bool
	// Partitioned marks a table whose transactions come with a Progress.
	Partitioned bool
	// Ended, if set, reports that a bounded source has no more.
	Ended func() bool
	State *store.Map

	loaded                   bool
	mark, lastEvent, highest int64
	partitions               partitionClocks
	allIdle                  bool
	encoded                  []byte
}

// shortClockState is the size of a state that has only its first two parts. The releases that wrote it had no MaxAhead.
const shortClockState = 16

func (c *Clock) load(env *Env) {
	if c.loaded {
		return
	}
	c.loaded, c.lastEvent = true, env.Now.Int()
	c.mark, c.highest = BeginningOfTime, BeginningOfTime
	stored := c.State.Get(nil)
	if stored == nil {
		return
	}
	c.mark, c.lastEvent = int64(le.Uint64(stored)), max(c.lastEvent, int64(le.Uint64(stored[8:]))) // the server's downtime does not count as idleness
	c.highest = c.mark
	if rest := stored[shortClockState:]; len(rest) > 0 {
		c.highest, c.partitions = int64(le.Uint64(rest)), decodePartitionClocks(rest[8:])
		c.combine()
	}
}

func (c *Clock) save() {
	c.encoded = c.encoded[:0]
	for _, n := range [...]int64{c.mark, c.lastEvent, c.highest} {
		c.encoded = le.AppendUint64(c.encoded, uint64(n))
	}
	c.encoded = c.partitions.appendTo(c.encoded)
	c.State.Put(nil, c.encoded)
}

// combine brings the table's watermark up to date with its partitions'.
func (c *Clock) combine() {
	slowest, held := c.partitions.slowest(c.Idle)
	c.allIdle = !held && len(c.partitions) > 0
	switch {
	case held && (c.Ordered || len(c.partitions) > 1):
		c.mark = max(c.mark, slowest)
	case len(c.partitions) > 0 || c.Ordered || !c.Partitioned: // a keyed table's rows may come before any progress of its partitions
		c.mark = max(c.mark, c.highest)
	}
}

// observe takes in a transaction's events, and tells parts of each that may be late.
func (c *Clock) observe(tx *ApplyContext, parts *splitter) {
	c.load(&tx.Env)
	mark, highest, progress := c.mark, c.highest, tx.Progress
	if progress != nil && progress.Relation != c.Scan.Relation {
		progress = nil
	}
	if progress != nil && !progress.Continued {
		c.partitions = c.partitions.after(progress)
		c.takeNewest(&tx.Env, progress.Newest)
	}
	c.Scan.Apply(tx, func(in *row.Batch) {
		if progress == nil && !c.Partitioned {
			c.partitions = nil // the table has been given another connector
		}
		c.lastEvent = max(c.lastEvent, tx.Now.Int())
		c.takeEvents(&tx.Env, in, progress, parts)
		c.combine()
	})
	if progress != nil {
		c.takeErased(&tx.Env, progress)
		c.combine()
	}
	if progress != nil || c.mark != mark || c.highest != highest {
		c.save()
	}
}

func (c *Clock) takeNewest(env *Env, rows []NewestRow) {
	for _, newest := range rows {
		values := make([]row.Value, c.Width)
		row.DecodeRow(values, newest.Encoded)
		mark, _ := c.Read(&env.Context, values, env.Now.Int())
		c.highest = max(c.highest, mark)
		if i := int(newest.Partition); i < len(c.partitions) {
			c.partitions[i].mark = max(c.partitions[i].mark, mark)
		}
	}
}

// takeErased moves the watermark as an erased event did, so that other events stay late and their windows closed.
func (c *Clock) takeErased(env *Env, progress *Progress) {
	if progress.Erased == nil {
		return
	}
	c.lastEvent = max(c.lastEvent, env.Now.Int())
	times := varints(progress.Erased)
	time, mark := times.next(), times.next()
	if max(time, mark) > c.latest(env.Now.Int()) {
		return
	}
	c.highest = max(c.highest, mark)
	if len(c.partitions) > 0 {
		p := &c.partitions[0]
		if len(progress.OfRow) > 0 {
			p = &c.partitions[progress.OfRow[0]]
		}
		p.mark = max(p.mark, mark)
	}
}

func (c *Clock) takeEvents(env *Env, in *row.Batch, progress *Progress, parts *splitter) {
	latest := c.latest(env.Now.Int())
	if progress != nil && progress.Arrival != 0 {
		latest = c.latest(progress.Arrival)
	}
	byPartition := c.Ordered && progress != nil && len(c.partitions) > 0
	parts.begin(c, in)
	for i, weight := range in.Weights {
		// bound is as far as the events before this one can have taken the watermark.
		values, own, bound := in.Row(i), &c.highest, c.highest
		if byPartition {
			p := &c.partitions[0]
			if i < len(progress.OfRow) {
				p = &c.partitions[progress.OfRow[i]]
			}
			own = &p.mark
			if p.holdsBack(c.Idle) {
				bound = p.mark
			}
		}
		// One millisecond more, because a session takes in a row that only touches it.
		time := evaluate(&env.Context, c.Time, values)
		if time != BeginningOfTime && time <= max(bound, c.mark, parts.passed)+1 {
			if i > 0 { // combining costs a look at every partition, so it is done only for an event that may be late
				c.combine()
			}
			if time <= max(c.mark, parts.passed)+1 {
				parts.addSuspect(i, time, c.mark)
			}
		}
		if weight < 0 {
			continue
		}
		if mark := evaluate(&env.Context, c.Mark, values); max(mark, time) > latest {
			parts.future++
		} else {
			*own = max(*own, mark)
			c.highest = max(c.highest, mark)
		}
	}
}

// IsAffectedBy reports whether a Progress with no rows would change which partitions hold the table back.
func (c *Clock) IsAffectedBy(env *Env, progress *Progress) bool {
	c.load(env)
	for i, p := range c.partitions {
		if next := p.after(progress, i); next.holdsBack(c.Idle) != p.holdsBack(c.Idle) {
			return true
		}
	}
	return len(c.partitions) != progress.Count
}

// Watermark returns the table's watermark, and whether the table is idle.
func (c *Clock) Watermark(tx *ApplyContext) (time int64, idle bool) {
	c.load(&tx.Env)
	switch {
	case tx.Phase == Gathering, tx.Partial && !c.Ordered:
		return BeginningOfTime, false
	case tx.Phase == Finishing, c.Static, tx.Phase == Ticking && c.Ended != nil && c.Ended():
		return EndOfTime, false
	case c.Partitioned || len(c.partitions) > 0:
		return c.mark, c.allIdle
	}
	return c.mark, c.Idle > 0 && !tx.Partial && tx.Now.Int()-c.lastEvent >= c.Idle
}

// Listen counts the table's silence from a time on, as a start of the engine does.
func (c *Clock) Listen(env *Env, from int64) {
	c.load(env)
	c.lastEvent = from
}

// ProcTime sets a column to the processing time. Requests read the clock before they queue for their
// pipeline, so the time is taken again here, where it cannot go back.
//
// State: the last time given.
type ProcTime struct {
	Input  Operator
	Column int
	State  *store.Map

	last int64
}

// Watermark returns the millisecond before the present, since rows may still come in this one.
func (s *ProcTime) Watermark(tx *ApplyContext) (time int64, idle bool) {
	if tx.Phase == Finishing {
		return EndOfTime, false
	}
	return s.now(tx) - 1, false
}

func (s *ProcTime) now(tx *ApplyContext) int64 {
	if s.last == 0 {
		if stored := s.State.Get(nil); stored != nil {
			s.last = int64(le.Uint64(stored))
		}
	}
	// Replayed events are older than the runs that create the query, so those must not move the clock.
	if tx.Partial || tx.Phase == Gathering {
		return s.last
	}
	s.last = max(s.last, millis(tx.Now))
	return s.last
}

// Apply implements Operator.
func (s *ProcTime) Apply(tx *ApplyContext, emit Emit) {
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
