package operator

import (
	"cmp"
	"math"
	"slices"

	"github.com/joinery/joinery/row"
)

// Extreme is MIN or MAX. Slots: the extreme, and whether it has been retracted.
//
// On updating input it keeps every value of a group in a bag, and reads them
// again only when a transaction takes away the extreme and brings no better one.
type Extreme struct {
	resultInSlot
	Type row.Type
	// Sign is 1 for MAX and -1 for MIN.
	Sign int
	// Values is nil on append-only input.
	Values *Bag

	encoded []byte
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

// Add implements Fold.
func (e *Extreme) Add(env *Env, g Group, slots, args []row.Value, weight int64) {
	v, left := args[0], int64(0)
	if v.IsNull() {
		return
	}
	if e.Values != nil {
		e.encoded = row.AppendValue(e.encoded[:0], v)
		left = e.Values.Add(g.key(), e.encoded, weight)
	}
	switch rank := e.rank(v, slots[0]); {
	case weight > 0 && rank > 0:
		slots[0], slots[1] = env.Arena.Clone(v), row.Null
	case weight > 0 && rank == 0:
		slots[1] = row.Null
	case rank == 0 && left == 0:
		slots[1] = row.Bool(true)
	}
}

func (e *Extreme) complete(env *Env, g Group, slots []row.Value) {
	if !slots[1].Bool() {
		return
	}
	best := e.bestForgotten(g)
	for values := rowsUnder(env, e.Values, g.key()); values.next(); {
		if v, _ := row.DecodeValue(values.row); e.rank(v, best) > 0 {
			best = v
		}
	}
	slots[0], slots[1] = env.Arena.Clone(best), row.Null
}

// forgottenKey is where Values.Heads has the best value that a group has forgotten. No value starts with its last byte.
func forgottenKey(group []byte) []byte { return append(slices.Clip(group), 0x7f) }

func (e *Extreme) bestForgotten(g Group) row.Value {
	var best [1]row.Value
	row.DecodeRow(best[:], e.Values.Heads.Get(forgottenKey(g.key())))
	return best[0]
}

// forget frees a value that can no longer be retracted. Only the best of those can ever be the extreme.
func (e *Extreme) forget(g Group, v row.Value, weight int64) {
	e.encoded = row.AppendValue(e.encoded[:0], v)
	e.Values.Add(g.key(), e.encoded, weight)
	if e.rank(v, e.bestForgotten(g)) > 0 {
		e.Values.Heads.Put(forgottenKey(g.key()), e.encoded)
	}
}

// Percentile is PERCENTILE(value, fractions, frequency). Its slot is the sorted multiset of Collect.
type Percentile struct {
	Collect
	Fractions []float64
	// AsArray gives an array even of one result.
	AsArray bool
}

// Add implements Fold. Its arguments are a DOUBLE and perhaps how many times it counts.
func (p *Percentile) Add(env *Env, g Group, slots, args []row.Value, weight int64) {
	if len(args) > 1 {
		weight *= max(args[1].Int(), 0)
	}
	if weight != 0 {
		p.Collect.Add(env, g, slots, args[:1], weight)
	}
}

// Result implements Fold.
func (p *Percentile) Result(slots []row.Value) (row.Value, error) {
	counted, total := slots[0].List(nil), 0.0
	if len(counted) == 0 || len(p.Fractions) == 0 {
		return row.Null, nil
	}
	for i := 1; i < len(counted); i += 2 {
		total += float64(counted[i].Int())
	}
	results := make([]row.Value, len(p.Fractions))
	for i, fraction := range p.Fractions {
		place := fraction * (total - 1)
		below, above := math.Floor(place), math.Ceil(place)
		low, high := valueAt(counted, below), valueAt(counted, above)
		results[i] = row.Float(low)
		if low != high {
			results[i] = row.Float(float64((above-place)*low) + float64((place-below)*high))
		}
	}
	if p.AsArray {
		return row.List(results...), nil
	}
	return results[0], nil
}

// valueAt returns the element of a sorted multiset at a place, counting from 0.
func valueAt(counted []row.Value, place float64) float64 {
	for len(counted) > 2 && place >= float64(counted[1].Int()) {
		place, counted = place-float64(counted[1].Int()), counted[2:]
	}
	return counted[0].Float()
}
