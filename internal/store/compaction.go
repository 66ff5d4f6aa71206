package store

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/joinery/joinery/internal/disk"
)

// A compaction writes all its output before it removes any input. One small table of scattered changes overlaps a whole
// map, and compacting it would need room for a second copy of that. So a flush ends a table once it overlaps enough.

// Compact has Pebble free now what has been deleted or overwritten, which it would otherwise get to only with more writes.
// It takes one table at a time, and goes on past any for which the disk has no room.
func (s *Store) Compact(ctx context.Context) (skipped error) {
	levels := s.levels()
	for _, table := range slices.Concat(levels[:len(levels)-1]...) {
		err := s.db.Compact(ctx, table.Smallest.UserKey, append(slices.Clone(table.Largest.UserKey), 0), false)
		if err != nil && !disk.IsFull(err) {
			return err
		}
		skipped = errors.Join(skipped, err)
	}
	return skipped
}

func (s *Store) levels() [][]pebble.SSTableInfo {
	levels, err := s.db.SSTables()
	s.must(err)
	return levels
}

// An overlap measures how much of Pebble's lowest level lies under the table being written.
type overlap struct {
	ahead []pebble.SSTableInfo // the tables that end at or after the last key
	bytes int64
}

func (s *Store) newOverlap() overlap {
	levels := s.levels()
	return overlap{ahead: levels[len(levels)-1]}
}

// passes moves on to a key, and reports whether the table should end before it.
func (o *overlap) passes(key []byte, limit int64) bool {
	for len(o.ahead) > 0 && bytes.Compare(o.ahead[0].Largest.UserKey, key) < 0 {
		o.bytes += int64(o.ahead[0].Size)
		o.ahead = o.ahead[1:]
	}
	if o.bytes < limit {
		return false
	}
	o.bytes = 0
	return true
}

// writerFor returns the table for a key, which is higher than any before it.
func (t *tableSet) writerFor(key []byte) *sstable.Writer {
	if t.overlap.passes(key, t.store.maxDeltas/2) {
		t.cut()
	}
	return t.writer()
}
