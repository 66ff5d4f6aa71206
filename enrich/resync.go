package enrich

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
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
	e := d.engine
	// A query's rows may come from the log, which is read only as far as it is on disk.
	e.gate.Lock()
	defer e.gate.Unlock()
	sink := e.catalog.Load().byID[d.channel]
	switch {
	case sink == nil || d.ctx.Err() != nil:
		d.seek(d.saved)
		return resynced{"the rows of the sink's earlier definition are not sent again", true}
	case sink.isLogged():
		return d.rewind()
	}
	e.journal.Await(e.commit(func() {}))
	at := d.saved
	e.commit(func() {
		// Older changes would repeat these rows for a sink with no key, or take back rows that it does not have.
		if emptied && d.link.traits.SinkMode != changelog.Upsert {
			at = position{seq: e.seq}
			d.putPosition(at)
		}
		e.latch.Must(e.logRows(sink))
	})
	d.seek(at)
	if sink.expires() {
		return resynced{"the sink is sent its query's current rows, which lack any that a state TTL has expired", true}
	}
	return resynced{"the sink is sent its query's current rows", false}
}

// logRows logs all the rows of an updating query as inserts. The caller is the committer.
func (e *Engine) logRows(r *relation) error {
	rows := e.scratch.NewSet()
	defer rows.Reset()
	rows.At(e.now())
	rd := e.newReading(context.Background(), e.seq, store.Snapshot{})
	defer rd.Snapshot.Close()
	rd.include(r)
	err := rd.read(r, eachRow(addCopies(rows, changelog.Insert)))
	e.logChanges(r, rows)
	return err
}

// rewind goes back in an append-only channel, whose records are the query's rows, as far as the log has no gap.
func (d *delivery) rewind() resynced {
	e := d.engine
	start := position{seq: e.journal.Floor(d.channel)}
	d.save(start)
	d.seek(start)
	cursor := e.journal.Read(d.channel, start.seq)
	cursor.SkipTrimmed = true
	defer cursor.Close()
	first, ok, _ := cursor.Next() // the delivery reports a failure when it reads the same record
	if !ok {
		return resynced{"none of the sink's rows is retained, so they cannot be sent again", true}
	}
	detail := "the sink is sent its rows since " + time.UnixMicro(first.Time).UTC().Format(time.RFC3339) + " again"
	if e.journal.Floor(d.channel) > 0 {
		return resynced{detail + "; earlier ones are no longer retained, and cannot be", true}
	}
	return resynced{detail + ", which are all that its present definition has written", false}
}

// expires reports whether a state TTL applies to r or to anything that it reads.
func (r *relation) expires() bool {
	seen := map[*relation]bool{}
	var expires func(r *relation) bool
	expires = func(r *relation) bool {
		if seen[r] {
			return false
		}
		seen[r] = true
		return (r.program != nil && r.program.Expires) || slices.ContainsFunc(r.inputs, expires)
	}
	return expires(r)
}

// isRefilled reports whether r is a sink that can find its destination emptied, and so has a use for delivered rows.
func (r *relation) isRefilled() bool {
	return r.Kind == KindSink && r.link.traits.Kafka
}

// refill answers a destination that was emptied, and notes that in joinery_errors.
func (d *delivery) refill(cause error) {
	what := d.link.secrets.problem(cause, problem.SourceFailed).Detail
	if d.saved == (position{}) {
		d.engine.logger.Info("a sink starts on an empty destination", "sink", d.sink.Name, "detail", what)
		d.seek(d.saved) // the whole channel is still to be sent
		return
	}
	sent := d.resync(true)
	if d.ctx.Err() != nil {
		return
	}
	detail := what + "; " + sent.detail
	d.engine.logger.Warn("filling a sink again", "sink", d.sink.Name, "detail", detail)
	if sent.partial {
		d.sink.shared.failedRows.Add(1)
	}
	d.recordFailure(operator.Failure{Detail: operator.Clip(detail), Weight: 1})
}
