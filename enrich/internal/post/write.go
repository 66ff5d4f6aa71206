package post

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A Write is one Post on its way.
type Write struct {
	*commit.Flow
	*Post
	origin
	poster  *Poster
	Catalog *catalog.Catalog
	// Hold is set while the write has its gates.
	Hold             *commit.Hold
	Target, Returned *catalog.Relation
	Events           *row.Batch
	Outcome          Outcome
	reply            []byte
	// turn is the queue in which it has a turn, if any.
	turn *commit.Queue
}

// origin says where a write comes from, if that is not a plain request.
type origin struct {
	// Claim is on the write's idempotency key.
	Claim Claim
	// Source holds what a table's source has read, over link.
	Source *connector.Events
	link   *catalog.Link
}

// commit takes the write to its destination. It starts again whenever a lookup has had to wait, or the table has been redefined.
func (w *Write) commit(ctx context.Context) (Confirm, error) {
	var decodedFor *row.Schema
	for {
		if err := w.resolve(w.DB.Catalog()); err != nil {
			return nil, err
		}
		if err := w.awaitBacklogs(ctx); err != nil {
			return nil, err
		}
		if err := w.checkSpace(); err != nil {
			return nil, err
		}
		// Decoding needs only the columns, so it holds no lock, and is done again if they change meanwhile.
		if decodedFor != w.Target.Stored {
			decodedFor = w.Target.Stored
			w.Events.Reset(len(decodedFor.Columns))
			if err := w.Decode(decodedFor, w.Events); err != nil {
				return nil, err
			}
		}
		confirm, err := w.tryCommit(ctx)
		if superseded, ok := errors.AsType[commit.Superseded](err); ok {
			<-superseded.Done
			decodedFor, w.Outcome = nil, Outcome{} // the events may have lost their repeats
			continue
		}
		if confirm != nil || err != nil {
			return confirm, err
		}
		if err := w.AwaitLookups(ctx); err != nil {
			return nil, err
		}
	}
}

func (w *Write) checkSpace() error {
	if w.Delete {
		return w.DB.CheckSpaceToFree()
	}
	return w.DB.CheckSpace()
}

// tryCommit holds the gates. It returns neither a Confirm nor an error if the write must start again.
func (w *Write) tryCommit(ctx context.Context) (Confirm, error) {
	db, id, decodedFor := w.DB, w.Target.ID, w.Target.Stored
	access := commit.Updating
	if w.Target.Kind == catalog.Stream {
		access = commit.Appending
	}
	hold, err := db.Enter(ctx, id, access)
	if errors.Is(err, commit.ErrRedefined) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	w.Hold = hold
	defer hold.Release()
	if hold.Catalog != w.Catalog {
		if err := w.resolve(hold.Catalog); err != nil || w.Target.ID != id || w.Target.Stored != decodedFor || w.mustWait() {
			return nil, err
		}
	}
	w.Limit(w.Events.Len())
	if w.Delete {
		w.MayOverfill()
	}
	route := w.Catalog.Routes[w.Target.ID]
	if err := cmp.Or(checkFresh(db, route.Guarded), w.poster.Destination.Admit(w)); err != nil {
		return nil, err
	}
	w.Outcome.Accepted = w.Events.Len()
	if w.Returned != nil {
		w.ReturnedChanges.Reset(len(w.Returned.Stored.Columns))
	}
	// Only the commit can tell which events are repeats, or see each one's effect on the next. Such a write is
	// prepared just for the answers to its remote lookups.
	piecemeal := w.Each || w.Target.Link.Traits.DedupKey != nil
	if w.Target.Kind == catalog.Stream && (!piecemeal || route.Waits) {
		var prepared bool
		err := w.Interruptible(ctx, hold, func() { prepared = w.PrepareEvents(ctx, route, w.Target, w.Events) })
		if !prepared {
			return nil, err
		}
		if piecemeal {
			w.DiscardPrepared()
		}
	}
	return w.poster.Destination.Commit(ctx, w)
}

// resolve finds the write's table, and the view that it returns, in a catalog.
func (w *Write) resolve(c *catalog.Catalog) (err error) {
	// The keys that an earlier try has asked for are logged with the write, and may come from rows that are erased now.
	if w.Catalog != nil && c != w.Catalog && c.ErasedSince(w.Catalog) {
		w.Remote.Reset()
	}
	w.Catalog = c
	if w.Source != nil {
		w.Target = c.ByName[w.Table]
		if w.Target == nil || w.Target.Link != w.link {
			return commit.ErrRedefined
		}
		return nil
	}
	if w.Target, err = c.Find(catalog.ClassTable, w.Table); err != nil {
		return err
	}
	if err := w.poster.Destination.CheckTable(w.Target); err != nil {
		return err
	}
	if w.Delete && !w.Target.Stored.Keyed() {
		return problem.New(problem.BadRequest, "%s is an event stream, from which nothing can be deleted; op=delete needs a table with a primary key", w.Target.Name)
	}
	if w.Return == "" {
		return nil
	}
	w.Returned = c.Named(w.Return)
	if w.Returned == nil || w.Returned.Kind == catalog.Sink || w.Returned.Kind == catalog.Index {
		return problem.New(problem.NotFound, "there is no view named %s to return%s", w.Return, catalog.SuggestName(c.ByName, w.Return))
	}
	return cmp.Or(w.Returned.CheckRunning(), w.poster.Destination.CheckReturn(w.Returned))
}

// mustWait reports whether a write would reach a lookup in a table that is still loading.
func (w *Write) mustWait() bool {
	if w.Source != nil && (w.Source.Rows == nil || w.Source.Rows.Len() == 0) {
		return false
	}
	return w.Catalog.Blocker(w.Target) != nil
}

// awaitBacklogs holds no lock. A source has no client to keep waiting, so it gives up only to report a failure.
func (w *Write) awaitBacklogs(ctx context.Context) error {
	if !w.mustWait() {
		return nil
	}
	w.endTurn()
	if w.Source != nil {
		return link.AwaitLookedUp(ctx, w.DB, w.Target, 0)
	}
	return link.AwaitLookedUp(ctx, w.DB, w.Target, link.BacklogPatience)
}

// checkFresh refuses to answer from a dimension that is older than its max-staleness.
func checkFresh(db *commit.DB, dimensions []*catalog.Relation) error {
	for _, table := range dimensions {
		version, limit := table.Runtime.Freshness.Version.Load(), table.Link.Schedule.MaxStaleness
		if age := db.Clock().Sub(version.AsOf); age > limit {
			return problem.New(problem.LookupUnanswered, "%s was last read %s ago, which is past its 'max-staleness' of %s; posts are taken again once a refresh succeeds",
				table.Name, age.Round(time.Second), limit)
		}
	}
	return nil
}
