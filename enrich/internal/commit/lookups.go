package commit

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/row"
)

// PrepareEvents runs a stream's events through all that needs no state. The caller holds the gate.
// If it reports false, the caller must let go of the gate, call awaitLookups, and try again.
func (flow *Flow) PrepareEvents(ctx context.Context, route *catalog.Route, stream *catalog.Relation, events *row.Batch) bool {
	flow.AppendEvents(stream, events)
	run := func() {
		flow.SharePrefixes(route.Common, func() { flow.Prepare(route.Queries) })
	}
	complete := true
	if flow.Remote.Converges() {
		complete = flow.Remote.Try(run)
		if complete {
			flow.Remote.Keep()
		}
	} else {
		flow.Remote.Block(ctx, run)
	}
	if complete && flow.Remote.Refusal == nil && flow.Remote.RetryAfter == 0 {
		return true
	}
	flow.DiscardPrepared()
	return false
}

// DiscardPrepared keeps only the answers to remote lookups.
func (flow *Flow) DiscardPrepared() {
	flow.Clear()
	flow.Failures, flow.uncounted = FailureList{}, nil
}

// AwaitLookups fetches the keys that the last run lacked, or makes the pause that a LOOKUP hint has asked for.
// The caller holds no lock, or one slow lookup would hold up a refresh and, behind that, every post.
func (flow *Flow) AwaitLookups(ctx context.Context) error {
	if flow.Remote.RetryAfter == 0 || flow.Remote.Refusal != nil {
		flow.Remote.Fetch(ctx)
		return flow.Remote.Refusal
	}
	timer := time.NewTimer(flow.Remote.RetryAfter)
	defer timer.Stop()
	select {
	case <-timer.C:
		flow.Remote.Retry()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-flow.DB.Context().Done():
		return flow.DB.Err()
	}
}
