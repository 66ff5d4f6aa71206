package operator

import (
	"slices"

	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/internal/store"
)

// A writeBuffer holds copies of some of a map's values, so that each is stored and logged once however often it changes.
// It must be flushed before the end of the run.
type writeBuffer struct {
	keys keyset.Set
	// values keeps its memory from one run to the next.
	values []*bufferedValue
}

// A bufferedValue is empty for a key that is absent.
type bufferedValue struct {
	value   []byte
	changed bool
}

// maxKeptBuffers keeps one large run from pinning its memory.
const maxKeptBuffers = 256

func (v *bufferedValue) set(value []byte) { v.replace(0, len(v.value), value) }

func (v *bufferedValue) replace(start, end int, with []byte) {
	v.value, v.changed = slices.Replace(v.value, start, end, with...), true
}

func (b *writeBuffer) len() int { return b.keys.Len() }

// get reads a value without taking it in.
func (b *writeBuffer) get(m *store.Map, key []byte) []byte {
	if b.len() > 0 {
		if i := b.keys.Find(key); i >= 0 {
			return b.values[i].value
		}
	}
	return m.Get(key)
}

// load returns the copy of a value, which may be changed until flush.
func (b *writeBuffer) load(m *store.Map, key []byte) *bufferedValue {
	i, isNew := b.keys.Add(key)
	if i == len(b.values) {
		b.values = append(b.values, new(bufferedValue))
	}
	v := b.values[i]
	if isNew {
		v.value, v.changed = append(v.value[:0], m.GetHashed(b.keys.Hashes()[i], key)...), false
	}
	return v
}

func (b *writeBuffer) flush(m *store.Map) {
	for i, hash := range b.keys.Hashes() {
		switch v := b.values[i]; {
		case !v.changed:
		case len(v.value) == 0:
			m.Delete(b.keys.Key(i))
		default:
			m.PutHashed(hash, b.keys.Key(i), v.value)
		}
	}
	b.keys.Reset()
	if len(b.values) > maxKeptBuffers {
		b.values = slices.Clone(b.values[:maxKeptBuffers])
	}
}
