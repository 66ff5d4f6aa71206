package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/fdlimit"
)

const wordCount = `
	CREATE TABLE words (word STRING);
	CREATE VIEW counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;`

type fixture struct {
	apitest.Client
	handler *Handler
	engine  *enrich.Engine
	files   string
}

// start serves a new engine on loopback, and runs script on it.
func start(t testing.TB, script string, adjust ...func(*limits)) fixture {
	t.Helper()
	return startWith(t, Config{HijackStreams: true}, script, adjust...)
}

func startWith(t testing.TB, config Config, script string, adjust ...func(*limits)) fixture {
	t.Helper()
	f := fixture{files: t.TempDir()}
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := enrich.Open(enrich.Config{
		Dir: t.TempDir(), Memory: config.Memory, Files: f.files, Logger: logger, Connectors: map[string]connector.Factory{"filesystem": file.Factory},
	})
	if err != nil {
		t.Fatal(err)
	}
	bounds := limitsFor(config.Memory, fdlimit.Current())
	for _, change := range adjust {
		change(&bounds)
	}
	config.Logger = logger
	f.engine, f.handler = engine, newHandler(engine, config, bounds)
	server := httptest.NewUnstartedServer(f.handler)
	// A small send buffer lets a test stall a subscriber with little data.
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			_ = conn.(*net.TCPConn).SetWriteBuffer(64 << 10)
		}
	}
	server.Start()
	t.Cleanup(func() {
		server.Close()
		if err := f.handler.Close(context.Background()); err != nil {
			t.Error(err)
		}
		if held := engine.Stats().ReadBytes; held != 0 {
			t.Errorf("reads still hold %d bytes", held)
		}
		if err := engine.Close(); err != nil {
			t.Error(err)
		}
		account := f.handler.server.account
		if held := account.Feeds.Load() + account.Inboxes.Load() + account.Bodies.Load() + account.Subscribers.Load() + account.Scans.Load() + account.Results.Load(); held != 0 {
			t.Errorf("%d bytes of messages and bodies are still held", held)
		}
	})
	f.Client = apitest.Client{T: t, URL: server.URL}
	if _, err := engine.Exec(t.Context(), enrich.Script{SQL: script}); err != nil {
		t.Fatal(err)
	}
	return f
}

// numbered makes an event for each number from first up to end, from a format with one %d.
func numbered(format string, first, end int) string {
	var events strings.Builder
	for i := first; i < end; i++ {
		fmt.Fprintf(&events, format+"\n", i)
	}
	return events.String()
}
