package enrich

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// remoteIndexes returns how queries find rows in a table that the engine does not hold.
// Queries that use the same columns share an index, and so a request's answers.
func (e *Engine) remoteIndexes(table *relation) func(columns []int) (operator.Finder, error) {
	l := table.link
	return func(columns []int) (operator.Finder, error) {
		if known, ok := l.indexes.Load(fmt.Sprint(columns)); ok {
			return known.(operator.Finder), nil
		}
		index, err := l.Lookup.Index(table.schema, columns)
		if err != nil {
			return nil, l.secrets.problem(err, problem.BadSQL)
		}
		known, _ := l.indexes.LoadOrStore(fmt.Sprint(columns), &operator.Remote{Index: remoteIndex{index, e, table}})
		return known.(operator.Finder), nil
	}
}

// remoteIndex is a connector's index whose errors are safe to show, and set the table's status.
type remoteIndex struct {
	index  connector.Index
	engine *Engine
	table  *relation
}

func (x remoteIndex) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	err := x.index.Find(ctx, request, found)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if change, ok := errors.AsType[*connector.Recollated](err); ok {
		return &recollation{x.table.link.lookupProblem(x.table.Name, err), x.table, change}
	} else if err != nil {
		err = x.table.link.lookupProblem(x.table.Name, err)
	}
	x.engine.report(x.table, "lookup", err)
	return err
}

func (x remoteIndex) FindCached(request connector.Request, found func(int, []byte), missed []int) []int {
	cache, caches := x.index.(connector.CachingIndex)
	if !caches {
		for i := range request.Keys {
			missed = append(missed, i)
		}
		return missed
	}
	missed = cache.FindCached(request, found, missed)
	if len(missed) == 0 {
		x.engine.report(x.table, "lookup", nil)
	}
	return missed
}

func (l *link) lookupProblem(table string, err error) error {
	return problem.New(problem.LookupUnanswered, "looking up %s: %s", table, l.secrets.problem(err, problem.LookupUnanswered).Detail)
}

// prepareEvents runs a stream's events through all that needs no state. The caller holds the gate.
// If it reports false, the caller must let go of the gate, call awaitLookups, and try again.
func (t *txn) prepareEvents(ctx context.Context, route *route, stream *relation, events *row.Batch) bool {
	t.appendEvents(stream, events)
	run := func() { t.prepare(route.queries) }
	complete := true
	if t.Remote.Converges() {
		complete = t.Remote.Try(run)
		if complete {
			t.Remote.Keep()
		}
	} else {
		t.Remote.Block(ctx, run)
	}
	if complete && t.Remote.Refusal == nil && t.Remote.RetryAfter == 0 {
		return true
	}
	t.discardPrepared()
	return false
}

// discardPrepared keeps only the answers to remote lookups.
func (t *txn) discardPrepared() {
	t.reset()
	t.failures = failureList{}
}

// awaitLookups fetches the keys that the last run lacked, or makes the pause that a LOOKUP hint has asked for.
// The caller holds no lock, or one slow lookup would hold up a refresh and, behind that, every post.
func (t *txn) awaitLookups(ctx context.Context) error {
	if t.Remote.RetryAfter == 0 || t.Remote.Refusal != nil {
		t.Remote.Fetch(ctx)
		return t.Remote.Refusal
	}
	timer := time.NewTimer(t.Remote.RetryAfter)
	defer timer.Stop()
	select {
	case <-timer.C:
		t.Remote.Retry()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-t.engine.ctx.Done():
		return errShuttingDown
	}
}

// defineLookedUp defines a table whose rows stay in another system.
func (d *draft) defineLookedUp(c tableChange) error {
	if err := d.checkReplaceable(c.previous, "it would read them from another system instead"); err != nil {
		return err
	}
	schema, err := d.describeSource(c, c.link.Lookup.Describe)
	if err != nil {
		return &sourceError{err}
	}
	c.ID, c.shared, c.LookedUp = d.engine.store.NewID(), new(shared), true
	if c.previous != nil && c.previous.isLookedUp() {
		if extended, misfit := extend(c.previous.Schema, schema); misfit == "" {
			c.inherit()
			schema = extended
		}
	}
	if err := d.setSchema(c, schema); err != nil {
		return err
	}
	d.engine.complete(c.relation, nil)
	return d.put(c.relation, nil)
}
