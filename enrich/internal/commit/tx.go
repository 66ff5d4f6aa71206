package commit

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
)

// A ReadTx is the right to read the live state, which nothing changes meanwhile. It is valid only within Read or Write.
type ReadTx struct {
	db *DB
	// seq is the last transaction written.
	seq uint64
}

// A WriteTx is the right to change the live state and to append to the log. It is valid only within Write.
type WriteTx struct {
	ReadTx
	// open is the transaction being written.
	open uint64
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

// Write runs work, which writes one or more transactions that then become durable together. It returns the last
// transaction written by anyone, for the caller to await once it has released its locks.
//
// Nothing is ever rolled back. So work must make no network call, and all that can be refused is refused before it.
func (db *DB) Write(work func(*WriteTx)) uint64 { return db.writeThen((*journal.Journal).Commit, work) }

// WriteLingering is Write for when more commits are about to follow, so that they may share a sync.
func (db *DB) WriteLingering(work func(*WriteTx)) uint64 {
	return db.writeThen((*journal.Journal).CommitLingering, work)
}

func (db *DB) writeThen(end func(*journal.Journal, uint64), work func(*WriteTx)) uint64 {
	db.committer.Lock()
	defer db.committer.Unlock()
	db.Latch.Check()
	defer db.Latch.TripOnPanic()
	tx, before := &db.tx, db.tx.seq
	tx.open = tx.seq + 1
	work(tx)
	db.store.Live.FlushDeltas()
	if tx.seq > before {
		end(db.Journal, tx.seq)
		db.store.Live.Committed(tx.seq, db.Journal.Await)
	}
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

// Snapshot adds views of a relation's state as it is now. They outlast the ReadTx.
func (tx *ReadTx) Snapshot(into store.Snapshot, r *catalog.Relation) { into.Add(r.Maps()...) }

// Open returns the number of the transaction being written.
func (tx *WriteTx) Open() uint64 { return tx.open }

// Map returns a map of the live state, which is empty if it is new.
func (tx *WriteTx) Map(id uint64) *store.Map { return tx.db.store.Live.Map(id) }

// Put sets a value of one of the engine's own maps. It logs nothing if the map has that value already.
func (tx *WriteTx) Put(id uint64, key, value []byte) {
	if entry := tx.Map(id).Entry(key); !bytes.Equal(entry.Value(), value) {
		entry.Put(value)
	}
}

// Reserve keeps NewID from returning a number that a stored definition uses.
func (tx *WriteTx) Reserve(id uint64) { tx.db.store.Reserve(id) }

// Adopt makes state that was built aside part of the live state.
func (tx *WriteTx) Adopt(group *store.Group) { tx.db.store.Live.Adopt(group) }

// Next starts another transaction within the same commit.
func (tx *WriteTx) Next() {
	tx.db.store.Live.FlushDeltas()
	tx.open = tx.seq + 1
}

// Restore sets the catalog that was loaded from the data folder, and brings its state into memory.
func (tx *WriteTx) Restore(c *catalog.Catalog) {
	tx.keepState(c)
	tx.db.current.Store(c)
	tx.db.store.Live.Warm()
}

// Publish replaces the catalog, and deletes all that belonged only to the old one.
func (tx *WriteTx) Publish(next *catalog.Catalog) {
	before := tx.db.Catalog()
	tx.deleteRetired(before, next)
	tx.keepState(next)
	tx.db.options.OnCatalog(before, next)
	tx.db.current.Store(next)
}

// keepState drops every map that a catalog does not use.
func (tx *WriteTx) keepState(c *catalog.Catalog) {
	var maps []*store.Map
	for id := catalog.DefinitionsMap; id <= catalog.LastFixedID; id++ {
		maps = append(maps, tx.Map(id))
	}
	for _, r := range c.Ordered {
		maps = append(maps, r.Maps()...)
	}
	tx.db.store.Live.Keep(maps)
}

// log appends a record to the open transaction.
func (tx *WriteTx) log(channel uint64, time int64, payload []byte, more bool) {
	tx.seq = tx.open
	tx.db.space.used.Add(int64(len(payload)))
	tx.db.logged.Add(int64(len(payload)))
	tx.db.Journal.Append(journal.Record{Seq: tx.seq, Channel: channel, Time: time, More: more, Payload: payload})
}

func (tx *WriteTx) logSet(channel uint64, set *change.Set) {
	set.Blocks(func(b change.Block, time int64, last bool) bool {
		tx.log(channel, time, b, !last)
		return true
	})
}

// LogChanges appends all of a relation's changes to the open transaction.
func (tx *WriteTx) LogChanges(r *catalog.Relation, set *change.Set) {
	if set.Len() == 0 {
		return
	}
	tx.logSet(r.ID, set)
	r.Runtime.LastChange.Store(tx.seq)
	if r.Kind != catalog.Sink {
		r.Runtime.Changes.Add(int64(set.Len()))
	}
}
