package api

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/format/decode"
)

const orders = `
	CREATE TABLE orders (id BIGINT NOT NULL, amount DECIMAL(10, 2));
	CREATE VIEW doubled AS SELECT id, amount + amount AS twice FROM orders;`

func gzipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

func TestEveryFormOfBodyGivesTheSameRow(t *testing.T) {
	f := start(t, orders)
	event := `{"id": 1, "amount": 1.25}`
	for _, c := range []struct{ query, body, header, value string }{
		{"", event, "Content-Type", "application/json"},
		{"", "[" + event + "]", "Content-Type", "application/x-www-form-urlencoded"},
		{"", gzipped(event), "Content-Encoding", "gzip"},
		{"", "id,amount\n1,1.25\n", "Content-Type", "text/csv"},
		{"&delimiter=pipe&decimal=comma&header=none&comments=true", "#\n1|1,25\n", "Content-Type", "text/csv"},
	} {
		f.Post("orders?return=doubled"+c.query, c.body, c.header, c.value).
			Is(200, `"accepted":1,"changes":[{"op":"+I","row":{"id":1,"twice":2.50}}]}`)
	}
	f.Post("orders?return=doubled&numbers=string", event).Is(200, `{"id":"1","twice":"2.50"}`)
}

func TestBadEventsAreRefusedOrSkipped(t *testing.T) {
	f := start(t, orders+`CREATE VIEW ratios AS SELECT 1 / (id - 1) AS ratio FROM orders`)
	events := "{\"id\": 1, \"note\": 1}\n{\"id\": \"x\"}\n"
	f.Post("orders", events).Is(400, `"code":"bad_event"`, `"line":2`, `"field":"id"`)
	f.Get("/v1/tables/orders/rows").Is(200, `"rows":[]`)
	f.Post("orders?on_error=skip", events).Is(200, `"accepted":1`, `"ignored_fields":["note"]`,
		`"rejected":[{"line":2,"field":"id"`, `"rejected_count":1`, `"errors":[{"view":"ratios"`)
}

func TestEachAndDelete(t *testing.T) {
	f := start(t, `CREATE TABLE users (id INT, name STRING NOT NULL, PRIMARY KEY (id) NOT ENFORCED)`)
	f.Post("users?each=true&return=users", `{"id": 1, "name": "a"} {"id": 1, "name": "b"}`).Is(200, `"+I"`, `"-U"`, `"+U"`)
	f.Post("users?op=delete&return=users", `{"id": 1}`).Is(200, `[{"op":"-D","row":{"id":1,"name":"b"}}]`)
}

func TestIdempotencyKey(t *testing.T) {
	f := start(t, wordCount)
	event := `{"word": "a"}`
	first := f.Post("words?return=counts&each=true", event, keyHeader, "k,1").Is(200)
	f.Post("words?each=true&return=counts", gzipped(event), keyHeader, `"k,1"`, "Content-Encoding", "gzip").Is(200, first.Body)
	f.Post("words?return=counts&each=true", `{"word": "b"}`, keyHeader, "k,1").Is(422)
	f.Post("words", event, keyHeader, "k,1").Is(422)
	f.Post("words", event, keyHeader, `""`).Is(400, keyHeader)
	f.Post("words", event, keyHeader, strings.Repeat("k", maxIdempotencyKey+1)).Is(400, "255")
	f.Post("words", event, keyHeader, "a", keyHeader, "b").Is(400, "repeated")
	f.Get("/v1/views/counts/rows").Is(200, `[{"word":"a","n":1}]`)
}

func TestBodyLimits(t *testing.T) {
	f := start(t, wordCount, func(l *limits) { l.eventsBytes, l.scriptBytes = 4000, 10_000 })
	fits := `{"word": "a"}` + strings.Repeat(" ", 3987)
	f.Post("words", fits+" ").Is(413, "4000")
	f.Post("words", gzipped(fits+" "), "Content-Encoding", "gzip").Is(413, "inflated")
	f.Post("words", gzipped(fits)[:30], "Content-Encoding", "gzip").Is(400, "cut short")
	f.Post("words", fits, "Content-Encoding", "gzip").Is(400, "not gzip")
	f.Post("words", fits, "Content-Encoding", "br").Is(415, "gzip")
	f.Do("POST", "/v1/sql", strings.Repeat(" ", 15_000)).Is(413, "10000")
	f.Get("/v1/tables/words/rows").Is(200, `"rows":[]`)
	f.Post("words", fits).Is(200)
	f.Post("words", gzipped(fits), "Content-Encoding", "gzip").Is(200)
}

// discard is a ResponseWriter that costs nothing, so that a benchmark sees only the handler.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(status int) {
	if status != http.StatusOK {
		panic(status)
	}
}

type rereadable struct{ *strings.Reader }

func (rereadable) Close() error { return nil }

func poster(handler http.Handler, query, events string) func() {
	body := rereadable{strings.NewReader(events)}
	request := httptest.NewRequest("POST", "http://localhost/v1/tables/orders/events"+query, nil)
	request.Body, request.ContentLength = body, int64(len(events))
	w := discard{http.Header{}}
	return func() {
		body.Reset(events)
		handler.ServeHTTP(w, request)
	}
}

func TestAPostDoesNotAllocateForEachEvent(t *testing.T) {
	f := start(t, orders)
	post := poster(f.handler, "", numbered(`{"id": %d, "amount": 1.25}`, 0, 1000))
	if allocations := testing.AllocsPerRun(50, post); allocations > 100 {
		t.Errorf("a post of 1,000 events made %v allocations", allocations)
	}
}

func BenchmarkPost(b *testing.B) {
	for _, c := range []struct {
		name, query string
		events      int
	}{{"one-returned", "?return=doubled", 1}, {"thousand", "", 1000}} {
		b.Run(c.name, func(b *testing.B) {
			f, events := start(b, orders), numbered(`{"id": %d, "amount": 1.25}`, 0, c.events)
			b.ReportAllocs()
			b.SetParallelism(32)
			b.ResetTimer()
			b.RunParallel(func(loop *testing.PB) {
				for post := poster(f.handler, c.query, events); loop.Next(); {
					post()
				}
			})
			b.ReportMetric(float64(b.N*c.events)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

func TestLateEventsShowInTheReplyTheStatusAndTheMetrics(t *testing.T) {
	f := start(t, `CREATE TABLE hits (ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
		CREATE VIEW per_minute AS SELECT COUNT(*) AS n FROM hits GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE);
		CREATE VIEW per_day AS SELECT COUNT(*) AS n FROM hits GROUP BY TUMBLE(ts, INTERVAL '1' DAY)`)
	if reply := f.Post("hits", `{"ts": "2025-03-03 09:05:00"} {"ts": "2199-01-01 00:00:00"}`).Is(http.StatusOK); strings.Contains(reply.Body, "late") {
		t.Fatalf("no event is late, but the reply is %s", reply.Body)
	}
	f.Post("hits", `{"ts": "2025-03-03 09:00:00"} {"ts": "2025-03-03 09:01:00"} {"ts": "2025-03-03 09:05:01"}`).
		Is(http.StatusOK, `"late":[{"view":"per_minute","events":2}]`)
	f.Get("/v1/views/per_minute").Is(http.StatusOK, `"late_rows":2`, `"future_rows":1`)
	f.Get("/metrics").Is(http.StatusOK, `joinery_late_rows{kind="view",name="per_minute"} 2`, `joinery_future_rows{kind="view",name="per_day"} 1`)
}

func TestTheDocumentedSettingsAreThoseThatAreRead(t *testing.T) {
	want := []string{"return", "each", "on_error", "op", "numbers", "dry_run"}
	for _, setting := range decode.Parameters {
		want = append(want, setting.Parameter)
	}
	if got := slices.Sorted(slices.Values(eventsQuery.names)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("openapi.yaml has %q, want %q", got, want)
	}
}

func TestTheCharsetIsNamedByTheContentTypeOrTheQuery(t *testing.T) {
	f := start(t, "CREATE TABLE words (word STRING)")
	f.Post("words", "Zo\xEB", "Content-Type", "text/plain").Is(400, "?charset=windows-1252")
	f.Post("words", "a", "Content-Type", "text/plain; charset=klingon").Is(400, `"field":"charset"`)
	f.Post("words?return=words", "Zo\xEB", "Content-Type", "text/plain; charset=latin1").Is(200, "Zoë")
	f.Post("words?return=words&charset=utf-8", "Zoë", "Content-Type", "text/plain; charset=latin1").Is(200, "Zoë")
}

func TestADryRunChecksButStoresNothing(t *testing.T) {
	f := start(t, orders)
	f.Post("orders?dry_run=true", `{"id": 1, "x": 0} {"id": 2}`, keyHeader, "k").
		Is(200, `"accepted":2,"dry_run":true,"columns":[{"name":"id","type":"BIGINT"},{"name":"amount","type":"DECIMAL(10, 2)"}]`, `"ignored_fields":["x"]`)
	f.Post("orders?dry_run=true", `{"amount": 1}`).Is(400, `"field":"id"`)
	f.Post("orders?dry_run=true&on_error=skip", `{"amount": 1} {"id": 3}`).Is(200, `"accepted":1`, `"rejected_count":1`)
	f.Post("orders?dry_run=true&op=delete", `{"id": 1}`).Is(400)
	f.Post("orders?dry_run=true&return=doubled", `{"id": 1}`).Is(400, `"field":"return"`)
	f.Do(http.MethodPost, "/v1/tables/orders/events/doubled?dry_run=true", `{"id": 1}`).Is(400, `"field":"dry_run"`)
	f.Get("/v1/tables/orders/rows").Is(200, `"rows":[]`)

	f.Post("orders", `{"id": 7}`, keyHeader, "k").Is(200, `"accepted":1`)
	f.Get("/v1/tables/orders/rows").Is(200, `"rows":[{"id":7,"amount":null}]`)
}

func TestAKnownURLIsNotParsedAgain(t *testing.T) {
	f := start(t, orders)
	event := `{"id": 1, "amount": 1.25}`
	plain := testing.AllocsPerRun(50, poster(f.handler, "?return=doubled", event))
	detailed := testing.AllocsPerRun(50, poster(f.handler, "?return=doubled&op=upsert&on_error=fail&numbers=number&each=false&dry_run=false", event))
	if detailed > plain+10 { // parsing it even once makes more, and under -race the pools drop things at random
		t.Errorf("a post made %v allocations, and %v with five more parameters", plain, detailed)
	}
}

func TestAKnownURLIsStillGuarded(t *testing.T) {
	tokens := []Token{{"all", RoleAdmin, nil}, {"reader", RoleRead, nil}, {"other", RoleWrite, []string{"counts"}}, {"own", RoleWrite, []string{"words"}}}
	f := startWith(t, Config{Tokens: tokens}, wordCount)
	const target, event = "words?return=counts", `{"word": "a"}`
	f.As("all").Post(target, event, keyHeader, "k").Is(200, `"n":1`)
	f.As("all").Post(target, event).Is(200, `"n":2`)
	f.As("all").Post(target, event, keyHeader, "k").Is(200, `"changes":[{"op":"+I"`)
	f.Post(target, event).Is(401)
	for _, token := range []string{"reader", "other", "own"} {
		f.As(token).Post(target, event).Is(403)
	}
	f.As("all").Post(target, event, "Sec-Fetch-Site", "cross-site").Is(403)
	f.As("all").Get("/v1/tables/words/events?return=counts").Is(405)
	f.As("all").Get("/metrics").Is(200, `joinery_http_requests_total{code="200",route="/v1/tables/{name}/events"} 3`)
}
