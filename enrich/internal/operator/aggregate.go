package operator

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/enrich/internal/keyset"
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

	// The groups touched since the last emit, with their slots as they are now and as they were.
	touched        keyset.Set
	slots, earlier []row.Value
	loaded         []byte
	ofRow          []int32
	key, encoded   []byte
	args           []row.Value
}

// Call is one aggregate function in a query.
type Call struct {
	Fold Fold
	Args []int
	// Filter is a column that must be true for a row to count, or -1.
	Filter int
	// Seen counts each group's arguments, for DISTINCT; otherwise it is nil.
	Seen *store.Map
}

// Fold is an aggregate function. Its state in a group is a few values, all NULL at first.
// Every input can be retracted exactly, so whatever can go wrong does so in Result.
type Fold interface {
	Slots() int
	// Add takes in weight copies of a row's arguments. It must copy any text that it keeps.
	Add(tx *Tx, g Group, slots, args []row.Value, weight int64)
	Result(slots []row.Value) (row.Value, error)
}

// A settler is a Fold that leaves work from Add until the group's changes are all in.
type settler interface {
	settle(tx *Tx, g Group, slots []row.Value)
}

// Group identifies one of the groups that a transaction touches.
type Group struct {
	keys  *keyset.Set
	index int
}

func (g Group) key() []byte { return g.keys.Key(g.index) }

// maxTouched bounds the groups held apart from the state.
const maxTouched = 16 << 10

func (a *Aggregate) width() int {
	width := 1
	for _, call := range a.Calls {
		width += call.Fold.Slots()
	}
	return width
}

// Apply implements Operator.
func (a *Aggregate) Apply(tx *Tx, emit Emit) {
	width := a.width()
	if tx.First && len(a.Key) == 0 {
		a.touch(nil, width)
	}
	a.Input.Apply(tx, func(in *row.Batch) {
		for start := 0; start < in.Len(); start += BatchRows {
			a.fold(tx, in, start, min(start+BatchRows, in.Len()), width)
			if a.touched.Len() >= maxTouched {
				a.emitTouched(tx, width, emit)
			}
		}
	})
	a.emitTouched(tx, width, emit)
}

// touch returns the number of a group, loading it if it is new to this transaction.
func (a *Aggregate) touch(key []byte, width int) int {
	g, isNew := a.touched.Add(key)
	if isNew {
		// The slots alias a copy, because the stored value is overwritten while the old result is still in use.
		start := len(a.loaded)
		a.loaded = append(a.loaded, a.Groups.Get(key)...)
		a.slots = slices.Grow(a.slots, width)[:(g+1)*width]
		row.DecodeRow(a.slots[g*width:], a.loaded[start:])
		a.earlier = append(a.earlier, a.slots[g*width:]...)
	}
	return g
}

func (a *Aggregate) fold(tx *Tx, in *row.Batch, start, end, width int) {
	a.ofRow = a.ofRow[:0]
	for i := start; i < end; i++ {
		a.key = row.AppendKey(a.key[:0], in.Row(i), a.Key)
		g := a.touch(a.key, width)
		a.ofRow = append(a.ofRow, int32(g))
		a.slots[g*width] = row.Int(a.slots[g*width].Int() + in.Weights[i])
	}
	offset := 1
	for c := range a.Calls {
		call := &a.Calls[c]
		slots := call.Fold.Slots()
		for i, g := range a.ofRow {
			values, weight, group := in.Row(start+i), in.Weights[start+i], Group{&a.touched, int(g)}
			if call.Filter >= 0 && !values[call.Filter].Bool() {
				continue
			}
			args := a.arguments(call, values)
			if call.Seen != nil {
				if weight = a.distinct(call.Seen, group, args, weight); weight == 0 {
					continue
				}
			}
			call.Fold.Add(tx, group, a.slots[int(g)*width+offset:][:slots], args, weight)
		}
		offset += slots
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

// distinct returns 1 for the first copy of some arguments in a group, -1 for the loss of the last, and otherwise 0.
func (a *Aggregate) distinct(seen *store.Map, g Group, args []row.Value, weight int64) int64 {
	a.key = row.AppendValues(append(a.key[:0], g.key()...), args)
	before, after := AddCount(seen, a.key, weight)
	return min(after, 1) - min(before, 1)
}

// AddCount changes the count that a map holds under a key, which is absent at 0.
func AddCount(counts *store.Map, key []byte, change int64) (before, after int64) {
	entry := counts.Entry(key)
	before, _ = binary.Varint(entry.Value())
	if after = before + change; after == 0 {
		entry.Delete()
	} else {
		var encoded [binary.MaxVarintLen64]byte
		entry.Put(binary.AppendVarint(encoded[:0], after))
	}
	return before, after
}

func (a *Aggregate) emitTouched(tx *Tx, width int, emit Emit) {
	if a.touched.Len() == 0 {
		return
	}
	out, global := tx.Batch(len(a.Key)+len(a.Calls)), len(a.Key) == 0
	for g := range a.touched.Len() {
		key, now, before := a.touched.Key(g), a.slots[g*width:][:width], a.earlier[g*width:][:width]
		existed, exists := !before[0].IsNull(), now[0].Int() > 0 || global
		now[0] = row.Int(now[0].Int())
		a.settle(tx, Group{&a.touched, g}, now[1:])
		if slices.EqualFunc(now, before, row.Value.Same) {
			continue
		}
		if existed {
			a.result(tx, key, before, -1, out)
		}
		if exists {
			a.result(tx, key, now, 1, out)
			a.encoded = row.AppendRow(a.encoded[:0], now)
			a.Groups.Put(key, a.encoded)
		} else if existed {
			a.Groups.Delete(key)
		}
		flushIfFull(out, emit)
	}
	flush(out, emit)
	tx.Release(out)
	a.touched.Reset()
	a.slots, a.earlier, a.loaded = a.slots[:0], a.earlier[:0], a.loaded[:0]
}

func (a *Aggregate) settle(tx *Tx, g Group, slots []row.Value) {
	for c := range a.Calls {
		fold := a.Calls[c].Fold
		if s, ok := fold.(settler); ok {
			s.settle(tx, g, slots[:fold.Slots()])
		}
		slots = slots[fold.Slots():]
	}
}

func (a *Aggregate) result(tx *Tx, key []byte, slots []row.Value, weight int64, out *row.Batch) {
	values := out.Add(weight)
	row.DecodeRow(values[:len(a.Key)], key)
	slots = slots[1:]
	for c := range a.Calls {
		fold := a.Calls[c].Fold
		if values[len(a.Key)+c], tx.Err = fold.Result(slots[:fold.Slots()]); tx.Err != nil {
			a.KeyShape.fail(tx, values, weight)
			out.Truncate(out.Len() - 1)
			return
		}
		slots = slots[fold.Slots():]
	}
}

// Rows implements Operator.
func (a *Aggregate) Rows(tx *Tx, emit Emit) {
	out, slots := tx.Batch(len(a.Key)+len(a.Calls)), make([]row.Value, a.width())
	tx.scan(a.Groups, func(key, state []byte) {
		row.DecodeRow(slots, state)
		a.result(tx, key, slots, 1, out)
		flush(out, emit)
	})
	tx.Release(out)
}
