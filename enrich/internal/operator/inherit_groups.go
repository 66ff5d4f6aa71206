package operator

import (
	"math/big"
	"reflect"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A Bequest says which state an Aggregate takes from an old one.
type Bequest struct {
	Old *Aggregate
	Key *Conversion
	// Calls has an entry for each new call, which is nil if no old call computes the same.
	Calls []*CallBequest
	// Erasure, if set, takes events out of that state.
	Erasure *Erasure
}

// A CallBequest is the old call whose state a new one takes.
type CallBequest struct {
	// From is its place among the old calls.
	From  int
	args  *Conversion
	slots func(old []row.Value) []row.Value
}

// Bequeath passes one of an aggregate's calls to a fold of the same function whose arguments may be wider.
// It returns nil if the state cannot be converted.
func (a *Aggregate) Bequeath(call int, heir Fold, args *Conversion) *CallBequest {
	old, first := a.Calls[call].Fold, expr.Widener(nil)
	b := &CallBequest{From: call, args: args, slots: func(slots []row.Value) []row.Value { return slots }}
	sameFold := reflect.TypeOf(old) == reflect.TypeOf(heir)
	if sameFold && !expr.AnyWidens(args.Widen) {
		return b
	}
	slot := 0
	switch old := old.(type) {
	case *Count:
	case *ExactSum:
		slot, first = 1, args.Widen[0]
		if !sameFold {
			b.slots = floatTotal
			return b
		}
	case *Extreme:
		if old.Values != nil {
			return nil
		}
		first = args.Widen[0]
	case *Pick:
		first = args.Widen[0]
	case *Collect:
		first = expr.InTurn([]expr.Widener{args.Widen[0], nil})
	case *Sequence:
		first = expr.InTurn(args.Widen)
	default:
		return nil
	}
	b.slots = func(slots []row.Value) []row.Value {
		slots[slot] = first.Apply(slots[slot])
		return slots
	}
	return b
}

// SuitsTimersOf reports whether a window's old timers hold for its heir. They have the keys of its groups, and
// those of its DISTINCT values with the numbers of their calls.
func (b *Bequest) SuitsTimersOf(heir *Aggregate) bool {
	isDistinct := func(a *Aggregate, c int) bool { return c < len(a.Calls) && a.Calls[c].Seen != nil }
	setOf := func(a *Aggregate, c int) int {
		return slices.IndexFunc(a.Calls, func(call Call) bool { return call.Seen == a.Calls[c].Seen })
	}
	for c := range max(len(heir.Calls), len(b.Old.Calls)) {
		if !isDistinct(heir, c) && !isDistinct(b.Old, c) {
			continue
		}
		if c >= len(b.Calls) || b.Calls[c] == nil || b.Calls[c].From != c || expr.AnyWidens(b.Calls[c].args.Widen) || setOf(heir, c) != setOf(b.Old, c) {
			return false
		}
	}
	return slices.IsSorted(b.Key.From) && !expr.AnyWidens(b.Key.Widen)
}

// floatTotal makes the slots of a FloatSum of those of an ExactSum of integers.
func floatTotal(exact []row.Value) []row.Value {
	slots := make([]row.Value, new(FloatSum).Slots())
	slots[0] = exact[0]
	setBinary(slots[1:3], orZero(exact[1]).BigInt(new(big.Int)), 0)
	return slots
}

// slotsOf returns a call's part of a group's slots.
func (a *Aggregate) slotsOf(call int, slots []row.Value) []row.Value {
	start := 1
	for _, earlier := range a.Calls[:call] {
		start += earlier.Fold.Slots()
	}
	return slots[start:][:a.Calls[call].Fold.Slots()]
}

// bagMaps lists the maps of a call's bag, whose keys start with those of the groups.
func (c *Call) bagMaps() []*store.Map {
	if extreme, ok := c.Fold.(*Extreme); ok && extreme.Values != nil {
		return []*store.Map{extreme.Values.Heads, extreme.Values.Pages}
	}
	return nil
}

// gathers reports whether an old call's lists are handed over in its slots, because they wait in a backlog or are to be converted.
func (b *Bequest) gathers(call int) bool {
	return expr.AnyWidens(b.Calls[call].args.Widen) || b.Erasure != nil || b.Old.Backlog != nil
}

// Inherit takes over the groups of an old aggregate. A call that is new gets its state from replayed, which is like a
// and has taken in what remains of the input. In a group that has none of that, the call is as if it had no rows.
// It reports false if an Erasure cannot be applied.
func (a *Aggregate) Inherit(rd *ReadContext, b *Bequest, replayed *Aggregate) bool {
	old, idle := b.Old, idleQueue{a.Idle, b.Old.Idle, rd.Now.Int()}
	was, slots, fresh := make([]row.Value, old.width()), make([]row.Value, a.width()), make([]row.Value, a.width())
	var encoded []byte
	rd.scan(old.Groups, func(oldKey, state []byte) {
		key, _ := b.Key.key(oldKey)
		row.DecodeRow(was, state)
		if slices.Contains(b.Calls, nil) {
			row.DecodeRow(fresh, rd.get(replayed.Groups, key))
		}
		clear(slots)
		slots[0] = was[0]
		for c, call := range b.Calls {
			own := a.slotsOf(c, slots)
			if call == nil {
				copy(own, a.slotsOf(c, fresh))
				if a.Backlog != nil {
					replayed.gather(&rd.Env, key, c, own)
				}
				continue
			}
			from := slices.Clone(old.slotsOf(call.From, was))
			if b.gathers(c) {
				old.gather(&rd.Env, oldKey, call.From, from)
			}
			copy(own, call.slots(from))
		}
		var queued, kept row.Value
		if old.Idle != nil {
			queued, kept = was[len(was)-slotQueued], was[len(was)-slotKept]
		}
		if a.Idle != nil {
			slots[len(slots)-slotKept] = kept
			if len(a.Key) > 0 {
				slots[len(slots)-slotQueued] = row.Micros(idle.timeOf(key, queued.Int()), 0)
			}
		} else if kept.Bool() {
			bump(&slots[0], 1) // for the forgotten rows, which keep the group from ever being empty
		}
		encoded = row.AppendRow(encoded[:0], slots)
		a.Groups.Put(key, encoded)
	})
	a.inheritDetails(rd, b, replayed)
	subtracted := b.Erasure == nil || a.subtract(rd, b, replayed)
	idle.finish(rd, func(oldKey []byte) ([]byte, bool) {
		key, _ := b.Key.key(oldKey)
		return key, a.Groups.Get(key) != nil
	})
	return subtracted
}

// A detailSource is the call from which another takes what it keeps outside its slots.
type detailSource struct {
	*Call
	// key converts a key that starts with a group's. It returns the rest, and false if the heir lacks the group.
	key func(stored []byte) (group, rest []byte, exists bool)
	// args is nil if the call's arguments are as they were.
	args *Conversion
}

func (a *Aggregate) inheritDetails(rd *ReadContext, b *Bequest, replayed *Aggregate) {
	oldKey := func(stored []byte) (group, rest []byte, exists bool) {
		group, rest = b.Key.key(stored)
		return group, rest, true
	}
	replayedKey := func(stored []byte) (group, rest []byte, exists bool) {
		group = slices.Clip(a.groupOf(stored))
		return group, stored[len(group):], a.Groups.Get(group) != nil // it may have expired
	}
	for c, call := range b.Calls {
		var from detailSource
		if call == nil {
			from = detailSource{&replayed.Calls[c], replayedKey, nil}
		} else {
			from = detailSource{&b.Old.Calls[call.From], oldKey, call.args}
		}
		heir := &a.Calls[c]
		heir.inheritBag(rd, from)
		if heir.Seen != nil {
			heir.inheritSeen(rd, from)
		}
		if heir.tree() != nil && (call == nil || !b.gathers(c) || !KeepsList(heir.Fold)) {
			heir.inheritTrees(rd, from)
		}
	}
}

func (c *Call) inheritBag(rd *ReadContext, from detailSource) {
	for i, to := range c.bagMaps() {
		rd.scan(from.bagMaps()[i], func(stored, value []byte) {
			if group, rest, exists := from.key(stored); exists {
				to.Put(append(group, rest...), value)
			}
		})
	}
}

func (c *Call) inheritSeen(rd *ReadContext, from detailSource) {
	rd.scan(from.Seen.Counts, func(stored, counts []byte) {
		group, args, exists := from.key(stored)
		if from.args != nil {
			args, _ = from.args.key(args)
		}
		if exists {
			c.Seen.addCount(append(group, args...), c.Place, distinctCount(counts, from.Place))
		}
	})
}

func (c *Call) inheritTrees(rd *ReadContext, from detailSource) {
	rd.scan(from.tree().Roots, func(stored, root []byte) {
		if group, _, exists := from.key(stored); exists {
			from.tree().walk(&rd.Env, root, func(item []byte, count int64) bool {
				c.tree().stage(group, item, count)
				return true
			})
		}
	})
	c.tree().flush()
}

// groupOf returns the start of a detail's key.
func (a *Aggregate) groupOf(key []byte) []byte {
	end := 0
	for range a.Key {
		end += encodedSize(key[end:])
	}
	return key[:end]
}

// Surplus counts, for each group of an append-only input, the replayed rows that came before a TTL last let the
// group start afresh. It reports whether there are any.
func (b *Bequest) Surplus(rd *ReadContext, replayed *Aggregate, counts *store.Map) (found bool) {
	var had, has [1]row.Value
	rd.scan(b.Old.Groups, func(oldKey, state []byte) {
		key, _ := b.Key.key(oldKey)
		row.DecodeRow(had[:], state)
		row.DecodeRow(has[:], rd.get(replayed.Groups, key))
		if surplus := has[0].Int() - had[0].Int(); surplus > 0 {
			AddCount(counts, key, surplus)
			found = true
		}
	})
	return found
}

// SkipFirst leaves out so many of the first rows with each key, of an append-only input.
type SkipFirst struct {
	Input  Operator
	Key    []int
	Counts *store.Map
}

// Apply implements Operator.
func (s *SkipFirst) Apply(tx *ApplyContext, emit Emit) {
	var key []byte
	s.Input.Apply(tx, func(in *row.Batch) {
		out := tx.Batch(in.Width)
		for i, weight := range in.Weights {
			key = row.AppendKey(key[:0], in.Row(i), s.Key)
			skipped := min(countOf(s.Counts.Get(key)), weight)
			if skipped > 0 {
				AddCount(s.Counts, key, -skipped)
			}
			if weight > skipped {
				out.Append(in.Row(i), weight-skipped)
			}
		}
		tx.finish(out, emit)
	})
}
