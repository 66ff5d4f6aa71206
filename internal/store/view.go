package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// View is a Map as it was at one moment. It is for one goroutine, which need not be the map's owner.
type View struct {
	store  *Store
	id     uint64
	spans  []span
	stored *pebble.Snapshot // nil if Pebble holds nothing of the map
	refuse func()

	searches int
	changes  *sortedChanges // nil until there have been spanSearches
}

// MissingView stands in for a view that could not be taken. Reading it calls refuse, which must unwind.
func MissingView(refuse func()) *View { return &View{refuse: refuse} }

func (v *View) checkTaken() {
	if v.refuse != nil {
		v.refuse()
	}
}

// View takes a view. It copies nothing: the work is left to the reader.
func (m *Map) View() *View {
	v := &View{store: m.store, id: m.id, spans: m.arena.seal()}
	if m.stored {
		v.store.views.Store(v, nil)
		v.stored = v.store.db.NewSnapshot()
	}
	return v
}

// Close releases the view.
func (v *View) Close() {
	if v.stored != nil {
		v.store.latch.Trip(v.stored.Close())
		v.store.views.Delete(v)
	}
}

// Unsorted returns the bytes that the view may have to sort as it is read. A checkpoint brings it to 0.
func (v *View) Unsorted() (size int) {
	for _, sp := range v.spans {
		size += len(sp.data)
	}
	return size
}

// spanSearches is how many keys a view looks for span by span. For more, it pays to sort all its changes together.
const spanSearches = 2048

// change returns the newest unflushed record of a key, or nil.
func (v *View) change(key []byte) record {
	v.checkTaken()
	v.searches++
	if v.searches <= spanSearches {
		return latestChange(v.spans, key)
	}
	if v.changes == nil {
		v.changes = sortChanges(v.spans)
	}
	if i, found := v.changes.search(key); found {
		return v.changes.at(i)
	}
	return nil
}

// Get returns a key's value, which stays valid, or nil if it is absent.
func (v *View) Get(key []byte) []byte {
	if r := v.change(key); r != nil {
		if r.has(flagDeleted) {
			return nil
		}
		return r.value()
	}
	if v.stored == nil {
		return nil
	}
	value, _ := v.store.read(v.stored, v.id, key)
	return value
}

// Scan visits the keys from a given one on, in byte order, until visit returns false.
// Key and value are valid only during the call.
func (v *View) Scan(from []byte, visit func(key, value []byte) bool) {
	v.checkTaken()
	changes := mergeChanges(v.spans, from)
	// changesThrough visits the changes up to and including limit, or all if it is nil.
	changesThrough := func(limit []byte) (replaced, more bool) {
		for r := changes.nextThrough(limit); r != nil; r = changes.nextThrough(limit) {
			if !r.has(flagDeleted) && !visit(r.key(), r.value()) {
				return false, false
			}
			replaced = bytes.Equal(r.key(), limit)
		}
		return replaced, true
	}
	if v.stored != nil {
		iter := v.store.iterate(v.stored, v.id)
		defer func() { v.store.must(iter.Close()) }()
		for iter.SeekGE(storedKey(nil, v.id, from)); iter.Valid(); iter.Next() {
			key := iter.Key()[idSize:]
			replaced, more := changesThrough(key)
			if !more || (!replaced && !visit(key, iter.Value())) {
				return
			}
		}
	}
	changesThrough(nil)
}

// Snapshot is views of several maps, taken together.
type Snapshot map[*Map]*View

// Add takes a view of each map that the snapshot lacks.
func (s Snapshot) Add(maps ...*Map) {
	for _, m := range maps {
		if s[m] == nil {
			s[m] = m.View()
		}
	}
}

// Close releases every view.
func (s Snapshot) Close() {
	for _, v := range s {
		v.Close()
	}
	clear(s)
}
