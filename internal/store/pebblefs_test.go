package store

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/internal/disk"
)

// Pebble checks its own consistency only under the race detector, where it panics if it has gone on after Fatalf.
func TestAFailedWriteOfTheManifestStopsTheStoreWithoutAPanic(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	for nth := int64(1); ; nth++ {
		var seen atomic.Int64
		memory, latch := vfs.NewMem(), disk.NewLatch(quiet, nil)
		faulty := errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if strings.Contains(op.Path, manifestPrefix) && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpRemove && seen.Add(1) == nth {
				return errorfs.ErrInjected
			}
			return nil
		}))
		stored := 0
		s, err := Open(faulty, "/", testMemory, quiet, latch)
		if err == nil {
			err = compactBesideOtherTables(t, s, &stored)
			_ = s.Close() // it may repeat the failure
		}
		if seen.Load() < nth {
			if err != nil {
				t.Fatalf("with no fault: %v", err)
			}
			return
		}
		if !errors.Is(latch.Err(), errorfs.ErrInjected) {
			t.Errorf("operation %d failed, and the latch has %v", nth, latch.Err())
		}
		if s, err = Open(memory, "/", testMemory, quiet, disk.NewLatch(quiet, nil)); err != nil {
			t.Fatalf("opening again after operation %d failed: %v", nth, err)
		}
		for i := range stored {
			if _, found := s.read(s.db, FirstID, fmt.Append(nil, i)); !found {
				t.Errorf("operation %d failed, and key %d of %d is lost", nth, i, stored)
			}
		}
		s.must(s.Close())
	}
}

// compactBesideOtherTables compacts one map while the next has tables in the same level, and then starts a new manifest.
func compactBesideOtherTables(t *testing.T, s *Store, stored *int) (err error) {
	defer s.latch.Recover(&err)
	for ; *stored < 2; *stored++ {
		for id := uint64(FirstID); id <= FirstID+1; id++ {
			out := tableSet{store: s}
			for i := range *stored + 1 {
				s.must(out.writer().Set(storedKey(nil, id, fmt.Append(nil, i)), nil))
			}
			out.ingest()
		}
	}
	s.must(s.db.Compact(t.Context(), storedKey(nil, FirstID, nil), storedKey(nil, FirstID+1, nil), false))
	s.replaceManifest()
	return nil
}
