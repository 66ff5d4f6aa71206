package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// recorder notes a reply's status. http.ResponseController sees through it, so a failed flush is still reported.
type recorder struct {
	http.ResponseWriter
	status int
}

var recorders = sync.Pool{New: func() any { return new(recorder) }}

func (w *recorder) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *recorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// observe is the router's only middleware.
func (s *server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, next, routeOf) })
}

// serve admits a request, and then measures it under the route that it turned out to have.
func (s *server) serve(inner http.ResponseWriter, r *http.Request, next http.Handler, route func(*http.Request) string) {
	start := time.Now()
	w := recorders.Get().(*recorder)
	*w = recorder{ResponseWriter: inner}
	s.failIf(w, r, s.admit(w, r, next))

	took := time.Since(start)
	s.metrics.record(route(r), w.status, took)
	if s.logger.Enabled(r.Context(), slog.LevelDebug) {
		s.logger.Debug("request", "method", r.Method, "path", r.URL.Path, "status", w.status, "took", took)
	}
	w.ResponseWriter = nil
	recorders.Put(w)
}

// admit passes a request to next, or returns why it is refused.
func (s *server) admit(w *recorder, r *http.Request, next http.Handler) error {
	if !s.requests.enter() {
		return errShuttingDown
	}
	defer s.requests.leave()
	defer s.recoverPanic(w, r)
	shared := s.config.Origins != nil && s.shareWithOrigin(w, r)
	if err := s.checkCaller(r, shared); err != nil {
		return err
	}
	if shared && r.Method == http.MethodOptions {
		answerPreflight(w)
		return nil
	}
	if s.isGuarded() && !isOpen(r.URL.Path) {
		caller, err := s.authenticate(w, r)
		if err != nil {
			return err
		}
		r = r.WithContext(context.WithValue(r.Context(), grantKey{}, caller))
	}
	if r.Method == http.MethodPost {
		if !s.writes.enter() {
			return errShuttingDown
		}
		defer s.writes.leave()
	}
	next.ServeHTTP(w, r)
	return nil
}

func (s *server) recoverPanic(w *recorder, r *http.Request) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
		panic(cause)
	}
	err := fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	if w.status == 0 {
		s.fail(w, r, err)
		return
	}
	s.logger.Error("request failed", "path", r.URL.Path, "error", err)
	panic(http.ErrAbortHandler) // the reply has begun, so only a cut connection can tell the client
}

func (s *server) checkCaller(r *http.Request, shared bool) error {
	if !s.config.AnyHost && !s.isGuarded() && !s.isKnownHost(r.Host) {
		return problem.New(codeForbidden, "the Host header %s is not a loopback name; "+
			"use localhost or 127.0.0.1, or start the server with a token, --allow-host or --insecure", codec.Quote(r.Host))
	}
	if !shared && s.origins.Check(r) != nil {
		return problem.New(codeForbidden, "a web page from another origin may not write here; "+
			"send the request from a server or a terminal, or start the server with --cors-origin")
	}
	return nil
}

func (s *server) isKnownHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if host == "" || strings.EqualFold(host, "localhost") { // browsers always send a Host
		return true
	}
	host = strings.Trim(host, "[]")
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return true
	}
	return slices.ContainsFunc(s.config.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}

// routeOf names the route by its pattern, so that a metric's labels stay few.
func routeOf(r *http.Request) string {
	if patterns := chi.RouteContext(r.Context()).RoutePatterns; len(patterns) > 0 {
		return patterns[0]
	}
	return "none"
}

// shareWithOrigin lets the calling page read the reply, and reports true, if its origin is listed.
func (s *server) shareWithOrigin(w http.ResponseWriter, r *http.Request) bool {
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if origin == "" || !slices.Contains(s.config.Origins, origin) && !slices.Contains(s.config.Origins, "*") {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate")
	return true
}

// answerPreflight asks for no token, because a browser sends none with it.
func answerPreflight(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", "Authorization, Cache-Control, Content-Encoding, Content-Type, Idempotency-Key, Last-Event-ID")
	header.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
}
