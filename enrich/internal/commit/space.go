package commit

import (
	"fmt"
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// space tracks the size of the data folder.
type space struct {
	// used is measured now and then, and grows with every record in between. allowed is its bound.
	used, allowed  atomic.Int64
	diskIsFull     atomic.Bool // the bound comes from the disk rather than from MaxDisk
	wantCheckpoint atomic.Bool
}

// MeasureSpace finds the size of the data folder, and how large it may grow.
func (db *DB) MeasureSpace() {
	used, allowed := db.Journal.Bytes()+db.store.DiskBytes(), int64(1<<62)
	if usage, err := db.Folder.FS.GetDiskUsage(db.Folder.Dir); err == nil {
		allowed = used + int64(usage.AvailBytes) - min(diskReserve, int64(usage.TotalBytes)/8)
	}
	capped := db.options.MaxDisk > 0 && db.options.MaxDisk < allowed
	if capped {
		allowed = db.options.MaxDisk
	}
	db.space.used.Store(used)
	db.space.allowed.Store(allowed)
	db.space.diskIsFull.Store(!capped)
}

// IsTight reports whether the data folder is near its bound.
func (db *DB) IsTight() bool { return db.space.used.Load() > db.space.allowed.Load()/10*8 }

// CheckSpace returns an error while nothing more may be stored.
func (db *DB) CheckSpace() error {
	s := &db.space
	if s.used.Load() < s.allowed.Load() {
		return nil
	}
	limit := fmt.Sprintf("the data folder has reached --max-disk (%d MB)", db.options.MaxDisk>>20)
	if s.diskIsFull.Load() {
		limit = "the disk of the data folder is nearly full"
	}
	var behind []string
	for _, r := range db.Catalog().Ordered {
		if r.Kind == catalog.Sink && !db.IsDelivered(r.ID) {
			behind = append(behind, r.Name)
		}
	}
	if len(behind) > 0 {
		return problem.New(problem.DiskFull, "%s, with changes still to be delivered to the sink %s; this clears once they are, or if it is dropped", limit, catalog.Listed(behind))
	}
	return problem.New(problem.DiskFull, "%s; make room, shorten a stream's 'retention', or drop a table", limit)
}

// diskReserve is the free space left for checkpoints, trimming and DROP.
const diskReserve = 512 << 20

// Pin keeps the log after the last transaction from being trimmed, until the function is called.
func (tx *ReadTx) Pin() (unpin func()) {
	pin := new(tx.seq)
	tx.db.pins.Store(pin, nil)
	return func() { tx.db.pins.Delete(pin) }
}
