package flink

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// statementTimeout covers planning a job, and restoring it as far as the JobManager does at once.
const statementTimeout = 3 * time.Minute

// Gateway is Flink's SQL gateway.
type Gateway struct{ server }

// NewGateway makes no connection.
func NewGateway(address string) (*Gateway, error) {
	s, err := newServer("SQL gateway", address)
	return &Gateway{s}, err
}

// Session holds temporary tables and settings.
type Session struct {
	gateway *Gateway
	path    string
	// Settings has the gateway's own too.
	Settings map[string]string
}

// Open starts a session, which must be closed.
func (g *Gateway) Open(ctx context.Context, settings map[string]string) (*Session, error) {
	var opened struct{ SessionHandle string }
	err := g.call(ctx, http.MethodPost, "/v2/sessions", map[string]any{"properties": settings}, &opened)
	if isNotFound(err) {
		return nil, fmt.Errorf("%s is not Flink's SQL gateway, which is usually on port 8083; the JobManager's URL will not do", g.base.Redacted())
	} else if err != nil {
		return nil, err
	}
	s := &Session{gateway: g, path: "/v2/sessions/" + url.PathEscape(opened.SessionHandle)}
	var described struct{ Properties map[string]string }
	if err := g.call(ctx, http.MethodGet, s.path, nil, &described); err != nil {
		s.Close(ctx)
		return nil, err
	}
	s.Settings = described.Properties
	return s, nil
}

// Close leaves the session's jobs running. If it fails, the gateway ends the session once that is idle.
func (s *Session) Close(ctx context.Context) {
	_ = s.gateway.call(context.WithoutCancel(ctx), http.MethodDelete, s.path, nil, nil)
}

// Run runs one statement. For an INSERT, it returns once the job is submitted.
func (s *Session) Run(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var started struct{ OperationHandle string }
	if err := s.gateway.call(ctx, http.MethodPost, s.path+"/statements", map[string]string{"statement": statement}, &started); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		var result struct{ ResultType string }
		err := s.gateway.call(ctx, http.MethodGet, s.path+"/operations/"+url.PathEscape(started.OperationHandle)+"/result/0", nil, &result)
		return result.ResultType != "NOT_READY", err
	})
}

// JobManagerURL returns where the gateway sends its jobs. An address of its own machine becomes the one that it was reached at.
func (s *Session) JobManagerURL() string {
	at := url.URL{Scheme: "http"}
	host := cmp.Or(s.Settings["rest.address"], s.Settings["jobmanager.rpc.address"], "localhost")
	if ip := net.ParseIP(host); host == "localhost" || ip.IsLoopback() || ip.IsUnspecified() {
		host = s.gateway.base.Hostname()
	}
	at.Host = net.JoinHostPort(host, cmp.Or(s.Settings["rest.port"], "8081"))
	if s.Settings["security.ssl.rest.enabled"] == "true" {
		at.Scheme = "https"
	}
	return at.String()
}
