package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/joinery/joinery/internal/disk"
)

// What is overwritten or deleted lingers in Pebble: in tables until they are compacted, in the keys of tombstones, and
// in the manifest, which lists the first and last key of every table that there has been since it was started.

const (
	// manifestSize is the size from which Pebble may start a new manifest. It is small, so that Purge can bring that on.
	manifestSize   = 32 << 10
	manifestPrefix = "MANIFEST-"
)

// keysEnd comes after every stored key.
var keysEnd = bytes.Repeat([]byte{0xff}, idSize)

// OpenViews returns a function that reports whether any view that is open now still is. Until none is, Pebble keeps
// what they can see.
func (s *Store) OpenViews() (remain func() bool) { return AnyRemains(&s.views) }

// AnyRemains returns a function that reports whether a set still has any of the keys that it has now.
func AnyRemains(set *sync.Map) func() bool {
	var present []any
	for key := range set.Range {
		present = append(present, key)
	}
	return func() bool {
		return slices.ContainsFunc(present, func(key any) bool {
			_, remains := set.Load(key)
			return remains
		})
	}
}

// Purge rewrites Pebble's files without what had been overwritten or deleted by the last checkpoint. Every view from
// before that must be closed. It returns a function that reports whether any old table has yet to be deleted, which
// happens in the background once no read is using it.
func (s *Store) Purge(ctx context.Context) (remain func() bool, err error) {
	for old := s.liveTables(); len(old) > 0; {
		s.ingestSpan(keysEnd)
		if err := s.db.Compact(ctx, storedKey(nil, 0, nil), keysEnd, false); err != nil {
			return nil, err
		}
		live := s.liveTables()
		old = slices.DeleteFunc(old, func(name string) bool { return !slices.Contains(live, name) })
	}
	s.replaceManifest()
	left := s.listState("", ".sst")
	return func() bool {
		present, live := s.listState("", ".sst"), s.liveTables()
		left = slices.DeleteFunc(left, func(name string) bool { return !slices.Contains(present, name) || slices.Contains(live, name) })
		if len(left) == 0 {
			s.must(errors.Join(disk.SyncDir(s.fs, s.path(stateDir)), disk.SyncDir(s.fs, s.path(stagingDir))))
		}
		return len(left) > 0
	}, nil
}

// ingestSpan adds a table that changes nothing, but overlaps every key before end. A compaction leaves the lowest
// level alone except where something above overlaps it.
func (s *Store) ingestSpan(end []byte) {
	out := tableSet{store: s}
	s.must(out.writer().RangeKeyDelete(storedKey(nil, 0, nil), end))
	out.ingest()
}

// replaceManifest fills the manifest until Pebble starts another, and removes the earlier ones, of which it keeps one.
func (s *Store) replaceManifest() {
	old, filler := s.listState(manifestPrefix, ""), storedKey(nil, 0, make([]byte, manifestSize/8))
	isNew := func(name string) bool { return !slices.Contains(old, name) }
	for !slices.ContainsFunc(s.listState(manifestPrefix, ""), isNew) {
		s.ingestSpan(filler)
	}
	s.ingestSpan(storedKey(nil, 1, nil)) // if a compaction has started the new one, this waits until it is in use
	for _, name := range old {
		if err := s.fs.Remove(s.path(stateDir, name)); !errors.Is(err, fs.ErrNotExist) {
			s.must(err)
		}
	}
}

func (s *Store) liveTables() (names []string) {
	for _, table := range slices.Concat(s.levels()...) {
		names = append(names, fmt.Sprintf("%s.sst", table.BackingSSTNum))
	}
	return names
}

func (s *Store) listState(prefix, suffix string) []string {
	names, err := s.fs.List(s.path(stateDir))
	s.must(err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, suffix) })
}
