package build

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
)

// storedProgress returns how far the partitions of a keyed table had got when the script began.
func (d *Draft) storedProgress(table *catalog.Relation) *operator.Progress {
	cursors := d.cursors
	names := commit.PartitionNames(cursors.Get(commit.CursorKey(table.ID, commit.PartitionsSuffix)))
	if !table.Source.Watermark.Partitioned {
		names = nil
	}
	p := &operator.Progress{Relation: table.ID, Count: len(names)}
	for i, name := range append(names, "") {
		if stored := cursors.Get(commit.CursorKey(table.ID, commit.NewestSuffix+name)); stored != nil {
			p.Newest = append(p.Newest, operator.NewestRow{Partition: int32(i), Encoded: slices.Clone(stored[8:])})
		}
	}
	return p
}

// firstFuture returns when a keyed table first got a row from the future, or 0. Every such row is too far ahead of
// that moment as well, and the table's stored progress makes up for the sound rows that have come since.
func (d *Draft) firstFuture(table *catalog.Relation) int64 {
	if stored := d.cursors.Get(commit.CursorKey(table.ID, commit.FirstFutureSuffix)); stored != nil {
		return int64(binary.BigEndian.Uint64(stored))
	}
	return 0
}
