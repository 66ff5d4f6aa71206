package operator

import (
	"math"

	"github.com/joinery/joinery/row"
)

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
