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
// rank_large.go handles a partition with many leaders.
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
	// With a Limit above MaxListedLeaders, Sorted is Counted, Overflow holds the large partitions of Leaders,
	// and Peers holds the distinct sort keys of those of a DenseRank.
	Overflow, Peers *Trees
	// Expired is set with Sorted, if the input can forget rows.
	Expired *ExpiredLeaders
	// With Timers, End is the column of the window's end.
	Timers *TimerQueue
	End    int
	Zone   Zone
	Late   *atomic.Int64

	touched         keyset.Set
	states          []ranking
	held, collected int
	// outgrown lists the touched partitions that have become large, perhaps more than once each.
	outgrown        []int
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

	// A large partition has changes in the place of lists. forgotten lists the items that have expired.
	large     bool
	changes   []rankChange
	forgotten [][]byte
	// Over append-only input, overflowed says that it was large already, and cutoff is the sort key of the row at the limit.
	overflowed bool
	arrivals   int64
	cutoff     []byte
}

// ranked is a row with its number.
type ranked struct {
	item   []byte
	number int64
}

// maxHeldBytes bounds the leaders that are held in memory before they are written back.
const maxHeldBytes = 4 << 20

func sortKeyOf(item []byte) []byte { return item[:le.Uint32(item[len(item)-4:])] }
func rowOf(item []byte) []byte     { return item[le.Uint32(item[len(item)-4:]) : len(item)-4] }

// Apply implements Operator.
func (r *Rank) Apply(tx *ApplyContext, emit Emit) {
	out := r.output(&tx.Env, emit)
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
			r.reloadOutgrown(tx, &out)
			if r.Each || r.touched.Len() >= maxTouched || r.held >= maxHeldBytes || r.collected >= maxChangeBytes {
				r.emitTouched(tx, &out)
			}
		}
	})
	if tx.Expiring && r.Expired != nil && r.Expired.Queue != nil {
		r.touchQueued(tx)
	}
	r.emitTouched(tx, &out)
	if r.Timers != nil {
		r.Timers.advance(tx, func(_ int64, key []byte, _ int64) { r.remove(&tx.Env, key, 1, &out) }, nil)
	}
	if r.Idle != nil {
		r.Idle.flush()
		if tx.Expiring {
			r.expire(tx, &out)
		}
	}
	out.finish()
}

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
		switch {
		case r.Sorted != nil:
			r.takeUpdating(tx, int(p), values, weight)
		case state.large:
			r.takeOverflowing(&tx.Env, state, values, weight)
		case int64(state.count) < r.Limit || (r.Limit > 0 && r.precedes(r.item, state.now[state.last:])):
			r.item = completeItem(r.item, values)
			for range min(weight, r.Limit) {
				r.insert(state, r.item)
			}
			if state.count > MaxListedLeaders {
				r.outgrown = append(r.outgrown, int(p))
			}
		}
	}
}

// completeItem makes an item of a sort key and its row.
func completeItem(sortKey []byte, values []row.Value) []byte {
	return le.AppendUint32(row.AppendRow(sortKey, values), uint32(len(sortKey)))
}

// takeUpdating is given a row whose sort key is in r.item.
func (r *Rank) takeUpdating(tx *ApplyContext, p int, values []row.Value, weight int64) {
	r.item = completeItem(r.item, values)
	switch state := &r.states[p]; {
	case tx.Forgetting:
		r.Expired.add(&tx.Env, r.touched.Key(p), r.item, values, -weight)
		if state.large {
			state.forgotten = append(state.forgotten, tx.Arena.Copy(r.item).Bytes())
		}
	case state.large:
		r.collect(&tx.Env, state, r.item, weight)
	default:
		r.Sorted.stage(r.touched.Key(p), r.item, weight)
		if r.Sorted.Counted && !isLeaf(r.Sorted.root(&tx.Env, r.touched.Key(p))) {
			r.outgrown = append(r.outgrown, p)
		}
	}
}

// takeOverflowing is the same for a large partition of append-only rows.
func (r *Rank) takeOverflowing(env *Env, state *ranking, values []row.Value, weight int64) {
	keySize := len(r.item)
	for range min(weight, r.Limit) {
		r.item = r.appendArrival(r.item[:keySize], state)
		if state.cutoff == nil || bytes.Compare(r.item, state.cutoff) < 0 {
			r.item = completeItem(r.item, values)
			r.collect(env, state, r.item, 1)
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
		r.loadPartition(env, p)
	}
}

func (r *Rank) loadPartition(env *Env, p int) {
	key, state := r.touched.Key(p), &r.states[p]
	*state = ranking{before: state.before[:0], now: state.now[:0]}
	switch {
	case r.Sorted == nil:
		r.loadLeaders(env, p)
	case r.prepareSorted(env, key):
		state.large = true
	default:
		state.before = r.appendLeaders(env, state.before, key)
	}
	r.held += cap(state.before) + cap(state.now)
}

func (r *Rank) loadLeaders(env *Env, p int) {
	var (
		entry store.Entry
		list  []byte
	)
	key, state := r.touched.Key(p), &r.states[p]
	r.Leaders.Seek(&entry, r.touched.Hashes()[p], key)
	state.queued, list = r.parse(entry.Value())
	state.place, state.overflowed = entry.Place(), hasOverflowed(list)
	if !state.overflowed {
		state.before, state.now = append(state.before, list...), append(state.now, list...)
		r.trim(state)
		env.Visit(state.count)
	}
	if state.overflowed || state.count > MaxListedLeaders {
		r.prepareOverflow(env, key, state, list)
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

func (r *Rank) emitTouched(tx *ApplyContext, out *rankOutput) {
	for p := range r.states {
		if r.states[p].large {
			r.emitLarge(tx, p, out)
		} else {
			r.emitListed(tx, p, out)
		}
	}
	for _, tree := range [...]*Trees{r.Sorted, r.Overflow, r.Peers} {
		if tree != nil {
			tree.flush()
		}
	}
	r.touched.Reset()
	if r.held > maxHeldBytes {
		r.states = nil
	}
	r.states, r.held, r.collected = r.states[:0], 0, 0
}

func (r *Rank) emitListed(tx *ApplyContext, p int, out *rankOutput) {
	key, state := r.touched.Key(p), &r.states[p]
	if r.Sorted != nil {
		state.now = r.appendLeaders(&tx.Env, state.now, key)
	}
	if r.Expired != nil {
		state.now = r.dropExpired(tx, key, state.now)
	}
	if bytes.Equal(state.before, state.now) {
		return
	}
	if r.Timers == nil {
		r.emitDifference(state, out)
	} else if len(state.before) == 0 {
		r.Timers.add(state.closes, key, 1)
	}
	if r.Sorted == nil {
		r.save(&tx.Env, p, true)
	}
}

// save stores a partition's list. One whose leaders are the same is no less idle for that.
func (r *Rank) save(env *Env, p int, changed bool) {
	key, state := r.touched.Key(p), &r.states[p]
	list := state.now
	if r.Idle != nil {
		if changed && env.Now.Int()-state.queued > r.Idle.TTL/(requeueSteps+1) {
			state.queued = env.Now.Int()
			r.Idle.add(env, keyhash.Of(nil), nil, key, 1)
		}
		r.stored = append(le.AppendUint64(r.stored[:0], uint64(state.queued)), list...)
		list = r.stored
	}
	r.Leaders.PutAt(state.place, r.touched.Hashes()[p], key, list)
}

// remove deletes a partition, and gives its leaders with a weight unless that is 0.
func (r *Rank) remove(env *Env, key []byte, weight int64, out *rankOutput) {
	entry := r.Leaders.Entry(key)
	_, list := r.parse(entry.Value())
	r.stored = append(r.stored[:0], list...)
	entry.Delete()
	if weight != 0 {
		out.addList(key, r.stored, weight)
	}
	if hasOverflowed(r.stored) {
		r.Overflow.clear(env, key)
	}
}
