package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// silenceLimit is three of the server's heartbeats.
	silenceLimit    = 45 * time.Second
	maxMessageBytes = 256 << 20
)

// Tail is the tail command.
type Tail struct {
	Remote
	Streams
	From, Mode string
	Last       *uint // nil for every row
	Filters    []string
	Output     string // text or json
}

// follower is a subscription that outlasts its connections.
type follower struct {
	Tail
	name, cursor string
	printer      *changePrinter
	reached      bool
	failures     int
}

// Run prints the changes of a view or table until ctx is done.
func (t Tail) Run(ctx context.Context, name string) error {
	if err := checkChoice("output", t.Output, "text", "json"); err != nil {
		return err
	}
	f := follower{Tail: t, name: name, printer: newChangePrinter(t.Streams, t.Output == "json")}
	defer f.printer.discard()
	for {
		err := f.follow(ctx)
		pause, passing := retryPause(err, f.failures, f.reached)
		if ctx.Err() != nil {
			return nil
		} else if !passing {
			return inTermsOfFlags(err)
		}
		f.failures++
		if f.failures == 1 {
			fmt.Fprintf(t.Err, "%v; reconnecting\n", err)
		}
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

func (f *follower) subscribe(ctx context.Context) (*http.Response, error) {
	query := url.Values{"filter": f.Filters}
	if f.From != "" {
		query.Set("from", f.From)
	}
	if f.Mode != "" {
		query.Set("mode", f.Mode)
	}
	if f.Last != nil {
		query.Set("tail", fmt.Sprint(*f.Last))
	}
	path := url.PathEscape(f.name) + "/changes?" + query.Encode()
	reply, err := f.open(ctx, http.MethodGet, "/v1/views/"+path, nil, "Last-Event-ID", f.cursor)
	if isNotFound(err) {
		if reply, tableErr := f.open(ctx, http.MethodGet, "/v1/tables/"+path, nil, "Last-Event-ID", f.cursor); !isNotFound(tableErr) {
			return reply, tableErr
		}
		return nil, errors.New(strings.Replace(err.Error(), "no view named", "no view or table named", 1))
	}
	return reply, err
}

// inTermsOfFlags renames the query parameter tail, which here would be read as the command.
func inTermsOfFlags(err error) error {
	if problem, ok := errors.AsType[*refused](err); ok && problem.Field == "tail" {
		return errors.New(strings.Replace(problem.Error(), "tail", "-n (--last)", 1))
	}
	return err
}

func isNotFound(err error) bool {
	problem, ok := errors.AsType[*refused](err)
	return ok && problem.status == http.StatusNotFound
}

// follow reads one connection to its end.
func (f *follower) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("nothing came for %s", silenceLimit)) })
	defer watchdog.Stop()
	reply, err := f.subscribe(ctx)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		return errNotJoinery
	}
	f.reached = true
	f.printer.discard()

	lines := bufio.NewScanner(watchedReader{reply.Body, watchdog})
	lines.Buffer(nil, maxMessageBytes)
	var id, data string
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case string(field) == "id":
			id = string(value)
		case string(field) == "data":
			data = string(value)
		case string(field) == "retry": // the server is starting, or has too many subscribers
			return &refused{status: http.StatusServiceUnavailable, Detail: "the server cannot take a subscriber yet"}
		case len(lines.Bytes()) == 0:
			if f.failures > 0 {
				fmt.Fprintln(f.Err, "reconnected")
				f.failures = 0
			}
			if err := f.dispatch(id, data); err != nil {
				return err
			}
			id, data = "", ""
		}
	}
	if err = lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("a message is over the limit of %d MiB", maxMessageBytes>>20)
	} else if err == nil {
		err = errors.New("the server ended the stream")
	}
	return &unanswered{reply.Request.URL.Host, err}
}

// dispatch prints a transaction only at its last message, the one with an id, since a cut one is sent again whole.
func (f *follower) dispatch(id, data string) error {
	if data != "" {
		if err := f.printer.add(data); err != nil {
			return err
		}
	}
	if id == "" {
		return nil
	}
	f.cursor = id
	return f.printer.commit()
}

// watchedReader runs a timer only while it waits, so that a slow reader of the output is not taken for a silent server.
type watchedReader struct {
	source   io.Reader
	watchdog *time.Timer
}

func (w watchedReader) Read(into []byte) (int, error) {
	w.watchdog.Reset(silenceLimit)
	defer w.watchdog.Stop()
	return w.source.Read(into)
}
