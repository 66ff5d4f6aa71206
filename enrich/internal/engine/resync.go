package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
)

func (e *Engine) Resync(ctx context.Context, name string, force bool) (build.Resynced, error) {
	if force {
		return e.resync(ctx, name, build.RerunAlways)
	}
	return e.resync(ctx, name, build.RerunIfFaithful)
}

func (e *Engine) resync(ctx context.Context, name string, rerun build.Rerun) (sent build.Resynced, err error) {
	err = e.DB.UseUntilClosed(ctx, func(ctx context.Context) (err error) {
		sent, err = build.Resync(ctx, e.DB, e.Links, name, rerun)
		return err
	})
	if err == nil {
		e.DB.Logger.Info("resyncing a sink", "sink", name, "rows", sent.Rows, "detail", sent.Detail)
	}
	return sent, err
}

// FollowVariables ends a start. A restored folder's sinks are seen to only now, when the scripts and the variables have
// said where each writes, so that a copy which is pointed elsewhere sends the original's destinations no old rows.
func (e *Engine) FollowVariables(ctx context.Context) {
	e.Executor.FollowVariables(ctx)
	if !e.DB.Folder.Restored {
		return
	}
	if err := e.resyncRestored(ctx); err != nil && ctx.Err() == nil {
		e.DB.Logger.Error("cannot send the restored sinks their rows again; the next start will try again", "error", err)
	}
}

// resyncRestored resyncs each sink that takes a row in the place of an earlier one. The folder's mark goes last, so a
// crash makes the next start do it all again, which does such a sink no harm.
func (e *Engine) resyncRestored(ctx context.Context) (failures error) {
	for _, r := range e.DB.Catalog().Ordered {
		// A stopped query's sink is sent every row when it is defined again.
		if r.Kind != catalog.Sink || r.Query == nil || r.IsStopped() {
			continue
		}
		if !r.IsRewritten() && (!r.Stored.Keyed() || r.Link.Traits.SinkMode == changelog.Append) {
			continue
		}
		if _, err := e.resync(ctx, r.Name, build.RerunNever); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.Name, err))
		}
	}
	if failures != nil {
		return failures
	}
	return e.DB.Folder.FinishRestore()
}
