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
// State: the events and the versions that wait, as timers; and per key, the last version that the watermark has reached
// and any that came late, as bag entries whose weight is the time. A deletion is an empty row. A timer with a positive weight
// is an event. A version's is its key, as a bag entry, and its row. One with weight 0 is a key whose older versions can go.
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
	// due holds the events of one time, until every version of that time is in.
	due []dueEvent
}

type dueEvent struct {
	encoded []byte
	weight  int64
}

// versionTimer is the weight of a version's timer.
const versionTimer = -1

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
		switch weight {
		case versionTimer:
			key, _, version := nextEntry(encoded)
			j.record(&tx.Env, key, version, time)
		case 0:
			j.dropOlder(&tx.Env, encoded, time)
		default:
			j.due = append(j.due, dueEvent{encoded, weight})
		}
	}, func(time int64) {
		for _, event := range j.due {
			j.joinedUpTo = max(j.joinedUpTo, time+1)
			j.join(&tx.Env, event.encoded, time, event.weight, out)
			flushIfFull(out, emit)
		}
		clear(j.due)
		j.due = j.due[:0]
	})
	tx.finish(out, emit)
}

// split returns the versions from the one that holds at a time on, and those after it.
func split(env *Env, versions []byte, time int64) (holding, after []byte) {
	for after = versions; len(after) > 0; {
		_, from, rest := nextEntry(after)
		if from > time {
			break
		}
		env.Visit(1)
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
		j.await(j.key, j.encoded, time)
	} else if ok {
		j.retracted, j.retractedAt = append(j.retracted, j.key...), time
	}
}

func (j *TemporalJoin) recordDeletion() {
	if len(j.retracted) > 0 {
		j.await(j.retracted, nil, j.retractedAt)
		j.retracted = j.retracted[:0]
	}
}

// await holds a version until the watermark reaches it, so that a key has few stored however far ahead its table is.
func (j *TemporalJoin) await(key, encoded []byte, time int64) {
	j.list = append(appendEntry(j.list[:0], key, 1), encoded...)
	j.Timers.add(time, j.list, versionTimer)
}

// record stores a version that the watermark has reached, in place of those up to its time.
func (j *TemporalJoin) record(env *Env, key, encoded []byte, time int64) {
	entry := j.Versions.Entry(key)
	_, after := split(env, entry.Value(), time)
	j.list = j.list[:0]
	if len(encoded) > 0 {
		j.list = appendEntry(j.list, encoded, time)
	}
	j.list = append(j.list, after...)
	if len(j.list) > 0 {
		entry.Put(j.list)
	} else if entry.Value() != nil {
		entry.Delete()
	}
}

// dropOlder is for a version that was stored before its time, as every version once was.
func (j *TemporalJoin) dropOlder(env *Env, key []byte, time int64) {
	if holding, _ := split(env, j.Versions.Get(key), time); holding != nil {
		encoded, from, _ := nextEntry(holding)
		j.record(env, key, encoded, from)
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
	if holding, _ := split(env, j.Versions.Get(j.key), time); matchable && holding != nil {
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
