package replicated

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/internal/problem"
)

// Resync is refused: a replica's old rows could overwrite newer ones that another has written.
func (e *Engine) Resync(context.Context, string, bool) (build.Resynced, error) {
	return build.Resynced{}, problem.New(problem.Unsupported, "this server is one of several replicas, and has only its share of a sink's rows; "+
		"post the events again, or run the sink on a server of its own")
}

// FollowVariables leaves a restored folder's sinks alone, for the same reason.
func (e *Engine) FollowVariables(ctx context.Context) { e.Executor.FollowVariables(ctx) }
