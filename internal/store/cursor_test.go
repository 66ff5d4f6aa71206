package store

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

// Close fails if a bookmark is left open.
func TestReadsInOrderSeeEveryWriteThroughSpills(t *testing.T) {
	s, err := Open(vfs.NewMem(), "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { s.must(s.Close()) }()
	group, random, model := s.NewGroup(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	defer group.Discard()
	m, at := group.NewMap().InOrder(), 0
	nextKey := func() []byte {
		at += 1 + random.IntN(3)
		if random.IntN(50) == 0 || at > 4000 {
			at = random.IntN(4000)
		}
		return fmt.Appendf(nil, "%04d", at)
	}
	check := func(key, got []byte) {
		if want, exists := model[string(key)]; string(got) != want || (got != nil) != exists {
			t.Fatalf("%s is %q, not %q", key, got, want)
		}
	}
	for round := range 30 {
		for range 500 {
			key, value := nextKey(), fmt.Sprintf("%060d", round)[:60*random.IntN(2)]
			check(key, m.Get(key))
			if random.IntN(5) == 0 {
				m.Delete(key)
				delete(model, string(key))
			} else {
				m.Put(key, []byte(value))
				model[string(key)] = value
			}
		}
		m.ReadInOrder(func(c *Cursor) {
			for range 500 {
				key := nextKey()
				check(key, c.Get(key))
			}
		})
	}
	if m.complete {
		t.Error("nothing was left on disk alone")
	}
}
