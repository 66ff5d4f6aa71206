package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

// A testFleet starts replicas of one script.
type testFleet struct {
	t      *testing.T
	name   string
	script string
	env    []string
	args   []string
}

func newFleet(t *testing.T, redis *testservices.RedisServer, script string, args ...string) *testFleet {
	f := &testFleet{t: t, name: testservices.Topic(), script: writeFile(t, filepath.Join(t.TempDir(), "fleet.sql"), script)}
	f.args = append([]string{"--redis", redis.URL, "--fleet", f.name, "--sql", f.script}, args...)
	return f
}

func (f *testFleet) start() *process { return f.startIn(filepath.Join(f.t.TempDir(), "data")) }

func (f *testFleet) startIn(data string) *process {
	f.t.Helper()
	return launch(f.t, f.env, append(slices.Clone(f.args), "--data", data)...)
}

// allRows reads every page of tables/NAME or views/NAME, and sorts the rows.
func allRows(server *process, path string, limit int) (rows []string) {
	server.T.Helper()
	for after := ""; ; {
		var page struct {
			Rows []json.RawMessage
			Next string
		}
		server.Get(fmt.Sprintf("/v1/%s/rows?limit=%d%s", path, limit, after)).Is(200).Decode(&page)
		for _, r := range page.Rows {
			rows = append(rows, string(r))
		}
		after = "&after=" + url.QueryEscape(page.Next)
		if page.Next == "" {
			slices.Sort(rows)
			return rows
		}
	}
}

// settles waits longer than apitest.Eventually, since JVMs take their time, until get gives want.
func settles(t *testing.T, what string, want []string, get func() []string) {
	t.Helper()
	got := get()
	for deadline := time.Now().Add(3 * time.Minute); !slices.Equal(got, want); got = get() {
		if time.Now().After(deadline) {
			t.Fatalf("%s has %d rows: %.3000s\nwant %d: %.3000s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func lastError(server *process, path string) string {
	var described struct {
		Status struct {
			LastError string `json:"last_error"`
		}
	}
	server.Get("/v1/" + path).Is(200).Decode(&described)
	return described.Status.LastError
}

// awaitStatus waits until last_error has a text or, if that is empty, is gone.
func awaitStatus(server *process, path, text string) {
	server.T.Helper()
	settles(server.T.(*testing.T), "the status of "+path, []string{text}, func() []string {
		if fault := lastError(server, path); text == "" || !strings.Contains(fault, text) {
			return []string{fault}
		}
		return []string{text}
	})
}

// foldUntil applies a subscription's changes until they leave these rows, and fails on a retraction of a row that is not there.
func foldUntil(t *testing.T, stream *apitest.Stream, want []string) {
	t.Helper()
	held := map[string]int{}
	for count, read := 0, false; ; read = true {
		if read && count == len(want) {
			var rows []string
			for r, copies := range held {
				rows = append(rows, slices.Repeat([]string{r}, copies)...)
			}
			slices.Sort(rows)
			if slices.Equal(rows, want) {
				return
			}
		}
		next := stream.Next()
		if next.Reset {
			held, count = map[string]int{}, 0
		}
		for _, change := range next.Changes {
			weight := map[byte]int{'+': 1, '-': -1}[change[0]]
			held[change[3:]], count = held[change[3:]]+weight, count+weight
			if held[change[3:]] < 0 {
				t.Fatalf("%s retracts a row that is not there", change)
			}
		}
	}
}

// A load is clients that send each post until a replica acknowledges it, as they would through a load balancer.
type load struct {
	urls     []string
	stopping atomic.Bool
	clients  sync.WaitGroup
	count    atomic.Int64
	repeats  atomic.Int64

	mu    sync.Mutex
	acked []loadPost
}

type loadPost struct{ table, body string }

func startLoad(t *testing.T, replicas []*process, post func(n int) loadPost) *load {
	l := &load{}
	for _, replica := range replicas {
		l.urls = append(l.urls, replica.URL)
	}
	prefix := testservices.Topic()
	var next atomic.Int64
	for range 8 {
		l.clients.Go(func() {
			for !l.stopping.Load() {
				n := int(next.Add(1))
				p := post(n)
				for try := n; !l.send(t, l.urls[try%len(l.urls)], fmt.Sprint(prefix, n), p); try++ {
					l.repeats.Add(1)
					if t.Context().Err() != nil {
						return
					}
					time.Sleep(20 * time.Millisecond)
				}
				l.mu.Lock()
				l.acked = append(l.acked, p)
				l.mu.Unlock()
				l.count.Add(1)
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

func (l *load) send(t *testing.T, server, key string, p loadPost) bool {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server+"/v1/tables/"+p.table+"/events", strings.NewReader(p.body))
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("a post got %s: %s", response.Status, reply)
		return true
	}
	return response.StatusCode == http.StatusOK
}

// advance waits until so many more posts are acknowledged.
func (l *load) advance(t *testing.T, posts int64) {
	t.Helper()
	target := l.count.Load() + posts
	settles(t, "the load", nil, func() []string {
		if count := l.count.Load(); count < target {
			return []string{fmt.Sprint(count, " of ", target)}
		}
		return nil
	})
}

func (l *load) stop() []loadPost {
	l.stopping.Store(true)
	l.clients.Wait()
	return l.acked
}

// replay gives a server the same events, a table at a time.
func replay(server *process, posts []loadPost) {
	bodies := map[string][]string{}
	for _, p := range posts {
		bodies[p.table] = append(bodies[p.table], p.body)
	}
	for table, parts := range bodies {
		server.Post(table, strings.Join(parts, "\n")).Is(200)
	}
}
