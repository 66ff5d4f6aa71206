package enrich

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
)

const defaultMemory = 256 << 20

// The fixed numbers of the engine's own maps and log channels.
const (
	idDeltas uint64 = iota + 1
	idDefinitions
	idScripts
	idCursors
	idReplies
	idFailures
	idFailureIndex
	idFailureRing
	idTableStatus
	idCollations
	idDedupKeys
	idLastFixed = iota
)

// Engine runs the pipelines of one data folder. Its methods are safe for concurrent use.
type Engine struct {
	config    Config
	logger    *slog.Logger
	latch     *disk.Latch
	folder    *folder
	store     *store.Store
	journal   *journal.Journal
	scratch   *change.Scratch
	functions *plan.Functions
	catalog   atomic.Pointer[catalog]

	// Locks are taken in this order. defining lets one script at a time change the catalog.
	defining turn
	// gate pins one version of the catalog and of every table that can be looked up: a post to a
	// stream holds it for reading, and whatever changes such a table or the catalog for writing.
	gate sync.RWMutex
	// committer makes its holder the owner of the live state and the writer of the log.
	committer sync.Mutex
	// seq is the last transaction written, and open the one being written. The committer guards both.
	seq, open uint64

	txns      sync.Pool
	inFlight  atomic.Int64 // bytes of posts
	turns     turns
	repeats   repeats
	space     space
	pins      pins
	pools     connector.Pools
	delivered sync.Map // by a sink's channel, its *atomic.Uint64
	loading   sync.Map // each *relation in its first load

	ctx        context.Context // ends at Close
	stop       context.CancelFunc
	closeBegan atomic.Bool
	closing    sync.RWMutex
	closed     bool
	hurry      chan struct{} // closed when the sinks are being waited for, to end their pauses
	hurried    sync.Once
	users      sync.WaitGroup // calls and background work that need the storage open
}

// Open opens or creates a data folder, recovers its state, and starts its refreshes and sinks.
func Open(config Config) (*Engine, error) {
	return open(config, vfs.Default, journal.DefaultSegmentSize)
}

func open(config Config, files vfs.FS, segmentSize int64) (*Engine, error) {
	e, err := load(config, files, segmentSize)
	if err != nil {
		return nil, err
	}
	e.saveLoaded()
	e.resumeWatermarks()
	e.activate(&catalog{}, e.catalog.Load())
	e.reviseQueries()
	if !config.ScriptsFollow {
		e.FollowVariables(e.ctx)
	}
	e.spawn(func() { e.upkeep(e.ctx) })
	e.spawn(func() { e.keepTime(e.ctx) })
	return e, nil
}

// load recovers a data folder, and starts nothing.
func load(config Config, files vfs.FS, segmentSize int64) (_ *Engine, err error) {
	config.Memory = cmp.Or(config.Memory, defaultMemory)
	if config.Now == nil {
		config.Now = time.Now
	}
	e := &Engine{config: config, logger: cmp.Or(config.Logger, slog.Default()), hurry: make(chan struct{})}
	e.turns.working = make(chan struct{}, runtime.GOMAXPROCS(0))
	e.latch = disk.NewLatch(e.logger, config.OnFatal)
	e.ctx, e.stop = context.WithCancel(e.latch.Context())
	defer func() {
		if err != nil {
			e.stop()
			err = errors.Join(err, e.closeStorage())
		}
	}()
	defer e.latch.Recover(&err)
	if e.functions, err = newFunctions(config); err != nil {
		return nil, err
	}
	if e.folder, err = openFolder(files, config.Dir); err != nil {
		return nil, err
	}
	if e.journal, err = journal.Open(files, e.folder.path(logDir), segmentSize, e.logger, e.latch); err != nil {
		return nil, err
	}
	if e.store, err = store.Open(files, e.folder.dir, config.Memory, e.logger, e.latch); err != nil {
		return nil, err
	}
	e.scratch = &change.Scratch{Dir: e.folder.path(scratchDir), Store: e.store, Latch: e.latch}
	if err = e.recover(); err != nil {
		return nil, err
	}
	e.measureSpace()
	return e, nil
}

// unload undoes load.
func (e *Engine) unload() error {
	e.stop()
	for _, r := range e.catalog.Load().ordered {
		if r.link != nil {
			r.link.close(e)
		}
	}
	return e.closeStorage()
}

// recover brings the state from the last checkpoint to the end of the log.
func (e *Engine) recover() error {
	live := e.store.Live
	e.seq = e.journal.Synced()
	if e.seq < live.Checkpointed() {
		return errors.New("the log in " + e.folder.path(logDir) + " ends before the state does, so some of it is missing; restore the data folder from a backup")
	}
	err := e.journal.Replay(live.Checkpointed(), func(r journal.Record) {
		e.store.Reserve(ownerOf(r.Channel))
		if r.Channel == idDeltas {
			live.Replay(r.Payload)
		}
		if r.Commit {
			live.Committed(r.Seq, e.journal.Await)
		}
	})
	if err != nil {
		return err
	}
	live.LogDeltas = func(blob []byte) { e.log(idDeltas, 0, blob, false) }
	c, err := e.loadCatalog()
	if err != nil {
		return err
	}
	for _, r := range c.ordered {
		e.loadExpiryStatus(r)
	}
	e.catalog.Store(c)
	e.keepState(c)
	live.Warm()
	return nil
}

// keepState drops every map that a catalog does not use.
func (e *Engine) keepState(c *catalog) {
	var maps []*store.Map
	for id := idDefinitions; id <= idLastFixed; id++ {
		maps = append(maps, e.store.Live.Map(id))
	}
	for _, r := range c.ordered {
		maps = append(maps, r.maps()...)
	}
	e.store.Live.Keep(maps)
}

var errShuttingDown = problem.New(problem.ShuttingDown, "the server is shutting down; send the request again once it is back")

// enter admits a call, which must end with e.users.Done.
func (e *Engine) enter() error {
	e.closing.RLock()
	defer e.closing.RUnlock()
	if e.closed {
		return errShuttingDown
	}
	if err := e.latch.Err(); err != nil {
		return err
	}
	e.users.Add(1)
	return nil
}

// spawn runs background work, which Close waits for. The caller must itself have entered, or be Open.
func (e *Engine) spawn(work func()) {
	e.users.Go(func() {
		defer e.latch.Recover(nil)
		work()
	})
}

// scoped returns a context that also ends at Close.
func (e *Engine) scoped(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(e.ctx, cancel)
	return ctx, func() {
		detach()
		cancel()
	}
}

// closeGrace is how long Close lets the sinks catch up. What they have not sent by then, they send after the next start.
const closeGrace = 2 * time.Second

// Close finishes the calls in progress, writes a checkpoint and closes the data folder.
func (e *Engine) Close() (err error) {
	if e.closeBegan.Swap(true) {
		return nil
	}
	grace, cancel := context.WithTimeout(e.ctx, closeGrace)
	defer cancel()
	if err := e.awaitSinks(grace, 0); err != nil {
		e.logger.Warn("closing with changes not yet delivered", "error", err)
	}
	e.closing.Lock()
	e.closed = true
	e.closing.Unlock()
	e.stop()
	e.users.Wait()
	for _, r := range e.catalog.Load().ordered {
		r.reader.retire()
	}
	defer func() { err = errors.Join(err, e.closeStorage()) }()
	defer e.latch.Recover(&err)
	e.checkpoint()
	return nil
}

func (e *Engine) closeStorage() (err error) {
	if e.store != nil {
		err = e.store.Close()
	}
	if e.journal != nil {
		err = errors.Join(err, e.journal.Close())
	}
	if e.folder != nil {
		err = errors.Join(err, e.folder.close())
	}
	return err
}

// Stats describes the engine as a whole.
func (e *Engine) Stats() Stats {
	return Stats{
		Seq: e.journal.Synced(), StateBytes: e.store.Resident(), DiskBytes: e.space.used.Load(),
		Syncs: e.journal.Syncs(), Checkpoints: e.store.Live.Checkpoints(), DiskLimit: max(e.space.allowed.Load(), 0),
		FlinkLateRows: e.jobLateRows(),
	}
}

func (e *Engine) now() int64 { return e.config.Now().UnixMicro() }
