package operator

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A Numbering says how rows that tie are numbered.
type Numbering uint8

// The numberings.
const (
	RowNumber Numbering = iota
	SparseRank
	DenseRank
)

// Rank gives the first rows of each partition, perhaps with their numbers: Top-N, deduplication and LIMIT.
//
// A partition's leaders are its rows within the limit.
//
// Delta rule: apply the transaction's rows to each partition that they touch, and emit the difference between
// its leaders before and after. In a window, emit the leaders once, when it closes.
//
// State: over append-only input, each partition's leaders alone, with ties in order of arrival. Otherwise all its rows,
// sorted, so that one can move up. An item is a sort key, a row, and 4 bytes of the key's length.
type Rank struct {
	Input     Operator
	Width     int
	Partition []int
	Order     Order
	Numbering Numbering
	Limit     int64
	// Numbered adds the number as a column. LastWins puts a row before earlier ones that tie with it.
	Numbered, LastWins bool
	// Each emits after every row, for a reader that needs every version. AppendOnly describes the output.
	Each, AppendOnly bool

	// Either Leaders or Sorted is set. With Idle, a list of leaders starts with when it was last put there.
	Leaders *store.Map
	Sorted  *Trees
	Idle    *Chain
	// Expired is set with Sorted, if the input can forget rows.
	Expired *ExpiredLeaders
	// With Timers, End is the column of the window's end.
	Timers *TimerQueue
	End    int
	Zone   Zone
	Late   *atomic.Int64

	touched         keyset.Set
	states          []ranking
	held            int
	keys            keyRun
	ofRow           []int32
	item, stored    []byte
	earlier, latest []ranked
}

// A ranking is a touched partition. Its lists are bag entries of weight 1, and keep their memory for the next.
type ranking struct {
	before, now []byte
	// last is where the last entry of now starts.
	last, count int
	queued      int64
	closes      int64
	place       store.Place
}

// ranked is a row with its number.
type ranked struct {
	item   []byte
	number int64
}

// maxHeldBytes bounds the leaders that are held in memory before they are written back, unless one partition has more.
const maxHeldBytes = 4 << 20

func sortKeyOf(item []byte) []byte { return item[:le.Uint32(item[len(item)-4:])] }
func rowOf(item []byte) []byte     { return item[le.Uint32(item[len(item)-4:]) : len(item)-4] }

// Apply implements Operator.
func (r *Rank) Apply(tx *ApplyContext, emit Emit) {
	out := tx.Batch(r.outWidth())
	step := store.PrefetchKeys
	if r.Each {
		step = 1
	}
	r.Input.Apply(tx, func(in *row.Batch) {
		if r.Expired != nil {
			r.displace(tx, in)
		}
		for start := 0; start < in.Len(); start += step {
			r.take(tx, in, start, min(start+step, in.Len()))
			if r.Each || r.touched.Len() >= maxTouched || r.held >= maxHeldBytes {
				r.emitTouched(tx, out, emit)
			}
		}
	})
	if tx.Expiring && r.Expired != nil && r.Expired.Queue != nil {
		r.touchQueued(tx)
	}
	r.emitTouched(tx, out, emit)
	if r.Timers != nil {
		r.Timers.advance(tx, func(_ int64, key []byte, _ int64) { r.remove(&tx.Env, key, 1, out, emit) }, nil)
	}
	if r.Idle != nil {
		r.Idle.flush()
		if tx.Expiring {
			r.expire(tx, out, emit)
		}
	}
	tx.finish(out, emit)
}

func (r *Rank) outWidth() int { return r.Width + int(row.Bool(r.Numbered).Int()) }

func (r *Rank) take(tx *ApplyContext, in *row.Batch, start, end int) {
	known := r.touched.Len()
	r.keys.fill(in, start, end, r.Partition)
	r.ofRow = r.touched.AddAll(r.keys.bytes, r.keys.ends, r.ofRow[:0])
	r.load(&tx.Env, known)
	for i, p := range r.ofRow {
		values, weight, state := in.Row(start+i), in.Weights[start+i], &r.states[p]
		if r.Timers != nil {
			state.closes = r.Zone.instant(millis(values[r.End]) - 1)
			if state.closes <= r.Timers.watermark() {
				r.Late.Add(1)
				continue
			}
		}
		r.item = r.Order.appendKey(r.item[:0], values)
		if r.Sorted == nil && int64(state.count) >= r.Limit && (r.Limit == 0 || !r.precedes(r.item, state.now[state.last:])) {
			continue
		}
		keySize := len(r.item)
		r.item = le.AppendUint32(row.AppendRow(r.item, values), uint32(keySize))
		switch {
		case tx.Forgetting:
			r.Expired.add(r.touched.Key(int(p)), r.item, values, -weight)
		case r.Sorted != nil:
			r.Sorted.add(r.touched.Key(int(p)), r.item, weight)
		default:
			for range min(weight, r.Limit) {
				r.insert(state, r.item)
			}
		}
	}
}

func (r *Rank) load(env *Env, first int) {
	hashes := r.touched.Hashes()
	r.states = slices.Grow(r.states, len(hashes)-first)[:len(hashes)]
	if r.Sorted == nil {
		r.Leaders.Prefetch(hashes[first:])
	}
	for p := first; p < len(hashes); p++ {
		state := &r.states[p]
		*state = ranking{before: state.before[:0], now: state.now[:0]}
		if r.Sorted != nil {
			state.before = r.appendLeaders(env, state.before, r.Sorted.Roots.Get(r.touched.Key(p)))
		} else {
			var entry store.Entry
			r.Leaders.Seek(&entry, hashes[p], r.touched.Key(p))
			var list []byte
			state.queued, list = r.parse(entry.Value())
			state.before, state.now, state.place = append(state.before, list...), append(state.now, list...), entry.Place()
			r.trim(state)
		}
		r.held += cap(state.before) + cap(state.now)
	}
}

func (r *Rank) parse(stored []byte) (queued int64, list []byte) {
	if r.Idle == nil || stored == nil {
		return 0, stored
	}
	return int64(le.Uint64(stored)), stored[8:]
}

// precedes reports whether a new row goes before the first of some entries.
func (r *Rank) precedes(sortKey, entries []byte) bool {
	other, _, _ := nextEntry(entries)
	order := bytes.Compare(sortKey, sortKeyOf(other))
	return order < 0 || (order == 0 && r.LastWins)
}

func (r *Rank) insert(state *ranking, item []byte) {
	rest := state.now
	if state.count > 0 && !r.precedes(sortKeyOf(item), rest[state.last:]) {
		rest = nil
	}
	for len(rest) > 0 && !r.precedes(sortKeyOf(item), rest) {
		_, _, rest = nextEntry(rest)
	}
	r.stored = appendEntry(r.stored[:0], item, 1)
	at := len(state.now) - len(rest)
	state.now, r.held = slices.Insert(state.now, at, r.stored...), r.held+len(r.stored)
	if len(rest) == 0 && int64(state.count) < r.Limit {
		state.last, state.count = at, state.count+1
	} else {
		r.trim(state)
	}
}

// trim cuts a list to the limit, and finds its last entry.
func (r *Rank) trim(state *ranking) {
	rest := state.now
	for state.count = 0; len(rest) > 0 && int64(state.count) < r.Limit; state.count++ {
		state.last = len(state.now) - len(rest)
		_, _, rest = nextEntry(rest)
	}
	state.now = state.now[:len(state.now)-len(rest)]
}

func (r *Rank) emitTouched(tx *ApplyContext, out *row.Batch, emit Emit) {
	for p := range r.states {
		key, state := r.touched.Key(p), &r.states[p]
		if r.Sorted != nil {
			state.now = r.appendLeaders(&tx.Env, state.now, r.Sorted.Roots.Get(key))
		}
		if r.Expired != nil {
			state.now = r.dropExpired(tx, key, state.now)
		}
		changed := !bytes.Equal(state.before, state.now)
		if changed && r.Timers == nil {
			r.emitDifference(&tx.Env, state, out, emit)
		} else if changed && len(state.before) == 0 {
			r.Timers.add(state.closes, key, 1)
		}
		if changed && r.Sorted == nil {
			r.save(&tx.Env, p)
		}
	}
	r.touched.Reset()
	if r.held > maxHeldBytes {
		r.states = nil
	}
	r.states, r.held = r.states[:0], 0
}

func (r *Rank) save(env *Env, p int) {
	key, state := r.touched.Key(p), &r.states[p]
	list := state.now
	if r.Idle != nil {
		if env.Now.Int()-state.queued > r.Idle.TTL/(requeueSteps+1) {
			state.queued = env.Now.Int()
			r.Idle.add(env, keyhash.Of(nil), nil, key, 1)
		}
		r.stored = append(le.AppendUint64(r.stored[:0], uint64(state.queued)), list...)
		list = r.stored
	}
	r.Leaders.PutAt(state.place, r.touched.Hashes()[p], key, list)
}

// remove deletes a partition, and gives its leaders with a weight unless that is 0.
func (r *Rank) remove(env *Env, key []byte, weight int64, out *row.Batch, emit Emit) {
	entry := r.Leaders.Entry(key)
	_, list := r.parse(entry.Value())
	r.stored = append(r.stored[:0], list...)
	entry.Delete()
	if weight != 0 {
		r.latest = r.number(r.latest[:0], r.stored)
		r.emitRanked(env, r.latest, weight, out, emit)
	}
}
