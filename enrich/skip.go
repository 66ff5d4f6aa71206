package enrich

import (
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// Skipped identifies a change that a sink has passed over, and says why it could not take it.
type Skipped struct {
	Seq    uint64
	Index  int
	Detail string
}

// skipWait is how long Skip waits for a sink to fail again, which it does at every retry.
const skipWait = 45 * time.Second

// Skip makes a stuck sink pass over the change that it can never take, which is recorded in joinery_errors.
// A sink that is merely unreachable is not stuck, so nothing can be lost to an outage this way.
func (e *Engine) Skip(ctx context.Context, name string) (Skipped, error) {
	sink, err := e.catalog.Load().find(KindSink, name)
	if err != nil {
		return Skipped{}, err
	}
	if done := make(chan Skipped, 1); sink.link.stuck.Load() {
		select {
		case sink.link.skip <- done:
			return <-done, nil
		case <-ctx.Done():
			return Skipped{}, ctx.Err()
		case <-sink.link.ctx.Done():
		case <-time.After(skipWait):
		}
	}
	return Skipped{}, problem.New(problem.BadRequest, "%s is not stuck on a change, so there is nothing to skip", sink.Name)
}

// rest shows why a write failed and waits before the next. It returns the changes that are still to be sent.
func (d *delivery) rest(changes []changelog.Change, err error, wait time.Duration) []changelog.Change {
	cause, stuck := d.link.secrets.problem(err, problem.SourceFailed), errors.Is(err, connector.ErrRejected) && len(changes) > 0
	d.engine.report(d.sink, "delivery", cause)
	var skips chan chan<- Skipped
	d.sink.link.stuck.Store(stuck)
	if stuck {
		skips = d.sink.link.skip
	}
	select {
	case done := <-skips:
		last := 0
		if changes[0].Op == changelog.UpdateBefore {
			last = 1
		}
		d.sink.link.stuck.Store(false)
		d.recordSkip(changes[last], cause.Detail)
		done <- Skipped{changes[last].Seq, changes[last].Index, cause.Detail}
		return changes[last+1:]
	case <-time.After(wait):
	case <-d.ctx.Done():
	}
	return changes
}

func (d *delivery) recordSkip(c changelog.Change, detail string) {
	input := codec.NewRowWriter(d.schema.Columns, codec.Style{}).Append(nil, c.Row)
	d.save(position{c.Seq - 1, c.Index + 1})
	d.sink.shared.failedRows.Add(1)
	d.recordFailure(operator.Failure{Detail: operator.Clip("skipped: " + detail), Input: operator.Clip(string(input)), Weight: 1})
}

// recordFailure adds a row about the sink to joinery_errors.
func (d *delivery) recordFailure(f operator.Failure) {
	e, t := d.engine, d.engine.newTxn()
	defer t.release()
	t.failures.merge(failure{d.sink.Name, f})
	e.gate.RLock()
	seq := e.commit(func() { t.finishWith(e.catalog.Load(), nil) })
	e.gate.RUnlock()
	e.journal.Await(seq)
}
