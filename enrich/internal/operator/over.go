package operator

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Unbounded is the Preceding of a frame that starts with its partition.
const Unbounded = -1

// Over adds aggregates over each row's frame: the rows of its partition that come before it in time, and itself.
//
// Delta rule: rows wait for the watermark. Then each is folded into its partition, the rows that have left
// the frame are folded out, and it is given with the results. In a RANGE frame, rows of one time share those.
//
// State: the rows that wait; per partition, the folds' slots; and the rows of each bounded frame, by number.
// A RANGE frame frees a partition that has been empty for its length.
type Over struct {
	Aggregate
	In   Shape
	Time int
	// ByRows counts Preceding in rows rather than in milliseconds.
	ByRows    bool
	Preceding int64
	// Immediate is for processing time, where rows are in order already.
	Immediate bool
	Frames    *store.Map
	Timers    *TimerQueue
	Late      *atomic.Int64

	one, peers row.Batch
	frameKey   []byte
}

// A partition ends with these slots: the time of its last row, when it is to be freed, and the numbers of its frame's first row and of the next.
const (
	slotLast = iota
	slotFreed
	slotFirst
	slotNext
	overSlots
)

// Apply implements Operator.
func (o *Over) Apply(tx *ApplyContext, emit Emit) {
	o.extraSlots = overSlots
	out := tx.Batch(o.In.Width + len(o.Calls))
	o.peers.Reset(o.In.Width)
	o.Input.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			time, ok := o.In.timeOf(&tx.Env, in.Row(i), o.Time, weight)
			switch {
			case !ok:
			case o.Immediate:
				o.arrive(&tx.Env, in.Row(i), time, weight, out, emit)
			case o.isLate(in.Row(i), time):
				o.Late.Add(1)
			default:
				if o.mayHaveLostFrame(in.Row(i), time) {
					o.Late.Add(1)
				}
				o.encoded = row.AppendRow(o.encoded[:0], in.Row(i))
				o.Timers.add(time, o.encoded, weight)
			}
		}
		o.emitPeers(&tx.Env, out, emit)
	})
	values := make([]row.Value, o.In.Width)
	o.Timers.advance(tx, func(time int64, encoded []byte, weight int64) {
		if weight == 0 {
			o.freeIfEmpty(&tx.Env, encoded, time)
			return
		}
		row.DecodeRow(values, encoded)
		o.arrive(&tx.Env, values, time, weight, out, emit)
	}, func(int64) { o.emitPeers(&tx.Env, out, emit) })
	o.save()
	tx.finish(out, emit)
}

// isLate follows Flink: a bounded frame still takes a row behind the watermark if its partition has none later.
func (o *Over) isLate(values []row.Value, time int64) bool {
	if time > o.Timers.watermark() || o.Preceding == Unbounded {
		return time <= o.Timers.watermark()
	}
	o.key = row.AppendKey(o.key[:0], values, o.Key)
	_, own := o.partition(o.key)
	return !own[slotLast].IsNull() && time <= own[slotLast].Int()
}

// mayHaveLostFrame reports whether a row that is taken behind the watermark finds no partition, which may have been freed.
func (o *Over) mayHaveLostFrame(values []row.Value, time int64) bool {
	if o.ByRows || time >= o.Timers.watermark() {
		return false
	}
	o.key = row.AppendKey(o.key[:0], values, o.Key)
	_, own := o.partition(o.key)
	return own[slotLast].IsNull()
}

// partition returns a partition's group and its own slots, which are valid until another is first touched.
func (o *Over) partition(key []byte) (g int, own []row.Value) {
	known, width := o.touched.Len(), o.width()
	g, _ = o.touched.Add(key)
	o.load(known, width)
	return g, o.slots[(g+1)*width-overSlots:][:overSlots]
}

func (o *Over) foldRow(env *Env, values []row.Value, weight int64) {
	o.one.Reset(len(values))
	o.one.Append(values, weight)
	o.fold(env, &o.one, 0, 1, o.width())
}

func (o *Over) arrive(env *Env, values []row.Value, time, weight int64, out *row.Batch, emit Emit) {
	for range weight {
		o.foldRow(env, values, 1)
		g := int(o.ofRow[0])
		own := o.slots[(g+1)*o.width()-overSlots:][:overSlots]
		if o.Preceding != Unbounded {
			o.encoded = row.AppendRow(o.encoded[:0], values)
			o.Frames.Put(o.numbered(g, own[slotNext].Int()), o.encoded)
			bump(&own[slotNext], 1)
			// As in Flink, a partition is freed after one and a half frames, so that most rows need no new timer.
			// That also decides what a late row still sees.
			if !o.ByRows && (own[slotFreed].IsNull() || own[slotFreed].Int() <= time+o.Preceding) {
				own[slotFreed] = row.Int(time + o.Preceding*3/2 + 1)
				o.Timers.add(own[slotFreed].Int(), o.touched.Key(g), 0)
			}
			o.slide(env, g, own, time)
		}
		own[slotLast] = row.Int(time)
		o.peers.Append(values, int64(g))
		if o.ByRows {
			o.emitPeers(env, out, emit)
		}
	}
}

func (o *Over) numbered(g int, number int64) []byte {
	o.frameKey = binary.BigEndian.AppendUint64(append(o.frameKey[:0], o.touched.Key(g)...), uint64(number))
	return o.frameKey
}

// slide folds out the rows that are not in the frame of one at the given time.
func (o *Over) slide(env *Env, g int, own []row.Value, time int64) {
	oldest := env.Batch(o.In.Width)
	defer env.Release(oldest)
	for values := oldest.Add(1); own[slotFirst].Int() < own[slotNext].Int(); bump(&own[slotFirst], 1) {
		if o.ByRows && own[slotNext].Int()-own[slotFirst].Int() <= o.Preceding+1 {
			return
		}
		env.Visit(1)
		entry := o.Frames.Entry(o.numbered(g, own[slotFirst].Int()))
		row.DecodeRow(values, entry.Value())
		// A row can be later than the present one only if the watermark has been rewound.
		if at := millis(values[o.Time]); !o.ByRows && at >= time-o.Preceding && at <= time {
			return
		}
		row.DecodeRow(values, env.Arena.Copy(entry.Value()).Bytes())
		entry.Delete()
		o.foldRow(env, values, -1)
	}
}

// emitPeers emits the rows that have been folded in. Their weights hold their groups.
func (o *Over) emitPeers(env *Env, out *row.Batch, emit Emit) {
	width := o.width()
	for i, g := range o.peers.Weights {
		o.completeFolds(env, int(g), int(g)+1, width)
		values, slots := out.Add(1), o.slots[int(g)*width+1:]
		results := values[copy(values, o.peers.Row(i)):]
		for c := 0; c < len(o.Calls) && env.Err == nil; c++ {
			fold := o.Calls[c].Fold
			results[c], env.Err = fold.Result(slots[:fold.Slots()])
			results[c], slots = env.Arena.Clone(results[c]), slots[fold.Slots():]
		}
		if env.Err != nil {
			o.In.fail(env, values, 1)
			out.Truncate(out.Len() - 1)
		}
		flushIfFull(out, emit)
	}
	o.peers.Truncate(0)
	if o.Immediate {
		flush(out, emit) // the input's memory is about to be reused
	}
	if o.touched.Len() >= maxTouched {
		o.save()
	}
}

func (o *Over) freeIfEmpty(env *Env, key []byte, time int64) {
	g, own := o.partition(key)
	if own[slotFreed].IsNull() || own[slotFreed].Int() != time {
		return
	}
	o.slide(env, g, own, time)
	o.completeFolds(env, g, g+1, o.width())
	clear(o.slots[g*o.width():][:o.width()])
}

func (o *Over) save() {
	for g, width := 0, o.width(); g < o.touched.Len(); g++ {
		o.encoded = row.AppendRow(o.encoded[:0], o.slots[g*width:][:width])
		if len(o.encoded) == 0 {
			o.Groups.Delete(o.touched.Key(g))
		} else {
			o.Groups.PutAt(o.places[g], o.touched.Hashes()[g], o.touched.Key(g), o.encoded)
		}
	}
	o.storeTouched()
}
