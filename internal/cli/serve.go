// Package cli holds the bodies of the terminal commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/fdlimit"
	"github.com/joinery/joinery/internal/fleet"
)

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 5 * time.Minute // to send a whole body; it does not end a stream
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 128 << 10

	// The steps of a shutdown, which together fit in the 30 s that Kubernetes allows.
	writesGrace   = 20 * time.Second
	streamsGrace  = 3 * time.Second
	handlersGrace = 2 * time.Second
)

// Server is the serve command.
type Server struct {
	Listen  string
	Access  Access
	Scripts []string
	Engine  enrich.Config    // its Logger must be set
	Fleet   *fleet.Settings  // if set, it is a replica, and has one script
	Hints   io.Writer        // for the commands to try
	Reload  <-chan os.Signal // each signal has the files read again, once the server is ready
	Ready   func(url string) // if set, is called once requests are answered
}

// Run serves until ctx is done, and then drains.
func (s Server) Run(ctx context.Context) (err error) {
	config, err := s.Access.config()
	if err != nil {
		return err
	}
	certificate, err := s.Access.certificate()
	if err != nil {
		return err
	}
	files, err := readScripts(s.Scripts)
	if err != nil {
		return err
	}
	reloads := newReloader(s, slices.Clone(files), certificate)
	// Listening comes first, so that a port in use is reported, and probes are answered, during a long recovery or load.
	listener, err := listen(s.Listen, config.AnyHost || config.Tokens != nil)
	if err != nil {
		return err
	}
	logger := s.Engine.Logger
	url := localURL(listener.Addr().String(), certificate != nil)
	startup := &startupHandler{origins: config.Origins}
	server := &http.Server{
		Handler:           startup,
		TLSConfig:         reloads.tlsConfig(),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	descriptors := fdlimit.Current()
	limited := limitConnections(listener, s.Engine.Memory, descriptors)
	limited.install(server, config.Origins)
	go func() { failed <- serve(server, limited) }()
	logger.Info("starting", "url", url)
	if descriptors.Subscribers < api.MaxSubscribers {
		logger.Warn("the limit on open files bounds the clients; raise ulimit -n to serve more",
			"open_files", descriptors.Limit, "connections", descriptors.Connections, "subscribers", descriptors.Subscribers)
	}

	var member *fleet.Member
	s.Engine.ScriptsFollow = true
	open := func() (servedEngine, error) { return enrich.Open(s.Engine) }
	if s.Fleet != nil {
		member, err = fleet.Join(ctx, *s.Fleet, s.Engine, files[0].Script)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return files[0].locate(err)
		}
		defer func() { err = errors.Join(err, member.Close()) }()
		open = func() (servedEngine, error) { return member.Open() }
		files[0].Script, files[0].derived = member.Script, s.Fleet.Flink
	}
	engine, err := open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	if len(files) > 0 {
		done, err := engine.Apply(ctx, files.scripts(false)...)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return files.locate(err)
		}
		logApplied(logger, files, done)
	}
	engine.FollowVariables(ctx)
	if member != nil {
		member.Start(ctx)
		defer member.Stop()
	}
	config.Logger, config.Replica = logger, member != nil
	config.Memory, config.HijackStreams = s.Engine.Memory, true
	config.Metrics = append(config.Metrics, fleet.LateRowsMetric(member), reloads.failing, reloads.count)
	handler := api.New(engine, config)
	startup.api.Store(handler)
	defer drain(server, handler, logger)
	logger.Info("ready", "url", url, "data", s.Engine.Dir)
	if logger.Enabled(ctx, slog.LevelInfo) {
		printHints(s.Hints, engine, url, config.Tokens != nil)
	}
	if s.Ready != nil {
		s.Ready(url)
	}
	for {
		select {
		case <-s.Reload:
			reloads.run(ctx, engine, handler)
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func serve(server *http.Server, listener net.Listener) error {
	if server.TLSConfig == nil {
		return server.Serve(listener)
	}
	return server.ServeTLS(listener, "", "")
}

func drain(server *http.Server, handler *api.Handler, logger *slog.Logger) {
	logger.Info("draining")
	if wait(writesGrace, handler.Drain) != nil {
		logger.Warn("cutting off writes that have not finished", "waited", writesGrace)
	}
	streamsEnd := time.Now().Add(streamsGrace) // Shutdown does not wait for the streams that the handler has hijacked
	if wait(streamsGrace, server.Shutdown) != nil {
		_ = server.Close() // a stalled subscriber can resume from its cursor
	}
	if wait(time.Until(streamsEnd)+handlersGrace, handler.Close) != nil {
		logger.Warn("closing the engine with requests still in progress")
	}
}

func wait(limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return step(ctx)
}

func listen(address string, anywhere bool) (*net.TCPListener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:8080: %w", err)
	}
	if !anywhere && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("--listen %s would let anyone on the network run SQL and read every table; "+
			"listen on 127.0.0.1, set --admin-token, or add --insecure if something else guards the port", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// localURL returns the URL at which this machine reaches a server that listens on address.
func localURL(address string, secure bool) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	if secure {
		return "https://" + address
	}
	return "http://" + address
}

// logApplied logs each statement that did something, and the plan that was carried out.
func logApplied(logger *slog.Logger, files scriptFiles, done enrich.Preview) {
	if len(files) > 0 && len(done.Results)+len(done.Effects) == 0 {
		logger.Info("nothing new to apply", "file", files.String())
	}
	for _, result := range done.Results {
		file := files.named(result.File)
		if result.Statement != "" && result.Rows == nil && !file.derived {
			logger.Info("applied", "file", file.path, "statement", result.Statement, "name", result.Name)
		}
		for _, warning := range result.Warnings {
			logger.Warn(warning, "file", file.path, "name", result.Name)
		}
	}
	if !files.named("").derived {
		for _, effect := range done.Effects {
			logger.Info("plan", string(effect.Kind), effect.Name, "change", effect.Change)
		}
	}
}

// servedEngine is an engine that runs alone, or a replica.
type servedEngine interface {
	api.Backend
	FollowVariables(ctx context.Context)
	Reload(ctx context.Context, scripts ...enrich.Script) (enrich.Preview, error)
	Close() error
}

const startingDetail = "the server is recovering its data folder and applying its scripts; try again once /readyz answers 200"

// startupHandler answers for the API until there is one, so that a long start is not taken for a dead process.
type startupHandler struct {
	api     atomic.Pointer[api.Handler]
	origins []string
}

func (h *startupHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if handler := h.api.Load(); handler != nil {
		handler.ServeHTTP(w, r)
		return
	}
	unavailable{h.origins, "starting", startingDetail}.ServeHTTP(w, r)
}
