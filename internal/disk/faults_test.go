package disk_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/internal/testservices"
)

var quiet = slog.New(slog.DiscardHandler)

var operations = map[string][]errorfs.OpKind{
	"write":  {errorfs.OpFileWrite, errorfs.OpFileWriteAt},
	"sync":   {errorfs.OpFileSync, errorfs.OpFileSyncData},
	"rename": {errorfs.OpRename, errorfs.OpLink, errorfs.OpRemove, errorfs.OpRemoveAll},
	"create": {errorfs.OpCreate, errorfs.OpMkdirAll},
	"read":   {errorfs.OpOpen, errorfs.OpOpenDir, errorfs.OpList, errorfs.OpStat, errorfs.OpFileRead, errorfs.OpFileReadAt},
}

// A faultyDisk fails one operation, and then works again, so that any write which should not follow does land.
type faultyDisk struct {
	vfs.FS
	memory       *vfs.MemFS
	latch        *disk.Latch
	seen, fatals atomic.Int64
}

func newFaultyDisk(kinds []errorfs.OpKind, nth int64) *faultyDisk {
	d := &faultyDisk{memory: vfs.NewCrashableMem()}
	d.latch = disk.NewLatch(quiet, func(error) { d.fatals.Add(1) })
	d.FS = errorfs.Wrap(d.memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slices.Contains(kinds, op.Kind) && d.seen.Add(1) == nth {
			return fmt.Errorf("%s: %w", op.Path, errorfs.ErrInjected)
		}
		return nil
	}))
	return d
}

// A workload runs until its first error. It returns a check of what a folder holds afterwards.
type workload func(t *testing.T, d *faultyDisk) (check func(vfs.FS), err error)

// injectFaults counts the operations of each kind that a workload makes, and runs it again to fail up to so many of them in turn.
func injectFaults(t *testing.T, most int, work workload) {
	for name, kinds := range operations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy := newFaultyDisk(kinds, 0)
			if _, err := work(t, healthy); err != nil || healthy.seen.Load() == 0 {
				t.Fatalf("with no fault, %d operations gave %v", healthy.seen.Load(), err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			order := random.Perm(int(healthy.seen.Load()))
			for _, i := range order[:min(len(order), testservices.Scale(most))] {
				t.Run(fmt.Sprint(i+1), func(t *testing.T) {
					d := newFaultyDisk(kinds, int64(i+1))
					check, err := work(t, d)
					if err != nil && !strings.Contains(err.Error(), errorfs.ErrInjected.Error()) { // Pebble's Fatalf keeps only the text
						t.Errorf("the error does not name its cause: %v", err)
					}
					if tripped := d.latch.Err() != nil; tripped != (d.fatals.Load() == 1) || d.fatals.Load() > 1 {
						t.Errorf("OnFatal was called %d times, and the latch has %v", d.fatals.Load(), d.latch.Err())
					}
					check(d.memory.CrashClone(vfs.CrashCloneCfg{}))
					check(d.memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random}))
					check(d.memory)
				})
			}
		})
	}
}

const (
	segmentSize    = 600
	keptChannel    = 1
	trimmedChannel = 2
)

// follow reads the kept channel until it has the last transaction or an error. It returns the last whole one.
func follow(t *testing.T, j *journal.Journal, last uint64, stop <-chan struct{}) (uint64, error) {
	cursor := j.Read(keptChannel, 0)
	defer cursor.Close()
	for records := uint64(0); records < 2*last; {
		changed := j.Watch(keptChannel)
		r, ok, err := cursor.Next()
		switch {
		case err != nil:
			return records / 2, err
		case !ok:
			select {
			case <-changed:
			case <-stop:
				return records / 2, nil
			}
		case r.Seq != records/2+1 || r.More != (records%2 == 0):
			t.Errorf("record %d is %+v", records, r)
			return records / 2, nil
		default:
			records++
		}
	}
	return last, nil
}

func commitAndTrim(j *journal.Journal, latch *disk.Latch, last uint64) (acknowledged uint64, err error) {
	defer latch.Recover(&err)
	for seq := uint64(1); seq <= last; seq++ {
		j.Append(journal.Record{Seq: seq, Channel: keptChannel, More: true, Payload: []byte("first")})
		j.Append(journal.Record{Seq: seq, Channel: trimmedChannel, Payload: make([]byte, 200)})
		j.Append(journal.Record{Seq: seq, Channel: keptChannel, Payload: []byte("second")})
		j.Commit(seq)
		j.Await(seq)
		acknowledged = seq
		if seq%5 == 0 {
			// A failed trim is not fatal, so the log goes on after it.
			err = errors.Join(err, j.Trim(journal.Policy{
				Needed: func(channel uint64, _ journal.Extent) bool { return channel == keptChannel },
				Exists: func(uint64) bool { return true },
				Eager:  true,
			}))
		}
	}
	return acknowledged, err
}

// The test hangs if the writer or the reader is left waiting.
func TestTheLogLosesNothingToAnIOError(t *testing.T) {
	const last = 16
	injectFaults(t, 100, func(t *testing.T, d *faultyDisk) (check func(vfs.FS), err error) {
		var acknowledged, read uint64
		j, err := journal.Open(d, "log", segmentSize, quiet, d.latch)
		if err == nil {
			followed := make(chan error)
			go func() {
				var err error
				read, err = follow(t, j, last, nil)
				followed <- err
			}()
			acknowledged, err = commitAndTrim(j, d.latch, last)
			if acknowledged < last && !errors.Is(err, disk.ErrFailed) {
				t.Errorf("the log stopped at transaction %d with %v", acknowledged, err)
			}
			err = errors.Join(err, <-followed, j.Close())
		}
		return func(files vfs.FS) {
			j, err := journal.Open(files, "log", segmentSize, quiet, disk.NewLatch(quiet, nil))
			if err != nil {
				t.Fatal(err)
			}
			stopped := make(chan struct{})
			close(stopped)
			whole, err := follow(t, j, last, stopped)
			if err = errors.Join(err, j.Close()); err != nil || whole != j.Synced() || whole < max(acknowledged, read) {
				t.Errorf("%d transactions were acknowledged and %d read, but %d of %d are left (%v)", acknowledged, read, whole, j.Synced(), err)
			}
		}, err
	})
}

const storeMemory = 32 << 10

// A loggedStore keeps its log in memory, and a model of each transaction that has reached it.
type loggedStore struct {
	log   [][][]byte // each transaction's deltas
	model map[string]string
}

// run opens the store, recovers it, and calls work.
func (l *loggedStore) run(files vfs.FS, latch *disk.Latch, work func(*store.Store)) (err error) {
	s, err := store.Open(files, "/", storeMemory, quiet, latch)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := s.Close(); latch.Err() == nil {
			err = errors.Join(err, closeErr)
		}
	}()
	defer latch.Recover(&err)
	for seq := s.Live.Checkpointed(); seq < uint64(len(l.log)); seq++ {
		for _, blob := range l.log[seq] {
			s.Live.Replay(seq+1, blob)
		}
		committed(s.Live, seq+1)
	}
	s.Live.Map(1)
	s.Live.Warm()
	work(s)
	return nil
}

func (l *loggedStore) transact(s *store.Store, random *rand.Rand, writes int) {
	var deltas [][]byte
	s.Live.Begin(s.Live.Root, func(blob []byte) { deltas = append(deltas, slices.Clone(blob)) })
	next := maps.Clone(l.model)
	for range writes {
		// An append shows if it is applied twice, or to a value that was misread.
		key, suffix := fmt.Sprint(random.IntN(300)), fmt.Sprintf("%040d", len(l.log))
		entry := s.Live.Map(1).Entry([]byte(key))
		entry.Append([]byte(suffix))
		next[key] += suffix
	}
	s.Live.Root.FlushDeltas()
	l.log, l.model = append(l.log, deltas), next
	committed(s.Live, uint64(len(l.log)))
}

func committed(live *store.Live, seq uint64) {
	live.Committed(seq)
	live.CheckpointIfDue(seq, func(uint64) {})
	live.Tidy(live.Root)
}

func (l *loggedStore) check(t *testing.T, s *store.Store) {
	view, got := s.Live.Map(1).View(), map[string]string{}
	defer view.Close()
	view.Scan(nil, func(key, value []byte) bool {
		got[string(key)] = string(value)
		return true
	})
	if !maps.Equal(got, l.model) {
		t.Errorf("after %d transactions, the store's %d keys differ from the model's %d", len(l.log), len(got), len(l.model))
	}
}

// The large transactions outgrow memory, and so spill into Pebble before they are complete.
func TestTheStoreKeepsWholeTransactionsThroughAnIOError(t *testing.T) {
	injectFaults(t, 30, func(t *testing.T, d *faultyDisk) (check func(vfs.FS), err error) {
		l, random := &loggedStore{model: map[string]string{}}, rand.New(rand.NewPCG(3, 4))
		for _, sizes := range [][]int{{60, 60, 300}, {60, 300, 60}} {
			if err != nil || d.latch.Err() != nil {
				break
			}
			err = l.run(d, d.latch, func(s *store.Store) {
				for _, writes := range sizes {
					l.transact(s, random, writes)
				}
				l.check(t, s)
			})
		}
		return func(files vfs.FS) {
			if err := l.run(files, disk.NewLatch(quiet, nil), func(s *store.Store) { l.check(t, s) }); err != nil {
				t.Errorf("opening again: %v", err)
			}
		}, err
	})
}

func TestRecoverStopsOnlyTheLatchsOwnPanics(t *testing.T) {
	latch := disk.NewLatch(quiet, nil)
	commit := func() (err error) {
		defer latch.Recover(&err)
		defer latch.TripOnPanic()
		panic("a bug")
	}
	if err := commit(); !errors.Is(err, disk.ErrFailed) || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("a panic in a commit gave %v", err)
	}
	defer func() {
		if cause := recover(); cause != "another bug" {
			t.Errorf("a panic elsewhere became %v", cause)
		}
	}()
	defer latch.Recover(nil)
	panic("another bug")
}
