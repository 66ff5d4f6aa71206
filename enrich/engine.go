// Package enrich is the engine: it keeps the catalog, applies transactions and maintains every view. It knows no
// HTTP, MySQL, Redis or Kafka; connectors are handed to it in Config.
//
// This package is a facade. docs/architecture.md describes the packages behind it.
package enrich

import (
	"context"
	"io"

	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/row"
)

// Engine runs the pipelines of one data folder. Its methods are safe for concurrent use.
type Engine struct{ parts *engine.Engine }

// Open opens or creates a data folder, recovers its state, and starts its refreshes and sinks.
func Open(config Config) (*Engine, error) {
	parts, err := engine.Load(config)
	if err == nil {
		err = parts.Start()
	}
	if err != nil {
		return nil, err
	}
	return &Engine{parts}, nil
}

// Close finishes the calls in progress, writes a checkpoint and closes the data folder.
func (e *Engine) Close() error { return e.parts.Close() }

// Exec runs a script, whole or not at all, and returns a result for each statement that it ran.
func (e *Engine) Exec(ctx context.Context, script Script) ([]Result, error) {
	return e.parts.Exec(ctx, script)
}

// Apply makes every object of the named scripts as they say, in one transaction, and returns the plan that it carried out.
func (e *Engine) Apply(ctx context.Context, scripts ...Script) (Preview, error) {
	return e.parts.Apply(ctx, scripts...)
}

// Reload is Apply, and also reconnects each table whose variables now have other values, as when a secret's file has changed.
func (e *Engine) Reload(ctx context.Context, scripts ...Script) (Preview, error) {
	return e.parts.Reload(ctx, scripts...)
}

// Check works out what Apply would do, without loading or writing anything. It does ask sources for their columns.
func (e *Engine) Check(ctx context.Context, scripts ...Script) Preview {
	return e.parts.Check(ctx, scripts...)
}

// Run executes a script and then waits until its sources have ended and its sinks have everything. With a source
// that never ends, that is until ctx does. It calls report with each statement's result, in order, except that a
// SELECT over a source is run and reported last, once the source has ended.
func (e *Engine) Run(ctx context.Context, script Script, report func(Result)) error {
	return e.RunAll(ctx, report, script)
}

// RunAll is Run for several scripts, which are one transaction.
func (e *Engine) RunAll(ctx context.Context, report func(Result), scripts ...Script) error {
	return e.parts.RunAll(ctx, report, scripts...)
}

// FollowVariables defines again each table that a variable has changed since the last start. One that cannot take the
// change stays unconnected, and its status says why. Then, in a folder that was just restored, it resyncs the sinks that
// have keys. Open does this itself, unless Config.ScriptsFollow is set.
func (e *Engine) FollowVariables(ctx context.Context) { e.parts.FollowVariables(ctx) }

// Post writes events to a stream or a pushed table, whole or not at all. When it returns without an error,
// they and every change that they caused are on disk.
func (e *Engine) Post(ctx context.Context, p Post) ([]byte, error) { return e.parts.Post(ctx, p) }

// EventSchema describes the events that Post takes for a table: its columns, less the computed ones.
// It fails, as Post would, if the table takes none.
func (e *Engine) EventSchema(table string) (*row.Schema, error) { return e.parts.EventSchema(table) }

// Refresh scans a dimension now, and returns the transaction from which its rows are current.
// Unless forced, a scan that would delete most of a large table is held.
func (e *Engine) Refresh(ctx context.Context, name string, force bool) (uint64, error) {
	return e.parts.Refresh(ctx, name, force)
}

// Skip makes a stuck sink pass over the change that it can never take, which is recorded in joinery_errors.
// A sink that is merely unreachable is not stuck, so nothing can be lost to an outage this way.
func (e *Engine) Skip(ctx context.Context, name string) (Skipped, error) {
	return e.parts.Skip(ctx, name)
}

// Resync has a sink sent its query's rows again, which are on disk when it returns. Unless forced, it refuses to run an
// append-only query again where that could give other rows than it did.
func (e *Engine) Resync(ctx context.Context, name string, force bool) (Resynced, error) {
	return e.parts.Resync(ctx, name, force)
}

// Reader returns the reader of a table or view. It is the same one until that is rebuilt or its columns change.
func (e *Engine) Reader(kind Kind, name string) (Reader, error) { return e.parts.Reader(kind, name) }

// Readable is Reader, as the interface that package api serves.
func (e *Engine) Readable(kind Kind, name string) (Readable, error) {
	return e.parts.Readable(kind, name)
}

// List describes every table, every view or every sink, by name.
func (e *Engine) List(kind Kind) []Info { return e.parts.List(kind) }

// Info describes one table, view or sink.
func (e *Engine) Info(kind Kind, name string) (Info, error) { return e.parts.Info(kind, name) }

// Loads lists, by name, the dimensions that are in their first load.
func (e *Engine) Loads() []Load { return e.parts.Loads() }

// Stats describes the engine as a whole.
func (e *Engine) Stats() Stats { return e.parts.Stats() }

// Backup writes the engine as of one transaction, which it returns, while posts go on.
func (e *Engine) Backup(ctx context.Context, w io.Writer) (uint64, error) {
	return e.parts.Backup(ctx, w)
}
