package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Views share the order of a chunk, which a later one may have extended past an earlier one's records.
func TestViewsOfDifferentAgesCanBeReadInAnyOrder(t *testing.T) {
	f := &fixture{t: t, random: rand.New(rand.NewPCG(1, 0)), files: vfs.NewCrashableMem()}
	f.start()
	g := &f.groups[0]
	for range 10 {
		var views []*View
		var models []map[string]string
		for range 8 {
			f.write(g, 1+f.random.IntN(12))
			f.commit(g)
			views, models = append(views, g.m.View()), append(models, maps.Clone(g.model))
		}
		for _, i := range f.random.Perm(len(views)) {
			from := fmt.Sprint(f.random.IntN(1500))
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(models[i])), func(key string) bool { return key < from })
			var got []string
			views[i].Scan([]byte(from), func(key, _ []byte) bool {
				got = append(got, string(key))
				return true
			})
			if !slices.Equal(got, want) {
				t.Fatalf("from %s the view has %q, not %q", from, got, want)
			}
			f.checkView(views[i], models[i])
		}
	}
	f.must(f.Close())
}

func TestAShortScanSortsOnlyTheChunksThatItReaches(t *testing.T) {
	f := &fixture{t: t, files: vfs.NewCrashableMem()}
	f.start()
	m := f.Live.Map(1)
	for i := range 400 {
		m.Put(fmt.Appendf(nil, "%04d", i), nil)
	}
	view := m.View()
	view.Scan([]byte("0200"), func(_, _ []byte) bool { return false })
	view.Close()
	sorted := slices.DeleteFunc(slices.Clone(view.spans), func(sp span) bool { return sp.chunk.order.Load().sorted == 0 })
	if len(view.spans) < 5 || len(sorted) != 1 {
		t.Fatalf("one key took the sorting of %d of %d chunks", len(sorted), len(view.spans))
	}
	f.must(f.Close())
}
