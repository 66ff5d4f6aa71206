package store

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/keyhash"
)

func TestANewKeyOfALargeMapSeldomCostsARead(t *testing.T) {
	s, err := Open(vfs.NewMem(), "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { s.must(s.Close()) }()
	group := s.NewGroup()
	m, key := group.NewMap(), func(i int) []byte { return fmt.Append(nil, i*7919%100_003) }
	const few, tooMany = 3000, 12_000
	for i := range tooMany {
		m.Put(key(i), key(i))
		if i != few {
			continue
		}
		reads := 0
		for j := few + 1; j <= 2*few; j++ {
			if m.mayBeStored(keyhash.Of(key(j)), key(j)) {
				reads++
			}
		}
		if m.complete || reads > few/10 {
			t.Fatalf("%d new keys would cost %d reads; the map is all in memory: %v", few, reads, m.complete)
		}
	}
	// The filter is overfull by now, which must lose no key and take no more memory.
	for i := 0; i < tooMany; i += 7 {
		if got := m.Get(key(i)); string(got) != string(key(i)) {
			t.Fatalf("key %s has %q", key(i), got)
		}
	}
	if size := s.filterBytes.Load(); size > s.budget/filterShare {
		t.Fatalf("the filter has %d bytes", size)
	}
	group.Discard()
	if s.filterBytes.Load() != 0 || s.Resident() != 0 {
		t.Fatalf("a dropped map leaves %d bytes, %d of them in filters", s.Resident(), s.filterBytes.Load())
	}
}
