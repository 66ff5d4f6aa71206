package commit

import (
	"bytes"
	"encoding/gob"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/journal"
)

// An Erasure is what one script's ERASE statements leave to be removed from the files. It is stored in the commit
// that erases, until that is done, and holds places and numbers but no values.
type Erasure struct {
	// Seq is the last transaction that it covers.
	Seq uint64
	// Patches take the erased rows out of the channels whose other records must stay.
	Patches journal.Patches
	// Tables lists those that have lost something. Lookups says that any of them is not a stream.
	Tables  []uint64
	Lookups bool
	// Changelogs lists the channels that lose all their records, and Sinks those that do once they are delivered.
	Changelogs, Sinks []uint64
	// Folds lists the sinks' channels that must keep the rows which stand, and lose the others once they are delivered.
	Folds []uint64
	// Purged says that only the sinks' channels are left.
	Purged bool
}

// erasuresKey is where the status map has the erasures that are not finished.
var erasuresKey = []byte("unfinished erasures")

// Hide has every reader of the log apply the patches of an erasure that this commit will add.
func (tx *WriteTx) Hide(patches journal.Patches) {
	if len(patches) > 0 {
		tx.db.Journal.Overlay(patchesOf(tx.db.unfinished()).With(patches))
	}
}

// AddErasure stores an erasure for Purge. It must come after all that the commit logs of the erased rows.
func (tx *WriteTx) AddErasure(e Erasure) {
	tx.db.lastErasure.Store(tx.open)
	e.Seq = tx.open
	tx.setErasures(append(slices.Clone(tx.db.unfinished()), e))
}

func (tx *WriteTx) setErasures(list []Erasure) {
	if len(list) == 0 {
		tx.Map(catalog.StatusMap).Delete(erasuresKey)
	} else {
		var encoded bytes.Buffer
		tx.db.Latch.Must(gob.NewEncoder(&encoded).Encode(list))
		tx.Put(catalog.StatusMap, erasuresKey, encoded.Bytes())
	}
	tx.db.showErasures(list)
}

func (db *DB) loadErasures() error {
	var list []Erasure
	if stored := db.Get(catalog.StatusMap, erasuresKey); stored != nil {
		if err := gob.NewDecoder(bytes.NewReader(stored)).Decode(&list); err != nil {
			return err
		}
	}
	db.showErasures(list)
	return nil
}

func (db *DB) showErasures(list []Erasure) {
	db.erasures.Store(&list)
	db.Journal.Overlay(patchesOf(list))
}

func patchesOf(list []Erasure) (patches journal.Patches) {
	for _, e := range list {
		patches = patches.With(e.Patches)
	}
	return patches
}

func (db *DB) unfinished() []Erasure { return *db.erasures.Load() }

// IsErasing reports whether erased values may still be in the data folder's files.
func (db *DB) IsErasing() bool { return len(db.unfinished()) > 0 }

// MayBeErased reports whether a change that a sink is owed may hold erased values.
func (db *DB) MayBeErased(channel, seq uint64) bool {
	return slices.ContainsFunc(db.unfinished(), func(e Erasure) bool { return seq <= e.Seq && e.awaits(channel) })
}

func (e *Erasure) awaits(channel uint64) bool {
	return slices.Contains(e.Sinks, channel) || slices.Contains(e.Folds, channel)
}

// LastErasure returns the transaction of the last ERASE since the folder was opened, or 0.
func (db *DB) LastErasure() uint64 { return db.lastErasure.Load() }
