package commit

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
)

// Small facts about a channel are kept in two of the engine's own maps, under its number and a suffix.
// With no suffix, the cursors' map holds a source's or a sink's position, and the status map a table's size and age.
const (
	// PartitionsSuffix leads to the names of a source's partitions, one to a line.
	PartitionsSuffix = "p"
	// NewestSuffix and a partition's name lead to a keyed table's highest watermark there, and the row that brought it.
	NewestSuffix = "n"
	// FirstFutureSuffix leads to when a keyed table first got a row from the future.
	FirstFutureSuffix = "f"
	// UnreadSuffix marks a table whose source has a position, but has never caught up.
	UnreadSuffix = "u"
	// CheckpointSuffix leads to a sink's connector.SinkState.Progress.
	CheckpointSuffix = "c"
	// ColumnListsSuffix leads to the lists of columns that a sink's INSERTs have named.
	ColumnListsSuffix = "l"
	// lineageSuffix leads to a table's Lineage.
	lineageSuffix = "h"
	// expirySuffix, in the status map, leads to what a relation has lost for good.
	expirySuffix = "e"
)

// IDKey encodes a number so that keys sort by it.
func IDKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// CursorKey returns the key of a fact about a channel.
func CursorKey(channel uint64, suffix string) []byte { return append(IDKey(channel), suffix...) }

// deleteRetired deletes the facts about channels that the next catalog lacks.
func (tx *WriteTx) deleteRetired(before, next *catalog.Catalog) {
	cursors, statuses := tx.Map(catalog.CursorsMap), tx.Map(catalog.StatusMap)
	for _, r := range before.Ordered {
		if next.ByID[r.ID] == nil {
			statuses.Delete(CursorKey(r.ID, expirySuffix))
		}
		for _, id := range slices.DeleteFunc(r.Channels(), next.HasChannel) {
			for _, key := range NewestKeys(id, cursors.Get) {
				cursors.Delete(key)
			}
			for _, suffix := range []string{"", PartitionsSuffix, FirstFutureSuffix, UnreadSuffix, ColumnListsSuffix, lineageSuffix} {
				cursors.Delete(CursorKey(id, suffix))
			}
			if id != r.ID { // a running sink needs its checkpoint to finish, and then deletes it
				cursors.Delete(CursorKey(id, CheckpointSuffix))
			}
			statuses.Delete(IDKey(id))
			tx.db.delivered.Delete(id)
		}
	}
}

// PartitionNames decodes what is stored under partitionsSuffix.
func PartitionNames(stored []byte) []string {
	if stored == nil {
		return nil
	}
	return strings.Split(string(stored), "\n")
}

// NewestKeys lists every key that a table may have under NewestSuffix in the cursors' map, which get reads.
func NewestKeys(table uint64, get func(key []byte) []byte) (keys [][]byte) {
	for _, name := range append(PartitionNames(get(CursorKey(table, PartitionsSuffix))), "") {
		keys = append(keys, CursorKey(table, NewestSuffix+name))
	}
	return keys
}
