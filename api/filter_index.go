package api

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

// A filterIndex finds the routes whose filters a change may meet. Each filter is listed under a hash of every
// combination of its values, so a change costs one look-up for each set of columns that is filtered on.
type filterIndex struct {
	sets    []*columnSet
	encoded []byte
}

// A columnSet lists the filters that are indexed by the same columns.
type columnSet struct {
	columns []int
	types   []*row.Type
	buckets map[uint64]*bucket
}

// A bucket is the routes that are listed under one hash.
type bucket struct {
	hash    uint64
	routes  []*route
	matches []int32 // during match, the changes that have this hash
}

// indexEntry is where a route is listed.
type indexEntry struct {
	set     *columnSet
	buckets []*bucket
	matched bool // during match, it has been yielded
}

var indexSeed = maphash.MakeSeed()

// indexedConditions returns a filter's conditions in the order of their columns, less any that would give it more
// combinations than maxFilters. It also returns the number of combinations.
func indexedConditions(filter enrich.Filter) (indexed enrich.Filter, combinations int) {
	combinations = 1
	for _, c := range slices.SortedFunc(slices.Values(filter), func(a, b enrich.Condition) int { return a.Column - b.Column }) {
		if combinations*len(c.Values) <= maxFilters {
			indexed, combinations = append(indexed, c), combinations*len(c.Values)
		}
	}
	return indexed, combinations
}

func (x *filterIndex) add(to *route, filter enrich.Filter) {
	indexed, combinations := indexedConditions(filter)
	set := x.setOf(indexed)
	to.entry.set = set
	values := make([]row.Value, slices.Max(set.columns)+1)
	for combination := range combinations {
		for _, c := range indexed {
			values[c.Column], combination = c.Values[combination%len(c.Values)], combination/len(c.Values)
		}
		hash := x.hash(set, values)
		b := set.buckets[hash]
		if b == nil {
			b = &bucket{hash: hash}
			set.buckets[hash] = b
		}
		if !slices.Contains(to.entry.buckets, b) {
			b.routes, to.entry.buckets = append(b.routes, to), append(to.entry.buckets, b)
		}
	}
}

func (x *filterIndex) setOf(conditions enrich.Filter) *columnSet {
	wanted := &columnSet{buckets: map[uint64]*bucket{}}
	for _, c := range conditions {
		wanted.columns, wanted.types = append(wanted.columns, c.Column), append(wanted.types, c.Type)
	}
	for _, set := range x.sets {
		if slices.Equal(set.columns, wanted.columns) {
			return set
		}
	}
	x.sets = append(x.sets, wanted)
	return wanted
}

func (x *filterIndex) remove(from *route) {
	set := from.entry.set
	for _, b := range from.entry.buckets {
		b.routes = slices.DeleteFunc(b.routes, func(other *route) bool { return other == from })
		if len(b.routes) == 0 {
			delete(set.buckets, b.hash)
		}
	}
	if len(set.buckets) == 0 {
		x.sets = slices.DeleteFunc(x.sets, func(other *columnSet) bool { return other == set })
	}
}

// hash is the same for rows that row.Compare finds equal in the set's columns.
func (x *filterIndex) hash(set *columnSet, values []row.Value) uint64 {
	x.encoded = x.encoded[:0]
	for i, column := range set.columns {
		value := values[column]
		if set.types[i].Kind.IsFloating() && !value.IsNull() && value.Float() == 0 {
			value = row.Float(0) // minus zero has other bytes
		}
		x.encoded = row.AppendValues(x.encoded, []row.Value{value})
	}
	return maphash.Bytes(indexSeed, x.encoded)
}

// match yields each route that some of the changes may concern, with the places of those in order. They include
// both halves of an update if either may, and are valid until the next yield.
func (x *filterIndex) match(changes []changelog.Change) iter.Seq2[*route, []int32] {
	return func(yield func(*route, []int32) bool) {
		hit := x.distribute(changes)
		defer forgetMatches(hit)
		var places []int32
		for _, b := range hit {
			for _, to := range b.routes {
				if to.entry.matched {
					continue
				}
				to.entry.matched, places = true, places[:0]
				for _, listed := range to.entry.buckets {
					places = append(places, listed.matches...)
				}
				slices.Sort(places)
				if !yield(to, slices.Compact(places)) {
					return
				}
			}
		}
	}
}

// distribute notes each change in its buckets, and returns those that have any.
func (x *filterIndex) distribute(changes []changelog.Change) (hit []*bucket) {
	for _, set := range x.sets {
		for i := range changes {
			b := set.buckets[x.hash(set, changes[i].Row)]
			if b == nil {
				continue
			}
			if b.matches == nil {
				hit = append(hit, b)
			}
			switch place := int32(i); {
			case changes[i].Op == changelog.UpdateBefore:
				b.matches = append(b.matches, place, place+1)
			case i > 0 && changes[i-1].Op == changelog.UpdateBefore:
				b.matches = append(b.matches, place-1, place)
			default:
				b.matches = append(b.matches, place)
			}
		}
	}
	return hit
}

func forgetMatches(hit []*bucket) {
	for _, b := range hit {
		b.matches = nil
		for _, to := range b.routes {
			to.entry.matched = false
		}
	}
}
