package enrich

import (
	"cmp"
	"context"
	"slices"

	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

const (
	// maxInFlight bounds the bytes of posts in progress. One post alone is always let in.
	maxInFlight = 128 << 20
	// postOverhead is what a post counts for besides its body.
	postOverhead        = 8 << 10
	minReturned         = 100_000
	maxReportedFailures = 100
)

// A write is one Post on its way.
type write struct {
	*txn
	*Post
	catalog         *catalog
	table, returned *relation
	events          *row.Batch
	outcome         Outcome
	reply           []byte
	source          *fromSource
	hasTurn         bool
	// shipment is set if the write is to go to Kafka.
	shipment *replica.Shipment
}

// Post writes events to a stream or a pushed table, whole or not at all. When it returns without an error,
// they and every change that they caused are on disk.
func (e *Engine) Post(ctx context.Context, p Post) ([]byte, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.users.Done()
	size := int64(p.Size) + postOverhead
	defer e.inFlight.Add(-size)
	if total := e.inFlight.Add(size); total > maxInFlight && total > size {
		return nil, problem.New(problem.Overloaded, "more than %d MB of posts are waiting to be committed; send this one again shortly", maxInFlight>>20)
	}
	if p.DryRun {
		return e.dryRun(&p)
	}
	if p.IdempotencyKey == "" {
		return e.post(ctx, &p, nil, nil)
	}
	reply, isRepeat, done, err := e.claim(ctx, &p)
	if err != nil || isRepeat {
		return reply, err
	}
	defer done()
	if e.config.Replica != nil {
		return e.postOnce(ctx, &p)
	}
	return e.post(ctx, &p, nil, nil)
}

func (e *Engine) post(ctx context.Context, p *Post, source *fromSource, claim replica.Claim) ([]byte, error) {
	done, err := e.apply(ctx, p, source)
	if shipment := done.shipment; shipment != nil {
		shipment.Claim, shipment.Reply = claim, done.reply
		return done.reply, e.ship(ctx, shipment, p.Table, source)
	}
	e.journal.Await(done.seq)
	return done.reply, err
}

// applied is a write that waits for the disk or, if it has a shipment, for Kafka.
type applied struct {
	reply    []byte
	seq      uint64
	shipment *replica.Shipment
}

func (e *Engine) apply(ctx context.Context, p *Post, source *fromSource) (done applied, err error) {
	err = e.followingCollations(func() (err error) {
		done, err = e.tryApply(ctx, p, source)
		return err
	})
	return done, err
}

// tryApply gives its memory back before the wait for the disk, so that the next post finds it in the processor's cache.
func (e *Engine) tryApply(ctx context.Context, p *Post, source *fromSource) (applied, error) {
	hasTurn := e.takesTurns(p)
	if hasTurn {
		if err := e.turns.take(ctx); err != nil {
			return applied{}, err
		}
	}
	w := write{txn: e.newTxn(), Post: p, source: source, hasTurn: hasTurn}
	defer w.endTurn()
	w.events = w.Batch(0)
	defer w.release()
	defer w.Release(w.events)
	var decodedFor *row.Schema
	for done := false; !done; {
		if err := w.resolve(e.catalog.Load()); err != nil {
			return applied{}, err
		}
		if err := w.awaitBacklogs(ctx); err != nil {
			return applied{}, err
		}
		if err := e.space.refusal(e); err != nil {
			return applied{}, err
		}
		// Decoding needs only the columns, so it holds no lock, and is done again if they change meanwhile.
		var err error
		if decodedFor != w.table.schema {
			decodedFor = w.table.schema
			w.events.Reset(len(decodedFor.Columns))
			err = p.Decode(decodedFor, w.events)
		}
		if err == nil {
			done, err = w.pinAndApply(ctx)
		}
		if err == nil && !done {
			err = w.awaitLookups(ctx)
		}
		if err != nil {
			return applied{}, err
		}
	}
	if p.IdempotencyKey == "" || w.shipment != nil {
		w.render()
	}
	return applied{w.reply, w.outcome.Seq, w.shipment}, nil
}

func (w *write) resolve(c *catalog) (err error) {
	w.catalog = c
	if w.source != nil {
		w.table = c.byName[w.Table]
		if w.table == nil || w.table.link != w.source.link {
			return errRedefined
		}
		return nil
	}
	if w.table, err = c.find(KindTable, w.Table); err != nil {
		return err
	}
	if err := w.engine.checkPostable(w.table); err != nil {
		return err
	}
	if w.Delete && !w.table.schema.Keyed() {
		return problem.New(problem.BadRequest, "%s is an event stream, from which nothing can be deleted; op=delete needs a table with a primary key", w.table.Name)
	}
	if w.Return == "" {
		return nil
	}
	w.returned = c.named(w.Return)
	if w.returned == nil || w.returned.Kind == KindSink {
		return problem.New(problem.NotFound, "there is no view named %s to return%s", w.Return, suggestName(c.byName, w.Return))
	}
	return w.checkReturnable()
}

func (r *relation) checkWritable() error {
	switch {
	case r.ID == idFailures:
		return problem.New(problem.BadRequest, "%s is a system table, and cannot be written to", r.Name)
	case r.link.connector != httpConnector:
		return problem.New(problem.BadRequest, "%s gets its rows from its '%s' connector; only an 'http' table can be written to", r.Name, r.link.connector)
	}
	return nil
}

// pinAndApply reports false if the post must start again: a lookup has to wait, or its table was redefined after it was decoded.
func (w *write) pinAndApply(ctx context.Context) (bool, error) {
	e, decodedFor := w.engine, w.table.schema
	if w.table.isStream() {
		e.gate.RLock()
		defer e.gate.RUnlock()
	} else {
		e.gate.Lock()
		defer e.gate.Unlock()
	}
	if c := e.catalog.Load(); c != w.catalog {
		if err := w.resolve(c); err != nil || w.table.schema != decodedFor || w.mustWait() {
			return false, err
		}
	}
	route := w.catalog.routes[w.table.ID]
	if err := cmp.Or(e.checkFresh(route.guarded), w.checkCaughtUp(route)); err != nil {
		return false, err
	}
	w.outcome.Accepted = w.events.Len()
	if w.returned != nil {
		w.txn.returned.Reset(len(w.returned.schema.Columns))
	}
	// Only the committer can tell which events are repeats, or see each one's effect on the last.
	piecemeal := (w.Each || w.table.link.traits.DedupKey != nil) && !w.ships()
	if w.table.isStream() && (!piecemeal || route.waits) {
		if !w.prepareEvents(ctx, route, w.table, w.events) {
			return false, nil
		}
		if piecemeal {
			w.discardPrepared()
		}
	}
	switch {
	case w.ships():
		w.outcome.Seq = e.commit(w.pack)
	case w.hasTurn && e.turns.hasQueue():
		w.outcome.Seq = e.commitBy((*journal.Journal).CommitLingering, w.commit)
	default:
		w.outcome.Seq = e.commit(w.commit)
	}
	return true, nil
}

func (w *write) commit() {
	e := w.engine
	w.endTurn() // the next post is then decoded on another core, and not on this one between two commits
	if w.source != nil {
		w.source.recordPosition(e, w.table)
		w.source.recordRejected(w.txn, w.table)
	}
	if w.table.link.traits.DedupKey != nil && !w.Delete {
		w.outcome.Duplicates = w.dropRepeats(w.table, w.events)
		w.outcome.Accepted -= w.outcome.Duplicates
	}
	if !w.Each || w.events.Len() == 0 {
		if w.source != nil && w.source.events.Partitions != nil {
			w.recordProgress(w.table, w.events, w.source.events.Partitions)
		}
		w.transact(w.events)
		w.Progress = nil
	}
	for i := 0; w.Each && i < w.events.Len(); i++ {
		w.reset()
		e.nextTransaction()
		w.transact(&row.Batch{Width: w.events.Width, Values: w.events.Row(i), Weights: w.events.Weights[i : i+1]})
	}
	w.outcome.Failures = w.failures.reported
	if w.IdempotencyKey != "" {
		w.outcome.Seq = e.open
		w.render()
		e.saveReply(w.Post, w.time, w.reply)
	}
}

func (w *write) transact(events *row.Batch) {
	w.writeTable(w.catalog, w.table, events, w.Delete)
	w.collectLate()
	if w.returned != nil {
		w.collectReturned()
	}
}

// collectLate adds the events that each query has found late in this transaction to the outcome.
func (w *write) collectLate() {
	for _, c := range w.changed {
		q := c.relation
		if q.program == nil || q.program.Timeline == nil || q.program.Timeline.LateEvents == 0 {
			continue
		}
		i := slices.IndexFunc(w.outcome.Late, func(late Late) bool { return late.View == q.Name })
		if i < 0 {
			i, w.outcome.Late = len(w.outcome.Late), append(w.outcome.Late, Late{View: q.Name})
		}
		w.outcome.Late[i].Events += q.program.Timeline.LateEvents
	}
}

func (w *write) collectReturned() {
	if c, index := w.find(w.returned.ID), 0; c != nil {
		c.set.Blocks(func(b change.Block, _ int64, _ bool) bool {
			w.outcome.Truncated = len(w.txn.returned.Changes) >= max(minReturned, 2*w.events.Len())
			if w.outcome.Truncated {
				return false
			}
			if w.Each || w.shipment != nil { // the set is about to be reused
				b = slices.Clone(b)
			}
			index = w.txn.returned.Decode(b, w.engine.open, index)
			return true
		})
	}
}

// writeTable is a whole transaction on a stream or a pushed table.
func (t *txn) writeTable(c *catalog, table *relation, events *row.Batch, remove bool) {
	if !table.isStream() && !table.schema.Keyed() {
		t.addCopies(table, events, &t.failures)
		t.saveTableStatus(table)
	} else if !table.isStream() {
		t.upsert(table, events, remove)
		t.saveTableStatus(table)
	} else if t.find(table.ID) == nil {
		t.appendEvents(table, events)
	}
	if t.Progress != nil {
		t.runWithoutRows(table)
	} else if table.Watermark != nil && !table.isStream() && !remove {
		t.noteFutureRows(table, events)
	}
	t.finish(c, table)
}

func (w *write) render() {
	if w.Reply == nil {
		return
	}
	if w.returned != nil {
		reader := w.returned.reader
		w.outcome.Schema, w.outcome.Changes = reader.schema, w.txn.returned.Changes
		reader.present(&w.Context, w.outcome.Changes)
	}
	w.reply = w.Reply(&w.outcome)
}
