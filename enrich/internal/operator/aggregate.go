package operator

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Aggregate is GROUP BY.
//
// Delta rule: fold the transaction's rows into each group that they touch, then
// retract the group's old result, if it had rows, and insert the new one, if it
// has. With no grouping columns, the one group has a result even when empty.
//
// State: per group, its count of rows and then the slots of each call, freed with its last row.
type Aggregate struct {
	Input Operator
	// Key lists the input's grouping columns, and KeyShape describes them.
	Key      []int
	KeyShape Shape
	Calls    []Call
	Groups   *store.Map
	// Idle, with a TTL, holds the keys of groups in the order that they changed. AppendOnly describes the input.
	Idle       *Chain
	AppendOnly bool
	// Backlog, in a window that has a call which keeps a list, holds the changes of the large lists.
	Backlog *ListState

	// For the operators that embed this one: extraSlots follow the calls' slots, and noteSeen is told each new DISTINCT value.
	extraSlots int
	noteSeen   func(call int, key []byte)

	// These are set if it may write to the Output directly.
	starts  []int
	results []row.Value

	// The groups touched since the last emit, with their slots as they are now and as they were.
	touched        keyset.Set
	slots, earlier []row.Value
	loaded         []byte
	loadedEnds     []int
	places         []store.Place
	states         []byte
	puts           []pendingPut
	ofRow          []int32
	keys           keyRun
	key, encoded   []byte
	entries        []byte
	args           []row.Value
	weights        []int64
}

// Call is one aggregate function in a query.
type Call struct {
	Fold Fold
	Args []int
	// Filter is a column that must be true for a row to count, or -1.
	Filter int
	// Seen counts each group's arguments, for DISTINCT; otherwise it is nil. Place is the call's among those that share it.
	Seen  *DistinctSet
	Place int
}

// Fold is an aggregate function. Its state in a group is a few values, all NULL at first.
// Every input can be retracted exactly, so whatever can go wrong does so in Result.
type Fold interface {
	Slots() int
	// Add takes in weight copies of a row's arguments. It must copy any text that it keeps.
	Add(env *Env, g Group, slots, args []row.Value, weight int64)
	Result(slots []row.Value) (row.Value, error)
}

// A deferredFold is a Fold that puts off work from Add until all of a group's changes are in.
type deferredFold interface {
	complete(env *Env, g Group, slots []row.Value)
}

// A bulkFold is a Fold that is common enough to be worth a loop of its own.
type bulkFold interface {
	addAll(env *Env, rows foldRows)
}

// foldRows is input rows from start on, each with its group and its weight for one call, which is 0 if the call does
// not take it. The fold's slots are at intervals of width.
type foldRows struct {
	in      *row.Batch
	start   int
	args    []int
	groups  []int32
	weights []int64
	slots   []row.Value
	width   int
}

// resultInSlot is embedded by a Fold that keeps its result in its first slot.
type resultInSlot struct{}

// Result implements Fold.
func (resultInSlot) Result(slots []row.Value) (row.Value, error) { return slots[0], nil }

// Group identifies one of the groups that a transaction touches.
type Group struct {
	keys  *keyset.Set
	index int
}

func (g Group) key() []byte { return g.keys.Key(g.index) }

// maxTouched bounds the groups that are held in memory before they are written back to the state.
const maxTouched = 16 << 10

func (a *Aggregate) width() int {
	width := 1 + a.extraSlots
	if a.Idle != nil {
		width += slotQueued
	}
	for _, call := range a.Calls {
		width += call.Fold.Slots()
	}
	return width
}

// Apply implements Operator.
func (a *Aggregate) Apply(tx *ApplyContext, emit Emit) {
	width := a.width()
	if tx.First && len(a.Key) == 0 {
		a.touched.Add(nil)
		a.load(0, width)
	}
	a.Input.Apply(tx, func(in *row.Batch) {
		if tx.Forgetting {
			a.foldForgotten(in, width)
			return
		}
		for start := 0; start < in.Len(); start += BatchRows {
			a.fold(&tx.Env, in, start, min(start+BatchRows, in.Len()), width)
			if a.touched.Len() >= maxTouched {
				tx.output.unpair()
				a.emitTouched(tx, width, emit)
			}
		}
	})
	a.emitTouched(tx, width, emit)
	if a.Idle != nil {
		a.Idle.flush()
		if tx.Expiring {
			a.expire(tx, width, emit)
		}
	}
}

// load reads the groups from first on, which are new to this transaction.
func (a *Aggregate) load(first, width int) {
	hashes := a.touched.Hashes()
	a.slots = slices.Grow(a.slots, (len(hashes)-first)*width)[:len(hashes)*width]
	var entry store.Entry
	ends := append(a.loadedEnds[:0], len(a.loaded))
	for g := first; g < len(hashes); g++ {
		if (g-first)%store.PrefetchKeys == 0 {
			a.Groups.Prefetch(hashes[g:min(g+store.PrefetchKeys, len(hashes))])
		}
		// The slots alias a copy, because the stored value is overwritten while the old result is still in use.
		a.Groups.Seek(&entry, hashes[g], a.touched.Key(g))
		a.loaded, a.places = append(a.loaded, entry.Value()...), append(a.places, entry.Place())
		ends = append(ends, len(a.loaded))
	}
	// Decoding has a loop of its own, because reading bytes that were only just written stalls the processor.
	for i := range len(ends) - 1 {
		row.DecodeRow(a.slots[(first+i)*width:][:width], a.loaded[ends[i]:ends[i+1]])
	}
	a.loadedEnds = ends
	a.earlier = append(a.earlier, a.slots[first*width:]...)
}

func (a *Aggregate) fold(env *Env, in *row.Batch, start, end, width int) {
	known := a.touched.Len()
	a.keys.fill(in, start, end, a.Key)
	a.ofRow = a.touched.AddAll(a.keys.bytes, a.keys.ends, a.ofRow[:0])
	a.load(known, width)
	for i, g := range a.ofRow {
		bump(&a.slots[int(g)*width], in.Weights[start+i])
	}
	offset := 1
	for c := range a.Calls {
		call := &a.Calls[c]
		rows := foldRows{in, start, call.Args, a.ofRow, in.Weights[start:end], a.slots[offset:], width}
		if call.Filter >= 0 || call.Seen != nil {
			rows.weights = a.weigh(c, rows)
		}
		if bulk, ok := call.Fold.(bulkFold); ok {
			bulk.addAll(env, rows)
		} else {
			a.addEach(env, call, rows)
		}
		offset += call.Fold.Slots()
	}
}

// weigh returns the weights that some rows have after a call's FILTER and DISTINCT.
func (a *Aggregate) weigh(c int, rows foldRows) []int64 {
	call := &a.Calls[c]
	a.weights = append(a.weights[:0], rows.weights...)
	if call.Filter >= 0 {
		conditions := rows.in.Values[rows.start*rows.in.Width+call.Filter:]
		for i := range a.weights {
			a.weights[i] *= row.Bool(conditions[i*rows.in.Width].Bool()).Int()
		}
	}
	if call.Seen == nil {
		return a.weights
	}
	if call.Place == 0 {
		if call.Seen.touched.Len() >= maxTouchedDistinct {
			a.flushSeen(c)
		}
		call.Seen.load(rows, &a.touched)
	}
	call.Seen.count(call.Place, a.weights)
	return a.weights
}

func (a *Aggregate) flushSeen(c int) {
	if a.noteSeen == nil {
		a.Calls[c].Seen.flush(nil)
	} else {
		a.Calls[c].Seen.flush(func(key []byte) { a.noteSeen(c, key) })
	}
}

func (a *Aggregate) addEach(env *Env, call *Call, rows foldRows) {
	slots := call.Fold.Slots()
	for i, g := range rows.groups {
		if weight := rows.weights[i]; weight != 0 {
			args := a.arguments(call, rows.in.Row(rows.start+i))
			call.Fold.Add(env, Group{&a.touched, int(g)}, rows.slots[int(g)*rows.width:][:slots], args, weight)
		}
	}
}

func (a *Aggregate) arguments(call *Call, values []row.Value) []row.Value {
	if len(call.Args) == 1 {
		return values[call.Args[0]:][:1]
	}
	a.args = a.args[:0]
	for _, column := range call.Args {
		a.args = append(a.args, values[column])
	}
	return a.args
}

// AddCount changes the count that a map holds under a key, which is absent at 0.
func AddCount(counts *store.Map, key []byte, change int64) (before, after int64) {
	entry := counts.Entry(key)
	before = countOf(entry.Value())
	after = before + change
	if after == 0 {
		entry.Delete()
	} else {
		var encoded [binary.MaxVarintLen64]byte
		entry.Put(binary.AppendVarint(encoded[:0], after))
	}
	return before, after
}

// countOf reads what AddCount has stored.
func countOf(stored []byte) int64 {
	count, _ := binary.Varint(stored)
	return count
}

func (a *Aggregate) emitTouched(tx *ApplyContext, width int, emit Emit) {
	if a.touched.Len() == 0 {
		return
	}
	a.completeFolds(&tx.Env, 0, a.touched.Len(), width)
	out, global := tx.Batch(len(a.Key)+len(a.Calls)), len(a.Key) == 0
	grouping, direct := tx.Batch(len(a.Key)), tx.output.pairs()
	grouping.Add(1)
	defer tx.Release(grouping)
	for g := range a.touched.Len() {
		key, now, before := a.touched.Key(g), a.slots[g*width:][:width], a.earlier[g*width:][:width]
		existed, exists := !before[0].IsNull(), now[0].Int() > 0 || global
		now[0] = row.Int(now[0].Int())
		if a.Idle != nil {
			exists = exists || now[width-slotKept].Bool()
			if exists {
				a.noteActive(&tx.Env, key, now)
			}
		}
		if slices.EqualFunc(now, before, row.Value.Same) {
			continue
		}
		// A group that has only forgotten rows must emit nothing, not even a pair that cancels.
		unchanged := a.Idle != nil && existed && exists && slices.EqualFunc(now[1:width-slotQueued], before[1:width-slotQueued], row.Value.Same)
		switch {
		case unchanged:
		case direct != nil && a.starts != nil:
			a.writeDirect(&tx.Env, direct, key, onlyIf(existed, before), onlyIf(exists, now))
		default:
			row.DecodeRow(grouping.Values, key)
			if existed {
				a.result(&tx.Env, grouping.Values, before, -1, out)
			}
			if exists {
				a.result(&tx.Env, grouping.Values, now, 1, out)
			}
		}
		if exists {
			a.put(g, now)
		} else if existed {
			a.Groups.Delete(key)
		}
		flushIfFull(out, emit)
	}
	tx.finish(out, emit)
	a.storeTouched()
}

func onlyIf(condition bool, slots []row.Value) []row.Value {
	if condition {
		return slots
	}
	return nil
}

// put readies a group's new state for storeTouched to store.
func (a *Aggregate) put(g int, slots []row.Value) {
	a.states = row.AppendRow(a.states, slots)
	a.puts = append(a.puts, pendingPut{g, len(a.states)})
}

// A pendingPut is a group, and where its state ends in Aggregate.states. All states are encoded before any is
// stored, because reading bytes that were only just written stalls the processor.
type pendingPut struct{ group, end int }

func (a *Aggregate) storeTouched() {
	start, hashes := 0, a.touched.Hashes()
	for _, p := range a.puts {
		a.Groups.PutAt(a.places[p.group], hashes[p.group], a.touched.Key(p.group), a.states[start:p.end])
		start = p.end
	}
	for c := range a.Calls {
		if call := &a.Calls[c]; call.Seen != nil && call.Place == 0 {
			a.flushSeen(c)
		}
		if tree := a.Calls[c].tree(); tree != nil {
			tree.flush()
		}
	}
	a.puts, a.states = a.puts[:0], a.states[:0]
	a.touched.Reset()
	a.slots, a.earlier, a.loaded, a.places = a.slots[:0], a.earlier[:0], a.loaded[:0], a.places[:0]
}

// completeFolds lets each deferredFold finish its work on the touched groups from first up to end.
func (a *Aggregate) completeFolds(env *Env, first, end, width int) {
	offset := 1
	for c, call := range a.Calls {
		if list, isList := call.Fold.(listFold); isList && a.Backlog != nil {
			for g := first; g < end; g++ {
				a.postpone(env, list, c, Group{&a.touched, g}, &a.slots[g*width+offset])
			}
		} else if fold, defers := call.Fold.(deferredFold); defers {
			for g := first; g < end; g++ {
				fold.complete(env, Group{&a.touched, g}, a.slots[g*width+offset:][:call.Fold.Slots()])
			}
		}
		offset += call.Fold.Slots()
	}
}

func (a *Aggregate) result(env *Env, grouping, slots []row.Value, weight int64, out *row.Batch) {
	values := out.Add(weight)
	if len(grouping) == 1 { // copy would be two calls
		values[0] = grouping[0]
	} else {
		copy(values, grouping)
	}
	slots = slots[1:]
	for c := range a.Calls {
		fold := a.Calls[c].Fold
		values[len(a.Key)+c], env.Err = fold.Result(slots[:fold.Slots()])
		if env.Err != nil {
			a.KeyShape.fail(env, values, weight)
			out.Truncate(out.Len() - 1)
			return
		}
		slots = slots[fold.Slots():]
	}
}

// Rows implements Lister.
func (a *Aggregate) Rows(rd *ReadContext, emit Emit) {
	out, slots := rd.Batch(len(a.Key)+len(a.Calls)), make([]row.Value, a.width())
	grouping := make([]row.Value, len(a.Key))
	rd.scan(a.Groups, func(key, state []byte) {
		row.DecodeRow(slots, state)
		row.DecodeRow(grouping, key)
		a.result(&rd.Env, grouping, slots, 1, out)
		flush(out, emit)
	})
	rd.Release(out)
}
