package cli

import (
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/api"
)

const startingProblem = `{"type":"urn:joinery:problem:starting","title":"Service Unavailable","status":503,"code":"starting",` +
	`"detail":"the server is recovering its data folder and applying its scripts; try again once /readyz answers 200"}` + "\n"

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
	if origin := r.Header.Get("Origin"); slices.Contains(h.origins, origin) || slices.Contains(h.origins, "*") {
		w.Header().Set("Access-Control-Allow-Origin", origin) // or a page's EventSource would give up
		w.Header().Set("Vary", "Origin")
	}
	if r.Method == http.MethodGet && r.URL.Path == "/healthz" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"status":"ok"}`+"\n")
		return
	}
	if r.Method == http.MethodGet && r.Header.Get("Last-Event-ID") != "" { // EventSource gives up on a 503
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, "retry: 1000\n\n")
		return
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, startingProblem)
}
