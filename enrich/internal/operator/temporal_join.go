package operator

import (
	"bytes"
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// TemporalJoin joins each event to the version of a keyed row that held at the event's time.
//
// Delta rule: an event waits until both watermarks have reached it. A row inserted on the right is a version from its
// own time on, and one that is retracted with no successor ends at that time.
//
// State: the events that wait and, per key, the versions since the last that the watermark has reached, as bag entries
// whose weight is the time. A deletion is an empty row. A timer with weight 0 is a key whose older versions can go.
type TemporalJoin struct {
	Events, Table TemporalSide
	Outer         bool
	Condition     expr.Func
	Out           Shape
	Versions      *store.Map
	Timers        *TimerQueue
	// Late counts the rows behind the watermark: an event may have missed its version, or a version its events.
	Late *atomic.Int64

	// retracted is the key of the last row, if that was a retraction. An insertion that follows makes it an update.
	retracted          []byte
	retractedAt        int64
	key, encoded, list []byte
	// joinedUpTo is one more than the time of the last event that was joined.
	joinedUpTo int64
}

// TemporalSide is one input of a TemporalJoin.
type TemporalSide struct {
	Input Operator
	In    Shape
	Key   Key
	Time  int
}

// Apply implements Operator.
func (j *TemporalJoin) Apply(tx *ApplyContext, emit Emit) {
	j.Table.Input.Apply(tx, func(in *row.Batch) {
		if tx.Forgetting { // a version holds until the next
			return
		}
		for i, weight := range in.Weights {
			j.change(&tx.Env, in.Row(i), weight)
		}
	})
	j.recordDeletion()
	j.Events.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			if time, ok := j.Events.In.timeOf(&tx.Env, in.Row(i), j.Events.Time, weight); ok {
				if time < j.Timers.watermark() {
					j.Late.Add(1)
				}
				j.encoded = row.AppendRow(j.encoded[:0], in.Row(i))
				j.Timers.add(time, j.encoded, weight)
			}
		}
	})
	out := tx.Batch(j.Out.Width)
	j.Timers.advance(tx, func(time int64, encoded []byte, weight int64) {
		if weight == 0 {
			j.dropOlder(encoded, time)
			return
		}
		j.joinedUpTo = max(j.joinedUpTo, time+1)
		j.join(&tx.Env, encoded, time, weight, out)
		flushIfFull(out, emit)
	}, nil)
	tx.finish(out, emit)
}

// split returns the versions from the one that holds at a time on, and those after it.
func split(versions []byte, time int64) (holding, after []byte) {
	for after = versions; len(after) > 0; {
		_, from, rest := nextEntry(after)
		if from > time {
			break
		}
		holding, after = after, rest
	}
	return holding, after
}

func (j *TemporalJoin) change(env *Env, values []row.Value, weight int64) {
	table := &j.Table
	time, ok := table.In.timeOf(env, values, table.Time, weight)
	if !ok {
		return
	}
	j.key, ok = table.Key.append(env, j.key[:0], values)
	if env.Err != nil {
		table.In.fail(env, values, weight)
		return
	}
	if weight > 0 && bytes.Equal(j.key, j.retracted) {
		j.retracted = j.retracted[:0]
	}
	j.recordDeletion()
	if ok && weight > 0 {
		if time < j.Timers.watermark() || time+1 == j.joinedUpTo {
			j.Late.Add(1)
		}
		j.encoded = row.AppendRow(j.encoded[:0], values)
		j.record(j.key, j.encoded, time)
	} else if ok {
		j.retracted, j.retractedAt = append(j.retracted, j.key...), time
	}
}

func (j *TemporalJoin) recordDeletion() {
	if len(j.retracted) > 0 {
		j.record(j.retracted, nil, j.retractedAt)
		j.retracted = j.retracted[:0]
	}
}

func (j *TemporalJoin) record(key, encoded []byte, time int64) {
	entry := j.Versions.Entry(key)
	versions := entry.Value()
	_, same := split(versions, time-1)
	if _, after := split(same, time); len(same) == 0 {
		j.list = appendEntry(j.list[:0], encoded, time)
		entry.Append(j.list)
	} else {
		j.list = append(appendEntry(append(j.list[:0], versions[:len(versions)-len(same)]...), encoded, time), after...)
		entry.Put(j.list)
	}
	j.Timers.add(time, key, 0)
}

func (j *TemporalJoin) dropOlder(key []byte, time int64) {
	entry := j.Versions.Entry(key)
	holding, after := split(entry.Value(), time)
	if holding == nil {
		return
	}
	if encoded, _, _ := nextEntry(holding); len(encoded) == 0 {
		holding = after
	}
	if len(holding) == 0 {
		entry.Delete()
	} else if len(holding) < len(entry.Value()) {
		j.list = append(j.list[:0], holding...)
		entry.Put(j.list)
	}
}

func (j *TemporalJoin) join(env *Env, encoded []byte, time, weight int64, out *row.Batch) {
	joined := out.Add(weight)
	event, version := joined[:j.Events.In.Width], joined[j.Events.In.Width:]
	row.DecodeRow(event, encoded)
	var matchable bool
	j.key, matchable = j.Events.Key.append(env, j.key[:0], event)
	if env.Err != nil {
		j.Events.In.fail(env, event, weight)
		out.Truncate(out.Len() - 1)
		return
	}
	if holding, _ := split(j.Versions.Get(j.key), time); matchable && holding != nil {
		found, _, _ := nextEntry(holding)
		row.DecodeRow(version, env.Arena.Copy(found).Bytes())
		if len(found) > 0 && j.Out.holds(env, j.Condition, joined, weight) {
			return
		}
	}
	clear(version)
	if !j.Outer {
		out.Truncate(out.Len() - 1)
	}
}
