package operator

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A DistinctSet counts each group's arguments for all the DISTINCT calls that take the same ones.
//
// State: under a group's key and some arguments, a varint for each call, less any last zeros. It is freed when all are 0.
type DistinctSet struct {
	Counts *store.Map
	// Filters has the Filter of each of its calls.
	Filters []int

	// The keys touched since the last flush, with the counts of each, and whether the map has it.
	touched keyset.Set
	counts  []int64
	stored  []bool
	places  []store.Place
	// ofRow numbers the key of each row being folded. A row that no call takes has that of an empty key.
	ofRow   []int32
	keys    keyRun
	encoded []byte
}

// maxTouchedDistinct has keys written back while their records are still in the processor's cache.
const maxTouchedDistinct = 512

func (s *DistinctSet) takes(values []row.Value) bool {
	for _, filter := range s.Filters {
		if filter < 0 || values[filter].Bool() {
			return true
		}
	}
	return false
}

// load reads the counts of some rows, each of which has its group among groups.
func (s *DistinctSet) load(rows foldRows, groups *keyset.Set) {
	s.keys.reset()
	for i, g := range rows.groups {
		if values := rows.in.Row(rows.start + i); s.takes(values) {
			s.keys.bytes = row.AppendKey(append(s.keys.bytes, groups.Key(int(g))...), values, rows.args)
		}
		s.keys.ends = append(s.keys.ends, len(s.keys.bytes))
	}
	first, width := s.touched.Len(), len(s.Filters)
	s.ofRow = s.touched.AddAll(s.keys.bytes, s.keys.ends, s.ofRow[:0])
	hashes := s.touched.Hashes()
	s.counts = slices.Grow(s.counts, (len(hashes)-first)*width)[:len(hashes)*width]
	var entry store.Entry
	for k := first; k < len(hashes); k++ {
		if (k-first)%store.PrefetchKeys == 0 {
			s.Counts.Prefetch(hashes[k:min(k+store.PrefetchKeys, len(hashes))])
		}
		s.Counts.Seek(&entry, hashes[k], s.touched.Key(k))
		s.stored, s.places = append(s.stored, entry.Value() != nil), append(s.places, entry.Place())
		decodeCounts(s.counts[k*width:][:width], entry.Value())
	}
}

// count takes in the weights that the loaded rows have for one call. It leaves in their place 1 for the first copy of some
// arguments in a group, -1 for the loss of the last, and otherwise 0.
func (s *DistinctSet) count(place int, weights []int64) {
	for i, k := range s.ofRow {
		count := &s.counts[int(k)*len(s.Filters)+place]
		before := *count
		*count += weights[i]
		weights[i] = min(*count, 1) - min(before, 1)
	}
}

// flush stores the counts. It calls added, if that is set, with each key that is new.
func (s *DistinctSet) flush(added func(key []byte)) {
	width := len(s.Filters)
	for k, hash := range s.touched.Hashes() {
		key := s.touched.Key(k)
		s.encoded = appendCounts(s.encoded[:0], s.counts[k*width:][:width])
		if len(s.encoded) > 0 {
			s.Counts.PutAt(s.places[k], hash, key, s.encoded)
		} else if s.stored[k] {
			s.Counts.Delete(key)
		}
		if added != nil && len(s.encoded) > 0 && !s.stored[k] {
			added(key)
		}
	}
	s.touched.Reset()
	s.counts, s.stored, s.places = s.counts[:0], s.stored[:0], s.places[:0]
}

func decodeCounts(counts []int64, stored []byte) {
	clear(counts)
	for i := 0; len(stored) > 0; i++ {
		count, size := binary.Varint(stored)
		counts[i], stored = count, stored[size:]
	}
}

func appendCounts(dst []byte, counts []int64) []byte {
	for len(counts) > 0 && counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	for _, count := range counts {
		dst = binary.AppendVarint(dst, count)
	}
	return dst
}

// distinctCount reads one call's count from a stored value of a DistinctSet.
func distinctCount(stored []byte, place int) int64 {
	for ; place > 0 && len(stored) > 0; place-- {
		_, size := binary.Varint(stored)
		stored = stored[size:]
	}
	return countOf(stored)
}

// addCount changes one call's stored count. Nothing may be waiting for flush.
func (s *DistinctSet) addCount(key []byte, place int, change int64) (before, after int64) {
	entry, counts := s.Counts.Entry(key), make([]int64, len(s.Filters))
	decodeCounts(counts, entry.Value())
	before = counts[place]
	counts[place] += change
	s.encoded = appendCounts(s.encoded[:0], counts)
	if len(s.encoded) > 0 {
		entry.Put(s.encoded)
	} else if entry.Value() != nil {
		entry.Delete()
	}
	return before, counts[place]
}

// MergeDistinct adds an entry of a set that one call had to itself to a set that so many calls share.
func MergeDistinct(into *store.Map, calls, place int, key, value []byte) {
	shared := DistinctSet{Counts: into, Filters: make([]int, calls)}
	shared.addCount(key, place, countOf(value))
}
