package deliver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// maxDeliveryBytes is about the most log that one Write carries.
const maxDeliveryBytes = 1 << 20

// A position is how far a sink has got: all of transaction seq, and the first index changes of its next.
type position struct {
	seq   uint64
	index int
}

// A delivery sends one channel of the log to a sink.
type delivery struct {
	db      *commit.DB
	sink    *catalog.Relation // for its status
	link    *catalog.Link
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

// follow sends a channel's changes as they come, until the link is stopped.
func (d *delivery) follow() {
	var wake <-chan struct{}
	if sink, ok := d.link.Sink.(connector.Waker); ok {
		wake = sink.Wake()
	}
	for prepared := false; d.ctx.Err() == nil; {
		changed := d.db.Journal.Watch(d.channel)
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
	if !d.link.Traits.Consumable {
		return true
	}
	var sink *catalog.Relation
	// A script wakes the sink within its commit, just before it stores the catalog.
	d.db.Read(func(*commit.ReadTx) { sink = d.db.Catalog().ByID[d.channel] })
	return sink != nil && sink.Query != nil
}

func (dl *Deliverer) newDelivery(sink *catalog.Relation, def *catalog.Definition) *delivery {
	var stored [2]row.Value
	row.DecodeRow(stored[:], dl.DB.Get(catalog.CursorsMap, commit.IDKey(def.ID)))
	d := &delivery{db: dl.DB, sink: sink, link: sink.Link, ctx: sink.Link.Context, channel: def.ID, schema: &def.Schema}
	d.seek(position{uint64(stored[0].Int()), int(stored[1].Int())})
	return d
}

// seek goes on from a position that the data folder has.
func (d *delivery) seek(at position) {
	d.close()
	d.saved, d.resumed, d.next = at, at, position{seq: at.seq}
	d.cursor = d.db.Journal.Read(d.channel, at.seq)
	d.cursor.SkipTrimmed = true // only what was delivered is trimmed, though a crash may have lost the note of it
	d.db.DeliveredMark(d.channel).Store(at.seq)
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
		link.Report(d.sink, "delivery", err)
		return retry.Sleep(d.ctx, link.SlowestRetry) == nil
	}
	isErased := len(changes) == 0 && d.next.seq > d.saved.seq // the records were empty
	if isErased || (len(changes) > 0 && d.send(changes)) {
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
		if d.resumed.index > 0 && d.db.Journal.Floor(d.channel) <= d.resumed.seq {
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
	for backoff := link.Backoff(); d.ctx.Err() == nil; {
		sent, err := d.write(changes)
		if err != nil && sent > 0 && changes[sent-1].Op == changelog.UpdateBefore {
			sent--
		}
		d.sink.Runtime.Changes.Add(int64(sent))
		if err == nil {
			d.sink.Link.Stuck.Store(false)
			link.Report(d.sink, "delivery", nil)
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
			changes = d.backOff(changes, err, backoff.Next())
		}
	}
	return false
}

// save notes the position without waiting for the disk: if a crash loses it, some changes are sent twice.
func (d *delivery) save(at position) {
	d.db.Write(func(tx *commit.WriteTx) { d.putPosition(tx, at) })
	d.saved = at
	d.db.DeliveredMark(d.channel).Store(at.seq)
}

// putPosition stores a position, unless the channel is gone.
func (d *delivery) putPosition(tx *commit.WriteTx, at position) {
	if d.db.Catalog().HasChannel(d.channel) {
		tx.Map(catalog.CursorsMap).Put(commit.IDKey(d.channel), row.AppendRow(nil, []row.Value{row.Int(int64(at.seq)), row.Int(int64(at.index))}))
	}
}

// skipWait is how long Skip waits for a sink to fail again, which it does at every retry.
const skipWait = 45 * time.Second

// Skip makes a stuck sink pass over the change that it can never take, which is recorded in joinery_errors.
// A sink that is merely unreachable is not stuck, so nothing can be lost to an outage this way.
func (dl *Deliverer) Skip(ctx context.Context, name string) (catalog.Skipped, error) {
	sink, err := dl.DB.Catalog().Find(catalog.ClassSink, name)
	if err != nil {
		return catalog.Skipped{}, err
	}
	if done := make(chan catalog.Skipped, 1); sink.Link.Stuck.Load() {
		select {
		case sink.Link.Skip <- done:
			return <-done, nil
		case <-ctx.Done():
			return catalog.Skipped{}, ctx.Err()
		case <-sink.Link.Context.Done():
		case <-time.After(skipWait):
		}
	}
	return catalog.Skipped{}, problem.New(problem.BadRequest, "%s is not stuck on a change, so there is nothing to skip", sink.Name)
}

// backOff reports why a write failed, and waits for the next try or for a Skip. It returns the changes that are still to be sent.
func (d *delivery) backOff(changes []changelog.Change, err error, wait time.Duration) []changelog.Change {
	cause, stuck := d.link.SafeError(err, problem.SourceFailed), errors.Is(err, connector.ErrRejected) && len(changes) > 0
	link.Report(d.sink, "delivery", cause)
	var skips chan chan<- catalog.Skipped
	d.sink.Link.Stuck.Store(stuck)
	if stuck {
		skips = d.sink.Link.Skip
	}
	select {
	case done := <-skips:
		last := 0
		if changes[0].Op == changelog.UpdateBefore {
			last = 1
		}
		d.sink.Link.Stuck.Store(false)
		d.recordSkip(changes[last], cause.Detail)
		done <- catalog.Skipped{Seq: changes[last].Seq, Index: changes[last].Index, Detail: cause.Detail}
		return changes[last+1:]
	case <-time.After(wait):
	case <-d.ctx.Done():
	}
	return changes
}

func (d *delivery) recordSkip(c changelog.Change, detail string) {
	input := codec.NewRowWriter(d.schema.Columns, codec.Style{}).Append(nil, c.Row)
	if d.db.MayBeErased(d.channel, c.Seq) {
		input, detail = nil, "a change that may hold erased values"
	}
	d.save(position{c.Seq - 1, c.Index + 1})
	d.sink.Runtime.FailedRows.Add(1)
	d.db.RecordRejections(d.sink, connector.Rejection{Detail: "skipped: " + detail, Input: string(input)})
}
