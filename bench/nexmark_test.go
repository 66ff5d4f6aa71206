package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/enrich"
)

const (
	recordedAnswers = "testdata/nexmark.json"
	recordCommand   = "go test ./bench -run Nexmark -record"
)

var record = flag.Bool("record", false, "ask Apache Flink for the answers in "+recordedAnswers)

func TestNexmarkQueriesGiveFlinksResults(t *testing.T) {
	// These span 100 seconds, so that windows close while events still come. Flink has one reader: of two, the first
	// could finish so small a file and take the other's too, whose rows would be late.
	events, err := newEventSet(t.TempDir(), 20_000, 5*time.Millisecond, 1)
	if err != nil {
		t.Fatal(err)
	}
	if *record {
		recordAnswers(t, events)
	}
	recorded, err := loadAnswers(recordedAnswers)
	if err != nil {
		t.Fatal(err)
	}
	s := serveInProcess(t, events.dir)
	for _, q := range nexmarkQueries() {
		t.Run(q.name, func(t *testing.T) {
			want := recorded[q.name]
			if want.Fingerprint != events.fingerprint(q) || want.Rows == 0 {
				t.Fatalf("no rows are recorded for this query on these events; run: %s", recordCommand)
			}
			run, err := events.run(t.Context(), s, q, len(events.bodies), nil)
			if err != nil {
				t.Fatal(err)
			}
			if got := run.result; got != want.result {
				t.Errorf("the rows sum up to %+v, and Flink's to %+v", got, want.result)
			}
		})
	}
}

func recordAnswers(t *testing.T, events *eventSet) {
	fresh := answers{}
	if err := events.askFlink(t.Context(), "flink/nexmark", 0, fresh, nexmarkQueries()...); err != nil {
		t.Fatal(err)
	}
	for name, a := range fresh {
		a.Seconds, a.Passes = 0, nil
		fresh[name] = a
	}
	if err := fresh.save(recordedAnswers); err != nil {
		t.Fatal(err)
	}
}

func serveInProcess(t *testing.T, files string) *server {
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := enrich.Open(enrich.Config{
		Dir: t.TempDir(), Files: files, Logger: logger, Connectors: map[string]connector.Factory{"filesystem": file.Factory},
	})
	if err != nil {
		t.Fatal(err)
	}
	handler := api.New(engine, api.Config{Logger: logger})
	listener := httptest.NewServer(handler)
	t.Cleanup(func() {
		listener.Close()
		if err := errors.Join(handler.Close(context.Background()), engine.Close()); err != nil {
			t.Error(err)
		}
	})
	return &server{address: listener.Listener.Addr().String(), connections: 4}
}
