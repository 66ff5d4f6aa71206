package api

import (
	"net/http"

	"github.com/joinery/joinery"
	"github.com/joinery/joinery/api/internal/spec"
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
