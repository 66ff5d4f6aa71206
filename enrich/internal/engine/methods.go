package engine

import (
	"context"
	"io"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/statement"
)

// These are the methods that the facade documents and that no embedded part has under the same name.

func (e *Engine) Stats() commit.Stats                  { return e.DB.Stats() }
func (e *Engine) Loads() []read.Load                   { return read.Loads(e.DB) }
func (e *Engine) List(class catalog.Class) []read.Info { return read.List(e.DB, class) }

func (e *Engine) Backup(ctx context.Context, w io.Writer) (uint64, error) {
	return e.DB.Backup(ctx, w)
}

func (e *Engine) Skip(ctx context.Context, name string) (catalog.Skipped, error) {
	return e.deliverer.Skip(ctx, name)
}

func (e *Engine) Refresh(ctx context.Context, name string, force bool) (uint64, error) {
	return e.refresher.Refresh(ctx, name, force)
}

func (e *Engine) Info(class catalog.Class, name string) (read.Info, error) {
	r, err := e.DB.Catalog().Find(class, name)
	if err != nil {
		return read.Info{}, err
	}
	return read.Describe(e.DB, r), nil
}

func (e *Engine) Reader(class catalog.Class, name string) (read.Reader, error) {
	return read.FindReader(e.DB, class, name)
}

func (e *Engine) Readable(class catalog.Class, name string) (read.Readable, error) {
	reader, err := e.Reader(class, name)
	if err != nil {
		return nil, err
	}
	return reader, nil
}

func (e *Engine) Run(ctx context.Context, script statement.Script, report func(statement.Result)) error {
	if err := e.DB.UseUntilClosed(ctx, func(ctx context.Context) error { return e.RunToEnd(ctx, script, report) }); err != nil {
		return err
	}
	return e.AwaitSinks(ctx, runPatience)
}

// AwaitSinks waits until every sink has all that is committed, or one has been failing for longer than patience.
func (e *Engine) AwaitSinks(ctx context.Context, patience time.Duration) error {
	return e.DB.Use(func() error { return e.deliverer.AwaitSinks(ctx, patience) })
}
