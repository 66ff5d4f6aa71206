package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// The codes that only HTTP has.
const (
	codeUnauthorized problem.Code = "unauthorized"
	codeForbidden    problem.Code = "forbidden"
	codeWrongMethod  problem.Code = "method_not_allowed"
	codeWrongMedia   problem.Code = "unsupported_media_type"
	codeInternal     problem.Code = "internal"
)

var statuses = map[problem.Code]int{
	codeUnauthorized:         http.StatusUnauthorized,
	codeForbidden:            http.StatusForbidden,
	problem.NotFound:         http.StatusNotFound,
	codeWrongMethod:          http.StatusMethodNotAllowed,
	problem.RefreshHeld:      http.StatusConflict,
	problem.TooLarge:         http.StatusRequestEntityTooLarge,
	codeWrongMedia:           http.StatusUnsupportedMediaType,
	problem.KeyReused:        http.StatusUnprocessableEntity,
	problem.OverBudget:       http.StatusUnprocessableEntity,
	codeInternal:             http.StatusInternalServerError,
	problem.SourceFailed:     http.StatusBadGateway,
	problem.LookupUnanswered: http.StatusServiceUnavailable,
	problem.Overloaded:       http.StatusServiceUnavailable,
	problem.Unavailable:      http.StatusServiceUnavailable,
	problem.ShuttingDown:     http.StatusServiceUnavailable,
	problem.DiskFull:         http.StatusInsufficientStorage,
}

// retryAfter gives the seconds to wait after each status that may pass.
var retryAfter = map[int]int{http.StatusServiceUnavailable: 1, http.StatusInsufficientStorage: 10}

// failIf ends a handler, which has replied already unless there is an error.
func (s *server) failIf(w http.ResponseWriter, r *http.Request, err error) {
	if err != nil {
		s.fail(w, r, err)
	}
}

// fail replies with err as problem+json.
func (s *server) fail(w http.ResponseWriter, r *http.Request, err error, others ...spec.ScriptProblem) {
	known := s.caller(r).censor(s.explain(r, err))
	status := cmp.Or(statuses[known.Code], http.StatusBadRequest)
	if seconds := retryAfter[status]; seconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	s.replyValue(w, status, problemType, spec.Problem{
		Type:   "urn:joinery:problem:" + string(known.Code),
		Title:  http.StatusText(status),
		Status: status,
		Code:   string(known.Code),
		Detail: known.Detail,
		File:   known.File,
		Line:   known.Line,
		Column: known.Column,
		Field:  known.Field,

		Others:     others,
		Hint:       strings.TrimPrefix(string(known.Hint), "; "),
		RetryAfter: retryAfter[status],
	})
}

// explain returns what a client may be told of err. The text of an unexpected error goes only to the log.
func (s *server) explain(r *http.Request, err error) *problem.Error {
	if known, ok := errors.AsType[*problem.Error](err); ok {
		return known
	}
	if errors.Is(err, enrich.ErrReset) {
		return problem.New(problem.Overloaded, "the table or view was replaced during the request; try again")
	}
	if errors.Is(err, context.Canceled) && r.Context().Err() != nil {
		return problem.New(problem.BadRequest, "the client closed the connection before the reply")
	}
	s.logger.Error("request failed", "path", r.URL.Path, "error", err)
	return problem.New(codeInternal, "the server failed unexpectedly; its log has the cause")
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) {
	s.fail(w, r, problem.New(problem.NotFound, "there is no route %s; /openapi.yaml lists them", codec.Quote(r.URL.Path)))
}

func (s *server) wrongMethod(routes chi.Routes) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if routes.Match(chi.NewRouteContext(), method, r.URL.EscapedPath()) {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			s.noRoute(w, r)
			return
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		s.fail(w, r, problem.New(codeWrongMethod, "this route takes %s, not %s",
			strings.Join(allowed, " or "), codec.Quote(r.Method)))
	}
}
