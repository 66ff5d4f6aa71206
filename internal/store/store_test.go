package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/testservices"
)

const testMemory = 64 << 10

// A fixture is a store and its log, with some groups whose transactions overlap.
type fixture struct {
	*Store
	t      *testing.T
	random *rand.Rand
	files  *vfs.MemFS
	log    [][][]byte // blobs, by transaction
	groups [2]modelledGroup
}

// A modelledGroup has one map.
type modelledGroup struct {
	*Group
	m                *Map
	isOpen           bool
	blobs            [][]byte
	model, committed map[string]string
}

func noWait(uint64) {}

func (f *fixture) start() {
	var err error
	if f.Store, err = Open(f.files, "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil)); err != nil {
		f.t.Fatal(err)
	}
	live := f.Live
	f.deltas(live.Checkpointed(), func(seq uint64, blob []byte) {
		live.Replay(seq, blob)
		live.Committed(seq)
	})
	made := live.Regroup([]*Group{live.Root}, [][]*Map{{live.Map(1)}, {live.Map(2)}}, nil)
	live.Warm()
	for i, g := range made {
		committed := f.groups[i].committed
		if committed == nil {
			committed = map[string]string{}
		}
		f.groups[i] = modelledGroup{Group: g, m: live.Map(uint64(i + 1)), model: maps.Clone(committed), committed: committed}
		g.Unlock()
	}
}

func (f *fixture) deltas(after uint64, apply func(seq uint64, blob []byte)) {
	for seq := after; seq < uint64(len(f.log)); seq++ {
		for _, blob := range f.log[seq] {
			apply(seq+1, blob)
		}
	}
}

func (f *fixture) write(g *modelledGroup, count int) {
	if !g.isOpen {
		f.must(g.Lock(f.t.Context()))
		f.Live.Begin(g.Group, func(blob []byte) { g.blobs = append(g.blobs, slices.Clone(blob)) })
		g.isOpen = true
	}
	for range count {
		key, value := fmt.Sprint(f.random.IntN(1500)), bytes.Repeat([]byte{byte('a' + f.random.IntN(26))}, f.random.IntN(90))
		want, exists := g.model[key]
		switch f.random.IntN(5) {
		case 0:
			g.m.Delete([]byte(key))
			delete(g.model, key)
		case 1:
			entry := g.m.Entry([]byte(key))
			entry.Append(value)
			g.model[key] += string(value)
		case 2:
			if got := g.m.Peek([]byte(key)); string(got) != want || (got != nil) != exists {
				f.t.Fatalf("%s is %q, not %q", key, got, want)
			}
			if got := g.m.Get([]byte(key)); string(got) != want || (got != nil) != exists {
				f.t.Fatalf("%s is %q, not %q", key, got, want)
			}
		default:
			g.m.Put([]byte(key), value)
			g.model[key] = string(value)
		}
	}
}

func (f *fixture) commit(g *modelledGroup) {
	g.FlushDeltas()
	f.log, g.committed = append(f.log, g.blobs), maps.Clone(g.model)
	seq := uint64(len(f.log))
	f.Live.Committed(seq, g.Group)
	f.Live.CheckpointIfDue(seq, noWait, g.Group)
	f.Live.Tidy(g.Group)
	g.end()
}

func (f *fixture) rollBack(g *modelledGroup) {
	f.Live.RollBack(g.Group, f.deltas)
	g.model = maps.Clone(g.committed)
	g.end()
}

func (g *modelledGroup) end() {
	g.isOpen, g.blobs = false, nil
	g.Unlock()
}

func (f *fixture) crash() {
	survived := f.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: f.random})
	f.must(f.Close())
	f.files = survived
	f.start()
}

func (f *fixture) checkView(view *View, want map[string]string) {
	defer view.Close()
	var keys []string
	view.Scan(nil, func(key, value []byte) bool {
		keys = append(keys, string(key))
		if string(value) != want[string(key)] || !bytes.Equal(view.Get(key), value) {
			f.t.Fatalf("the view has %s = %q, not %q", key, value, want[string(key)])
		}
		return true
	})
	if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
		f.t.Fatalf("the view has %d keys, not %d, or has them out of order", len(keys), len(want))
	}
}

// The data is several times the memory, and so are some single transactions, which a crash or a rollback must undo.
// One group commits and is checkpointed while the other is in the middle of a transaction.
func TestMapsMatchTheirModelsThroughSpillsRollbacksAndCrashes(t *testing.T) {
	for seed := range uint64(testservices.Scale(6)) {
		f := &fixture{t: t, random: rand.New(rand.NewPCG(seed, 0)), files: vfs.NewCrashableMem()}
		f.start()
		for range 40 {
			g := &f.groups[f.random.IntN(2)]
			view, then := g.m.View(), maps.Clone(g.model)
			f.write(g, []int{1, 30, 1500}[f.random.IntN(3)])
			outcome := f.random.IntN(8)
			if outcome == 0 {
				f.checkView(view, then)
				f.crash()
				continue
			} else if outcome < 3 {
				f.rollBack(g)
			} else if outcome < 6 {
				f.commit(g)
			}
			f.checkView(view, then)
			if f.Resident() > testMemory {
				t.Fatalf("%d bytes are in memory, with a bound of %d", f.Resident(), testMemory)
			}
		}
		for i := range f.groups {
			f.checkView(f.groups[i].m.View(), f.groups[i].model)
		}
		f.must(f.Close())
	}
}

func TestADroppedMapLeavesTheDiskWithTheNextCheckpoint(t *testing.T) {
	s, err := Open(vfs.NewMem(), "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { s.must(s.Close()) }()
	private := s.NewGroup()
	kept, dropped := private.NewMap(), private.NewMap()
	kept.Put([]byte("k"), nil)
	dropped.Put([]byte("k"), nil)
	private.Flush()
	s.Live.Checkpoint(1, noWait, s.Live.Regroup([]*Group{private}, [][]*Map{{kept}}, nil)...)
	s.Live.await()
	if got := s.storedIDs(); !slices.Equal(got, []uint64{kept.ID()}) || s.Resident() != kept.Resident() {
		t.Fatalf("the disk has the maps %v, and memory %d bytes", got, s.Resident())
	}
}

func TestALoadLargerThanMemoryKeepsEveryKeyAndFindsRepeats(t *testing.T) {
	s, err := Open(vfs.NewMem(), "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { s.must(s.Close()) }()
	m := s.NewGroup().NewMap()
	loader, key := m.Loader(), func(i int) []byte { return fmt.Appendf(nil, "%06d", i) }
	const count = 4 * minRun
	for i := range count {
		if i > 0 && i%(3*minRun/2) == 0 && loader.Insert(key(i-1), nil) || !loader.Insert(key(i), key(i)) {
			t.Fatalf("at key %d, a repeat was taken or a new key refused", i)
		}
	}
	loader.Finish()
	for i := 0; i < count; i += 97 {
		if got := m.Get(key(i)); !bytes.Equal(got, key(i)) {
			t.Fatalf("key %d has %q", i, got)
		}
	}
}
