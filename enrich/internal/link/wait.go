package link

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

// Work that fails on a link is tried again after a pause, which doubles from FirstRetry to SlowestRetry.
const FirstRetry, SlowestRetry = 50 * time.Millisecond, 2 * time.Second

// RestFactor keeps slow work from loading the other system all the time: it rests this many times as long as it ran.
const RestFactor = 4

// Report sets a relation's last error, and logs it when it changes.
func Report(r *catalog.Relation, work string, err error) {
	previous := r.Runtime.LastError.Load()
	switch wasFailing := previous != nil && *previous != ""; {
	case err != nil && (!wasFailing || *previous != err.Error()):
		r.Link.Logger.Warn(work+" failed", r.Kind.String(), r.Name, "error", err)
	case err == nil && wasFailing:
		r.Link.Logger.Info(work+" works again", r.Kind.String(), r.Name)
	case err == nil:
		return
	}
	r.Runtime.SetError(err)
}

// Backoff returns the pauses between tries of work that fails on a link.
func Backoff() retry.Backoff { return retry.Backoff{First: FirstRetry, Max: SlowestRetry} }

const (
	// A request waits BacklogPatience for a table to load, but only failingPatience once its source is failing.
	BacklogPatience, failingPatience = 5 * time.Second, time.Second
	backlogPoll                      = 5 * time.Millisecond
)

// The uses of a table that wait for its backlog, as errors word them.
const LookingUp, Selecting = "looked up", "read by a one-off SELECT"

// ErrLoading refuses a lookup in a table that has not read its backlog.
func ErrLoading(table *catalog.Relation) error { return errBehind(table, LookingUp) }

func errBehind(table *catalog.Relation, use string) error {
	cause := table.LastError()
	if cause == "" {
		cause = "try again shortly"
	}
	return problem.New(problem.LookupUnanswered, "%s cannot be %s until its backlog has been read: %s", table.Name, use, cause)
}

// AwaitLoaded waits until blocker names no table. It gives up after patience, unless that is zero, or soon if the table is failing.
func AwaitLoaded(ctx context.Context, db *commit.DB, patience time.Duration, use string, blocker func(*catalog.Catalog) *catalog.Relation) error {
	for began := time.Now(); ; {
		table := blocker(db.Catalog())
		if table == nil {
			return nil
		}
		if waited := time.Since(began); (patience > 0 && waited > patience) || (waited > failingPatience && table.LastError() != "") {
			return errBehind(table, use)
		}
		if err := retry.Sleep(ctx, backlogPoll); err != nil {
			return err
		}
		if err := db.Err(); err != nil {
			return err
		}
	}
}

// AwaitLookedUp waits for the tables that a relation's rows look up.
func AwaitLookedUp(ctx context.Context, db *commit.DB, r *catalog.Relation, patience time.Duration) error {
	return AwaitLoaded(ctx, db, patience, LookingUp, func(c *catalog.Catalog) *catalog.Relation { return c.Blocker(r) })
}
