// Package api serves an engine over HTTP, as openapi.yaml describes.
package api

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/joinery/joinery/api/console"
	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/fdlimit"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Config says how to serve an engine.
type Config struct {
	// Tokens, if there are any, are required on every route but the probes, /openapi.yaml and the console's files.
	Tokens []Token
	// AnyHost admits every Host header, as having Tokens does. Otherwise only loopback names and Hosts are answered,
	// so that a web page cannot reach the server through a DNS name of its own.
	AnyHost bool
	Hosts   []string
	// Origins lists the other origins whose pages may call the API, as browsers spell them, or "*" for all.
	Origins []string
	// Replica refuses an apply, of which the other servers would not hear.
	Replica bool
	// Memory is the engine's, in bytes. If it is set, clients together may hold about as much again.
	Memory int64
	// HijackStreams serves streams on plain HTTP/1.1 from the connection itself, in a third of the memory. Their handlers
	// then return at once, so leave it unset behind middleware that changes a reply or must see its end.
	HijackStreams bool
	// Metrics are served at /metrics beside those of the API and the engine.
	Metrics []prometheus.Collector
	Logger  *slog.Logger
}

// Handler is the HTTP API of one engine.
type Handler struct {
	server *server
	router http.Handler
}

// server implements the generated interface.
type server struct {
	engine  Backend
	logger  *slog.Logger
	limits  limits
	config  Config
	grants  atomic.Pointer[[]*grant]
	origins *http.CrossOriginProtection
	metrics *metrics
	feeds   feeds
	routers routers

	decoders cache[*row.Schema, *decode.Decoder]
	writers  cache[writerKey, *codec.RowWriter]
	targets  cache[urlKey, *postTarget]

	account     *admission.Account
	uploads     uploads
	subscribers subscribers
	backups     atomic.Int64
	describing  sync.Mutex // typed documents are built one at a time, since one can be tens of megabytes

	requests, writes gate
	scripts, posts   cutoff
	endStreams       func()
	streaming        context.Context // done once the streams are to end
	overdue          context.Context // done once they have had streamsGrace to do so
}

// New returns the API of engine. To stop, call Drain, shut the http.Server down, call Close, and then close the engine.
func New(engine Backend, config Config) *Handler {
	return newHandler(engine, config, limitsFor(config.Memory, fdlimit.Current()))
}

func newHandler(engine Backend, config Config, limits limits) *Handler {
	account := admission.NewAccount(limits.clientsBytes)
	s := &server{
		engine:  engine,
		logger:  cmp.Or(config.Logger, slog.Default()),
		limits:  limits,
		config:  config,
		account: account,
		origins: http.NewCrossOriginProtection(),
		uploads: uploads{account: account, patience: limits.rowsPatience, arriving: map[*upload]struct{}{}},
		feeds:   feeds{limits: limits, bytes: &account.Feeds, shared: map[shape]*feed{}},
	}
	s.subscribers.limits, s.subscribers.account = &s.limits, account
	account.MakeRoom = s.uploads.evictPaused
	s.scripts, s.posts = newCutoff(), newCutoff()
	s.streaming, s.endStreams = context.WithCancel(context.Background())
	s.overdue = lateBy(s.streaming, streamsGrace)
	s.routers = routers{
		limits: limits, bytes: &account.Inboxes, ending: s.streaming.Done(), running: &s.requests,
		byLog: map[enrich.Changelog]*router{}, inboxes: map[*inbox]struct{}{},
	}
	s.setTokens(config.Tokens)
	s.metrics = newMetrics(s, config.Metrics)

	router := chi.NewRouter()
	router.Use(s.observe)
	router.NotFound(s.noRoute)
	router.MethodNotAllowed(s.wrongMethod(router))
	console.Mount(router, s.noRoute)
	options := spec.ChiServerOptions{BaseRouter: router, ErrorHandlerFunc: s.badParameter}
	if s.isGuarded() {
		options.Middlewares = []spec.MiddlewareFunc{s.authorize}
	}
	spec.HandlerWithOptions(s, options)
	return &Handler{server: s, router: router}
}

// lateBy returns a context that ends some time after another.
func lateBy(ctx context.Context, delay time.Duration) context.Context {
	later, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { time.AfterFunc(delay, cancel) })
	return later
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if target, known := h.server.knownTarget(r); known {
		h.server.serve(w, r, target, func(*http.Request) string { return eventsRoute })
		return
	}
	h.router.ServeHTTP(w, r)
}

// SetTokens replaces the tokens of a handler that was made with some, and ends the streams of those that are gone
// or have other rights. Calls must not overlap.
func (h *Handler) SetTokens(tokens []Token) { h.server.setTokens(tokens) }

// Drain turns /readyz to 503, refuses new writes, and waits for those in progress or for ctx. It gives up any
// script, post or refresh that is not about to finish. Then it tells every stream to end once it has sent what is committed.
func (h *Handler) Drain(ctx context.Context) error {
	defer h.server.endStreams()
	time.AfterFunc(scriptsGrace, h.server.scripts.cut)
	time.AfterFunc(postsGrace, h.server.posts.cut)
	return h.server.writes.close(ctx)
}

// Close refuses every request, and waits until none is using the engine or ctx is done.
func (h *Handler) Close(ctx context.Context) error {
	h.server.endStreams()
	return h.server.requests.close(ctx)
}

var errShuttingDown = problem.New(problem.ShuttingDown, "the server is shutting down; try again once it has restarted")

// gate counts work in progress, and admits no more once it is closed.
type gate struct {
	closed atomic.Bool
	inside atomic.Int64
}

func (g *gate) enter() bool {
	g.inside.Add(1)
	if g.closed.Load() {
		g.leave()
		return false
	}
	return true
}

// extend counts work that a caller inside the gate starts, and that may outlast it.
func (g *gate) extend() { g.inside.Add(1) }

func (g *gate) leave() { g.inside.Add(-1) }

func (g *gate) close(ctx context.Context) error {
	g.closed.Store(true)
	for g.inside.Load() > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

// Backend is what the API serves: an *enrich.Engine, which documents these methods, or a wrapper of one.
type Backend interface {
	Exec(ctx context.Context, script enrich.Script) ([]enrich.Result, error)
	Apply(ctx context.Context, scripts ...enrich.Script) (enrich.Preview, error)
	Check(ctx context.Context, scripts ...enrich.Script) enrich.Preview
	Post(ctx context.Context, post enrich.Post) ([]byte, error)
	Refresh(ctx context.Context, name string, force bool) (uint64, error)
	Skip(ctx context.Context, name string) (enrich.Skipped, error)
	Resync(ctx context.Context, name string, force bool) (enrich.Resynced, error)

	Readable(kind enrich.Kind, name string) (enrich.Readable, error)
	Backup(ctx context.Context, w io.Writer) (uint64, error)

	List(kind enrich.Kind) []enrich.Info
	Info(kind enrich.Kind, name string) (enrich.Info, error)
	EventSchema(table string) (*row.Schema, error)
	Loads() []enrich.Load
	Stats() enrich.Stats
}
