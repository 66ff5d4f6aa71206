package cli

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/row"
)

// Remote is a running server, as the flags name it.
type Remote struct{ URL, Token string }

// connection is a client of a Remote that words its failures for a terminal.
type connection struct {
	client.ClientInterface
	base     *url.URL
	hasToken bool
}

// connect checks the flags, but sends nothing. A nil transport is the default one.
func (r Remote) connect(transport http.RoundTripper) (*connection, error) {
	address := strings.TrimRight(r.URL, "/")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	token := strings.TrimSpace(r.Token)
	if !isVisibleASCII(token) {
		return nil, errors.New("--token must be printable ASCII with no space")
	}
	// A redirect is not followed, since it would turn a POST into a GET.
	doer := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	api, err := client.New(address, client.WithHTTPClient(doer), client.WithToken(token))
	base, _ := url.Parse(address) // New has checked it
	if err != nil || base.Hostname() == "" || base.RawQuery+base.Fragment != "" {
		return nil, errors.New("--url, or $JOINERY_URL, must be the server's URL, such as http://" + DefaultAddress)
	}
	return &connection{api, base, token != ""}, nil
}

func isVisibleASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// refused is a reply other than 2xx.
type refused struct{ *client.Problem }

func (r refused) Error() string { return printable(r.Detail) }

// unanswered is a request that got no whole reply.
type unanswered struct {
	host  string
	cause error
}

func (u *unanswered) Error() string {
	if u.unsent() {
		return printable(fmt.Sprintf("no server answers at %s; start one, or check --url (%v)", u.host, u.cause))
	}
	return printable(fmt.Sprintf("the connection to %s failed: %v", u.host, u.cause))
}

// unsent reports whether the server certainly did not get the request.
func (u *unanswered) unsent() bool {
	failure, ok := errors.AsType[*net.OpError](u.cause)
	return ok && failure.Op == "dial"
}

var errNotJoinery = errors.New("the reply is not Joinery's; check --url")

// explain turns an error from the client into a refused, an *unanswered, or a fault in the use of HTTPS.
func (c *connection) explain(err error) error {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return refused{c.reword(*problem)}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("cannot use HTTPS with %s: %s", c.base.Host, printable(err.Error()))
	}
	return &unanswered{c.base.Host, err}
}

// reword says which flag to check after a missing token, or a reply that did not come from Joinery.
func (c *connection) reword(problem client.Problem) *client.Problem {
	answered := fmt.Sprintf("the server answered %d %s", problem.Status, problem.Title)
	switch {
	case problem.Status == http.StatusUnauthorized && !c.hasToken:
		problem.Detail = "the server needs a token; give it with --token or $JOINERY_TOKEN"
	case problem.Code != "":
	case problem.Status == http.StatusBadRequest && c.base.Scheme == "http":
		problem.Detail = "the server answered 400; check --url, which may need https://"
	case problem.Status < http.StatusInternalServerError:
		problem.Detail = answered + "; check --url"
	default:
		problem.Detail = answered
	}
	return &problem
}

// readJSON takes the results of a request, and reads a reply of up to limit bytes into answer.
func (c *connection) readJSON(reply *http.Response, err error, answer any, limit int64) error {
	if err != nil {
		return c.explain(err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, limit+1))
	switch {
	case err != nil:
		return c.explain(err)
	case int64(len(text)) > limit:
		return fmt.Errorf("the request succeeded, but its reply is over the limit of %d MiB", limit>>20)
	case json.Unmarshal(text, answer) != nil:
		return errNotJoinery
	}
	return nil
}

// isRetriable reports whether a failure is worth another attempt. Until a server has been reached, finding none is taken
// for a wrong URL.
func isRetriable(err error, reached bool) bool {
	if cut, ok := errors.AsType[*unanswered](err); ok {
		return reached || !cut.unsent()
	}
	switch statusOf(err) {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusInsufficientStorage:
		return true
	}
	return false
}

// statusOf returns the HTTP status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if problem, ok := errors.AsType[refused](err); ok {
		return problem.Status
	}
	return 0
}

// orZero returns the value of one of the client's optional fields.
func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

// typeNamed reads a type as the API spells it. A nested one is taken as STRING, since the commands treat it as text.
func typeNamed(text string) row.Type {
	name, arguments, _ := strings.Cut(strings.TrimSuffix(text, " NOT NULL"), "(")
	for kind := row.KindBoolean; !kind.IsNested(); kind++ {
		if name == kind.String() {
			t := row.Type{Kind: kind}
			_, _ = fmt.Sscanf(arguments, "%d, %d", &t.Precision, &t.Scale) // either may be absent
			return t
		}
	}
	return row.StringType
}

const healthTimeout = 3 * time.Second

// Health returns an error unless the server that listens on address is ready. secure says to start with HTTPS.
func Health(ctx context.Context, address string, secure bool) error {
	target := localURL(address, secure)
	server, err := Remote{URL: target}.connect(&http.Transport{ // no proxy
		DisableKeepAlives: true,
		// A certificate seldom names the address that its server listens on, and the probe carries no secret.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	})
	if err != nil {
		return fmt.Errorf("--listen must be HOST:PORT, not %q", address)
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	reply, err := server.GetReadiness(ctx)
	problem, answered := errors.AsType[*client.Problem](err)
	switch {
	case err == nil:
		return reply.Body.Close()
	case !answered:
		return fmt.Errorf("the server does not answer: %w", err)
	case problem.Status == http.StatusBadRequest && !secure: // how an HTTPS server answers plain HTTP
		return Health(ctx, address, true)
	}
	return fmt.Errorf("the server is not ready: %s/readyz gave %d %s", target, problem.Status, problem.Title)
}
