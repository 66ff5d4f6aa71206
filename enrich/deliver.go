package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	// maxDeliveryBytes is about the most log that one Write carries.
	maxDeliveryBytes = 1 << 20
	firstRetry       = 50 * time.Millisecond
	slowestRetry     = 2 * time.Second
)

// A position is how far a sink has got: all of transaction seq, and the first index changes of its next.
type position struct {
	seq   uint64
	index int
}

// deliveredMark holds the transaction through which a channel has been delivered whole.
func (e *Engine) deliveredMark(channel uint64) *atomic.Uint64 {
	mark, _ := e.delivered.LoadOrStore(channel, new(atomic.Uint64))
	return mark.(*atomic.Uint64)
}

func (e *Engine) isDelivered(channel uint64) bool {
	return e.deliveredMark(channel).Load() >= e.journal.Extent(channel).LastSeq
}

// A delivery sends one channel of the log to a sink.
type delivery struct {
	engine  *Engine
	sink    *relation // for its status
	link    *link
	ctx     context.Context
	channel uint64
	schema  *row.Schema

	cursor  *journal.Cursor
	resumed position
	decoder change.Decoder
	blocks  []byte
	next    position // of the next change to be read
	saved   position // as the data folder has it
}

// deliver runs a sink until its link is stopped. What was written for its earlier definitions goes first.
func (e *Engine) deliver(sink *relation) {
	ctx := sink.link.ctx
	defer e.spawn(func() { e.forgetState(sink.Name) })
	defer sink.link.close(e)
	if sink.shared.working.take(ctx) != nil {
		return
	}
	defer sink.shared.working.release()
	e.journal.Await(e.commit(func() {})) // the commit that defined it may have left its first changes
	for _, earlier := range sink.Earlier {
		e.drain(sink, &earlier)
	}
	d := e.newDelivery(sink, &sink.definition)
	defer d.close()
	if rewriter, ok := sink.link.Sink.(connector.Rewriter); ok {
		d.rewrite(rewriter)
		return
	}
	d.restoreState(&sink.definition)
	defer d.finishState()
	d.follow()
}

// follow sends a channel's changes as they come, until the link is stopped.
func (d *delivery) follow() {
	var wake <-chan struct{}
	if sink, ok := d.link.Sink.(connector.Waker); ok {
		wake = sink.Wake()
	}
	for prepared := false; d.ctx.Err() == nil; {
		changed := d.engine.journal.Watch(d.channel)
		if !prepared && d.mayPrepare() {
			prepared = d.send(nil)
			continue
		}
		if d.sendNext() {
			continue
		}
		select {
		case <-changed:
		case <-wake:
			prepared = false
		case <-d.ctx.Done():
		}
	}
}

// mayPrepare is false for a table that has no INSERT and may be meant for reading, so that a wrong name creates no topic.
func (d *delivery) mayPrepare() bool {
	if !d.link.traits.Consumable {
		return true
	}
	var sink *relation
	d.engine.commit(func() { sink = d.engine.catalog.Load().byID[d.channel] }) // a script wakes the sink before it stores its catalog
	return sink != nil && sink.query != nil
}

func (e *Engine) drain(sink *relation, earlier *definition) {
	d := e.newDelivery(sink, earlier)
	defer d.close()
	if e.isDelivered(earlier.ID) {
		return
	}
	d.link = e.connectEarlier(*earlier)
	defer d.link.close(e)
	if _, rewritten := d.link.Sink.(connector.Rewriter); rewritten {
		d.save(position{seq: e.journal.Synced()}) // its rows went with its query
		return
	}
	d.restoreState(earlier)
	defer d.finishState()
	for d.sendNext() {
	}
}

func (e *Engine) newDelivery(sink *relation, def *definition) *delivery {
	var stored [2]row.Value
	e.commit(func() { row.DecodeRow(stored[:], e.store.Live.Map(idCursors).Get(idKey(def.ID))) })
	d := &delivery{engine: e, sink: sink, link: sink.link, ctx: sink.link.ctx, channel: def.ID, schema: &def.Schema}
	d.seek(position{uint64(stored[0].Int()), int(stored[1].Int())})
	return d
}

// seek goes on from a position that the data folder has.
func (d *delivery) seek(at position) {
	d.close()
	d.saved, d.resumed, d.next = at, at, position{seq: at.seq}
	d.cursor = d.engine.journal.Read(d.channel, at.seq)
	d.cursor.SkipTrimmed = true // only what was delivered is trimmed, though a crash may have lost the note of it
	d.engine.deliveredMark(d.channel).Store(at.seq)
}

func (d *delivery) close() {
	if d.cursor != nil {
		d.cursor.Close()
	}
}

// sendNext delivers what the log has next, and reports whether there may be more.
func (d *delivery) sendNext() bool {
	changes, more, err := d.read()
	if err != nil {
		d.engine.report(d.sink, "delivery", err)
		return pause(d.ctx, slowestRetry)
	}
	if len(changes) > 0 && d.send(changes) {
		d.save(d.next)
	}
	return more && d.ctx.Err() == nil
}

func (d *delivery) read() (changes []changelog.Change, more bool, err error) {
	d.decoder.Reset(len(d.schema.Columns))
	for d.blocks = d.blocks[:0]; len(d.blocks) < maxDeliveryBytes || d.needsRestOfTransaction(); {
		record, ok, err := d.cursor.Next()
		if !ok && len(d.blocks) == 0 {
			return nil, false, err
		} else if !ok {
			break
		}
		start := len(d.blocks)
		d.blocks = append(d.blocks, record.Payload...)
		before := len(d.decoder.Changes)
		d.next.index = d.decoder.Decode(d.blocks[start:], record.Seq, d.next.index)
		// The first transaction may have been sent in part before a restart. After a trim it may be another one.
		if d.resumed.index > 0 && d.engine.journal.Floor(d.channel) <= d.resumed.seq {
			fresh := slices.DeleteFunc(d.decoder.Changes[before:], func(c changelog.Change) bool { return c.Index < d.resumed.index })
			d.decoder.Changes = d.decoder.Changes[:before+len(fresh)]
		}
		if !record.More {
			d.next, d.resumed.index = position{seq: record.Seq}, 0
		}
	}
	return d.decoder.Changes, true, nil
}

// needsRestOfTransaction reports whether the changes read so far end within a transaction that the sink wants whole.
func (d *delivery) needsRestOfTransaction() bool {
	sink, ok := d.link.Sink.(connector.TransactionWriter)
	return ok && d.next.index > 0 && len(d.blocks) < maxDeliveryBytes+sink.MaxTransactionBytes()
}

// send retries until the sink has every change, and reports false if it was stopped first, or must read its changes anew.
func (d *delivery) send(changes []changelog.Change) bool {
	for wait := firstRetry; d.ctx.Err() == nil; wait = min(2*wait, slowestRetry) {
		sent, err := d.write(changes)
		if err != nil && sent > 0 && changes[sent-1].Op == changelog.UpdateBefore {
			sent--
		}
		d.sink.shared.changes.Add(int64(sent))
		if err == nil {
			d.sink.link.stuck.Store(false)
			d.engine.report(d.sink, "delivery", nil)
			return true
		}
		changes = changes[sent:]
		if sent > 0 && len(changes) > 0 {
			d.save(position{changes[0].Seq - 1, changes[0].Index})
		}
		if errors.Is(err, connector.ErrEmptied) {
			d.refill(err)
			return false
		}
		if d.ctx.Err() == nil {
			changes = d.rest(changes, err, wait)
		}
	}
	return false
}

// save notes the position without waiting for the disk: if a crash loses it, some changes are sent twice.
func (d *delivery) save(at position) {
	d.engine.commit(func() { d.putPosition(at) })
	d.saved = at
	d.engine.deliveredMark(d.channel).Store(at.seq)
}

// putPosition is for the committer.
func (d *delivery) putPosition(at position) {
	if e := d.engine; e.catalog.Load().hasChannel(d.channel) {
		e.store.Live.Map(idCursors).Put(idKey(d.channel), row.AppendRow(nil, []row.Value{row.Int(int64(at.seq)), row.Int(int64(at.index))}))
	}
}

// channels lists where in the log a relation has changes.
func (r *relation) channels() []uint64 {
	channels := []uint64{r.ID}
	for _, earlier := range r.Earlier {
		channels = append(channels, earlier.ID)
	}
	return channels
}

func (c *catalog) hasChannel(id uint64) bool {
	return c.byID[id] != nil || slices.ContainsFunc(c.ordered, func(r *relation) bool {
		return len(r.Earlier) > 0 && slices.Contains(r.channels(), id)
	})
}

// runPatience is how long a script that is run to its end waits for a sink that fails.
const runPatience = 10 * time.Second

// awaitSinks waits until every sink has delivered all that is committed, or one has been failing for longer than patience.
func (e *Engine) awaitSinks(ctx context.Context, patience time.Duration) error {
	e.journal.Await(e.commit(func() {}))
	e.hurried.Do(func() { close(e.hurry) })
	pending := func(id uint64) bool { return !e.isDelivered(id) }
	for _, sink := range e.catalog.Load().ordered {
		for healthy := time.Now(); sink.Kind == KindSink && (slices.ContainsFunc(sink.channels(), pending) || (sink.isRewritten() && !sink.link.prepared.Load())); {
			if cause := sink.shared.lastError.Load(); cause == nil || *cause == "" {
				healthy = time.Now()
			} else if time.Since(healthy) >= patience || sink.isRewritten() {
				return problem.New(problem.SourceFailed, "writing to %s: %s", sink.Name, *cause)
			}
			if !pause(ctx, 2*time.Millisecond) {
				return fmt.Errorf("writing to %s: %w", sink.Name, ctx.Err())
			}
		}
	}
	return nil
}
