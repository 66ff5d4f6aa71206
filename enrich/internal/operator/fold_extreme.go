package operator

import (
	"cmp"
	"math"
	"slices"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/row"
)

// Extreme is MIN or MAX. Slots: the extreme, and the flags below.
//
// On updating input it keeps every value of a group: a few in a bag, and many in a tree with the best first. It reads
// them only when a transaction takes away the extreme and brings no better one.
type Extreme struct {
	resultInSlot
	Type row.Type
	// Sign is 1 for MAX and -1 for MIN.
	Sign int
	// Values and Sorted are nil on append-only input.
	Values *Bag
	Sorted *Trees

	encoded []byte
}

const (
	extremeRetracted = 1 << iota
	extremeSorted
)

// maxUnsortedValues is the most distinct values that a group has in its bag.
const maxUnsortedValues = 64

func hasFlag(flags row.Value, flag int64) bool { return flags.Int()&flag != 0 }

// setFlag leaves NULL for no flags, which takes no room at the end of a group's state.
func setFlag(flags *row.Value, flag int64, on bool) {
	switch {
	case on:
		*flags = row.Int(flags.Int() | flag)
	case flags.Int()&^flag == 0:
		*flags = row.Null
	default:
		*flags = row.Int(flags.Int() &^ flag)
	}
}

// Slots implements Fold.
func (*Extreme) Slots() int { return 2 }

// rank is positive if v beats best. Values that are equal but not identical, as 0.0 and -0.0, are ranked by their bits.
func (e *Extreme) rank(v, best row.Value) int {
	if best.IsNull() {
		return 1
	}
	return e.Sign * cmp.Or(row.Compare(&e.Type, v, best), cmp.Compare(v.Int(), best.Int()))
}

// item encodes a value for the tree, in the order of rank.
func (e *Extreme) item(v row.Value) []byte {
	sortKey := appendSortable(e.encoded[:0], &e.Type, v)
	if e.Type.Kind.IsFloating() {
		sortKey = append(sortKey, byte(row.Bool(!math.Signbit(v.Float())).Int()))
	}
	for i := 0; e.Sign > 0 && i < len(sortKey); i++ {
		sortKey[i] = ^sortKey[i]
	}
	e.encoded = completeItem(sortKey, []row.Value{v})
	return e.encoded
}

// Add implements Fold.
func (e *Extreme) Add(env *Env, g Group, slots, args []row.Value, weight int64) {
	v, left := args[0], int64(0)
	if v.IsNull() {
		return
	}
	if e.Values != nil {
		var unsorted uint32
		left, unsorted = e.count(g, slots, v, weight)
		if unsorted > maxUnsortedValues {
			e.sort(env, g, slots)
		}
	}
	switch rank := e.rank(v, slots[0]); {
	case weight > 0 && rank > 0:
		slots[0] = env.Arena.Clone(v)
		setFlag(&slots[1], extremeRetracted, false)
	case weight > 0 && rank == 0:
		setFlag(&slots[1], extremeRetracted, false)
	case rank == 0 && left == 0:
		setFlag(&slots[1], extremeRetracted, true)
	}
}

// count changes the count of a value. It returns the new one, and the number of values in the group's bag.
func (e *Extreme) count(g Group, slots []row.Value, v row.Value, weight int64) (left int64, unsorted uint32) {
	if hasFlag(slots[1], extremeSorted) {
		return e.Sorted.stage(g.key(), e.item(v), weight), 0
	}
	e.encoded = row.AppendValue(e.encoded[:0], v)
	return e.Values.addAndCount(keyhash.Of(g.key()), g.key(), e.encoded, weight)
}

// sort moves a group's values from its bag to its tree.
func (e *Extreme) sort(env *Env, g Group, slots []row.Value) {
	for values := rowsUnder(env, e.Values, g.key()); values.next(); {
		v, _ := row.DecodeValue(values.row)
		e.Sorted.stage(g.key(), e.item(v), values.weight)
	}
	e.Values.clear(g.key())
	setFlag(&slots[1], extremeSorted, true)
}

func (e *Extreme) complete(env *Env, g Group, slots []row.Value) {
	if !hasFlag(slots[1], extremeRetracted) {
		return
	}
	best := e.bestForgotten(g)
	consider := func(encoded []byte) {
		if v, _ := row.DecodeValue(encoded); e.rank(v, best) > 0 {
			best = v
		}
	}
	if !hasFlag(slots[1], extremeSorted) {
		for values := rowsUnder(env, e.Values, g.key()); values.next(); {
			consider(values.row)
		}
	} else if first := e.Sorted.firstFrom(env, e.Sorted.root(env, g.key()), nil); first != nil {
		consider(rowOf(first))
	}
	slots[0] = env.Arena.Clone(best)
	setFlag(&slots[1], extremeRetracted, false)
}

// forgottenKey is where Values.Heads has the best value that a group has forgotten. No value starts with its last byte.
func forgottenKey(group []byte) []byte { return append(slices.Clip(group), 0x7f) }

func (e *Extreme) bestForgotten(g Group) row.Value {
	var best [1]row.Value
	row.DecodeRow(best[:], e.Values.Heads.Get(forgottenKey(g.key())))
	return best[0]
}

// forget frees a value that can no longer be retracted. Only the best of those can ever be the extreme.
func (e *Extreme) forget(g Group, slots []row.Value, v row.Value, weight int64) {
	e.count(g, slots, v, weight)
	if e.rank(v, e.bestForgotten(g)) > 0 {
		e.encoded = row.AppendValue(e.encoded[:0], v)
		e.Values.Heads.Put(forgottenKey(g.key()), e.encoded)
	}
}
