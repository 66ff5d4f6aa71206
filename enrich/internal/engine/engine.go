// Package engine assembles the engine's parts over one data folder, and starts and stops their work.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/deliver"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/recovery"
	"github.com/joinery/joinery/enrich/internal/refresh"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/enrich/internal/upkeep"
	"github.com/joinery/joinery/internal/journal"
)

const (
	defaultMemory = 256 << 20
	// closeGrace is how long Close lets the sinks catch up. What they have not sent by then, they send after the next start.
	closeGrace = 2 * time.Second
	// runPatience is how long a script that is run to its end waits for a sink that fails.
	runPatience = 10 * time.Second
)

// Engine is the parts of an engine. Between Load and Start, a wrapper may replace the Poster's Keys and Destination,
// and the Executor's Policy.
type Engine struct {
	DB *commit.DB
	*post.Poster
	*statement.Executor
	// Manual, if it is set before Start, leaves timers and upkeep to the caller.
	Manual bool

	refresher  *refresh.Refresher
	consumer   *consume.Consumer
	deliverer  *deliver.Deliverer
	config     Config
	closeBegan atomic.Bool
}

// Load recovers a data folder, and starts nothing.
func Load(config Config) (*Engine, error) {
	return LoadFrom(config, vfs.Default, journal.DefaultSegmentSize)
}

// LoadFrom is Load on a file system of the caller's choice, with log files of the given size.
func LoadFrom(config Config, files vfs.FS, segmentSize int64) (*Engine, error) {
	functions, err := newFunctions(config)
	if err != nil {
		return nil, err
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	e := &Engine{config: config}
	db, err := commit.Open(commit.Options{
		FS: files, Dir: config.Dir, Memory: cmp.Or(config.Memory, defaultMemory), MaxDisk: config.MaxDisk, SegmentSize: segmentSize,
		TransactionTime: cmp.Or(config.MaxTransactionTime, commit.DefaultTransactionTime), TransactionBytes: cmp.Or(config.MaxTransactionSize, commit.DefaultTransactionBytes),
		Logger: cmp.Or(config.Logger, slog.Default()), Clock: config.Now, OnFatal: config.OnFatal, OnCatalog: e.activate,
	})
	if err != nil {
		return nil, err
	}
	links := &link.Opener{Connectors: config.Connectors, Monitor: config.Monitor, Files: config.Files, Origin: db.Folder.Origin, Logger: db.Logger}
	e.DB = db
	e.Executor = &statement.Executor{DB: db, Planner: catalog.Planner{Functions: functions}, Links: links, Refresh: e.Refresh, Policy: statement.Unrestricted{}}
	e.Poster = post.New(db, e.Executor.Recollate)
	e.refresher = &refresh.Refresher{DB: db, Recollate: e.Executor.Recollate}
	e.consumer = &consume.Consumer{DB: db, Posts: e.Poster}
	e.deliverer = deliver.New(db, links)
	if err := db.Use(func() error { return recovery.Load(db, links, e.Planner) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.MeasureSpace()
	return e, nil
}

// Unload closes an engine that was never started.
func (e *Engine) Unload() error {
	for _, r := range e.DB.Catalog().Ordered {
		if r.Link != nil {
			link.Close(r.Link)
		}
	}
	return e.DB.Close()
}

// Start begins the refreshes, sources, sinks and upkeep. If it fails, the engine is closed.
func (e *Engine) Start() error {
	db := e.DB
	err := db.Use(func() error {
		recovery.SaveLoaded(db)
		upkeep.ResumeWatermarks(db)
		if err := e.RebuildOutdated(); err != nil {
			return err
		}
		e.activate(&catalog.Catalog{}, db.Catalog())
		e.ReviseQueries()
		if !e.config.ScriptsFollow {
			e.FollowVariables(db.Context())
		}
		db.Folder.Reserve.Start(db.Context())
		e.IndexKeys()
		if !e.Manual {
			db.Go(func() { upkeep.Run(db.Context(), db) })
			db.Go(func() { upkeep.RunTimers(db.Context(), db) })
		}
		return nil
	})
	if err != nil {
		db.Drain()
		return errors.Join(err, db.Close())
	}
	return nil
}

// activate moves readers and background work from one catalog to the next.
func (e *Engine) activate(before, after *catalog.Catalog) {
	for _, old := range before.Ordered {
		next := after.ByID[old.ID]
		if next == nil || next.Output != old.Output {
			e.retire(old)
		}
		if old.Link != nil && (next == nil || next.Link != old.Link) {
			old.Link.Stop()
		}
	}
	for _, r := range after.Ordered {
		r.Output.Current.Store(r)
		if r.Kind == catalog.Sink && before.ByID[r.ID] != r {
			e.DB.Journal.Wake(r.ID)
		}
		if r.Link != nil && !r.Link.Started {
			e.startLink(r)
		}
	}
}

// retire tells a relation's readers to start again.
func (e *Engine) retire(r *catalog.Relation) {
	r.Output.Retired.Store(true)
	e.DB.Journal.Wake(r.Output.Channel)
}

// startLink begins the work on a relation's link, which closes the link once that is stopped.
func (e *Engine) startLink(r *catalog.Relation) {
	db, l := e.DB, r.Link
	l.Started = true
	l.Context, l.Stop = context.WithCancel(db.Context())
	switch {
	case r.Kind == catalog.Sink:
		db.Go(func() { e.deliverer.Run(r) })
	case r.Kind == catalog.Dimension:
		db.Go(func() { e.refresher.Run(r) })
	case l.Source != nil:
		db.Go(func() { e.consumer.Run(r) })
	case l.Monitor != nil:
		db.Go(func() { e.WatchMonitor(r) })
	case l.Lookup != nil:
		db.Go(func() {
			<-l.Context.Done()
			link.Close(l)
		})
	}
}

// Close finishes the calls in progress, writes a checkpoint and closes the data folder.
func (e *Engine) Close() (err error) {
	if e.closeBegan.Swap(true) {
		return nil
	}
	db := e.DB
	grace, cancel := context.WithTimeout(db.Context(), closeGrace)
	defer cancel()
	if err := e.AwaitSinks(grace, 0); err != nil {
		db.Logger.Warn("closing with changes not yet delivered", "error", err)
	}
	db.Drain()
	for _, r := range db.Catalog().Ordered {
		e.retire(r)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	defer db.Latch.Recover(&err)
	_ = db.Checkpoint() // on a full disk, the next start replays the log instead
	return nil
}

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

func (e *Engine) RunAll(ctx context.Context, report func(statement.Result), scripts ...statement.Script) error {
	if err := e.DB.UseUntilClosed(ctx, func(ctx context.Context) error { return e.RunToEnd(ctx, report, scripts...) }); err != nil {
		return err
	}
	return e.AwaitSinks(ctx, runPatience)
}

// AwaitSinks waits until every sink has all that is committed, or one has been failing for longer than patience.
func (e *Engine) AwaitSinks(ctx context.Context, patience time.Duration) error {
	return e.DB.Use(func() error { return e.deliverer.AwaitSinks(ctx, patience) })
}
