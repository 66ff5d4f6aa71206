package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
)

// unavailable answers a request that cannot be passed to the API for now. The process is alive, so /healthz says so.
type unavailable struct {
	origins      []string
	code, detail string
}

func (u unavailable) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); slices.Contains(u.origins, origin) || slices.Contains(u.origins, "*") {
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
	_ = json.NewEncoder(w).Encode(map[string]any{
		"type": "urn:joinery:problem:" + u.code, "title": "Service Unavailable", "status": http.StatusServiceUnavailable,
		"code": u.code, "detail": u.detail, "retry_after": 1,
	})
}
