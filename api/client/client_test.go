package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

const token = "the-admin-token-of-this-test"

type count struct {
	Word string `json:"word"`
	N    int    `json:"n"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve returns a client of a new server, and its address.
func serve(t *testing.T) (*ClientWithResponses, string) {
	logger := slog.New(slog.DiscardHandler)
	engine := must(enrich.Open(enrich.Config{Dir: t.TempDir(), Logger: logger}))
	server := httptest.NewServer(api.New(engine, api.Config{Logger: logger, Tokens: []api.Token{{Secret: token, Role: api.RoleAdmin}}}))
	t.Cleanup(func() {
		server.Close()
		_ = engine.Close()
	})
	c := must(New(server.URL, WithToken(token)))
	must(c.RunSQLWithResponse(t.Context(), Script{SQL: `CREATE TABLE words (word STRING, id BIGINT);
		CREATE VIEW counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word`}))
	return c, server.Listener.Addr().String()
}

func post(t *testing.T, c *ClientWithResponses, words ...string) {
	var events []Row
	for _, word := range words {
		events = append(events, Row{"word": word})
	}
	must(c.PostEventsWithResponse(t.Context(), "words", nil, events))
}

func pull(t *testing.T, c ClientInterface, subscription Subscription) func() (Update[count], error) {
	next, stop := iter.Pull2(Subscribe[count](t.Context(), c, subscription))
	t.Cleanup(stop)
	return func() (Update[count], error) {
		update, err, _ := next()
		return update, err
	}
}

func expectRows(t *testing.T, fold *Fold[count], update Update[count], reset bool, want string) {
	t.Helper()
	if err := fold.Apply(update); err != nil {
		t.Fatal(err)
	}
	rows := slices.SortedFunc(fold.Rows(), func(a, b count) int { return strings.Compare(a.Word, b.Word) })
	if got := fmt.Sprint(rows); got != want || update.Reset != reset || fold.Len() != len(rows) {
		t.Fatalf("got %s (%d rows, reset %t), want %s (reset %t)", got, fold.Len(), update.Reset, want, reset)
	}
}

func TestAFoldFollowsAViewThroughAnOutageAndARebuild(t *testing.T) {
	direct, address := serve(t)
	relay, retries := testservices.NewRelay(t, address), 0
	post(t, direct, "a")
	next := pull(t, must(New("http://"+relay.Addr, WithToken(token))), Subscription{View: "counts", OnRetry: func(error) {
		retries++
		if retries == 2 {
			relay.Restore()
		}
	}})
	var fold Fold[count]
	expectRows(t, &fold, must(next()), true, "[{a 1}]")

	relay.Cut()
	post(t, direct, "a", "b")
	missed := must(next())
	expectRows(t, &fold, missed, false, "[{a 2} {b 1}]")
	if retries != 2 {
		t.Errorf("it retried %d times, want 2", retries)
	}

	post(t, direct, "b")
	expectRows(t, &fold, must(next()), false, "[{a 2} {b 2}]")
	late := must(pull(t, direct, Subscription{View: "counts", From: missed.Cursor})())
	if err := new(Fold[count]).Apply(late); err == nil || !strings.Contains(err.Error(), `retracts {"word":"b","n":1}`) {
		t.Errorf("a fold that missed the snapshot gave %v", err)
	}

	must(direct.RunSQLWithResponse(t.Context(), Script{SQL: "CREATE OR REPLACE VIEW counts AS SELECT word, COUNT(*) * 10 AS n FROM words GROUP BY word"}))
	expectRows(t, &fold, must(next()), true, "[{a 20} {b 20}]")

	must(direct.RunSQLWithResponse(t.Context(), Script{SQL: "DROP VIEW counts"}))
	if _, err := next(); err == nil || !strings.HasPrefix(err.Error(), "404 not_found") {
		t.Errorf("a dropped view gave %v", err)
	}
}

func TestALargeSnapshotIsOneUpdateWithinItsLimit(t *testing.T) {
	c, _ := serve(t)
	const word, many = "the same word, over and over again", 50_000
	post(t, c, append(slices.Repeat([]string{word}, many), "other")...)
	var fold Fold[count]
	if err := fold.Apply(must(pull(t, c, Subscription{Table: "words", Filter: []string{"word=" + word}})())); err != nil || fold.Len() != many {
		t.Errorf("%d rows and %v, want %d", fold.Len(), err, many)
	}
	for _, limit := range []int{100, 2 << 20} {
		if _, err := pull(t, c, Subscription{Table: "words", MaxBytes: limit})(); err == nil || !strings.Contains(err.Error(), "MaxBytes") {
			t.Errorf("a limit of %d gave %v", limit, err)
		}
	}
}

func TestNumbersAreExactAndRefusalsAreProblems(t *testing.T) {
	c, address := serve(t)
	reply := must(c.PostEventsReturningWithResponse(t.Context(), "words", "words", nil, Row{"id": int64(1<<53 + 1)}))
	if got := (*reply.JSON200.Changes)[0].Row["id"]; got != json.Number("9007199254740993") {
		t.Errorf("the id came back as %#v", got)
	}
	_, err := c.PostEventsWithResponse(t.Context(), "words", nil, []Row{{"id": 1}, {"id": "x"}})
	if problem, ok := errors.AsType[*Problem](err); !ok || problem.Code != "bad_event" || *problem.Line != 2 || *problem.Field != "id" {
		t.Errorf("a bad event gave %v", err)
	}
	if _, err := New(address); err == nil {
		t.Error("an address was taken for a URL")
	}
	if _, err := pull(t, must(NewClient("http://"+address)), Subscription{View: "counts"})(); err == nil || !strings.HasPrefix(err.Error(), "401") {
		t.Errorf("no token gave %v", err)
	}
	if _, err := pull(t, c, Subscription{})(); err == nil || !strings.Contains(err.Error(), "View or a Table") {
		t.Errorf("no name gave %v", err)
	}
	post(t, c, "a")
	for _, err := range Subscribe[struct{ Word int }](t.Context(), c, Subscription{View: "counts"}) {
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok {
			t.Fatalf("a row of the wrong type gave %v", err)
		}
	}
}

type doerFunc func(*http.Request) (*http.Response, error)

func (f doerFunc) Do(request *http.Request) (*http.Response, error) { return f(request) }

func TestRetryAfterSetsThePause(t *testing.T) {
	for _, after := range []string{"120", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		_, err := refuseProblem(&http.Response{StatusCode: 503, Header: http.Header{"Retry-After": {after}}, Body: http.NoBody}, nil)
		if problem, ok := errors.AsType[*Problem](err); !ok || problem.Pause() < 2*time.Minute {
			t.Errorf("Retry-After: %s gave %v", after, err)
		}
	}
}

func TestSubscribeResumesFromTheLastWholeTransaction(t *testing.T) {
	const half = `data: {"seq":7,"more":true,"changes":[{"op":"+I","row":{"word":"a"}}]}` + "\n\n"
	const rest = "id: c7\r\n" + `data: {"seq":7,"changes":[{"op":"+I","row":{"word":"b"}}]}` + "\r\n"
	connections := []struct {
		from, body string
		status     int
		hangs      bool
	}{
		{"now", "id: c5\n\n" + half, 200, false},
		{"c5", "<h1>Bad Gateway</h1>", 502, false},
		{"c5", half + rest, 200, false}, // cut before the blank line
		{"c5", ": heartbeat\n\nid: c6\n\n", 200, true},
		{"c6", half + rest + "\r\n", 200, true},
	}
	synctest.Test(t, func(t *testing.T) {
		c := must(New("http://127.0.0.1", WithHTTPClient(doerFunc(func(request *http.Request) (*http.Response, error) {
			connection := connections[0]
			connections = connections[1:]
			if request.URL.Query().Get("from") != connection.from {
				t.Errorf("it asked for %s, want from=%s", request.URL, connection.from)
			}
			body := io.Reader(strings.NewReader(connection.body))
			if connection.hangs {
				silence, end := io.Pipe()
				context.AfterFunc(request.Context(), func() { end.CloseWithError(request.Context().Err()) })
				body = io.MultiReader(body, silence)
			}
			return &http.Response{StatusCode: connection.status, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(body)}, nil
		}))))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var causes []error
		var yielded []string
		for update, err := range Subscribe[count](ctx, c, Subscription{View: "v", From: "now", OnRetry: func(cause error) { causes = append(causes, cause) }}) {
			yielded = append(yielded, fmt.Sprintf("%s %d %v", update.Cursor, len(update.Changes), err))
			time.Sleep(2 * maxSilence) // a slow consumer keeps its connection
			time.AfterFunc(time.Second, cancel)
		}
		if want := []string{"c7 2 <nil>", " 0 context canceled"}; !slices.Equal(yielded, want) {
			t.Errorf("it yielded %q, want %q", yielded, want)
		}
		if len(causes) != 4 || !strings.HasPrefix(causes[1].Error(), "502: Bad Gateway") || !errors.Is(causes[3], errSilent) {
			t.Errorf("it retried after %q", causes)
		}
	})
}
