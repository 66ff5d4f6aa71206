package deliver

import (
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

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
	d.save(position{c.Seq - 1, c.Index + 1})
	d.sink.Runtime.FailedRows.Add(1)
	d.db.RecordRejections(d.sink, connector.Rejection{Detail: "skipped: " + detail, Input: string(input)})
}
