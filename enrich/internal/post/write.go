package post

import (
	"cmp"
	"context"
	"sync/atomic"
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
	poster           *Poster
	Catalog          *catalog.Catalog
	Target, Returned *catalog.Relation
	Events           *row.Batch
	Outcome          Outcome
	reply            []byte
	hasTurn          bool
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
		if confirm, err := w.tryCommit(ctx); confirm != nil || err != nil {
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

// tryCommit holds the gate. It returns neither a Confirm nor an error if the write must start again.
func (w *Write) tryCommit(ctx context.Context) (Confirm, error) {
	db, decodedFor := w.DB, w.Target.Stored
	if w.Target.Kind == catalog.Stream {
		db.Gate.RLock()
		defer db.Gate.RUnlock()
	} else {
		db.Gate.Lock()
		defer db.Gate.Unlock()
	}
	if c := db.Catalog(); c != w.Catalog {
		if err := w.resolve(c); err != nil || w.Target.Stored != decodedFor || w.mustWait() {
			return nil, err
		}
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
		if !w.PrepareEvents(ctx, route, w.Target, w.Events) {
			return nil, nil
		}
		if piecemeal {
			w.DiscardPrepared()
		}
	}
	return w.poster.Destination.Commit(w), nil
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

const minTurnBytes, maxTurnBytes = 16 << 10, 2 << 20

// turns lets a few bulk posts work at a time.
type turns struct {
	working chan struct{} // holds a token for each
	waiting atomic.Int64
}

// hasQueue reports whether enough posts are waiting to keep every core busy through a sync.
func (t *turns) hasQueue() bool { return t.waiting.Load() >= int64(cap(t.working)) }

// takeTurn makes a bulk post wait until a core is free. Many decoded at once would only queue for the committer,
// each with buffers of its own that have left the processor's cache by then. Small posts go ahead, and huge ones and
// those that may wait for a lookup keep no others out.
func (w *Write) takeTurn(ctx context.Context) error {
	if w.Size < minTurnBytes || w.Size > maxTurnBytes {
		return nil
	}
	c, t := w.poster.DB.Catalog(), &w.poster.turns
	if table := c.ByName[w.Table]; table == nil || table.Kind != catalog.Stream || c.Routes[table.ID].Waits {
		return nil
	}
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	select {
	case t.working <- struct{}{}:
		w.hasTurn = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Write) endTurn() {
	if w.hasTurn {
		w.hasTurn = false
		<-w.poster.turns.working
	}
}
