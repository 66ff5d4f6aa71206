package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 5 * time.Second
	longestRetryAfter        = time.Hour
	maxProblemBytes          = 64 << 10
)

// Remote is a running server.
type Remote struct{ URL, Token string }

// A redirect is not followed, since it would turn a POST into a GET.
var remoteClient = http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// refused is a reply other than 200.
type refused struct {
	Code, Detail, Field string
	Line, Column        int

	status     int
	retryAfter time.Duration
}

func (r *refused) Error() string { return printable(r.Detail) }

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

func (r Remote) base() (*url.URL, error) {
	address := strings.TrimRight(r.URL, "/")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" || base.RawQuery+base.Fragment != "" {
		return nil, errors.New("--url, or $JOINERY_URL, must be the server's URL, such as http://" + DefaultAddress)
	}
	return base, nil
}

// open returns the body of a 200 reply. header holds names and values in turn, and an empty value is left out.
func (r Remote) open(ctx context.Context, method, path string, body []byte, header ...string) (*http.Response, error) {
	base, err := r.base()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, base.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if token := strings.TrimSpace(r.Token); !isVisibleASCII(token) {
		return nil, errors.New("--token must be printable ASCII with no space")
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(header); i += 2 {
		if header[i+1] != "" {
			request.Header.Set(header[i], header[i+1])
		}
	}
	reply, err := remoteClient.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return nil, fmt.Errorf("cannot use HTTPS with %s: %s", base.Host, printable(errors.Unwrap(err).Error()))
	} else if err != nil {
		return nil, &unanswered{base.Host, cmp.Or(errors.Unwrap(err), err)}
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		return nil, r.refusalOf(reply)
	}
	return reply, nil
}

// post reads a JSON reply of up to limit bytes into answer.
func (r Remote) post(ctx context.Context, path string, body []byte, answer any, limit int64, header ...string) error {
	reply, err := r.open(ctx, http.MethodPost, path, body, header...)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, limit+1))
	switch {
	case err != nil:
		return &unanswered{reply.Request.URL.Host, err}
	case int64(len(text)) > limit:
		return fmt.Errorf("the request succeeded, but its reply is over the limit of %d MiB", limit>>20)
	case json.Unmarshal(text, answer) != nil:
		return errNotJoinery
	}
	return nil
}

var errNotJoinery = errors.New("the reply is not Joinery's; check --url")

func (r Remote) refusalOf(reply *http.Response) *refused {
	problem := &refused{status: reply.StatusCode}
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxProblemBytes)).Decode(problem) // a proxy's page has no detail
	switch {
	case problem.status == http.StatusUnauthorized && r.Token == "":
		problem.Detail = "the server needs a token; give it with --token or $JOINERY_TOKEN"
	case problem.Detail == "" && problem.status == http.StatusBadRequest && reply.TLS == nil:
		problem.Detail = "the server answered 400; check --url, which may need https://"
	case problem.Detail == "" && problem.status < http.StatusInternalServerError:
		problem.Detail = "the server answered " + reply.Status + "; check --url"
	case problem.Detail == "":
		problem.Detail = "the server answered " + reply.Status
	}
	after := reply.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		problem.retryAfter = time.Duration(seconds) * time.Second
	} else if when, err := http.ParseTime(after); err == nil {
		problem.retryAfter = time.Until(when)
	}
	return problem
}

func isVisibleASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// retryPause returns how long to wait after a failure, and whether it may pass at all. Until a server has been
// reached, finding none is taken for a wrong URL.
func retryPause(err error, failures int, reached bool) (time.Duration, bool) {
	pause := min(firstPause<<min(failures, 8), longestPause)
	pause -= rand.N(pause / 4)
	if cut, ok := errors.AsType[*unanswered](err); ok {
		return pause, reached || !cut.unsent()
	}
	if problem, ok := errors.AsType[*refused](err); ok {
		switch problem.status {
		case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway,
			http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusInsufficientStorage:
			return max(pause, min(problem.retryAfter, longestRetryAfter)), true
		}
	}
	return 0, false
}

// sleep reports whether it lasted, rather than ctx ending it.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
