package build

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A resync gives a sink a new channel that starts with all the rows of its query, whose state it leaves alone. So an
// append-only channel still holds each row once, and no destination takes the rows for repeats that it may drop.

// maxWaitingChannels bounds the copies of its rows that resyncs can pile up for a sink that is down.
const maxWaitingChannels = 10

// Resynced says what a sink is sent again.
type Resynced struct {
	// Seq is the transaction that holds the rows.
	Seq  uint64
	Rows int64
	// Complete is false if some rows that the query once gave can no longer be sent.
	Complete bool
	Detail   string
}

// A Rerun says when a resync runs an append-only query again, rather than copy what the log retains of its output.
type Rerun int

const (
	// RerunIfFaithful runs it if that gives the rows that it gave, and RerunAlways even if not.
	RerunIfFaithful Rerun = iota
	RerunAlways
	RerunNever
)

// Resync has a sink sent its query's rows again, after all that it is still owed. They are on disk when it returns.
func Resync(ctx context.Context, db *commit.DB, opener *link.Opener, name string, rerun Rerun) (sent Resynced, err error) {
	for tries := (Tries{}); ; {
		d, err := Begin(ctx, db, opener, Writing, tries, func(*commit.ReadTx) {})
		if err != nil {
			return sent, err
		}
		err = d.Run(func() (err error) {
			defer d.End()
			sent, err = d.resync(name, rerun)
			return err
		})
		if !errors.Is(err, ErrStartAgain) {
			return sent, err
		}
		tries = d.Tries
	}
}

func (d *Draft) resync(name string, rerun Rerun) (sent Resynced, err error) {
	old, err := d.Base.Find(catalog.ClassSink, name)
	if err != nil {
		return sent, err
	}
	sink, err := d.reopenForResync(old)
	if err != nil {
		return sent, err
	}
	count := func(tx *commit.Tx, rows *change.Set) {
		sent.Rows = int64(rows.Len())
		tx.Numbered(func(tx *commit.WriteTx) {
			sink.Runtime.Forgetful.CompareAndSwap(old.ID, sink.ID) // it names the state by its channel
			sent.Seq = tx.Open()
		})
	}
	if old.IsLogged() {
		rows := d.newSinkSet()
		if sent, err = d.gatherLogged(old, rows, rerun); err != nil {
			return sent, err
		}
		d.sinks.first = append(d.sinks.first, firstRows{sink, sink.ID, rows})
		d.addHandover(&handover{sources: []source{{sink: old, visit: addDated(rows), changesOnly: true}}, write: func(tx *commit.Tx) { count(tx, rows) }})
	} else {
		sent.Detail, sent.Complete = "its query's current rows, as inserts", !old.Expires()
		if !sent.Complete {
			sent.Detail += "; any that a state TTL has expired cannot be sent"
		}
		d.refill(source{sink: old}, func(tx *commit.Tx, rows *change.Set) {
			tx.LogChanges(sink, rows)
			count(tx, rows)
		})
	}
	d.resyncs = true
	err = d.Publish(func(*commit.Tx) {})
	sent.Detail = sink.Name + " is sent " + sent.Detail
	return sent, err
}

// reopenForResync puts a sink in the next catalog with a new channel.
func (d *Draft) reopenForResync(old *catalog.Relation) (*catalog.Relation, error) {
	if old.Query == nil {
		return nil, problem.New(problem.BadRequest, "%s has no INSERT … SELECT, so it has no rows to be sent again", old.Name)
	}
	if err := cmp.Or(old.CheckRunning(), d.db.CheckSpace()); err != nil {
		return nil, err
	}
	if old.IsLogged() && old.Link.Traits.SinkMode == changelog.Retract && d.db.MayBeErased(old.ID, 0) { // its channel may be copied as it is
		return nil, problem.New(problem.BadRequest, "%s still holds changes that an ERASE has yet to remove; try again once that has finished", old.Name)
	}
	sink := *old
	d.Reopen(&sink)
	switch waiting := slices.DeleteFunc(old.Channels(), d.db.IsDelivered); {
	case len(waiting) >= maxWaitingChannels:
		return nil, problem.New(problem.BadRequest, "%s has yet to deliver %d resyncs or earlier definitions; see its status, and try again once it has caught up", old.Name, len(waiting))
	case !sink.Link.Traits.SameTable(&old.Link.Traits):
		return nil, problem.New(problem.BadRequest, "a variable now gives %s another destination; restore the variable, or apply the change first", old.Name)
	}
	return &sink, d.Put(&sink, nil)
}

// gatherLogged collects the rows that an append-only query has given up to the draft's snapshot. A file's are always
// those of its channel. Any other sink's channel may lack some, or predate a rebuild, so its query is run again if it can be.
func (d *Draft) gatherLogged(sink *catalog.Relation, rows *change.Set, rerun Rerun) (Resynced, error) {
	if sink.IsRewritten() {
		return Resynced{Complete: true, Detail: "all the rows of its file"}, d.copyChannel(sink, rows)
	}
	var loss, doubt string
	lost, unknown := d.lostInput(sink), d.lacksHistory(sink, true)
	if lost != nil {
		loss = "; those that came from expired rows of " + lost.Name + " cannot be sent"
	}
	if unknown != nil {
		doubt = "the history of " + unknown.Name + " is not kept"
	} else if lost != nil && !sink.Query.Stateless() {
		doubt = "it keeps state, and some rows of " + lost.Name + " have expired"
	}
	sent := Resynced{Complete: lost == nil, Detail: "the rows that its query gives for the retained events"}
	switch {
	case rerun == RerunAlways:
	case rerun == RerunNever, sink.KeepsRowsInLog() && (doubt != "" || sink.Query.IsVolatile()):
		sent.Detail = "the rows that it has been sent since its columns last changed" + loss
		return sent, d.copyHeld(sink, rows)
	case doubt != "":
		return sent, problem.New(problem.BadRequest, "running the query of %s again could give other rows than it did, because %s; "+
			"to send those all the same, add ?force=true", sink.Name, doubt)
	}
	if unknown != nil {
		sent.Detail += ", joined to the current rows of " + unknown.Name
	}
	sent.Detail += loss
	return sent, d.rerun(sink, rows, unknown != nil)
}

// lostInput returns a relation that lacks some of the rows which a query has taken in, or nil.
func (d *Draft) lostInput(query *catalog.Relation) *catalog.Relation {
	for _, input := range query.Inputs {
		if input.HasForgotten() {
			return input
		} else if stream := d.expiredStream(input); stream != nil {
			return stream
		}
	}
	return nil
}

// rerun takes a copy of a query through its inputs, with state of its own. Its failed rows are in joinery_errors already.
func (d *Draft) rerun(sink *catalog.Relation, rows *change.Set, currentRows bool) error {
	scratch := d.db.NewGroup()
	defer scratch.Discard()
	query := withOwnState(sink, scratch)
	query.Statement = new(*sink.Statement)
	if currentRows {
		query.Statement.CurrentAsOf = d.past.Now()
	}
	err := d.backfill(query, func(given *row.Batch) {
		rows.At(d.flow.Time)
		rows.Insert(given)
	}, nil)
	d.flow.Failures = commit.FailureList{}
	return err
}

// copyHeld adds what a keyed sink's channel leaves it with, so that no key goes back to a value that a rebuild has replaced.
func (d *Draft) copyHeld(sink *catalog.Relation, rows *change.Set) error {
	h := d.newHolding(sink)
	if !h.upserts() {
		return d.copyChannel(sink, rows)
	}
	err := d.listSource(source{sink: sink, visit: h.add}, d.reading(sink))
	eachKey(h.rows, func(key []byte) {
		held := h.get(key)
		rows.At(held.time)
		rows.AddEncoded(changelog.Insert, held.encoded)
	})
	return err
}

// copyChannel adds the retained changes of a sink, up to the draft's snapshot.
func (d *Draft) copyChannel(sink *catalog.Relation, rows *change.Set) error {
	add, expiry := addDated(rows), d.db.Expiry(sink)
	return d.readChannel(sink, sink.ID, 0, d.pinned, func(values []row.Value, weight, time int64) {
		if time >= expiry {
			add(values, weight, time)
		}
	})
}
