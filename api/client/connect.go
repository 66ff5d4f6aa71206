package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxProblemBytes = 1 << 20

// New returns a client of the server at a URL such as http://127.0.0.1:8080. Unlike the generated constructors',
// its methods return a *Problem as their error for any reply that is not 2xx.
func New(server string, options ...ClientOption) (*ClientWithResponses, error) {
	if parsed, err := url.Parse(server); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("the server %q is not a URL such as http://127.0.0.1:8080", server)
	}
	plain, err := NewClient(server, options...)
	if err != nil {
		return nil, err
	}
	plain.Client = problemsAsErrors{plain.Client}
	return &ClientWithResponses{plain}, nil
}

// WithToken sends a bearer token with every request, unless it is empty.
func WithToken(token string) ClientOption {
	return WithRequestEditorFn(func(_ context.Context, request *http.Request) error {
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	})
}

func (p *Problem) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", p.Status, p.Code)) + ": " + p.Detail
}

// Pause returns how long the server, or a proxy, asks the caller to wait before it tries again. It is at most an hour.
func (p *Problem) Pause() time.Duration {
	if p.RetryAfter == nil {
		return 0
	}
	return min(time.Duration(*p.RetryAfter)*time.Second, time.Hour)
}

type problemsAsErrors struct{ HttpRequestDoer }

func (doer problemsAsErrors) Do(request *http.Request) (*http.Response, error) {
	return refuseProblem(doer.HttpRequestDoer.Do(request))
}

// refuseProblem turns a reply that is not 2xx into a *Problem. One that a proxy made has no Code.
func refuseProblem(response *http.Response, err error) (*http.Response, error) {
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // the status is worth reporting without it
	problem := &Problem{}
	if json.Unmarshal(body, problem) != nil || problem.Code == "" {
		title := http.StatusText(response.StatusCode)
		problem = &Problem{Type: "about:blank", Title: title, Detail: fmt.Sprintf("%s, with the body %.200q", title, body)}
	}
	problem.Status = response.StatusCode
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		problem.RetryAfter = new(int(seconds))
	} else if when, err := http.ParseTime(after); err == nil {
		problem.RetryAfter = new(int(time.Until(when).Seconds()))
	}
	return nil, problem
}
