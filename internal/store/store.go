// Package store keeps state: maps of bytes that live in memory arenas, are
// checkpointed to Pebble, and are read from there when they do not fit.
//
// Pebble is written only by ingesting sorted tables, each atomically, so it
// needs no write-ahead log: the journal holds the deltas since the checkpoint.
// A failure to read or write it trips the engine's disk.Latch.
package store

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

const (
	stateDir   = "state"
	undoDir    = "state.undo" // in format 1, Pebble as it was before an unfinished transaction spilled into it
	stagingDir = "state.staging"

	// FirstID is the lowest number that NewID gives out. The caller may use those below it, from 1, for its own maps.
	FirstID = 16
	idSize  = 8
)

// Store is the state of one data folder.
type Store struct {
	// Live holds the maps whose changes are logged and checkpointed.
	Live *Live

	fs      vfs.FS
	dir     string
	db      *pebble.DB
	options *pebble.Options
	latch   *disk.Latch

	hasRoom   func(bytes int64) bool // nil if the disk always has
	maxDeltas int64                  // the bytes of deltas that bring on a checkpoint

	budget      int64 // for arenas and their indexes
	resident    atomic.Int64
	filterBytes atomic.Int64 // the part of resident that is evictedKeys
	lastID      atomic.Uint64
	tables      atomic.Uint64 // names staged tables
	views       sync.Map      // holds each open *View that has a snapshot of Pebble

	mu      sync.Mutex
	dropped []uint64 // maps to delete from Pebble with the next checkpoint
}

// Open opens the state under dir, to be kept within memory bytes.
func Open(files vfs.FS, dir string, memory int64, logger *slog.Logger, latch *disk.Latch) (*Store, error) {
	return OpenWithin(files, dir, memory, Space{Share: maxReplay}, logger, latch)
}

// OpenWithin is Open for a disk that may be small or full.
func OpenWithin(files vfs.FS, dir string, memory int64, space Space, logger *slog.Logger, latch *disk.Latch) (_ *Store, err error) {
	// The other half is for Pebble's cache, for sorting a checkpoint and for garbage not yet collected.
	s := &Store{fs: latch.Guard(files), dir: dir, latch: latch, budget: memory / 2, hasRoom: space.HasRoom, maxDeltas: min(space.Share, maxReplay)}
	defer func() {
		if err != nil && s.db != nil {
			err = errors.Join(err, s.db.Close())
		}
	}()
	defer latch.Recover(&err)
	if err := s.prepareFolders(); err != nil {
		return nil, err
	}
	if err := s.openPebble(max(memory/8, minCacheBytes), logger); err != nil {
		return nil, err
	}
	s.Live = newLive(s)
	s.Reserve(FirstID - 1)
	s.undo(0, math.MaxUint64)
	s.Live.load()
	// Pebble starts a manifest with its first write, and a copy made before that would have an empty one.
	s.write(flush{meta: s.meta(s.Live.Checkpointed())})
	s.must(disk.SyncDir(s.fs, dir))
	return s, nil
}

func (s *Store) prepareFolders() error {
	_, err := s.fs.Stat(s.path(undoDir))
	if err == nil {
		if err = s.fs.RemoveAll(s.path(stateDir)); err == nil {
			err = disk.Rename(s.fs, s.path(undoDir), s.path(stateDir))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(s.fs.RemoveAll(s.path(undoDir+disk.TempSuffix)), s.fs.RemoveAll(s.path(stagingDir)), s.fs.MkdirAll(s.path(stagingDir), 0o700))
}

// Close waits for a running checkpoint and closes Pebble. Every View must be closed first.
func (s *Store) Close() error {
	if running := s.Live.Running(); running != nil {
		<-running
	}
	for _, m := range s.Live.maps {
		m.releaseBase()
	}
	return s.db.Close()
}

// NewID returns a number that no map, and nothing passed to Reserve, has had.
func (s *Store) NewID() uint64 { return s.lastID.Add(1) }

// Reserve keeps NewID from returning id. It is for recovery, before any use of NewID.
func (s *Store) Reserve(id uint64) { s.lastID.Store(max(id, s.lastID.Load())) }

// Resident returns the bytes of state in memory.
func (s *Store) Resident() int64 { return s.resident.Load() }

// Link makes a copy of the last checkpoint under dir, out of hard links.
func (s *Store) Link(dir string) error { return s.db.Checkpoint(s.fs.PathJoin(dir, stateDir)) }

// DiskBytes returns the size of the state on disk.
func (s *Store) DiskBytes() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }

func (s *Store) path(parts ...string) string {
	return s.fs.PathJoin(append([]string{s.dir}, parts...)...)
}

// must unwinds if err is not nil, and also if Pebble has reported a failure only to its logger.
func (s *Store) must(err error) {
	s.latch.Trip(err)
	s.latch.Check()
}

func storedKey(dst []byte, id uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, id), key...)
}

// read returns a copy of a stored value.
func (s *Store) read(from pebble.Reader, id uint64, key []byte) ([]byte, bool) {
	iter := s.iterate(from, id)
	defer func() { s.must(iter.Close()) }()
	if !iter.SeekPrefixGE(storedKey(make([]byte, 0, idSize+len(key)), id, key)) {
		return nil, false
	}
	return append([]byte{}, iter.Value()...), true
}

func (s *Store) iterate(from pebble.Reader, id uint64) *pebble.Iterator {
	bounds := storedKey(storedKey(make([]byte, 0, 2*idSize), id, nil), id+1, nil)
	iter, err := from.NewIter(&pebble.IterOptions{LowerBound: bounds[:idSize], UpperBound: bounds[idSize:], UseL6Filters: true})
	s.latch.Must(err)
	return iter
}

func (s *Store) storedIDs() (ids []uint64) {
	iter, err := s.db.NewIter(nil)
	s.latch.Must(err)
	for next := uint64(1); iter.SeekGE(storedKey(nil, next, nil)); next++ {
		next = binary.BigEndian.Uint64(iter.Key())
		ids = append(ids, next)
	}
	s.must(iter.Close())
	return ids
}
