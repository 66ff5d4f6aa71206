// Package commit owns the engine's storage and its locks. A pipeline's state can be reached only through a StateTx or
// a Tx, and the engine's own maps through a ReadTx or a WriteTx. A Flow carries one table's changes through its queries.
package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/folder"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
)

// Options say how to open a DB.
type Options struct {
	FS  vfs.FS
	Dir string
	// Memory bounds the state held in memory, and MaxDisk the data folder, in bytes. A MaxDisk of 0 is no bound.
	Memory, MaxDisk int64
	// TransactionTime and TransactionBytes bound one transaction's work and its changes.
	TransactionTime  time.Duration
	TransactionBytes int64
	// SegmentSize is that of the log's files.
	SegmentSize int64
	Logger      *slog.Logger
	Clock       func() time.Time
	// OnFatal is called once, if storage fails.
	OnFatal func(error)
	// OnCatalog is called within the commit that replaces the catalog.
	OnCatalog func(before, after *catalog.Catalog)
}

// A DB is an open data folder: the log, the state, and the catalog that describes them.
type DB struct {
	lifetime
	Logger  *slog.Logger
	Folder  *folder.Folder
	Journal *journal.Journal
	// Readers admits the scans of clients.
	Readers *admission.Pool

	scripts scripts
	// committer is held for each ReadTx and WriteTx, and is taken last. It guards tx, lastPipeline, the engine's own
	// maps and the end of the log.
	committer    sync.Mutex
	tx           WriteTx
	lastPipeline uint64
	// seq is the last transaction of the last commit.
	seq atomic.Uint64

	// GraceTime is how long a transaction may run although nobody wants it any longer, since finishing is cheaper than
	// rolling back. It must not change once the engine has started.
	GraceTime time.Duration
	// Building counts the drafts that may be published.
	Building atomic.Int64
	// Loading holds each *catalog.Relation that is in its first load.
	Loading sync.Map

	options   Options
	store     *store.Store
	scratch   *change.Scratch
	published atomic.Pointer[published]
	flows     sync.Pool
	space     space
	pins      sync.Map     // holds a *uint64 for each transaction after which the log must be kept
	delivered sync.Map     // by a sink's channel, its *atomic.Uint64
	replays   atomic.Int64 // counts the scripts that are reading history

	// These two maps belong to the pipeline of joinery_errors.
	failureIndex, failureRing *store.Map

	begun                       atomic.Uint64
	visited, logged, overBudget atomic.Int64

	erasures    atomic.Pointer[[]Erasure] // those that are not finished, in order
	lastErasure atomic.Uint64             // the transaction of the last one since Open
	purging     *semaphore.Weighted       // held by the one purge that may run
}

// Open opens or creates a data folder, and brings its state from the last checkpoint to the end of the log.
// The caller must then load the catalog.
func Open(options Options) (_ *DB, err error) {
	db := &DB{options: options, Logger: options.Logger, purging: semaphore.NewWeighted(1)}
	db.tx.db, db.GraceTime = db, time.Second
	db.scripts.running, db.scripts.publishing = semaphore.NewWeighted(maxScripts), semaphore.NewWeighted(1)
	db.Readers = db.newReaders()
	db.published.Store(&published{})
	db.Latch = disk.NewLatch(db.Logger, options.OnFatal)
	db.ctx, db.stop = context.WithCancel(db.Latch.Context())
	defer func() {
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}()
	defer db.Latch.Recover(&err)
	if db.Folder, err = folder.Open(options.FS, options.Dir, db.Logger); err != nil {
		return nil, err
	}
	if db.Journal, err = journal.Open(db.Folder.FS, db.Folder.Path(folder.LogDir), min(options.SegmentSize, db.share()), db.Logger, db.Latch); err != nil {
		return nil, err
	}
	space := store.Space{HasRoom: db.Folder.Reserve.HasRoom, Share: db.share()}
	if db.store, err = store.OpenWithin(db.Folder.FS, db.Folder.Dir, options.Memory, space, db.Logger, db.Latch); err != nil {
		return nil, err
	}
	db.scratch = &change.Scratch{FS: db.Folder.FS, Dir: db.Folder.Path(folder.ScratchDir), Store: db.store, Latch: db.Latch}
	if err = db.replay(); err != nil {
		return nil, err
	}
	if err = db.loadErasures(); err != nil {
		return nil, err
	}
	return db, nil
}

func (db *DB) replay() error {
	live := db.store.Live
	db.tx.seq = db.Journal.Synced()
	db.seq.Store(db.tx.seq)
	if db.tx.seq < live.Newest() {
		return errors.New("the log in " + db.Folder.Path(folder.LogDir) + " ends before the state does, so some of it is missing; restore the data folder from a backup")
	}
	first := live.Checkpointed() + 1
	err := db.Journal.Replay(live.Checkpointed(), func(r journal.Record) {
		db.store.Reserve(ownerOf(r.Channel))
		if r.Channel == catalog.DeltasChannel {
			live.Replay(r.Seq, r.Payload)
		}
		if r.Commit {
			live.Committed(first)
			live.CheckpointIfDue(r.Seq, db.Journal.Await)
			live.Tidy(live.Root)
			first = r.Seq + 1
		}
	})
	live.Begin(live.Root, func(blob []byte) { db.tx.log(catalog.DeltasChannel, 0, blob) })
	return err
}

// Close releases the storage. Nothing may be using it.
func (db *DB) Close() (err error) {
	db.stop()
	if db.store != nil {
		err = db.store.Close()
	}
	if db.Journal != nil {
		err = errors.Join(err, db.Journal.Close())
	}
	if db.Folder != nil {
		err = errors.Join(err, db.Folder.Close())
	}
	return err
}

// Catalog returns the catalog that was last published.
func (db *DB) Catalog() *catalog.Catalog { return db.published.Load().catalog }

// Clock returns the engine's time, which a test may control.
func (db *DB) Clock() time.Time { return db.options.Clock() }

// Now is Clock in microseconds.
func (db *DB) Now() int64 { return db.Clock().UnixMicro() }

// NewID returns an unused number for a channel or a map.
func (db *DB) NewID() uint64 { return db.store.NewID() }

// NewGroup returns private state, for work that is done aside.
func (db *DB) NewGroup() *store.Group { return db.store.NewGroup() }

// NewSet returns an empty set of changes at a time. It spills to disk if it grows large.
func (db *DB) NewSet(time int64) *change.Set {
	set := db.scratch.NewSet()
	set.At(time)
	return set
}

// DeliveredMark holds the transaction through which a sink's channel has been delivered whole.
func (db *DB) DeliveredMark(channel uint64) *atomic.Uint64 {
	mark, _ := db.delivered.LoadOrStore(channel, new(atomic.Uint64))
	return mark.(*atomic.Uint64)
}

// IsDelivered reports whether a sink has had all that its channel holds.
func (db *DB) IsDelivered(channel uint64) bool {
	return db.DeliveredMark(channel).Load() >= db.Journal.Extent(channel).LastSeq
}

// Stats describes the engine as a whole.
type Stats struct {
	Seq         uint64
	StateBytes  int64
	DiskBytes   int64
	Syncs       int64
	Checkpoints int64
	// RowsVisited counts the stored rows that queries and readers have read or tried, and BytesLogged what has been
	// written to the log, since the start.
	RowsVisited, BytesLogged int64
	// OverBudget counts the transactions that were refused for their time or their size.
	OverBudget int64
	// DiskLimit is the DiskBytes at which posts are refused: MaxDisk, or what the disk has room for.
	DiskLimit int64
	// ReadBytes is the memory that scans and their results have reserved. ReadsWaiting wait for some, and ReadsRefused
	// counts those that were turned away.
	ReadBytes, ReadsWaiting, ReadsRefused int64
}

// Stats describes the engine as a whole.
func (db *DB) Stats() Stats {
	reads := db.Readers.Stats()
	return Stats{
		ReadBytes: reads.Bytes, ReadsWaiting: reads.Waiting, ReadsRefused: reads.Refused,
		Seq: db.Journal.Synced(), StateBytes: db.store.Resident(), DiskBytes: db.space.used.Load(),
		Syncs: db.Journal.Syncs(), Checkpoints: db.store.Live.Checkpoints(), DiskLimit: max(db.space.allowed.Load(), 0),
		RowsVisited: db.visited.Load(), BytesLogged: db.logged.Load(), OverBudget: db.overBudget.Load(),
	}
}

// CountVisited adds to Stats.RowsVisited.
func (db *DB) CountVisited(rows int64) {
	if rows > 0 {
		db.visited.Add(rows)
	}
}

// HasUndelivered reports whether any of a sink's channels has changes that it has yet to be sent.
func (db *DB) HasUndelivered(sink *catalog.Relation) bool {
	return slices.ContainsFunc(sink.Channels(), func(id uint64) bool { return !db.IsDelivered(id) })
}
