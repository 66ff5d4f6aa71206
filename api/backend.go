package api

import (
	"context"
	"io"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

// Backend is what the API serves: an *enrich.Engine, which documents these methods, or a wrapper of one.
type Backend interface {
	Exec(ctx context.Context, script enrich.Script) ([]enrich.Result, error)
	Post(ctx context.Context, post enrich.Post) ([]byte, error)
	Refresh(ctx context.Context, name string, force bool) (uint64, error)
	Skip(ctx context.Context, name string) (enrich.Skipped, error)

	Readable(kind enrich.Kind, name string) (enrich.Readable, error)
	Backup(ctx context.Context, w io.Writer) (uint64, error)

	List(kind enrich.Kind) []enrich.Info
	Info(kind enrich.Kind, name string) (enrich.Info, error)
	EventSchema(table string) (*row.Schema, error)
	Loads() []enrich.Load
	Stats() enrich.Stats
}
