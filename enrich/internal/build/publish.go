package build

import (
	"cmp"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/deliver"
	"github.com/joinery/joinery/enrich/internal/recovery"
)

// Publish makes the draft's catalog the engine's, in one commit with what also writes.
func (d *Draft) Publish(also func(*commit.Tx)) error {
	if err := d.checkSnapshot(); err != nil {
		return err
	}
	if err := d.loadBeforePublishing(); err != nil {
		return err
	}
	if err := d.eraseUnusedAnswers(); err != nil {
		return err
	}
	if err := d.planRows(); err != nil {
		return err
	}
	if err := d.listSinks(); err != nil {
		return err
	}
	if err := d.checkSpaceToPublish(); err != nil {
		return err
	}
	seq, err := d.switchOver(also)
	d.db.Journal.Await(seq)
	return err
}

// checkSnapshot starts the script again if it has edited a query whose timers the snapshot could not fire,
// or has built on one that may have been forgetting rows just then.
func (d *Draft) checkSnapshot() error {
	for _, b := range d.builds {
		if old := d.Base.ByName[b.relation.Name]; old != nil && d.missing[old.ID] && old.Program != nil && old.Program.Ticks {
			return d.need(old.ID)
		}
		for _, input := range b.relation.Inputs {
			if d.missing[input.ID] && input.Expires() {
				return d.need(input.ID)
			}
		}
	}
	if d.isStale {
		return ErrStartAgain
	}
	return nil
}

// written lists the published relations that the commit writes to, whether or not it redefines them.
func (d *Draft) written() (ids []uint64) {
	for _, values := range d.deferred {
		ids = append(ids, values.target.ID)
	}
	for _, e := range d.erasure.erasers {
		for _, r := range d.Base.Ordered {
			if r.ID == e.table.ID || r.MayHoldRowsOf(e.table.Name) {
				ids = append(ids, r.ID)
			}
		}
	}
	return ids
}

// switchOver catches up with the log, pauses the posts to the pipelines that change, and commits.
func (d *Draft) switchOver(also func(*commit.Tx)) (uint64, error) {
	defer d.resumePosts()
	if err := d.approach(); err != nil {
		return 0, err
	}
	if err := d.reachEnd(); err != nil {
		return 0, err
	}
	// With the gates held, none of the tables and views that the draft follows can change.
	last, next := d.seq, d.next
	for _, table := range d.mustStayEmpty {
		if table.Runtime.LastChange.Load() > d.pinned {
			return 0, errLosesRows(table, "some were posted while the script ran")
		}
	}
	if err := cmp.Or(d.findLaterErased(last), d.eraseLaterAnswers(last)); err != nil {
		return 0, err
	}
	d.flow.Remote, d.answers = d.answers, d.flow.Remote
	d.group.Flush()
	if d.isStale {
		return 0, ErrStartAgain
	}
	seq, err := d.flow.Transact(d.Context, d.hold, func(tx *commit.Tx) {
		tx.Adopt(d.group)
		tx.Follow(next)
		also(tx)
		d.write(tx, next)
	})
	d.Published = err == nil
	return seq, err
}

// write is the commit that publishes: first the catalog and what was built, and then the rows of each VALUES.
func (d *Draft) write(tx *commit.Tx, next *catalog.Catalog) {
	flow, lists := d.flow, deliver.ColumnListEdits{}
	endFormerTypes(tx, next)
	for _, r := range next.Ordered {
		if r == d.Base.ByID[r.ID] {
			continue
		}
		d.keepExpired(r) // more may have expired while the script ran
	}
	tx.Numbered(func(tx *commit.WriteTx) { d.saveCatalog(tx, next, lists) })
	d.saveLineages(tx, next)
	d.past.Save(tx, next)
	for key := range d.dedupKeys {
		tx.Put(catalog.DedupKeysMap, []byte(key), commit.IDKey(uint64(flow.Time)))
	}
	for _, b := range d.builds {
		d.writeBuild(tx, b)
	}
	d.writeRows(tx)
	tx.Numbered(func(tx *commit.WriteTx) {
		tx.Hide(d.erasure.patches) // before the erased tables' readers start again
		tx.Publish(next, d.group)
	})
	tx.Next()
	d.replaceFailures(tx)
	flow.FinishWith(tx, nil)
	d.writeErasure(tx, next)
	d.writeDeferred(tx, next, lists)
	tx.AtEnd(lists.Save)
}

// abandonIf gives the commit up if a reading has failed.
func abandonIf(err error) {
	if err != nil {
		commit.Abandon(err)
	}
}

func (d *Draft) saveCatalog(tx *commit.WriteTx, next *catalog.Catalog, lists deliver.ColumnListEdits) {
	for _, r := range next.Ordered {
		if r.Kind == catalog.Sink {
			d.noteIdle(tx, r)
		}
	}
	recovery.SaveCatalog(tx, d.Base, next)
	for _, r := range next.Ordered {
		if r == d.Base.ByID[r.ID] {
			continue
		}
		tx.SaveExpiryStatus(r)
		if r.Kind == catalog.Sink && r.Query != nil {
			lists.Set(d.db, tx, r, tx.Open(), r.QueryColumns())
		}
	}
}

func (d *Draft) writeBuild(tx *commit.Tx, b *build) {
	r := b.relation
	if r.Rows != nil {
		d.flow.SaveTableStatus(tx, r)
	}
	if b.position != nil {
		tx.Put(catalog.CursorsMap, commit.IDKey(r.ID), b.position)
	}
}

// replaceFailures gives the flow the failures of the builds, in place of those of what they replace and of what is dropped.
func (d *Draft) replaceFailures(tx *commit.Tx) {
	flow := d.flow
	for _, name := range d.Dropped {
		flow.RetractFailures(tx, name)
	}
	for _, b := range d.builds {
		if b.continues {
			continue
		}
		r := b.relation
		if previous := d.Base.ByName[r.Name]; previous != nil && (b.replaces || !previous.IsLogged() || !r.IsLogged()) {
			flow.RetractFailures(tx, r.Name)
		}
		for _, f := range b.failures.Take() {
			flow.Failures.Merge(f)
		}
	}
}

// RunAfterCommit does what had to wait until the draft was published and ended.
func (d *Draft) RunAfterCommit() {
	for _, after := range d.AfterCommit {
		after(d.Context)
	}
}
