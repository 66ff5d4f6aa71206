package operator

import (
	"bytes"
	"math/big"
	"slices"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An Erasure takes events out of an aggregate of append-only rows, which also has events that have expired and so
// cannot be rebuilt. The retained events are replayed with and without the erased ones, and the difference is applied.
type Erasure struct {
	With *Aggregate
	// Group reports whether every event with a key is erased, those that have expired too.
	Group func(key []row.Value) bool
	// Distinct is the same for a key and the arguments of each DISTINCT call.
	Distinct []func(keyAndArgs []row.Value) bool
}

// KeepsOnlySums reports whether a fold's state holds none of its arguments, so that any row can be taken out of it.
func KeepsOnlySums(fold Fold) bool {
	switch fold.(type) {
	case *Count, *ExactSum, *FloatSum, *ExactVariance, *FloatVariance:
		return true
	}
	return false
}

// A subtraction applies an Erasure to an aggregate that has a copy of the old state.
type subtraction struct {
	*Erasure
	a, old, without *Aggregate
	rd              *ReadContext
	// impossible is set once the state does not tell what a result would be without the events.
	impossible bool
}

// subtract reports whether it could work out every group.
func (a *Aggregate) subtract(rd *ReadContext, b *Bequest, without *Aggregate) bool {
	s := subtraction{Erasure: b.Erasure, a: a, old: b.Old, without: without, rd: rd}
	key := make([]row.Value, len(a.Key))
	rd.scan(s.old.Groups, func(encoded, _ []byte) {
		row.DecodeRow(key, encoded)
		if s.Group(key) {
			a.Groups.Delete(encoded)
		}
	})
	for c := range a.Calls {
		if a.Calls[c].Seen != nil {
			s.subtractDistinct(c)
		}
	}
	rd.scan(s.With.Groups, func(key, _ []byte) { s.subtractGroup(key) })
	rd.scan(without.Groups, func(key, _ []byte) {
		if rd.get(s.With.Groups, key) != nil {
			return
		}
		if a.Groups.Get(key) != nil {
			s.subtractGroup(key)
			return
		}
		a.Groups.Put(key, row.AppendRow(nil, without.gathered(&rd.Env, key)))
		s.impossible = s.impossible || a.Idle != nil // it would be in no queue
	})
	return !s.impossible
}

func (s *subtraction) slots(state []byte) []row.Value {
	slots := make([]row.Value, s.a.width())
	row.DecodeRow(slots, slices.Clone(state))
	return slots
}

// isRetained reports whether none of a group's events has expired.
func (s *subtraction) isRetained(key []byte) bool {
	return s.slots(s.rd.get(s.old.Groups, key))[0].Int() == s.slots(s.rd.get(s.With.Groups, key))[0].Int()
}

// subtractDistinct changes the counts of a call's arguments, and gives the fold those that come or go.
func (s *subtraction) subtractDistinct(c int) {
	call := &s.a.Calls[c]
	values := make([]row.Value, len(s.a.Key)+len(call.Args))
	change := func(seen []byte, by int64) {
		key := s.a.groupOf(seen)
		before, after := call.Seen.addCount(seen, call.Place, by)
		if (before > 0) == (after > 0) || s.isRetained(key) {
			return
		}
		switch _, isExtreme := call.Fold.(*Extreme); {
		case KeepsOnlySums(call.Fold):
			slots := s.slots(s.a.Groups.Get(key))
			row.DecodeRow(values, seen)
			call.Fold.Add(&s.rd.Env, Group{}, s.a.slotsOf(c, slots), values[len(s.a.Key):], min(after, 1)-min(before, 1))
			s.a.Groups.Put(key, row.AppendRow(nil, slots))
		case isExtreme: // it goes by the replays, as it does without DISTINCT
		default:
			s.impossible = true
		}
	}
	isGone := func(key []byte) bool { return s.a.Groups.Get(key) == nil && s.rd.get(s.With.Groups, key) != nil }
	apply := func(replayed *store.Map, sign int64) {
		s.rd.scan(replayed, func(seen, counts []byte) {
			if !isGone(s.a.groupOf(seen)) {
				change(seen, sign*distinctCount(counts, call.Place))
			}
		})
	}
	apply(s.without.Calls[c].Seen.Counts, 1)
	apply(s.With.Calls[c].Seen.Counts, -1)
	s.rd.scan(s.old.Calls[c].Seen.Counts, func(seen, _ []byte) {
		row.DecodeRow(values, seen)
		if left := distinctCount(call.Seen.Counts.Get(seen), call.Place); s.a.Groups.Get(s.a.groupOf(seen)) == nil {
			call.Seen.Counts.Delete(seen)
		} else if left > 0 && s.Distinct[c](values) {
			change(seen, -left)
		}
	})
}

func (s *subtraction) subtractGroup(key []byte) {
	a, state := s.a, s.a.Groups.Get(key)
	if state == nil {
		return
	}
	slots, with, without := s.slots(state), s.With.gathered(&s.rd.Env, key), s.without.gathered(&s.rd.Env, key)
	expired := slots[0].Int() - with[0].Int()
	if expired < 0 { // a TTL has let the group start afresh, somewhere among the replayed events
		s.impossible = s.impossible || with[0].Int() != without[0].Int()
		return
	}
	slots[0] = row.Int(expired + without[0].Int())
	for c, call := range a.Calls {
		own := a.slotsOf(c, slots)
		_, isExtreme := call.Fold.(*Extreme)
		switch {
		case expired == 0:
			copy(own, a.slotsOf(c, without))
		case call.Seen != nil && !isExtreme:
		case !subtractSlots(&s.rd.Env, call.Fold, own, a.slotsOf(c, with), a.slotsOf(c, without)):
			s.impossible = true
		}
	}
	if slots[0].Int() == 0 && len(a.Key) > 0 {
		a.Groups.Delete(key)
	} else {
		a.Groups.Put(key, row.AppendRow(nil, slots))
	}
}

// subtractSlots makes slots those of a fold that has had the rows of without in the place of those of with.
// It reports false if they cannot be known.
func subtractSlots(env *Env, fold Fold, slots, with, without []row.Value) bool {
	if slices.EqualFunc(with, without, row.Value.Same) {
		return true
	}
	linear := func(places ...int) {
		for _, i := range places {
			slots[i] = decimal.Add(decimal.Sub(orZero(slots[i]), orZero(with[i])), orZero(without[i]))
		}
	}
	switch fold := fold.(type) {
	case *Count:
		linear(0)
	case *ExactSum:
		linear(0, 1)
	case *ExactVariance:
		linear(0, 1, 2)
	case *FloatSum:
		linear(0, 3, 4, 5)
		subtractBinary(slots[1:3], with[1:3], without[1:3])
	case *FloatVariance:
		linear(0, 5)
		subtractBinary(slots[1:3], with[1:3], without[1:3])
		subtractBinary(slots[3:5], with[3:5], without[3:5])
	case *Extreme:
		if !without[0].IsNull() && fold.rank(without[0], slots[0]) >= 0 {
			slots[0] = without[0]
			return true
		}
		return !slots[0].Same(with[0])
	case *Pick:
		if fold.Last && !without[0].IsNull() {
			slots[0] = without[0]
			return true
		}
		return !slots[0].IsNull() && !slots[0].Same(with[0])
	case *Sequence:
		earlier, isSuffix := bytes.CutSuffix(slots[0].Bytes(), with[0].Bytes())
		slots[0] = row.Bytes(slices.Concat(earlier, without[0].Bytes()))
		return isSuffix && len(fold.Order) == 0
	case *Collect:
		fold.subtract(env, slots, with[0], without[0])
	case *Percentile:
		fold.subtract(env, slots, with[0], without[0])
	default:
		return false
	}
	return true
}

func orZero(v row.Value) row.Value {
	if v.IsNull() {
		return row.Int(0)
	}
	return v
}

// subtractBinary is for totals that are an odd integer and a power of two.
func subtractBinary(sum, with, without []row.Value) {
	exponent, total := min(sum[1].Int(), with[1].Int(), without[1].Int()), new(big.Int)
	scaled := func(term []row.Value) *big.Int {
		n := orZero(term[0]).BigInt(new(big.Int))
		return n.Lsh(n, uint(term[1].Int()-exponent))
	}
	total.Sub(scaled(sum), scaled(with)).Add(total, scaled(without))
	setBinary(sum, total, exponent)
}

// setBinary stores total times 2^exponent.
func setBinary(sum []row.Value, total *big.Int, exponent int64) {
	sum[0], sum[1] = row.Null, row.Null
	if zeros := total.TrailingZeroBits(); total.Sign() != 0 {
		sum[0], sum[1] = row.BigInt(total.Rsh(total, zeros)), row.Int(exponent+int64(zeros))
	}
}

func (c *Collect) subtract(env *Env, slots []row.Value, with, without row.Value) {
	var changes []edit
	for sign, multiset := range map[int64]row.Value{-1: with, 1: without} {
		for pair := range slices.Chunk(multiset.List(nil), 2) {
			changes = append(changes, edit{pair[:1], sign * pair[1].Int()})
		}
	}
	slots[0] = c.merge(env, slots[0], changes)
}
