package commit

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// unlimited is the bound of a folder on a disk whose size is unknown. It can be doubled without overflow.
	unlimited = 1 << 60
	// maxHeadroom is the space that posts leave on the disk for checkpoints, compactions and trimming, or an eighth of a
	// small disk. Part of it is held as the reserve, which nothing else can take.
	maxHeadroom = 512 << 20
	// The reserve is minReserve more than the data, since no checkpoint or trim writes more than that.
	// It is at most maxReserve, and a sixteenth of the disk or of MaxDisk.
	minReserve, maxReserve = 4 << 20, 128 << 20
	minShare               = 256 << 10
)

// space tracks the size of the data folder.
type space struct {
	// used is measured now and then, and grows with every record in between. allowed is its bound.
	used, allowed atomic.Int64
	// remeasureAt is the size at which the reserve would no longer cover what was let in on the last measurement.
	remeasureAt atomic.Int64
	// While the folder takes deletions past allowed, ceiling is twice the size at which it filled, and diskCeiling
	// leaves enough of the reserve for the checkpoint that frees their space.
	ceiling, diskCeiling atomic.Int64
	diskIsFull           atomic.Bool // the bound comes from the disk rather than from MaxDisk
	wantCheckpoint       atomic.Bool
	measuring            sync.Mutex
	// refusal is the error for a full folder, which is worded once for each measurement.
	refusal atomic.Pointer[error]
}

// capacity returns the smaller of MaxDisk and the size of the disk.
func (db *DB) capacity(usage vfs.DiskUsage) int64 {
	capacity := int64(unlimited)
	for _, limit := range []int64{db.options.MaxDisk, int64(usage.TotalBytes)} {
		if limit > 0 {
			capacity = min(capacity, limit)
		}
	}
	return capacity
}

// share bounds a file of the log, and the deltas between two checkpoints. In a small folder both are then small
// enough for the reserve to hold a trimmed copy or a checkpoint.
func (db *DB) share() int64 {
	usage, _ := db.Folder.FS.GetDiskUsage(db.Folder.Dir) // an unknown size is no bound
	return max(db.capacity(usage)/32, minShare)
}

// MeasureSpace finds the size of the data folder and how large it may grow, and fits the reserve to it.
func (db *DB) MeasureSpace() {
	db.space.measuring.Lock()
	defer db.space.measuring.Unlock()
	db.measureSpace()
}

func (db *DB) measureSpace() {
	s, reserve := &db.space, db.Folder.Reserve
	used := db.Journal.Bytes() + db.store.DiskBytes()
	allowed, unmeasured := int64(unlimited), int64(unlimited)
	usage, err := db.Folder.FS.GetDiskUsage(db.Folder.Dir)
	if err == nil {
		allowed = used + int64(usage.AvailBytes) + reserve.Bytes() - min(maxHeadroom, int64(usage.TotalBytes)/8)
		if err := reserve.Resize(min(minReserve+used, maxReserve, db.capacity(usage)/16)); err != nil {
			db.Logger.Warn("cannot reserve disk space", "error", err)
		}
		held := reserve.Bytes()
		used, allowed = used+held, allowed+held
		unmeasured = max(held/4, minShare)
		if reserve.RanOut() { // a quota does not show in the free space
			allowed = min(allowed, used)
		}
	}
	capped := db.options.MaxDisk > 0 && db.options.MaxDisk < allowed
	if capped {
		allowed = db.options.MaxDisk
	}
	if used < allowed || s.ceiling.Load() == 0 {
		s.ceiling.Store(2 * max(used, allowed))
	}
	s.diskCeiling.Store(used + min(reserve.Room(), unlimited) - reserve.Bytes()/2)
	s.used.Store(used)
	s.allowed.Store(allowed)
	s.remeasureAt.Store(used + unmeasured)
	s.diskIsFull.Store(!capped)
	s.refusal.Store(nil)
}

// room returns the bytes that may still be stored.
func (db *DB) room() int64 {
	s := &db.space
	if s.used.Load() > s.remeasureAt.Load() && s.measuring.TryLock() {
		defer s.measuring.Unlock()
		db.measureSpace()
	}
	if db.Folder.Reserve.RanOut() {
		return 0
	}
	return max(s.allowed.Load()-s.used.Load(), 0)
}

// roomToFree is room for a change that frees space. That is logged first, so it may pass the bound for a while.
func (db *DB) roomToFree() int64 {
	s, room := &db.space, db.room()
	return max(room, min(s.ceiling.Load(), s.diskCeiling.Load())-s.used.Load())
}

// IsTight reports whether the data folder is near its bound.
func (db *DB) IsTight() bool { return db.space.used.Load() > db.space.allowed.Load()/10*8 }

// IsFull reports whether the data folder has reached its bound.
func (db *DB) IsFull() bool { return db.room() == 0 }

// CheckSpace returns an error while nothing more may be stored.
func (db *DB) CheckSpace() error {
	if !db.IsFull() {
		return nil
	}
	if refusal := db.space.refusal.Load(); refusal != nil {
		return *refusal
	}
	refusal := db.errFull("")
	db.space.refusal.Store(&refusal)
	return refusal
}

// CheckSpaceToFree is CheckSpace for deletions, which a full folder takes while the disk has room for them.
func (db *DB) CheckSpaceToFree() error {
	if db.roomToFree() > 0 {
		return nil
	}
	return db.CheckSpace()
}

// A Growth is what a script does to the size of the data folder, in bytes.
type Growth struct {
	// Added is the size of all that it has built, and Unwritten the part of that which is yet to reach the log or the state.
	Added, Unwritten int64
	// Freed is the size of what it drops or replaces.
	Freed int64
}

// CheckGrowth refuses a script that would leave the data folder larger and past its bound, or that the disk cannot hold.
func (db *DB) CheckGrowth(g Growth) error {
	db.MeasureSpace()
	left := db.space.allowed.Load() - db.space.used.Load()
	if g.Unwritten <= db.Folder.Reserve.Room() && (g.Added <= g.Freed || g.Unwritten-g.Freed < left) {
		return nil
	}
	return db.errFull("there is no room for what this script builds: with that, ")
}

// Compact frees the disk space of the state that had been deleted by the last checkpoint.
func (db *DB) Compact(ctx context.Context) error { return db.store.Compact(ctx) }

// Pin keeps the log after the last transaction from being trimmed, until the function is called.
func (tx *ReadTx) Pin() (unpin func()) {
	pin := new(tx.seq)
	tx.db.pins.Store(pin, nil)
	return func() { tx.db.pins.Delete(pin) }
}
