package build

import (
	"cmp"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/deliver"
	"github.com/joinery/joinery/enrich/internal/recovery"
)

const (
	// A draft holds up posts for its last stretch of the log once that has so few rows, or after so many rounds.
	lastStretch      = 4096
	maxCatchUpRounds = 20
)

// Publish makes the draft's catalog the engine's, in one commit with what also writes.
func (d *Draft) Publish(also func(*commit.WriteTx)) error {
	db := d.db
	if err := d.loadBeforePublishing(); err != nil {
		return err
	}
	if err := d.eraseUnusedAnswers(); err != nil {
		return err
	}
	if err := d.checkSpaceToPublish(); err != nil {
		return err
	}
	d.group.Flush()
	for round, size := 0, lastStretch+1; round < maxCatchUpRounds && size > lastStretch; round++ {
		var err error
		if size, err = d.catchUp(db.Journal.Synced()); err != nil {
			return err
		}
	}
	seq, err := d.switchOver(also)
	db.Journal.Await(seq)
	return err
}

// switchOver stops posts, catches up the last stretch of the log, and commits.
func (d *Draft) switchOver(also func(*commit.WriteTx)) (uint64, error) {
	db, next := d.db, catalog.New(d.Relations)
	db.Gate.Lock()
	defer db.Gate.Unlock()
	d.exclusive = true
	// With the gate held, no table or view can change.
	last, err := d.catchUpLast()
	if err != nil {
		return 0, err
	}
	for _, table := range d.mustStayEmpty {
		if table.Runtime.LastChange.Load() > d.pinned {
			return 0, errLosesRows(table, "some were posted while the script ran")
		}
	}
	if err := cmp.Or(d.findLaterErased(last), d.eraseLaterAnswers(last)); err != nil {
		return 0, err
	}
	if err := d.answerDeferred(next); err != nil {
		return 0, err
	}
	d.group.Flush()
	return db.Write(func(tx *commit.WriteTx) {
		also(tx)
		d.write(tx, next)
	}), nil
}

// write is the commit that publishes: first the catalog and what was built, and then the rows of each VALUES.
func (d *Draft) write(tx *commit.WriteTx, next *catalog.Catalog) {
	db, flow := d.db, d.flow
	tx.Adopt(d.group)
	endFormerTypes(tx, next)
	for _, r := range next.Ordered {
		if r.Kind == catalog.Sink {
			d.noteIdle(tx, r)
		}
	}
	recovery.SaveCatalog(tx, d.Base, next)
	lists := deliver.ColumnListEdits{}
	for _, r := range next.Ordered {
		if r == d.Base.ByID[r.ID] {
			continue
		}
		d.keepExpired(r) // more may have expired while the script ran
		tx.SaveExpiryStatus(r)
		if r.Kind == catalog.Sink && r.Query != nil {
			lists.Set(db, tx, r, tx.Open(), r.QueryColumns())
		} else if r.Kind == catalog.Sink {
			db.Latch.Must(d.saveLeftRows(tx, r))
		}
	}
	d.saveLineages(tx, next)
	d.past.Save(tx, next)
	for _, name := range d.Dropped {
		flow.RetractFailures(tx, name)
	}
	for key := range d.dedupKeys {
		tx.Put(catalog.DedupKeysMap, []byte(key), commit.IDKey(uint64(flow.Time)))
	}
	for _, b := range d.builds {
		d.writeBuild(tx, b)
	}
	tx.Hide(d.erasure.patches) // before the erased tables' readers start again
	tx.Publish(next)
	d.Published = true
	tx.Next()
	flow.Finish(tx, next.ByID[catalog.FailuresMap])
	d.writeErasure(tx, next)
	d.writeDeferred(tx, next, lists)
	lists.Save(tx)
}

func (d *Draft) writeBuild(tx *commit.WriteTx, b *build) {
	db, flow, r := d.db, d.flow, b.relation
	if r.Rows != nil {
		flow.SaveTableStatus(tx, r)
	}
	if b.position != nil {
		tx.Map(catalog.CursorsMap).Put(commit.IDKey(r.ID), b.position)
	}
	if b.continues {
		return
	}
	if previous := d.Base.ByName[r.Name]; previous != nil && (b.replaces || !previous.IsLogged() || !r.IsLogged()) {
		flow.RetractFailures(tx, r.Name)
	}
	for _, f := range b.failures.Take() {
		flow.Failures.Merge(f)
	}
	if r.Kind == catalog.Sink {
		db.Latch.Must(d.resend(tx, b))
	} else if b.rows != nil {
		tx.LogChanges(r, b.rows)
		tx.LogOrigins(r, b.rows)
	}
}

// RunAfterCommit does what had to wait until the draft was published and ended.
func (d *Draft) RunAfterCommit() {
	for _, after := range d.AfterCommit {
		after(d.Context)
	}
}
