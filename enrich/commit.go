package enrich

import (
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
)

// commit makes the caller the committer while work writes one or more transactions, which then become
// durable together. It returns the last one written by anyone, for the caller to await once it has let go
// of its locks. work makes no network call and cannot fail: all that can be refused is refused before.
func (e *Engine) commit(work func()) uint64 { return e.commitBy((*journal.Journal).Commit, work) }

func (e *Engine) commitBy(end func(*journal.Journal, uint64), work func()) uint64 {
	e.committer.Lock()
	defer e.committer.Unlock()
	e.latch.Check()
	defer e.latch.TripOnPanic()
	before := e.seq
	e.open = e.seq + 1
	work()
	live := e.store.Live
	live.FlushDeltas()
	if e.seq > before {
		end(e.journal, e.seq)
		live.Committed(e.seq, e.journal.Await)
	}
	return e.seq
}

// nextTransaction starts another transaction within a commit.
func (e *Engine) nextTransaction() {
	e.store.Live.FlushDeltas()
	e.open = e.seq + 1
}

// log appends a record to the open transaction.
func (e *Engine) log(channel uint64, time int64, payload []byte, more bool) {
	e.seq = e.open
	e.space.used.Add(int64(len(payload)))
	e.journal.Append(journal.Record{Seq: e.seq, Channel: channel, Time: time, More: more, Payload: payload})
}

// logChanges appends all of a relation's changes in the open transaction.
func (e *Engine) logChanges(r *relation, set *change.Set) {
	if set.Len() == 0 {
		return
	}
	set.Blocks(func(b change.Block, time int64, last bool) bool {
		e.log(r.ID, time, b, !last)
		return true
	})
	r.shared.lastChange.Store(e.seq)
	if r.Kind != KindSink {
		r.shared.changes.Add(int64(set.Len()))
	}
}

// finish takes a table's changes through every query, records the rows that failed, and logs it all.
func (t *txn) finish(c *catalog, table *relation) { t.finishWith(c, c.routes[table.ID].queries) }

func (t *txn) finishWith(c *catalog, queries []*relation) {
	t.propagate(queries)
	t.recordFailures(c)
	t.propagate(c.afterFailures)
	// A failure among these would have to feed the very table that it came from.
	for _, f := range t.failures.take() {
		t.engine.logger.Warn("a view over "+failuresName+" left a row out", "view", f.view, "detail", f.Detail)
	}
	for _, changed := range t.changed {
		t.engine.logChanges(changed.relation, changed.set)
		if changed.forgotten != nil {
			t.engine.noteForgotten(changed.relation)
		}
	}
}

// checkpoint writes the state to disk if it has changed, and waits for that.
func (e *Engine) checkpoint() {
	live := e.store.Live
	started := false
	step := func() <-chan struct{} {
		e.committer.Lock()
		defer e.committer.Unlock()
		e.latch.Check()
		running := live.Running()
		if running == nil && !started && live.Dirty() {
			live.Checkpoint(e.seq, e.journal.Await)
			running, started = live.Running(), true
		}
		if running == nil {
			live.Committed(e.seq, e.journal.Await) // frees what the checkpoint has made garbage
		}
		return running
	}
	for running := step(); running != nil; running = step() {
		<-running
	}
}
