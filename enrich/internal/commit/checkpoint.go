package commit

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/folder"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
)

// resumeWindow is how long a subscriber can be away and still resume, disk allowing.
const resumeWindow = 24 * time.Hour

// RequestCheckpoint asks for a checkpoint sooner than the next regular one.
func (db *DB) RequestCheckpoint() { db.space.wantCheckpoint.Store(true) }

// TakeCheckpointRequest reports whether a checkpoint has been asked for since the last call.
func (db *DB) TakeCheckpointRequest() bool { return db.space.wantCheckpoint.Swap(false) }

// checkpointPatience is how long a regular checkpoint waits for a pipeline that is in a transaction.
const checkpointPatience = 200 * time.Millisecond

// Checkpoint writes the state to disk if it has changed, and waits for that. It leaves a pipeline that stays busy to
// the next one, and fails if the disk has no room.
func (db *DB) Checkpoint() error {
	return db.checkpoint(func(g *store.Group) bool {
		ctx, cancel := context.WithTimeout(context.Background(), checkpointPatience)
		defer cancel()
		return g.Lock(ctx) == nil
	})
}

// checkpoint writes all that is committed by now. It calls lock for each pipeline that a first pass has found busy,
// and stops if that fails.
func (db *DB) checkpoint(lock func(*store.Group) bool) error {
	live, through := db.store.Live, db.seq.Load()
	var held []*store.Group
	for passed := false; ; {
		isIdle, hasRoom := db.tryCheckpoint(held)
		if !hasRoom {
			return db.errFull("a checkpoint must wait, because ")
		}
		db.awaitCheckpoint()
		passed, held = passed || isIdle, nil
		if !passed {
			continue
		}
		var behind *store.Group
		db.Read(func(*ReadTx) {
			behind = live.Behind(through)
			live.Tidy(live.Root)
		})
		live.TidyIdle()
		if behind == nil || !lock(behind) {
			db.awaitCheckpoint() // it may be a later one that has taken the last pipeline
			return nil
		}
		held = []*store.Group{behind}
	}
}

// tryCheckpoint starts a checkpoint if anything has changed and none is running, and then unlocks the groups that are held.
func (db *DB) tryCheckpoint(held []*store.Group) (isIdle, hasRoom bool) {
	for _, g := range held {
		defer g.Unlock()
	}
	live := db.store.Live
	db.Read(func(tx *ReadTx) {
		isIdle = live.Running() == nil
		isDue := isIdle && live.Dirty()
		hasRoom = !isDue || live.CanFlush()
		if isDue && hasRoom {
			live.Checkpoint(tx.seq, db.Journal.Await, held...)
		}
	})
	return isIdle, hasRoom
}

func (db *DB) awaitCheckpoint() {
	if running := db.store.Live.Running(); running != nil {
		<-running
	}
}

// Trim removes from the log what nothing needs. When space is tight, that includes the history of tables, and what subscribers resume from.
func (db *DB) Trim(tight bool) {
	// A dropped channel may go only once its DROP is durable. Channels made after that commit are kept, since c lacks them.
	var c *catalog.Catalog
	known := db.Read(func(*ReadTx) { c = db.Catalog() })
	db.Journal.Await(known)
	pinned := known
	for pin := range db.pins.Range {
		pinned = min(pinned, *pin.(*uint64))
	}
	checkpointed, resumeFrom, horizon := db.store.Live.Checkpointed(), db.Now()-resumeWindow.Microseconds(), db.horizonOf(c)
	needed := func(channel uint64, extent journal.Extent) bool {
		r := c.ByID[ownerOf(channel)]
		switch {
		case extent.LastSeq > pinned:
			return true
		case channel == catalog.DeltasChannel:
			return extent.LastSeq > checkpointed
		case channel == UptimeChannel:
			return extent.Newest >= min(horizon.expiry, resumeFrom)
		case r == nil:
			return c.HasChannel(channel) && extent.LastSeq > db.DeliveredMark(channel).Load()
		case r.Kind == catalog.Sink && channel == HistoryChannel(r.ID):
			return r.Query == nil && !tight
		case r.Kind == catalog.Sink && extent.LastSeq > db.DeliveredMark(channel).Load():
			return true
		case r.HasHistory():
			return !tight && (extent.Newest >= resumeFrom || horizon.reaches(r, extent))
		case r.KeepsRowsInLog():
			return extent.Newest >= db.Expiry(r)
		case r.IsLogged() && r.Kind == catalog.Sink && r.Link.Traits.Kafka: // a deleted topic is filled again from these
			return !tight && extent.Newest >= db.Expiry(r)
		}
		return r.Kind != catalog.Sink && !tight && extent.Newest >= resumeFrom
	}
	exists := func(channel uint64) bool { return c.HasChannel(ownerOf(channel)) }
	policy := journal.Policy{Needed: needed, Exists: exists, Eager: tight, Room: db.Folder.Reserve.Room}
	if err := db.Journal.Trim(policy); err != nil && !disk.IsFull(err) {
		db.Logger.Error("trimming the log", "error", err)
	}
}

// backupPrefix starts the name of the scratch folder in which a backup has its links.
const backupPrefix = "backup-"

// Backup writes the data folder as of one transaction, which it returns, while posts go on.
func (db *DB) Backup(ctx context.Context, w io.Writer) (seq uint64, err error) {
	err = db.UseUntilClosed(ctx, func(ctx context.Context) (err error) {
		if err := db.checkErased(ctx); err != nil {
			return err
		}
		if !db.Folder.Reserve.HasRoom(0) {
			return db.CheckSpace()
		}
		dir := filepath.Join(db.Folder.Path(folder.ScratchDir), backupPrefix+rand.Text())
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		var sizes map[string]int64
		if seq, sizes, err = db.linkFiles(dir); err != nil {
			return err
		}
		return folder.WriteBackup(ctx, w, dir, seq, sizes)
	})
	return seq, err
}

// linkFiles fills dir with hard links to the log and the state, and returns how much of each log file counts.
func (db *DB) linkFiles(dir string) (seq uint64, sizes map[string]int64, err error) {
	defer db.Journal.HoldTrimming()()
	seq = db.Read(func(tx *ReadTx) {
		db.Journal.Await(tx.seq)
		if sizes, err = db.Journal.Link(filepath.Join(dir, folder.LogDir)); err == nil {
			err = db.store.Link(dir)
		}
	})
	return seq, sizes, err
}
