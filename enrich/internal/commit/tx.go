package commit

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
)

// A ReadTx is the right to read the engine's own maps, while nothing is committed. It is valid only within Read or Write.
type ReadTx struct {
	db *DB
	// seq is the last transaction written.
	seq uint64
}

// A WriteTx is the right to change the engine's own maps and the catalog. It is valid only within Write or Tx.Numbered.
type WriteTx struct {
	ReadTx
	// first is the commit's first transaction, and open the one being written.
	first, open uint64
	// locked lists the state of the pipelines that the commit has published.
	locked []*store.Group
}

// Read runs work between two commits. It returns the last transaction written, which may not be durable yet.
func (db *DB) Read(work func(*ReadTx)) uint64 {
	db.committer.Lock()
	defer db.committer.Unlock()
	db.Latch.Check()
	work(&db.tx.ReadTx)
	return db.tx.seq
}

// Get returns a copy of one value of one of the engine's own maps, or nil.
func (db *DB) Get(id uint64, key []byte) (value []byte) {
	db.Read(func(tx *ReadTx) { value = tx.Get(id, key) })
	return value
}

// Sync waits until every commit so far is durable, and returns the last transaction.
func (db *DB) Sync() uint64 {
	seq := db.Read(func(*ReadTx) {})
	db.Journal.Await(seq)
	return seq
}

// Write runs work as one transaction. It returns the last transaction written by anyone, for the caller to await once
// it has released its locks. Every other commit waits for work, which must therefore be quick, and cannot be abandoned.
func (db *DB) Write(work func(*WriteTx)) uint64 { return db.write(false, nil, work) }

// write is Write for a caller that holds some pipelines' state, whose deltas work logs.
func (db *DB) write(lingers bool, held []*store.Group, work func(*WriteTx)) uint64 {
	db.committer.Lock()
	defer db.committer.Unlock()
	db.Latch.Check()
	tx, live := &db.tx, db.store.Live
	defer func() {
		for _, g := range tx.locked {
			g.Unlock()
		}
		tx.locked = nil
	}()
	defer db.Latch.TripOnPanic()
	tx.first, tx.open = tx.seq+1, tx.seq+1
	live.Committed(tx.first, held...)
	work(tx)
	live.Root.FlushDeltas()
	if tx.seq < tx.first {
		return tx.seq
	}
	tx.seq = max(tx.seq, tx.open)
	if lingers {
		db.Journal.CommitLingering(tx.seq)
	} else {
		db.Journal.Commit(tx.seq)
	}
	db.seq.Store(tx.seq)
	live.Committed(tx.first)
	live.CheckpointIfDue(tx.seq, db.Journal.Await, append(tx.locked, held...)...)
	live.Tidy(live.Root)
	return tx.seq
}

// Seq returns the last transaction written.
func (tx *ReadTx) Seq() uint64 { return tx.seq }

// Get returns a copy of one value of one of the engine's own maps, or nil.
func (tx *ReadTx) Get(id uint64, key []byte) []byte {
	return slices.Clone(tx.db.store.Live.Map(id).Get(key))
}

// View returns one of the engine's own maps as it is now. The view outlasts the ReadTx, and must be closed.
func (tx *ReadTx) View(id uint64) *store.View { return tx.db.store.Live.Map(id).View() }

// First returns the number of the commit's first transaction.
func (tx *WriteTx) First() uint64 { return tx.first }

// Open returns the number of the transaction being written.
func (tx *WriteTx) Open() uint64 { return tx.open }

// Map returns one of the engine's own maps. Until Restore, it gives any map of the live state, which is empty if it is new.
func (tx *WriteTx) Map(id uint64) *store.Map { return tx.db.store.Live.Map(id) }

// Put sets a value of one of the engine's own maps. It logs nothing if the map has that value already.
func (tx *WriteTx) Put(id uint64, key, value []byte) {
	if entry := tx.Map(id).Entry(key); !bytes.Equal(entry.Value(), value) {
		entry.Put(value)
	}
}

// Reserve keeps NewID from returning a number that a stored definition uses.
func (tx *WriteTx) Reserve(id uint64) { tx.db.store.Reserve(id) }

// Restore sets the catalog that was loaded from the data folder, and brings its state into memory.
func (tx *WriteTx) Restore(c *catalog.Catalog) {
	db, live := tx.db, tx.db.store.Live
	live.Root.FlushDeltas()
	live.Committed(tx.first)
	db.failureIndex, db.failureRing = tx.Map(catalog.FailureIndexMap), tx.Map(catalog.FailureRingMap)
	db.published.Store(tx.regroup(c, live.Root))
	live.Warm()
}

// Publish replaces the catalog, and deletes all that belonged only to the old one. The commit's hold must be from
// EnterToPublish, and built has the new state.
func (tx *WriteTx) Publish(next *catalog.Catalog, built *store.Group) {
	before := tx.db.Catalog()
	tx.deleteRetired(before, next)
	regrouped := tx.regroup(next, built)
	tx.db.options.OnCatalog(before, next)
	tx.db.published.Store(regrouped)
}

// log appends a record to the open transaction, or to a later one that the commit has logged already.
func (tx *WriteTx) log(channel uint64, time int64, payload []byte) {
	tx.seq = max(tx.seq, tx.open)
	tx.db.countLogged(int64(len(payload)))
	tx.db.Journal.Append(journal.Record{Seq: tx.seq, Channel: channel, Time: time, Payload: payload})
}

func (db *DB) countLogged(bytes int64) {
	db.space.used.Add(bytes)
	db.logged.Add(bytes)
}
