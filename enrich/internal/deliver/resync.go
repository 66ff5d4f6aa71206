package deliver

import (
	"context"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
)

// A resynced says what a sink is being sent again.
type resynced struct {
	detail string
	// partial says that rows which it once had may be missing from that.
	partial bool
}

// resync has the sink sent its rows again: the current rows of an updating query, or those of an append-only one
// that the log retains. The caller is the delivery's own goroutine, and must drop the changes that it has read.
// Unless the destination was emptied, every change that it is owed still comes first.
func (d *delivery) resync(emptied bool) resynced {
	db := d.db
	// A query's rows may come from the log, which is read only as far as it is on disk.
	hold, err := db.Enter(d.ctx, d.channel, commit.Updating)
	if err == nil {
		defer hold.Release()
	}
	if err != nil || d.ctx.Err() != nil {
		d.seek(d.saved)
		return resynced{"the rows of the sink's earlier definition are not sent again", true}
	}
	sink := hold.Catalog.ByID[d.channel]
	if sink.IsLogged() {
		return d.rewind()
	}
	db.Sync()
	flow, at := db.NewFlow(), d.saved
	defer flow.Close()
	_, err = flow.Transact(d.ctx, hold, func(tx *commit.Tx) {
		logRows(d.ctx, tx, flow, sink)
		// Older changes would repeat these rows for a sink with no key, or take back rows that it does not have.
		if emptied && d.link.Traits.SinkMode != changelog.Upsert {
			tx.Numbered(func(tx *commit.WriteTx) {
				at = position{seq: tx.First() - 1}
				d.putPosition(tx, at)
			})
		}
	})
	d.seek(at)
	if err != nil {
		return resynced{"the sink's rows could not be sent again, so resync it: " + err.Error(), true}
	}
	if sink.Expires() {
		return resynced{"the sink is sent its query's current rows, which lack any that a state TTL has expired", true}
	}
	return resynced{"the sink is sent its query's current rows", false}
}

// logRows logs all the rows of an updating query as inserts.
func logRows(ctx context.Context, tx *commit.Tx, flow *commit.Flow, r *catalog.Relation) {
	rows := flow.OutputOf(r)
	rd := read.Current(ctx, flow.DB, &tx.StateTx, flow.DB.Journal.Synced(), r)
	defer rd.Close()
	if err := rd.Read(r, commit.EachRow(commit.AddCopies(rows, changelog.Insert))); err != nil {
		commit.Abandon(err)
	}
	tx.LogChanges(r, rows)
	tx.Numbered(func(tx *commit.WriteTx) { r.Runtime.LastExtraRows.Store(tx.Open()) })
}

// rewind goes back in an append-only channel, whose records are the query's rows, as far as the log has no gap.
func (d *delivery) rewind() resynced {
	db := d.db
	start := position{seq: db.Journal.Floor(d.channel)}
	d.save(start)
	d.seek(start)
	cursor := db.Journal.Read(d.channel, start.seq)
	cursor.SkipTrimmed = true
	defer cursor.Close()
	first, ok, _ := cursor.Next() // the delivery reports a failure when it reads the same record
	if !ok {
		return resynced{"none of the sink's rows is retained, so they cannot be sent again", true}
	}
	detail := "the sink is sent its rows since " + time.UnixMicro(first.Time).UTC().Format(time.RFC3339) + " again"
	if db.Journal.Floor(d.channel) > 0 {
		return resynced{detail + "; earlier ones are no longer retained, and cannot be", true}
	}
	return resynced{detail + ", which are all that its present definition has written", false}
}

// refill answers a destination that was emptied, and notes that in joinery_errors.
func (d *delivery) refill(cause error) {
	what := d.link.SafeError(cause, problem.SourceFailed).Detail
	if d.saved == (position{}) {
		d.db.Logger.Info("a sink starts on an empty destination", "sink", d.sink.Name, "detail", what)
		d.seek(d.saved) // the whole channel is still to be sent
		return
	}
	sent := d.resync(true)
	if d.ctx.Err() != nil {
		return
	}
	detail := what + "; " + sent.detail
	d.db.Logger.Warn("filling a sink again", "sink", d.sink.Name, "detail", detail)
	if sent.partial {
		d.sink.Runtime.FailedRows.Add(1)
	}
	d.db.RecordRejections(d.sink, connector.Rejection{Detail: detail})
}
