// Package flink talks to an Apache Flink cluster: to its SQL gateway to submit a job, and to its JobManager to watch one.
package flink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/retry"
)

const (
	requestTimeout = 10 * time.Second
	pollInterval   = 100 * time.Millisecond
	maxReplyBytes  = 16 << 20
	maxCauseBytes  = 600
)

// Refusal is an error that Flink itself gave.
type Refusal struct {
	Status int
	// Trace is the whole Java stack trace.
	Trace string
}

func (r *Refusal) Error() string { return RootCause(r.Trace) }

// RootCause returns the message of the innermost exception in a stack trace.
func RootCause(trace string) string {
	if at := strings.LastIndex(trace, "\nCaused by: "); at >= 0 {
		trace = trace[at+len("\nCaused by: "):]
	}
	message, _, _ := strings.Cut(trace, "\n\tat ")
	message, _, _ = strings.Cut(message, "\n\t... ")
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > maxCauseBytes {
		message = strings.ToValidUTF8(message[:maxCauseBytes], "") + "…"
	}
	return message
}

// Mentions reports whether err is a Refusal whose trace has one of the texts.
func Mentions(err error, texts ...string) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(refusal.Trace, text) })
}

// server is one REST endpoint.
type server struct {
	what string
	base *url.URL
}

func newServer(what, address string) (server, error) {
	base, err := url.Parse(address)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Hostname() == "" {
		return server{}, fmt.Errorf("the URL of Flink's %s must have the form http://HOST:PORT", what)
	}
	return server{what, base}, nil
}

func (s server) call(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body) // maps of text and numbers
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(s.base.String(), "/")+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach Flink's %s at %s: %w", s.what, s.base.Redacted(), failure.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal struct{ Errors []string }
		if decoder.Decode(&refusal) != nil || len(refusal.Errors) == 0 {
			return fmt.Errorf("%s is not Flink's %s: it answers %s", s.base.Redacted(), s.what, response.Status)
		}
		return &Refusal{response.StatusCode, refusal.Errors[len(refusal.Errors)-1]}
	}
	if reply != nil && decoder.Decode(reply) != nil {
		return fmt.Errorf("%s is not Flink's %s: its answer is not JSON", s.base.Redacted(), s.what)
	}
	return nil
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == http.StatusNotFound
}

// poll calls check until it is done or fails.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
