package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/joinery/joinery/api/console"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Role is what a token may do.
type Role string

// The roles. An admin may do everything, a writer may post events, and a reader may make GET requests.
const (
	RoleAdmin Role = "admin"
	RoleWrite Role = "write"
	RoleRead  Role = "read"
)

// Token is a bearer token. Each needs a Secret of its own.
type Token struct {
	Secret string
	Role   Role
	// Names, if there are any, limits a read or write token to these tables, views and sinks.
	Names []string
}

const tokenParameter = "access_token"

// roles holds what each route needs. One that is not listed needs an admin.
var roles = map[string]Role{
	"/v1/tables/{name}/events":  RoleWrite,
	"/v1/tables":                RoleRead,
	"/v1/tables/{name}":         RoleRead,
	"/v1/tables/{name}/rows":    RoleRead,
	"/v1/tables/{name}/changes": RoleRead,
	"/v1/views":                 RoleRead,
	"/v1/views/{name}":          RoleRead,
	"/v1/views/{name}/rows":     RoleRead,
	"/v1/views/{name}/changes":  RoleRead,
	"/v1/sinks":                 RoleRead,
	"/v1/sinks/{name}":          RoleRead,
	"/metrics":                  RoleRead,

	"/v1/tables/{name}/events/{view}": RoleWrite,
}

func isOpen(path string) bool {
	return path == "/healthz" || path == "/readyz" || path == "/openapi.yaml" || console.Serves(path)
}

// grant is what a token's bearer may do.
type grant struct {
	digest [sha256.Size]byte
	role   Role
	names  []string
	// keyPrefix separates this token's idempotency keys, so that it never gets a stored reply to another token's request.
	keyPrefix string
	// valid ends when the token is withdrawn.
	valid  context.Context
	revoke context.CancelFunc
}

type grantKey struct{}

// anonymous is the caller where no token is asked for.
var anonymous = grant{valid: context.Background()}

// isGuarded reports whether tokens are asked for, which never changes.
func (s *server) isGuarded() bool { return len(s.config.Tokens) > 0 }

func (s *server) setTokens(tokens []Token) {
	var old, grants []*grant
	if held := s.grants.Load(); held != nil {
		old = *held
	}
	for _, token := range tokens {
		g := &grant{digest: sha256.Sum256([]byte(token.Secret)), role: token.Role}
		g.keyPrefix = "\x00" + string(g.digest[:8])
		if token.Role != RoleAdmin {
			g.names = slices.Clone(token.Names)
		}
		if i := slices.IndexFunc(old, g.equals); i >= 0 {
			g = old[i]
		} else {
			g.valid, g.revoke = context.WithCancel(context.Background())
		}
		grants = append(grants, g)
	}
	s.grants.Store(&grants)
	for _, g := range old {
		if !slices.Contains(grants, g) {
			g.revoke()
		}
	}
}

func (g *grant) equals(other *grant) bool {
	return g.digest == other.digest && g.role == other.role && slices.Equal(g.names, other.names)
}

func (g *grant) isLimited() bool { return len(g.names) > 0 }

func (s *server) caller(r *http.Request) *grant {
	if s.isGuarded() {
		if g, ok := r.Context().Value(grantKey{}).(*grant); ok {
			return g
		}
	}
	return &anonymous
}

func (s *server) authenticate(w http.ResponseWriter, r *http.Request) (*grant, error) {
	refuse := func(challenge, detail string) (*grant, error) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="joinery"`+challenge)
		return nil, problem.New(codeUnauthorized, "%s", detail)
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	inURL := !strings.EqualFold(scheme, "Bearer")
	if inURL {
		secret = r.URL.Query().Get(tokenParameter)
	}
	secret = strings.TrimSpace(secret)
	if secret == "" {
		return refuse("", "this server needs a token; send it in the header Authorization: Bearer TOKEN")
	}
	// Comparing digests, and all of them, takes the same time whatever a token's length, content and place.
	var found *grant
	digest := sha256.Sum256([]byte(secret))
	for _, g := range *s.grants.Load() {
		if subtle.ConstantTimeCompare(digest[:], g.digest[:]) == 1 {
			found = g
		}
	}
	switch {
	case inURL && (found == nil || found.role != RoleRead):
		return refuse(`, error="invalid_token"`, "access_token is not one of this server's read tokens; send any other kind in the Authorization header")
	case found == nil:
		return refuse(`, error="invalid_token"`, "the token is not one of this server's; check it, and leave off any :names")
	}
	return found, nil
}

// authorize runs once a request has found its route.
func (s *server) authorize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.checkRights(s.caller(r), routeOf(r), nameOf(r)); err != nil {
			s.fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkRoute refuses a route that the token may not use, whichever table or view is named.
func (g *grant) checkRoute(route string) error {
	needed, listed := roles[route]
	switch {
	case isOpen(route) || route == typedRoute || g.role == RoleAdmin:
		return nil
	case !listed:
		return problem.New(codeForbidden, "this route needs an admin token, not a %s token", g.role)
	case g.role != needed:
		return problem.New(codeForbidden, "this route needs a %s or admin token, not a %s token", needed, g.role)
	case route == "/metrics" && g.isLimited():
		return problem.New(codeForbidden, "the metrics name every table and view, so they need a read token that is not limited")
	}
	return nil
}

// nameOf returns the table, view or sink in a request's path, as its handler gets it.
func nameOf(r *http.Request) string {
	name := chi.URLParam(r, "name")
	if unescaped, err := url.PathUnescape(name); err == nil && r.URL.RawPath != "" {
		return unescaped
	}
	return name
}

func (s *server) checkRights(caller *grant, route, name string) error {
	if err := caller.checkRoute(route); err != nil || !caller.isLimited() {
		return err
	}
	if name != "" && !s.reaches(caller, name) {
		return outOfReach(name)
	}
	return nil
}

// outOfReach reads the same whether or not the name exists.
func outOfReach(name string) error {
	return problem.New(codeForbidden, "this token is limited to other names than %s; use one that includes it", codec.Quote(name))
}

func (s *server) reaches(caller *grant, name string) bool { return s.spelling(caller, name) != "" }

// spelling returns the caller's own name for what name stands for, or "" if it has none. Letter case is left to
// the engine, for which orders and Orders are one table unless both exist.
func (s *server) spelling(caller *grant, name string) string {
	if !caller.isLimited() || slices.Contains(caller.names, name) {
		return name
	}
	for i, granted := range caller.names {
		if row.Match(caller.names[i:i+1], name) == 0 && s.declaredName(granted) == s.declaredName(name) {
			return granted
		}
	}
	return ""
}

// declaredName returns a name as it was created, or "" if nothing has it.
func (s *server) declaredName(name string) string {
	for _, kind := range []enrich.Kind{enrich.KindTable, enrich.KindView, enrich.KindSink} {
		if info, err := s.engine.Info(kind, name); err == nil {
			return info.Name
		}
	}
	return ""
}

// viewsOf returns the declared names of the views that a limited caller names.
func (s *server) viewsOf(caller *grant) (views []string) {
	for _, name := range caller.names {
		if info, err := s.engine.Info(enrich.KindView, name); err == nil {
			views = append(views, info.Name)
		}
	}
	return views
}

// censor rewords, for a limited token, the errors in which the engine names other tables, views and sinks.
func (g *grant) censor(known *problem.Error) *problem.Error {
	if !g.isLimited() {
		return known
	}
	safe := *known
	switch known.Code {
	case problem.NotFound, problem.QueryFailed:
		return known.WithoutHint()
	case problem.LookupUnanswered:
		safe.Detail = "a table that this request looks up is unreachable or too stale; try again"
	case problem.DiskFull:
		safe.Detail = "the server has no room on disk; try again later"
	default:
	}
	return &safe
}

// censorInfo keeps from a limited token what makes a relation update, since that may name another table.
func (g *grant) censorInfo(info enrich.Info) enrich.Info {
	if g.isLimited() {
		info.UpdatedBy = ""
	}
	return info
}
