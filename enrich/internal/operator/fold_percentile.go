package operator

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/joinery/joinery/row"
)

// Percentile is PERCENTILE(value, fractions, frequency). Its slot is the sorted multiset of Collect or, once that has
// overflowed into the tree, the result.
type Percentile struct {
	Collect
	Fractions []float64
	// AsArray gives an array even of one result.
	AsArray bool
	// Sorted is nil in a window.
	Sorted *Trees

	item []byte
}

// maxCounted keeps the counts of a tree from overflowing. Only huge frequencies pass it, and such a group stays a list.
const maxCounted = 1 << 62

// Add implements Fold. Its arguments are a DOUBLE and perhaps how many times it counts.
func (p *Percentile) Add(env *Env, g Group, slots, args []row.Value, weight int64) {
	if len(args) > 1 {
		weight *= max(args[1].Int(), 0)
	}
	if weight == 0 || args[0].IsNull() {
		return
	}
	inTree := p.Sorted != nil && hasOverflowed(slots[0].Bytes())
	if inTree && weight > 1 && weight > maxCounted-copiesUnder(p.Sorted.root(env, g.key())) {
		slots[0], inTree = p.gather(env, g.key()), false
		p.Sorted.clear(env, g.key())
	}
	if inTree {
		p.stage(g, args[0], weight)
	} else {
		p.pending.add(env, g, args[:1], weight)
	}
}

func (p *Percentile) stage(g Group, v row.Value, weight int64) {
	p.item = appendSortable(p.item[:0], &p.Type, v)
	p.Sorted.stage(g.key(), p.item, weight)
}

// sortedFloat reads what appendSortable wrote.
func sortedFloat(item []byte) float64 {
	bits := binary.BigEndian.Uint64(item)
	if bits&signBit == 0 {
		return math.Float64frombits(^bits)
	}
	return math.Float64frombits(bits &^ signBit)
}

func (p *Percentile) complete(env *Env, g Group, slots []row.Value) {
	if !hasOverflowed(slots[0].Bytes()) {
		changes := p.take(g)
		if len(changes) == 0 {
			return
		}
		slots[0] = p.merge(env, slots[0], changes)
		if len(slots[0].Bytes()) <= maxInlineBytes || !p.overflow(g, slots[0].List(nil)) {
			return
		}
	}
	root := p.Sorted.root(env, g.key())
	total := copiesUnder(root)
	if total == 0 {
		slots[0] = row.Bytes(nil)
		return
	}
	slots[0] = overflowed(env, p.interpolate(float64(total), func(place float64) float64 {
		return sortedFloat(p.Sorted.itemAt(env, root, min(int64(place), total-1)))
	}))
}

// overflow puts a sorted multiset in the tree, and reports whether it could.
func (p *Percentile) overflow(g Group, counted []row.Value) bool {
	if totalOf(counted) > maxCounted {
		return false
	}
	for pair := range slices.Chunk(counted, 2) {
		p.stage(g, pair[0], pair[1].Int())
	}
	return true
}

func (p *Percentile) gather(env *Env, key []byte) row.Value {
	var multiset []byte
	p.Sorted.walk(env, p.Sorted.root(env, key), func(item []byte, count int64) bool {
		multiset = row.AppendValue(row.AppendValue(multiset, row.Float(sortedFloat(item))), row.Int(count))
		return true
	})
	return row.Bytes(multiset)
}

// Result implements Fold.
func (p *Percentile) Result(slots []row.Value) (row.Value, error) {
	if slot := slots[0].Bytes(); hasOverflowed(slot) {
		result, _ := row.DecodeValue(slot[1:])
		return result, nil
	}
	counted := slots[0].List(nil)
	if len(counted) == 0 {
		return row.Null, nil
	}
	return p.interpolate(totalOf(counted), func(place float64) float64 { return valueAt(counted, place) }), nil
}

// interpolate works out the result for so many values, given the one at each place, counting from 0.
func (p *Percentile) interpolate(total float64, at func(place float64) float64) row.Value {
	if len(p.Fractions) == 0 {
		return row.Null
	}
	results := make([]row.Value, len(p.Fractions))
	for i, fraction := range p.Fractions {
		place := fraction * (total - 1)
		below, above := math.Floor(place), math.Ceil(place)
		low, high := at(below), at(above)
		results[i] = row.Float(low)
		if low != high {
			results[i] = row.Float(float64((above-place)*low) + float64((place-below)*high))
		}
	}
	if p.AsArray {
		return row.List(results...)
	}
	return results[0]
}

func totalOf(counted []row.Value) (total float64) {
	for i := 1; i < len(counted); i += 2 {
		total += float64(counted[i].Int())
	}
	return total
}

// valueAt returns the element of a sorted multiset at a place.
func valueAt(counted []row.Value, place float64) float64 {
	for len(counted) > 2 && place >= float64(counted[1].Int()) {
		place, counted = place-float64(counted[1].Int()), counted[2:]
	}
	return counted[0].Float()
}
