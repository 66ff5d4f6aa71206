package api

import (
	"net/http"
	"net/url"

	"github.com/joinery/joinery/api/internal/spec"
)

const (
	eventsRoute = "/v1/tables/{name}/events"
	// maxKnownURL is the length of the longest URL that is remembered.
	maxKnownURL = 1024
)

// A postTarget is what the URL of a post says, bound and checked. It is remembered, since a client posts to one URL over
// and over, and the generated code parses the whole query again for each of its twenty parameters. That and the
// routing cost more than a small post's events do. Posts share a target, so it never changes.
type postTarget struct {
	server *server
	table  string
	params spec.PostEventsParams // less the Idempotency-Key, which is a header
	query  url.Values
}

type urlKey struct{ path, rawPath, query string }

func keyOf(u *url.URL) urlKey { return urlKey{u.Path, u.RawPath, u.RawQuery} }

// checkTarget checks what the generated code has bound, and remembers it for the next post to the same URL.
func (s *server) checkTarget(r *http.Request, table string, params spec.PostEventsParams) (*postTarget, error) {
	query, err := eventsQuery.parse(r)
	if err != nil {
		return nil, err
	}
	if err := checkPost(&params); err != nil {
		return nil, err
	}
	params.IdempotencyKey = ""
	target := &postTarget{server: s, table: table, params: params, query: query}
	if len(r.RequestURI) <= maxKnownURL && routeOf(r) == eventsRoute {
		s.targets.put(keyOf(r.URL), target)
	}
	return target, nil
}

// knownTarget returns the target of a post to a URL that is remembered. It leaves a bad header to the generated code.
func (s *server) knownTarget(r *http.Request) (*postTarget, bool) {
	if keys := r.Header[keyHeader]; r.Method != http.MethodPost || len(keys) > 1 || len(keys) == 1 && keys[0] == "" {
		return nil, false
	}
	return s.targets.find(keyOf(r.URL))
}

func (t *postTarget) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, key := t.server, ""
	if s.isGuarded() {
		if err := s.checkRights(s.caller(r), eventsRoute, t.table); err != nil {
			s.fail(w, r, err)
			return
		}
	}
	if keys := r.Header[keyHeader]; len(keys) > 0 {
		key = keys[0]
	}
	s.failIf(w, r, s.post(w, r, t, key))
}
