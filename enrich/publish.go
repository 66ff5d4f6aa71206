package enrich

import (
	"slices"

	"github.com/joinery/joinery/internal/change"
)

const (
	// A draft holds up posts for its last stretch of the log once that is this short, or after so many rounds.
	lastStretch      = 256 << 10
	maxCatchUpRounds = 20
)

// publish makes the draft's catalog the engine's, in one commit.
func (d *draft) publish() error {
	e := d.engine
	if len(d.builds)+len(d.deferred) > 0 {
		if err := e.space.refusal(e); err != nil {
			return err
		}
	}
	d.group.Flush()
	for round, size := 0, lastStretch+1; round < maxCatchUpRounds && size > lastStretch; round++ {
		var err error
		if size, err = d.catchUp(e.journal.Synced()); err != nil {
			return err
		}
	}
	seq, err := d.switchOver()
	e.journal.Await(seq)
	return err
}

func (d *draft) switchOver() (uint64, error) {
	e, next := d.engine, newCatalog(d.relations)
	e.gate.Lock()
	defer e.gate.Unlock()
	d.exclusive = true
	// With the gate held, no table or view can change.
	last := e.commit(func() {})
	e.journal.Await(last)
	for _, table := range d.mustStayEmpty {
		if table.shared.lastChange.Load() > d.pinned {
			return 0, errLosesRows(table, "some were posted while the script ran")
		}
	}
	if _, err := d.catchUp(last); err != nil {
		return 0, err
	}
	if err := d.answerDeferred(next); err != nil {
		return 0, err
	}
	d.group.Flush()
	return e.commit(func() { d.write(next) }), nil
}

// answerDeferred makes the remote lookups that the deferred rows will need in the commit.
func (d *draft) answerDeferred(next *catalog) error {
	t := d.txn
	t.at(d.engine.now())
	for _, pending := range d.deferred {
		if target := next.byID[pending.target.ID]; target != nil && target.isStream() && next.routes[target.ID].waits {
			t.appendEvents(target, widen(pending.rows, len(target.schema.Columns)))
			t.Remote.Block(d.ctx, func() { t.prepare(next.routes[target.ID].queries) })
			t.discardPrepared()
		}
	}
	return t.Remote.Refusal
}

// write is the commit that publishes.
func (d *draft) write(next *catalog) {
	e, t := d.engine, d.txn
	e.store.Live.Adopt(d.group)
	e.saveCatalog(d.base, next)
	d.saveExpiryStatuses(next)
	d.databases.save(e)
	if d.script.Name != "" {
		putChanged(e.store.Live.Map(idScripts), d.script.Name, mustMarshal(d.fingerprints()))
	}
	for _, name := range d.dropped {
		t.retractFailures(name)
	}
	lists := columnListEdits{}
	for _, r := range next.ordered {
		if r.Kind == KindSink && r.query != nil && r != d.base.byID[r.ID] {
			lists.set(e, r, e.open, r.queryColumns())
		}
	}
	d.saveDedupKeys()
	for _, b := range d.builds {
		d.writeBuild(b)
	}
	d.forget(next)
	e.keepState(next)
	e.activate(d.base, next)
	e.catalog.Store(next)
	d.published = true
	e.nextTransaction()
	t.finish(next, next.byID[idFailures])
	for _, pending := range d.deferred {
		t.reset()
		e.nextTransaction()
		if pending.target.Kind == KindSink {
			d.writeToSink(next, pending, lists)
		} else if target := next.byID[pending.target.ID]; target != nil {
			rows := widen(pending.rows, len(target.schema.Columns))
			t.dropRepeats(target, rows)
			t.writeTable(next, target, rows, false)
		}
	}
	lists.save(e)
}

// writeToSink logs the rows of a VALUES. If the script went on to redefine the sink, they go to its earlier channel.
func (d *draft) writeToSink(next *catalog, pending deferredRows, lists columnListEdits) {
	e, sink := d.engine, pending.target
	if !next.hasChannel(sink.ID) {
		return
	}
	rows := d.txn.output(sink)
	rows.Insert(pending.rows)
	e.logChanges(sink, rows)
	lists.set(e, sink, e.open, pending.named)
	if current := next.byID[sink.ID]; current != nil && current.query != nil {
		lists.set(e, current, e.open+1, current.queryColumns())
	}
}

func (d *draft) writeBuild(b *build) {
	e, t, r := d.engine, d.txn, b.relation
	if r.rows != nil {
		t.saveTableStatus(r)
	}
	if b.position != nil {
		e.store.Live.Map(idCursors).Put(idKey(r.ID), b.position)
	}
	if b.continues {
		return
	}
	if previous := d.base.byName[r.Name]; previous != nil && (!previous.isLogged() || !r.isLogged()) {
		t.retractFailures(r.Name)
	}
	for _, f := range b.failures.take() {
		t.failures.merge(f)
	}
	if r.Kind == KindSink {
		e.latch.Must(d.resend(b))
	} else if b.rows != nil {
		e.logChanges(r, b.rows)
	}
}

// forget deletes the engine's notes about channels that are gone.
func (d *draft) forget(next *catalog) {
	live := d.engine.store.Live
	for _, r := range d.base.ordered {
		for _, id := range slices.DeleteFunc(r.channels(), next.hasChannel) {
			live.Map(idCursors).Delete(idKey(id))
			live.Map(idCursors).Delete(columnListsKey(id))
			if id != r.ID { // a running sink needs its checkpoint to finish, and then deletes it
				live.Map(idCursors).Delete(checkpointKey(id))
			}
			live.Map(idTableStatus).Delete(idKey(id))
			d.engine.delivered.Delete(id)
			d.engine.forgetPartitions(id)
		}
	}
}

func (d *draft) newSet() *change.Set {
	set := d.engine.scratch.NewSet()
	set.At(d.txn.time)
	return set
}
