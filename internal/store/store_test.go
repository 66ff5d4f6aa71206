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

// A fixture is one live map, its log and a model of both.
type fixture struct {
	*Store
	t         *testing.T
	random    *rand.Rand
	files     *vfs.MemFS
	log       [][][]byte // blobs, by transaction
	open      [][]byte
	model     map[string]string
	committed map[string]string
}

func (f *fixture) start() {
	var err error
	if f.Store, err = Open(f.files, "/", testMemory, slog.Default(), disk.NewLatch(slog.Default(), nil)); err != nil {
		f.t.Fatal(err)
	}
	for seq := f.Live.Checkpointed(); seq < uint64(len(f.log)); seq++ {
		for _, blob := range f.log[seq] {
			f.Live.Replay(blob)
		}
		f.Live.Committed(seq+1, func(uint64) {})
	}
	f.Live.LogDeltas = func(blob []byte) { f.open = append(f.open, slices.Clone(blob)) }
	f.Live.Map(1)
	f.Live.Warm()
}

func (f *fixture) write(count int) {
	m := f.Live.Map(1)
	for range count {
		key, value := fmt.Sprint(f.random.IntN(1500)), bytes.Repeat([]byte{byte('a' + f.random.IntN(26))}, f.random.IntN(90))
		want, exists := f.model[key]
		switch f.random.IntN(5) {
		case 0:
			m.Delete([]byte(key))
			delete(f.model, key)
		case 1:
			entry := m.Entry([]byte(key))
			entry.Append(value)
			f.model[key] += string(value)
		case 2:
			if got := m.Get([]byte(key)); string(got) != want || (got != nil) != exists {
				f.t.Fatalf("%s is %q, not %q", key, got, want)
			}
		default:
			m.Put([]byte(key), value)
			f.model[key] = string(value)
		}
	}
}

func (f *fixture) commit() {
	f.Live.FlushDeltas()
	f.log, f.open, f.committed = append(f.log, f.open), nil, maps.Clone(f.model)
	f.Live.Committed(uint64(len(f.log)), func(uint64) {})
}

func (f *fixture) crash() {
	survived := f.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: f.random})
	f.must(f.Close())
	f.files, f.open, f.model = survived, nil, maps.Clone(f.committed)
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

// The data is several times the memory, and so are some single transactions, which a crash must undo.
func TestAMapMatchesItsModelThroughSpillsAndCrashes(t *testing.T) {
	for seed := range uint64(testservices.Scale(6)) {
		f := &fixture{t: t, random: rand.New(rand.NewPCG(seed, 0)), files: vfs.NewCrashableMem(), model: map[string]string{}, committed: map[string]string{}}
		f.start()
		for range 30 {
			view, then := f.Live.Map(1).View(), maps.Clone(f.model)
			f.write([]int{1, 30, 1500}[f.random.IntN(3)])
			f.checkView(view, then)
			if f.random.IntN(4) == 0 {
				f.crash()
			} else {
				f.commit()
			}
			if f.Resident() > testMemory {
				t.Fatalf("%d bytes are in memory, with a bound of %d", f.Resident(), testMemory)
			}
		}
		f.checkView(f.Live.Map(1).View(), f.model)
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
	s.Live.Adopt(private)
	s.Live.Keep([]*Map{kept})
	s.Live.Checkpoint(1, func(uint64) {})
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
