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
		fetch := func(tx *operator.Tx, request connector.Request, found func(int, []byte)) error {
			return tx.Inputs.(*txn).ask(table, index, request, found)
		}
		known, _ := l.indexes.LoadOrStore(fmt.Sprint(columns), &operator.Remote{Fetch: fetch})
		return known.(operator.Finder), nil
	}
}

// ask lets go of the gate while it waits, or one slow lookup would hold up a refresh and, behind that, every post.
func (t *txn) ask(table *relation, index connector.Index, request connector.Request, found func(int, []byte)) error {
	e := t.engine
	if t.mayUnpin {
		e.gate.RUnlock()
		defer e.gate.RLock()
	}
	err := index.Find(t.ctx, request, found)
	if t.ctx.Err() != nil {
		return t.ctx.Err()
	}
	if change, ok := errors.AsType[*connector.Recollated](err); ok {
		return &recollation{table.link.lookupProblem(table.Name, err), table, change}
	} else if err != nil {
		err = table.link.lookupProblem(table.Name, err)
	}
	e.report(table, "lookup", err)
	return err
}

func (l *link) lookupProblem(table string, err error) error {
	return problem.New(problem.LookupUnanswered, "looking up %s: %s", table, l.secrets.problem(err, problem.LookupUnanswered).Detail)
}

// lockGate waits for the posts that are pinned, and keeps others out.
func (e *Engine) lockGate() {
	e.gate.Lock()
	e.gateVersion++
}

// maxUnpinnedRounds is how often a post starts again because a table changed while it waited, before it holds on.
const maxUnpinnedRounds = 3

// prepareEvents runs a stream's events through all that needs no state. The caller holds the gate. It reports
// false if the work must be done again, which is after RetryAfter if that is set.
func (t *txn) prepareEvents(ctx context.Context, route *route, stream *relation, events *row.Batch) (bool, error) {
	version := t.engine.gateVersion
	t.ctx, t.Asking.Allowed, t.Asking.RetryAfter = ctx, true, 0
	t.appendEvents(stream, events)
	t.prepare(route.queries)
	t.Asking.Allowed = false
	if t.Asking.Refusal == nil && t.Asking.RetryAfter == 0 && t.engine.gateVersion == version {
		return true, nil
	}
	t.discardPrepared()
	return false, t.Asking.Refusal
}

// discardPrepared keeps only the answers to remote lookups.
func (t *txn) discardPrepared() {
	t.reset()
	t.failures = failureList{}
}

// awaitRetry makes the pause that a LOOKUP hint has asked for, if any.
func (t *txn) awaitRetry(ctx context.Context) error {
	if t.Asking.RetryAfter == 0 {
		return nil
	}
	timer := time.NewTimer(t.Asking.RetryAfter)
	defer timer.Stop()
	select {
	case <-timer.C:
		t.Asking.Retries++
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
