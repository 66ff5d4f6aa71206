package store

import "math/bits"

// An evictedKeys is a Bloom filter of the keys that a map has left to Pebble. A key that is neither in memory nor in the
// filter is new, which spares a read of some microseconds for most keys of a map that only grows.
//
// It is a list of layers, each twice the last. A key sets four bits of one word, so a layer costs one cache miss. Once
// the store has no room for another layer, the last takes all further keys, and rules out fewer and fewer.
type evictedKeys struct {
	layers [][]uint64
	room   int // how many more keys the last layer is meant for
}

const (
	// keysPerWord gives a layer about one false hit in a hundred.
	keysPerWord    = 5
	minFilterWords = 128
	// filterShare is the fraction of the budget that all filters together may take.
	filterShare = 4
)

// placeIn returns a hash's word in a layer, and its bits there.
func placeIn(layer []uint64, hash uint32) (word *uint64, mask uint64) {
	mixed := uint64(hash) * 0x9E3779B97F4A7C15
	index, rest := bits.Mul64(mixed, uint64(len(layer)))
	return &layer[index], 1<<(rest>>58) | 1<<(rest>>52&63) | 1<<(rest>>46&63) | 1<<(rest>>40&63)
}

// mayHave is true of every key if the filter is nil, as it is where not all that Pebble holds has been through memory.
func (f *evictedKeys) mayHave(hash uint32) bool {
	if f == nil {
		return true
	}
	for _, layer := range f.layers {
		if word, mask := placeIn(layer, hash); *word&mask == mask {
			return true
		}
	}
	return false
}

func (f *evictedKeys) bytes() (size int) {
	for i := 0; f != nil && i < len(f.layers); i++ {
		size += 8 * len(f.layers[i])
	}
	return size
}

// noteEvicted must be called for each key that leaves memory while Pebble holds it.
func (m *Map) noteEvicted(hash uint32) {
	if m.complete {
		m.complete, m.evicted = false, &evictedKeys{}
		if !m.addFilterLayer(max(m.index.used/keysPerWord, minFilterWords)) {
			m.evicted = nil
		}
	}
	f := m.evicted
	if f.mayHave(hash) {
		return
	}
	if f.room == 0 {
		m.addFilterLayer(2 * len(f.layers[len(f.layers)-1]))
	}
	word, mask := placeIn(f.layers[len(f.layers)-1], hash)
	*word |= mask
	f.room--
}

func (m *Map) addFilterLayer(words int) (added bool) {
	s, f := m.store, m.evicted
	if s.filterBytes.Add(int64(8*words)) > s.budget/filterShare {
		s.filterBytes.Add(int64(-8 * words))
		return false
	}
	f.layers, f.room = append(f.layers, make([]uint64, words)), words*keysPerWord
	m.account(8 * words)
	return true
}

// dropFilter is for when Pebble gains keys that have not been through memory, or when memory has them all again.
func (m *Map) dropFilter() {
	size := m.evicted.bytes()
	m.store.filterBytes.Add(int64(-size))
	m.account(-size)
	m.evicted = nil
}
