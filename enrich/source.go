package enrich

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// consume runs a table's source until its link is stopped, or it has no more events.
func (e *Engine) consume(table *relation) {
	l := table.link
	defer l.close(e)
	if table.shared.working.take(l.ctx) != nil {
		return
	}
	defer table.shared.working.release()
	e.interleave(table)
	tried := sync.OnceFunc(func() { close(l.tried) })
	defer tried()
	for wait := firstRetry; l.ctx.Err() == nil; wait = min(2*wait, slowestRetry) {
		var position []byte
		e.commit(func() { position = slices.Clone(e.store.Live.Map(idCursors).Get(idKey(table.ID))) })
		err := e.sourceOf(table).Run(l.ctx, table.schema, position, e.savingSilence(table, func(events connector.Events) error {
			wait = firstRetry
			defer tried()
			err := e.takeEvents(table, events)
			if err == nil && events.CaughtUp {
				table.setLoaded(e.journal.Synced())
			}
			return err
		}))
		if l.ctx.Err() != nil {
			return
		}
		if err == nil && l.traits.Bounded {
			l.exhausted.Store(true)
			return
		}
		if err != nil {
			e.report(table, "reading", l.secrets.problem(err, problem.SourceFailed))
		}
		tried()
		e.wakePartitions(table)
		pause(l.ctx, wait)
	}
}

func (e *Engine) interleave(r *relation) {
	if source, ok := r.link.Source.(connector.Interleaver); ok && r.source.Watermark != nil {
		source.InterleaveBy(e.mergeTime(r))
	}
}

// firstTryPatience is how long a script waits for a source that it has started.
const firstTryPatience = 2 * time.Second

// awaitFirstTry lets a source fix where it starts, so that what is produced after the script's reply is not before that.
func (l *link) awaitFirstTry(ctx context.Context) {
	if !l.started {
		return
	}
	select {
	case <-l.tried:
	case <-ctx.Done():
	case <-time.After(firstTryPatience):
	}
}

// takeEvents commits a source's events, waiting out whatever refuses them.
func (e *Engine) takeEvents(table *relation, events connector.Events) error {
	if events.Keep != nil {
		return e.dropGone(table, events)
	}
	fillUnchanged(table, &events)
	ctx := table.link.ctx
	post := Post{Table: table.Name, Each: events.Each, Decode: func(_ *row.Schema, into *row.Batch) error {
		if rows := events.Rows; rows != nil {
			into.Values, into.Weights = append(into.Values, rows.Values...), append(into.Weights, rows.Weights...)
		}
		return nil
	}}
	for wait := firstRetry; ; wait = min(2*wait, slowestRetry) {
		_, err := e.post(ctx, &post, &fromSource{table.link, events}, nil)
		if errors.Is(err, errRedefined) {
			<-ctx.Done()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Kafka may have taken them after all, which only the group can tell.
		if err != nil && e.split() != nil && table.isRecorded() {
			return err
		}
		e.report(table, "reading", err)
		if err == nil && e.config.Replica != nil && table.isRecorded() {
			return e.awaitDelivery(ctx, table)
		} else if err == nil {
			return nil
		}
		e.wakePartitions(table)
		pause(ctx, wait)
	}
}

// fromSource marks a write as a source's own.
type fromSource struct {
	link   *link
	events connector.Events
}

// recordPosition is called by the committer. A consumer group keeps its own, and a member checks them against this.
func (s *fromSource) recordPosition(e *Engine, table *relation) {
	e.recordFirstBacklog(table, &s.events)
	if s.events.Position != nil {
		e.store.Live.Map(idCursors).Put(idKey(table.ID), s.events.Position)
	}
}

func (s *fromSource) recordRejected(t *txn, table *relation) {
	for _, r := range s.events.Rejected {
		t.failures.add(table, failureOf(r))
	}
}

func failureOf(r connector.Rejection) operator.Failure {
	return operator.Failure{Detail: operator.Clip(r.Detail), Input: operator.Clip(r.Input), Weight: 1}
}

// awaitSources waits until every source has ended, which an unbounded one never does. A bounded one that fails ends the wait.
func (e *Engine) awaitSources(ctx context.Context) error {
	for _, r := range e.catalog.Load().ordered {
		for r.link != nil && (r.link.Monitor != nil || (r.link.Source != nil && !r.link.exhausted.Load())) {
			if cause := r.failure(); cause != "" && !r.isEndless() {
				return problem.New(problem.SourceFailed, "reading %s: %s", r.Name, cause)
			}
			if !pause(ctx, 5*time.Millisecond) {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (r *relation) isEndless() bool {
	return r.link != nil && (r.link.Monitor != nil || (r.link.Source != nil && !r.link.traits.Bounded))
}
