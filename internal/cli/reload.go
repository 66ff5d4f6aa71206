package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/internal/problem"
)

// A reloader reads a running server's files again: its scripts, certificate, tokens and secrets.
type reloader struct {
	server Server
	// started holds the scripts as they were at the start.
	started     scriptFiles
	certificate atomic.Pointer[tls.Certificate]

	failing prometheus.Gauge
	count   prometheus.Counter
}

func newReloader(server Server, started scriptFiles, certificate *tls.Certificate) *reloader {
	r := &reloader{
		server: server, started: started,
		failing: prometheus.NewGauge(prometheus.GaugeOpts{Name: "joinery_reload_failing", Help: "1 if the latest reload was refused."}),
		count:   prometheus.NewCounter(prometheus.CounterOpts{Name: "joinery_reloads_total", Help: "Finished reloads, refused or not."}),
	}
	r.certificate.Store(certificate)
	return r
}

// tlsConfig gives each new connection the latest certificate. It is nil for plain HTTP.
func (r *reloader) tlsConfig() *tls.Config {
	if r.certificate.Load() == nil {
		return nil
	}
	latest := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.certificate.Load(), nil }
	return &tls.Config{GetCertificate: latest, MinVersion: tls.VersionTLS12}
}

// run reloads, and reports the outcome in the log and the metrics.
func (r *reloader) run(ctx context.Context, engine servedEngine, handler *api.Handler) {
	logger := r.server.Engine.Logger
	logger.Info("reloading")
	err := r.reload(ctx, engine, handler)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		r.failing.Set(1)
		logger.Error("reload refused; everything stays as it was", "error", err)
	} else {
		r.failing.Set(0)
		logger.Info("reloaded")
	}
	r.count.Inc()
}

// reload changes all or nothing: every file is read first, and nothing can fail after the engine's transaction.
func (r *reloader) reload(ctx context.Context, engine servedEngine, handler *api.Handler) error {
	s := r.server
	tokens, err := s.Access.tokens()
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
	if s.Fleet != nil && s.Fleet.Flink {
		if files[0].SQL != r.started[0].SQL {
			return fmt.Errorf("%s has changed, but a script is split between the replicas and Flink only at a start; restart the replicas", files)
		}
		files = nil
	}
	done, err := engine.Reload(ctx, files.scripts(false)...)
	if err != nil && problem.From(err, "").File != "" {
		return files.locate(err)
	} else if err != nil {
		return err
	}
	logApplied(s.Engine.Logger, files, done)
	handler.SetTokens(tokens)
	r.certificate.Store(certificate)
	return nil
}
