package api

import (
	"context"
	"net/http"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

// These say how long work may go on once the server is stopping. A script that builds can take hours.
const scriptsGrace, postsGrace = time.Second, 5 * time.Second

// A cutoff ends one kind of work when the server stops.
type cutoff struct {
	context.Context
	cut func()
}

func newCutoff() cutoff {
	ctx, cut := context.WithCancel(context.Background())
	return cutoff{ctx, cut}
}

// runUntil ends work when its client leaves, or at a cutoff. Nothing of it is then applied.
func runUntil[T any](end cutoff, r *http.Request, run func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(end.Context, cancel)()
	result, err := run(ctx)
	// A post that a replica was sending to Kafka may have been applied after all, and its error says so.
	if err != nil && end.Err() != nil && problem.From(err, "").Code != problem.Unavailable {
		err = errShuttingDown
	}
	return result, err
}
