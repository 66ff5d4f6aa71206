package commit

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/row"
)

// rememberedFor is how long a 'dedup-key' or an idempotency key counts. Each is stored with its time in the first 8 bytes.
const rememberedFor = 24 * time.Hour

// IsExpired reports whether a stored value that starts with its time has expired.
func (db *DB) IsExpired(stored []byte) bool {
	return db.Now()-int64(binary.BigEndian.Uint64(stored)) > rememberedFor.Microseconds()
}

// DropRepeats takes out the events whose dedup-key was seen in the last day, and returns how many.
func (flow *Flow) DropRepeats(tx *WriteTx, table *catalog.Relation, events *row.Batch) int {
	seen, now := tx.Map(catalog.DedupKeysMap), IDKey(uint64(flow.Time))
	return flow.KeepFirsts(table, events, func(key []byte) bool {
		entry := seen.Entry(key)
		if entry.Value() != nil && !flow.Db.IsExpired(entry.Value()) {
			return false
		}
		entry.Put(now)
		return true
	})
}

// KeepFirsts takes out the events whose dedup-key is not a first, and returns how many. A key with a NULL is always one.
func (flow *Flow) KeepFirsts(table *catalog.Relation, events *row.Batch, isFirst func(key []byte) bool) int {
	if table.Link.Traits.DedupKey == nil {
		return 0
	}
	names, kept := row.Names(table.Stored.Columns), 0
	key := make([]int, len(table.Link.Traits.DedupKey))
	for i, name := range table.Link.Traits.DedupKey {
		key[i] = slices.Index(names, name)
	}
	prefix := row.AppendValues(IDKey(table.ID), []row.Value{row.String(catalog.Listed(table.Link.Traits.DedupKey))})
	for i := range events.Len() {
		values := events.Row(i)
		if !slices.ContainsFunc(key, func(c int) bool { return values[c].IsNull() }) {
			flow.key = row.AppendKey(append(flow.key[:0], prefix...), values, key)
			if !isFirst(flow.key) {
				continue
			}
		}
		copy(events.Row(kept), values)
		kept++
	}
	repeats := events.Len() - kept
	events.Truncate(kept)
	return repeats
}
