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
	"path/filepath"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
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
	Listen   string
	Insecure bool
	Scripts  []string
	Engine   enrich.Config // its Logger must be set
	Hints    io.Writer     // for the commands to try
}

// Run serves until ctx is done, and then drains.
func (s Server) Run(ctx context.Context) (err error) {
	// Listening comes first, so that a port in use is reported before a long recovery or load.
	listener, err := listen(s.Listen, s.Insecure)
	if err != nil {
		return err
	}
	defer listener.Close()
	engine, err := enrich.Open(s.Engine)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	for _, path := range s.Scripts {
		if err := applyScript(ctx, engine, path, s.Engine.Logger); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	return s.serve(ctx, engine, listener)
}

func (s Server) serve(ctx context.Context, engine *enrich.Engine, listener net.Listener) error {
	logger := s.Engine.Logger
	handler := api.New(engine, api.Config{AnyHost: s.Insecure, Logger: logger})
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	url := localURL(listener.Addr().String())
	logger.Info("ready", "url", url, "data", s.Engine.Dir)
	printHints(s.Hints, engine, url)

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	logger.Info("draining")
	if wait(writesGrace, handler.Drain) != nil {
		logger.Warn("cutting off writes that have not finished", "waited", writesGrace)
	}
	if wait(streamsGrace, server.Shutdown) != nil {
		_ = server.Close() // a stalled subscriber can resume from its cursor
	}
	if wait(handlersGrace, handler.Close) != nil {
		logger.Warn("closing the engine with requests still in progress")
	}
	return err
}

func wait(limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return step(ctx)
}

func listen(address string, insecure bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:8080: %w", err)
	}
	if !insecure && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("--listen %s would let anyone on the network run SQL and read every table; "+
			"listen on 127.0.0.1, or add --insecure if something else guards the port", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// localURL returns the URL at which this machine reaches a server that listens on address.
func localURL(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return "http://" + address
}

func applyScript(ctx context.Context, engine *enrich.Engine, path string, logger *slog.Logger) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read the --sql file: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	results, err := engine.Exec(ctx, enrich.Script{SQL: string(text), Trusted: true, Dir: dir, Name: filepath.Base(path)})
	if err != nil {
		return inFile(path, err)
	}
	for _, result := range results {
		for _, warning := range result.Warnings {
			logger.Warn(warning, "file", path, "name", result.Name)
		}
	}
	return nil
}

// inFile words a script's error as file:line:column, which editors can follow.
func inFile(path string, err error) error {
	known, ok := errors.AsType[*problem.Error](err)
	if !ok || known.Line == 0 {
		return fmt.Errorf("%s: %w", path, err)
	}
	return fmt.Errorf("%s:%d:%d: %s", path, known.Line, max(known.Column, 1), known.Detail)
}
