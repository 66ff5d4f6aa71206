package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The keys share long prefixes, differ in their last zeros, and come again.
func TestChangesAreSortedByKeyWithTheNewestOfEach(t *testing.T) {
	rng, newest := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	var records arena
	for i := range 20_000 {
		key := strings.Repeat("window", rng.IntN(5))
		for range rng.IntN(7) {
			key += string([]byte{0, 1, 0xff}[rng.IntN(3):][:1])
		}
		newest[key] = fmt.Sprint(i)
		_, r, _ := records.allocate([]byte(key), len(newest[key]), flagDirty)
		r.setLength(len(newest[key]))
		copy(r.value(), newest[key])
	}
	changes, keys := sortChanges(records.seal()), slices.Sorted(maps.Keys(newest))
	if len(changes.refs) != len(keys) {
		t.Fatalf("got %d changes for %d keys", len(changes.refs), len(keys))
	}
	for i, key := range keys {
		if r := changes.at(i); string(r.key()) != key || string(r.value()) != newest[key] {
			t.Fatalf("change %d is %q = %s, want %q = %s", i, r.key(), r.value(), key, newest[key])
		}
	}
}
