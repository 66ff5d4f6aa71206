package commit

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/folder"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/internal/store"
)

const (
	// A purge waits so long for each thing that still uses the old files, and less for a sink that is failing.
	purgePatience, failingSinkPatience = time.Minute, 3 * time.Second
	purgePollInterval                  = 2 * time.Millisecond
)

// A PurgeDelay is the error of a purge that has stopped waiting for something. It can be run again.
type PurgeDelay struct{ Cause string }

func (d PurgeDelay) Error() string { return d.Cause }

// FinishErasures removes from the files all that has been erased. Every step can be repeated, so a crash only delays it.
func (db *DB) FinishErasures(ctx context.Context) error { return db.purge(ctx, false) }

// Purge is FinishErasures, but also removes what the files hold only as garbage when nothing has been erased.
func (db *DB) Purge(ctx context.Context) error { return db.purge(ctx, true) }

func (db *DB) purge(ctx context.Context, always bool) error {
	list := db.unfinished()
	if len(list) == 0 && !always {
		return nil
	}
	db.Sync()
	if err := db.awaitSinks(ctx, list); err != nil {
		return err
	}
	if err := db.purging.Acquire(ctx, 1); err != nil {
		return err
	}
	defer db.purging.Release(1)
	// Another call may have finished some meanwhile. Later ones are left for their own calls, which wait for their sinks.
	list = slices.DeleteFunc(slices.Clone(db.unfinished()), func(e Erasure) bool { return len(list) == 0 || e.Seq > list[len(list)-1].Seq })
	var behind []*catalog.Relation
	var delivered []uint64
	for i := range list {
		if sinks := db.sinksBehind(list[i]); len(sinks) > 0 {
			behind = append(behind, sinks...)
		} else if err := db.foldSinks(ctx, &list[i]); err != nil {
			return err
		} else {
			delivered = append(delivered, list[i].Seq)
		}
	}
	if isNew := slices.ContainsFunc(list, func(e Erasure) bool { return !e.Purged }); isNew || always || len(delivered) > 0 {
		if err := db.purgeFiles(ctx, list, isNew || always); err != nil {
			return err
		}
		db.notePurged(list, delivered)
	}
	if len(behind) > 0 {
		return PurgeDelay{fmt.Sprintf("the sink %s has yet to be sent changes that hold them; mend it, skip the change that it is stuck on, or drop it", behind[0].Name)}
	}
	return nil
}

// sinksBehind lists the sinks that are owed changes from up to an erasure, which is all that can still hold its values.
func (db *DB) sinksBehind(e Erasure) (behind []*catalog.Relation) {
	for _, r := range db.Catalog().Ordered {
		isOwed := func(channel uint64) bool {
			return e.awaits(channel) && (db.DeliveredMark(channel).Load() < min(e.Seq, db.Journal.Extent(channel).LastSeq) ||
				(r.IsRewritten() && !r.Link.Prepared.Load()))
		}
		if r.Kind == catalog.Sink && slices.ContainsFunc(r.Channels(), isOwed) {
			behind = append(behind, r)
		}
	}
	return behind
}

// awaitSinks gives the sinks time to catch up. It is no error if they do not.
func (db *DB) awaitSinks(ctx context.Context, list []Erasure) error {
	start := time.Now()
	isWorthWaiting := func(sink *catalog.Relation) bool {
		return sink.LastError() == "" || time.Since(start) < failingSinkPatience
	}
	err := awaitEnd(ctx, "", func() bool {
		return slices.ContainsFunc(list, func(e Erasure) bool { return slices.ContainsFunc(db.sinksBehind(e), isWorthWaiting) })
	})
	if errors.As(err, new(PurgeDelay)) {
		return nil
	}
	return err
}

// awaitEnd waits until something no longer lasts, or returns a PurgeDelay with the given cause.
func awaitEnd(ctx context.Context, cause string, lasts func() bool) error {
	for start := time.Now(); lasts(); {
		if time.Since(start) > purgePatience {
			return PurgeDelay{cause}
		}
		if err := retry.Sleep(ctx, max(purgePollInterval, time.Since(start)/20)); err != nil {
			return err
		}
	}
	return nil
}

// purgeFiles rewrites the log and, if state is set, Pebble's files.
func (db *DB) purgeFiles(ctx context.Context, list []Erasure, state bool) error {
	const reading = "a read that began earlier is still using the files that hold them"
	var c *catalog.Catalog
	known := db.Read(func(*ReadTx) { c = db.Catalog() })
	if state {
		// An earlier script may yet read the log, and may have put state of its own on disk.
		if err := awaitEnd(ctx, reading, store.AnyRemains(&db.pins)); err != nil {
			return err
		}
		if err := db.eraseReplies(ctx, c, list); err != nil {
			return err
		}
		if db.checkpoint(func(g *store.Group) bool { return g.Lock(ctx) == nil }) != nil {
			return PurgeDelay{"the disk has no room to rewrite the files that hold them"}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	db.Sync() // the sinks' positions must outlast the changes that they have passed
	exists := func(channel uint64) bool {
		return db.Catalog().HasChannel(ownerOf(channel)) || c.HasChannel(ownerOf(channel))
	}
	err := db.Journal.Purge(ctx, journal.Purge{Through: db.purgedThrough(c, known, list), Exists: exists, Patches: patchesOf(list)})
	if err == nil && state {
		err = db.purgeState(ctx, reading)
	}
	if err != nil {
		return err
	}
	if err := awaitEnd(ctx, "a backup that began earlier is still using the files that hold them", db.presentCopies()); err != nil {
		return err
	}
	db.MeasureSpace()
	return nil
}

func (db *DB) purgeState(ctx context.Context, cause string) error {
	if err := awaitEnd(ctx, cause, db.store.OpenViews()); err != nil {
		return err
	}
	remain, err := db.store.Purge(ctx)
	if err != nil {
		return err
	}
	return awaitEnd(ctx, cause, remain)
}

// purgedThrough says how far each channel loses its records. The catalog is that of transaction known.
func (db *DB) purgedThrough(c *catalog.Catalog, known uint64, list []Erasure) func(uint64) uint64 {
	through := map[uint64]uint64{catalog.DeltasChannel: db.store.Live.Checkpointed()}
	for _, e := range list {
		for _, channel := range e.Changelogs {
			through[channel] = e.Seq
		}
		for _, channel := range e.Sinks {
			through[channel] = min(e.Seq, db.DeliveredMark(channel).Load())
		}
	}
	return func(channel uint64) uint64 {
		switch owner := ownerOf(channel); {
		case owner <= catalog.DeltasChannel || c.ByID[owner] != nil:
			return through[channel]
		case c.HasChannel(channel):
			return db.DeliveredMark(channel).Load()
		}
		return known
	}
}

// presentCopies returns a function that reports whether any of the hard links that backups have made so far remains.
func (db *DB) presentCopies() func() bool {
	scratch := db.Folder.Path(folder.ScratchDir)
	names, err := db.Folder.FS.List(scratch)
	db.Latch.Must(err)
	return func() bool {
		return slices.ContainsFunc(names, func(name string) bool {
			_, absent := db.Folder.FS.Stat(filepath.Join(scratch, name))
			return absent == nil && strings.HasPrefix(name, backupPrefix)
		})
	}
}

// notePurged durably forgets the erasures that are finished, and all but the sinks of the others.
func (db *DB) notePurged(purged []Erasure, finished []uint64) {
	if len(purged) == 0 {
		return
	}
	db.Journal.Await(db.Write(func(tx *WriteTx) {
		list := slices.Clone(db.unfinished())
		for i, e := range purged {
			list[i] = Erasure{Seq: e.Seq, Sinks: e.Sinks, Folds: e.Folds, Purged: true}
		}
		tx.setErasures(slices.DeleteFunc(list, func(e Erasure) bool { return slices.Contains(finished, e.Seq) }))
	}))
}

// checkErased keeps erased values out of a backup.
func (db *DB) checkErased(ctx context.Context) error {
	err := db.FinishErasures(ctx)
	if delay, ok := errors.AsType[PurgeDelay](err); ok {
		return problem.New(problem.Unavailable, "a backup now would hold values that ERASE has yet to remove, because %s", delay.Cause)
	}
	return err
}
