package commit

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
)

// A relation's past is its own channel of the log, and up to three side channels. Package history reads them all.
const (
	progressBit = 1 << (62 - iota)
	historyBit
	originsBit
)

// ProgressChannel holds what a table's source has said about its partitions.
func ProgressChannel(table uint64) uint64 { return table | progressBit }

// HistoryChannel holds the answers that a remote table has given. For a keyed table with a watermark, it holds all the
// rows of each transaction that wrote a key twice, since the table's own channel has only net changes.
// For a sink that has lost its INSERT, it holds the rows that were left at its destination.
func HistoryChannel(table uint64) uint64 { return table | historyBit }

// OriginsChannel is for a relation whose first transaction holds a past that was worked out later. Its one record
// gives, for each record of that transaction, the transaction that it stands for.
func OriginsChannel(relation uint64) uint64 { return relation | originsBit }

// UptimeChannel holds a record for each start and each clean stop of the engine.
const UptimeChannel = catalog.DeltasChannel | historyBit

// The payloads of UptimeChannel.
const (
	EngineStarted byte = iota
	EngineStopped
)

// ownerOf returns the id that a channel belongs to. A side channel is kept for as long as that id's own is.
func ownerOf(channel uint64) uint64 { return channel &^ (progressBit | historyBit | originsBit) }

// LogHistory appends a set to a table's HistoryChannel.
func (tx *Tx) LogHistory(table uint64, set *change.Set) { tx.logSet(HistoryChannel(table), set) }

// LogOrigins goes with the LogChanges that gives a new relation its past.
func (tx *Tx) LogOrigins(r *catalog.Relation, set *change.Set) {
	var encoded []byte
	newest := int64(0)
	for origin, time := range set.Origins() {
		encoded, newest = binary.AppendUvarint(encoded, origin), max(newest, time)
	}
	if encoded != nil {
		tx.log(OriginsChannel(r.ID), newest, encoded, false)
	}
}

// LogUptime lets a replay tell a table's silence from the time that the engine was down.
func (db *DB) LogUptime(event byte) {
	if slices.ContainsFunc(db.Catalog().Ordered, func(r *catalog.Relation) bool { return r.Watermark != nil }) {
		db.Write(func(tx *WriteTx) { tx.log(UptimeChannel, db.Now(), []byte{event}) })
	}
}

// HistoryBytes returns what the log holds of a table's past versions or answers.
func (db *DB) HistoryBytes(r *catalog.Relation) (size int64) {
	if r.HasHistory() {
		for _, channel := range [...]uint64{r.ID, HistoryChannel(r.ID), OriginsChannel(r.ID)} {
			size += db.Journal.Extent(channel).Bytes
		}
	}
	return size
}

// A horizon says how far back a retained event could look.
type horizon struct {
	// seq is no later than the transaction of the oldest retained event, and is the highest number if there is none.
	seq uint64
	// expiry is the earliest time at which an event is still retained.
	expiry int64
}

func (db *DB) horizonOf(c *catalog.Catalog) horizon {
	h := horizon{math.MaxUint64, math.MaxInt64}
	if db.replays.Load() > 0 {
		return horizon{}
	}
	for _, r := range c.Ordered {
		if r.Source.Endless && r.IsLogged() && r.Kind != catalog.Sink {
			expiry := db.Expiry(r)
			h = horizon{min(h.seq, db.Journal.FirstSince(r.ID, expiry)), min(h.expiry, expiry)}
		}
	}
	return h
}

// reaches reports whether some of a table's history may still be asked for. A temporal join goes by event time,
// so an event may need versions that were replaced before it arrived.
func (h horizon) reaches(table *catalog.Relation, extent journal.Extent) bool {
	return extent.LastSeq >= h.seq || (table.Watermark != nil && extent.Newest+resumeWindow.Microseconds() >= h.expiry)
}

// HasEvents reports whether any stream may retain an event.
func (db *DB) HasEvents() bool { return db.horizonOf(db.Catalog()).seq < math.MaxUint64 }

// PinHistory keeps the past of every table from being trimmed, disk allowing, until the function is called.
func (db *DB) PinHistory() (unpin func()) {
	db.replays.Add(1)
	return func() { db.replays.Add(-1) }
}
