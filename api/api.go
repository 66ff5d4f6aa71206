// Package api serves an engine over HTTP, as openapi.yaml describes.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/joinery/joinery/api/console"
	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/internal/codec"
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
	grants  []grant
	origins *http.CrossOriginProtection
	metrics *metrics
	feeds   feeds

	decoders cache[*row.Schema, *decode.Decoder]
	writers  cache[writerKey, *codec.RowWriter]

	bodyBytes   atomic.Int64 // held by the requests in progress
	subscribers atomic.Int64
	backups     atomic.Int64
	describing  sync.Mutex // typed documents are built one at a time, since one can be tens of megabytes

	requests, writes gate
	endStreams       func()
	streaming        context.Context // done once the streams are to end
}

// New returns the API of engine. To stop, call Drain, shut the http.Server down, call Close, and then close the engine.
func New(engine Backend, config Config) *Handler {
	return newHandler(engine, config, defaultLimits)
}

func newHandler(engine Backend, config Config, limits limits) *Handler {
	s := &server{
		engine:  engine,
		logger:  cmp.Or(config.Logger, slog.Default()),
		limits:  limits,
		config:  config,
		grants:  grantsOf(config.Tokens),
		origins: http.NewCrossOriginProtection(),
		feeds:   feeds{limits: limits, shared: map[shape]*feed{}},
	}
	s.streaming, s.endStreams = context.WithCancel(context.Background())
	s.metrics = newMetrics(s, config.Metrics)

	router := chi.NewRouter()
	router.Use(s.observe)
	router.NotFound(s.noRoute)
	router.MethodNotAllowed(s.wrongMethod(router))
	console.Mount(router, s.noRoute)
	options := spec.ChiServerOptions{BaseRouter: router, ErrorHandlerFunc: s.badParameter}
	if s.grants != nil {
		options.Middlewares = []spec.MiddlewareFunc{s.authorize}
	}
	spec.HandlerWithOptions(s, options)
	return &Handler{server: s, router: router}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.router.ServeHTTP(w, r) }

// Drain turns /readyz to 503, refuses new writes, and waits for those in progress or for ctx. Then it tells
// every stream to end once it has sent what is committed.
func (h *Handler) Drain(ctx context.Context) error {
	defer h.server.endStreams()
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
