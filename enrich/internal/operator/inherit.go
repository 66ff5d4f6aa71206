package operator

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An operator of an edited query inherits the state of the one that did its job before. It reads that from a snapshot,
// and writes its own maps, which are empty. State that gains a TTL is as old as the context's Now.

// A Conversion makes new values of stored ones. A nil one leaves them as they are.
type Conversion struct {
	// From gives the old place of each value, or -1 for NULL.
	From  []int
	Widen []expr.Widener
	// Width is the number of old values.
	Width int
}

func (c *Conversion) values(old []row.Value) []row.Value {
	values := make([]row.Value, len(c.From))
	for i, from := range c.From {
		if from >= 0 {
			values[i] = c.Widen[i].Apply(old[from])
		}
	}
	return values
}

func (c *Conversion) row(encoded []byte) []byte {
	if c == nil {
		return encoded
	}
	old := make([]row.Value, c.Width)
	row.DecodeRow(old, encoded)
	return row.AppendRow(nil, c.values(old))
}

// key converts the values at the start of a key, and returns what follows them.
func (c *Conversion) key(stored []byte) (key, rest []byte) {
	old := make([]row.Value, c.Width)
	for i := range old {
		v, size := row.DecodeValue(stored)
		old[i], stored = v, stored[size:]
	}
	return row.AppendValues(nil, c.values(old)), stored
}

// CopyMap fills a map from one in the snapshot.
func (rd *ReadContext) CopyMap(to, from *store.Map) { rd.scan(from, to.Put) }

// eachTimed visits a chain's entries in order, each with its link. Those that have no time get the present one.
func (c *Chain) eachTimed(rd *ReadContext, visit func(e timedEntry, link uint64)) {
	oldest := c.oldest(&rd.Env)
	rd.scan(c.Blocks, func(place, block []byte) {
		for entries := block; len(entries) > 0; entries = entries[c.timeSize():] {
			e, link := timedEntry{time: rd.Now.Int()}, binary.BigEndian.Uint64(place)<<offsetBits+uint64(len(block)-len(entries))
			_, e.key, e.encoded, e.weight, entries = nextLinked(entries)
			if c.TTL > 0 {
				e.time = int64(le.Uint64(entries))
			}
			if link >= oldest {
				visit(e, link)
			}
		}
	})
}

// addAt adds a row that arrived at a given time. The caller must flush.
func addAt(rows RowStore, time int64, key, encoded []byte, weight int64) {
	env := Env{Context: expr.Context{Now: row.Micros(time, 0)}}
	rows.add(&env, keyhash.Of(key), key, encoded, weight)
}

// inheritRows copies rows between stores of any kind, and calls added with each as it was and as it is.
func inheritRows(rd *ReadContext, to, from RowStore, convert *Conversion, added func(e timedEntry, link uint64, encoded []byte)) {
	add := func(e timedEntry, link uint64) {
		encoded := convert.row(e.encoded)
		addAt(to, e.time, e.key, encoded, e.weight)
		added(e, link, encoded)
	}
	if chain, ok := from.(*Chain); ok {
		chain.eachTimed(rd, add)
	} else {
		from.walk(rd, nil, func([]byte) {}, func(key, encoded []byte, weight int64, _ uint64) {
			add(timedEntry{key: key, encoded: encoded, weight: weight, time: rd.Now.Int()}, 0)
		})
	}
	to.flush()
}

// Inherit takes over the rows of one side of a join.
func (s *JoinSide) Inherit(rd *ReadContext, old *JoinSide, convert *Conversion) {
	inheritRows(rd, s.Rows, old.Rows, convert, func(e timedEntry, link uint64, encoded []byte) {
		matched := e.weight - old.padded(&rd.Env, link, e.encoded, e.weight)
		if matched == 0 {
			return
		}
		if link != 0 {
			link = le.Uint64(s.Rows.heads().Get(e.key))
		}
		AddCount(s.Matched, matchedKey(link, encoded), matched)
	})
}

// Inherit takes over the rows of a branch.
func (k *Materialize) Inherit(rd *ReadContext, old *Materialize, convert *Conversion) {
	inheritRows(rd, k.Kept, old.Kept, convert, func(timedEntry, uint64, []byte) {})
}

// An idleQueue carries the times of groups or partitions from one Idle chain to another. Either may be nil.
type idleQueue struct {
	to, from *Chain
	now      int64
}

// requeued returns the time that stands for an old one. A key may have changed for a step of the old TTL after it
// was queued, which a shorter TTL would not allow for.
func (q idleQueue) requeued(time int64) int64 {
	if q.to.TTL >= q.from.TTL {
		return time
	}
	return min(time+q.from.TTL/(requeueSteps+1), max(time, q.now))
}

// timeOf returns when a key counts as queued, and queues it if it was not.
func (q idleQueue) timeOf(key []byte, queued int64) int64 {
	if q.from != nil {
		return q.requeued(queued)
	}
	addAt(q.to, q.now, nil, key, 1)
	return q.now
}

// finish copies the old queue, if there are two, but for the keys that are gone.
func (q idleQueue) finish(rd *ReadContext, convert func(old []byte) (key []byte, exists bool)) {
	if q.to == nil {
		return
	}
	if q.from != nil {
		q.from.eachTimed(rd, func(e timedEntry, _ uint64) {
			if key, exists := convert(e.encoded); exists {
				addAt(q.to, q.requeued(e.time), nil, key, 1)
			}
		})
	}
	q.to.flush()
}

// Inherit takes over the leaders of a rank that keeps only those. The conversion must leave their order and partition alone.
func (r *Rank) Inherit(rd *ReadContext, old *Rank, convert *Conversion) {
	idle := idleQueue{r.Idle, old.Idle, rd.Now.Int()}
	rd.scan(old.Leaders, func(key, stored []byte) {
		queued, list := old.parse(stored)
		var leaders []byte
		if r.Idle != nil {
			leaders = le.AppendUint64(nil, uint64(idle.timeOf(key, queued)))
		}
		if hasOverflowed(list) {
			leaders = append(leaders, list...)
		}
		old.eachListed(&rd.Env, key, list, func(item []byte) {
			item = slices.Concat(sortKeyOf(item), convert.row(rowOf(item)), item[len(item)-4:])
			if hasOverflowed(list) {
				r.Overflow.stage(key, item, 1)
			} else {
				leaders = appendEntry(leaders, item, 1)
			}
		})
		r.Leaders.Put(key, leaders)
	})
	if r.Overflow != nil {
		r.Overflow.flush()
	}
	idle.finish(rd, func(key []byte) ([]byte, bool) { return key, true })
}

// Mute stands over an operator whose state is to be inherited, while an edited query replays the events that remain.
// Those above it get none of its output, but then get all the rows of its heir.
type Mute struct {
	Operator
	heir Lister
	rd   *ReadContext
}

// List has the next run emit the heir's rows. The snapshot must have the maps of both operators.
func (m *Mute) List(rd *ReadContext, heir Lister) { m.rd, m.heir = rd, heir }

// Apply implements Operator.
func (m *Mute) Apply(tx *ApplyContext, emit Emit) {
	discard := func(*row.Batch) {}
	if m.heir == nil {
		m.Operator.Apply(tx, discard)
		return
	}
	// The groups that have failed are the heir's, not the replay's.
	if replayed, ok := m.Operator.(*Aggregate); ok {
		m.rd.Fail = func(f Failure) { tx.Fail(Failure{Detail: f.Detail, Input: f.Input, Weight: -f.Weight}) }
		replayed.Rows(m.rd, discard)
		m.rd.Fail = tx.Fail
	}
	m.heir.Rows(m.rd, emit)
	m.heir, m.rd.Fail = nil, nil
}
