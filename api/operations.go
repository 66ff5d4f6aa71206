package api

import (
	"net/http"

	"github.com/joinery/joinery"
	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/internal/problem"
)

func (s *server) GetHealth(w http.ResponseWriter, r *http.Request) {
	s.answer(w, r, spec.Probe{Status: "ok"})
}

func (s *server) GetReadiness(w http.ResponseWriter, r *http.Request) {
	if s.writes.closed.Load() {
		s.fail(w, r, errShuttingDown)
		return
	}
	s.answer(w, r, spec.Probe{Status: "ready"})
}

func (s *server) GetMetrics(w http.ResponseWriter, r *http.Request) {
	if err := noQuery.check(r); err != nil {
		s.fail(w, r, err)
		return
	}
	s.metrics.handler.ServeHTTP(w, r)
}

func (s *server) GetOpenAPI(w http.ResponseWriter, r *http.Request) {
	if err := noQuery.check(r); err != nil {
		s.fail(w, r, err)
		return
	}
	s.reply(w, http.StatusOK, yamlType, []byte(joinery.OpenAPI()))
}

func (s *server) TakeBackup(w http.ResponseWriter, r *http.Request) {
	if err := noQuery.check(r); err != nil {
		s.fail(w, r, err)
		return
	}
	defer s.backups.Add(-1)
	if s.backups.Add(1) > maxBackups {
		s.fail(w, r, problem.New(problem.Overloaded, "%d backups are in progress; try again once one has finished", maxBackups))
		return
	}
	archive := &download{server: s, w: w}
	seq, err := s.engine.Backup(r.Context(), archive)
	switch {
	case err == nil:
		s.logger.Info("sent a backup", "seq", seq)
	case !archive.begun:
		s.fail(w, r, err)
	default:
		s.logger.Warn("a backup was cut short", "error", err)
		panic(http.ErrAbortHandler) // ending the reply in good order would pass it off as whole
	}
}

// download holds back the status until the first byte, so that an early failure can still be explained.
type download struct {
	server *server
	w      http.ResponseWriter
	begun  bool
}

func (d *download) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", "application/x-tar")
		d.w.WriteHeader(http.StatusOK)
	}
	if err := d.server.send(d.w, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
