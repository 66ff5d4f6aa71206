package api

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestScriptsComeAsTextOrJSON(t *testing.T) {
	f := start(t, wordCount)
	f.Post("words", `{"word": "a"}`).Is(200)
	want := `{"results":[{"statement":"SELECT","columns":[{"name":"n","type":"BIGINT"}],"rows":[{"n":1}]}]}`
	f.SQL("\uFEFFSELECT n FROM counts").Is(200, want)
	f.Do("POST", "/v1/sql", `{"sql": "SELECT n FROM counts"}`, "Content-Type", "application/json").Is(200, want)
	f.SQL("SELECT n FROM counts WHERE n > 1").Is(200, `"rows":[]`)

	f.Do("POST", "/v1/sql", "SELECT 1;\n  SELECT wrod FROM words").Is(400, `"code":"bad_sql"`, `"line":2`, `"column":10`)
	f.Do("POST", "/v1/sql", `{"query": "SELECT 1"}`).Is(400, "query")
	f.Do("POST", "/v1/sql", `{"sql": "SELECT 1"} {}`).Is(400)
	f.Do("POST", "/v1/sql", " ").Is(400, "empty")
	f.Do("POST", "/v1/sql", "SELECT '\xff'").Is(400, "UTF-8")
}

func TestCatalog(t *testing.T) {
	f := start(t, wordCount+"CREATE TABLE `shop.users` (id INT); CREATE TABLE `a/b c%` (id INT);")
	f.Post("words", `{"word": "a"}`).Is(200)
	f.Get("/v1/tables").Is(200, `"name":"words"`, `"connector":"http"`, `"key":null`)
	f.Get("/v1/views").Is(200, `"name":"counts"`)
	f.Get("/v1/sinks").Is(200, `{"sinks":[]}`)
	f.Get("/v1/views/counts").Is(200, `"key":["word"]`, `"append_only":false`, `"inputs":["words"]`, `"changes":1`)
	f.Get("/v1/views/cuonts").Is(404, "counts")
	f.Get("/v1/sinks/counts").Is(404)
	for _, name := range []string{"shop.users", "a/b c%"} {
		f.Post(url.PathEscape(name), `{"id": 1}`).Is(200)
		f.Get("/v1/tables/"+url.PathEscape(name)+"/rows").Is(200, `[{"id":1}]`)
	}
}

func TestRefresh(t *testing.T) {
	f := start(t, wordCount)
	write := func(text string) {
		if err := os.WriteFile(filepath.Join(f.files, "ids.csv"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("id\n" + numbered("%d", 0, 1000))
	f.SQL(`CREATE TABLE ids (id INT, PRIMARY KEY (id) NOT ENFORCED)
		WITH ('connector' = 'filesystem', 'path' = 'ids.csv', 'format' = 'csv', 'refresh-interval' = 'manual')`)
	write("id\n7\n")
	f.Do("POST", "/v1/tables/ids/refresh", "").Is(409, "force")
	f.Do("POST", "/v1/tables/ids/refresh?force=true", "").Is(200, `"seq"`)
	f.Get("/v1/tables/ids/rows").Is(200, `[{"id":7}]`)
	f.Get("/v1/tables/ids").Is(200, `"tier":"file"`, `"age_seconds"`)
	f.Get("/metrics").Is(200, `joinery_dimension_age_seconds{kind="table",name="ids"}`)
	write("id\nseven\n")
	f.Do("POST", "/v1/tables/ids/refresh", "").Is(502)
}

func TestRowsArePagedAndFiltered(t *testing.T) {
	f := start(t, `CREATE TABLE t (id BIGINT, tag STRING, tags ARRAY<INT>, PRIMARY KEY (id) NOT ENFORCED)`)
	f.Post("t", numbered(`{"id": %d, "tag": "a=b"}`, 0, 1500)+`{"id": 2000}`).Is(200)
	seen, pages := map[int]bool{}, 0
	for after := ""; pages == 0 || after != ""; pages++ {
		var page struct {
			Rows []struct{ ID int }
			Next string
		}
		f.Get("/v1/tables/t/rows?filter=tag=a=b&after=" + url.QueryEscape(after)).Is(200).Decode(&page)
		for _, row := range page.Rows {
			seen[row.ID] = true
		}
		after = page.Next
	}
	if len(seen) != 1500 || pages != 2 {
		t.Errorf("got %d rows in %d pages, want 1500 in 2", len(seen), pages)
	}
	f.Get("/v1/tables/t/rows?filter=ID=7&numbers=string").Is(200, `"rows":[{"id":"7","tag":"a=b","tags":null}]`)
	f.Get("/v1/tables/t/rows?filter=id=7&filter=id=2000").Is(200, `"id":7,`, `"id":2000,`)
	f.Get("/v1/tables/t/rows?filter=id=2000&filter=tag=").Is(200, `"rows":[]`)
	f.Get("/v1/tables/t/rows?filter=tags=1").Is(400, "ARRAY")
}

func TestAFilterIsNotRounded(t *testing.T) {
	f := start(t, "CREATE TABLE t (d DECIMAL(5, 1), ts TIMESTAMP(0), tod TIME(3))")
	f.Post("t", `{"d": 1.5, "ts": "2024-01-31 08:00:00", "tod": "08:00:00.123"}`).Is(200)
	for _, same := range []string{"d=1.5", "d=1.500", "d=15e-1", "ts=2024-01-31T08:00:00.000Z", "ts=1706688000000", "tod=08:00:00.1230"} {
		f.Get("/v1/tables/t/rows?filter="+same).Is(200, `"d":1.5`)
	}
	for _, near := range []string{"d=1.49", "d=151e-2", "ts=2024-01-31T08:00:00.4", "ts=1706688000001", "tod=08:00:00.1234"} {
		f.Get("/v1/tables/t/rows?filter="+near).Is(400, "more digits")
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	f := start(t, wordCount)
	for _, c := range []struct {
		request string
		status  int
		says    string
	}{
		{"GET /v2/tables", 404, "/openapi.yaml"},
		{"GET /v1/sql", 405, "takes POST"},
		{"DELETE /v1/tables/words", 405, "takes GET"},
		{"GET /v1/tables?x=1", 400, "takes none"},
		{"GET /v1/views/counts/rows?limt=1", 400, "did you mean limit?"},
		{"GET /v1/views/counts/rows?limit=x", 400, "whole number"},
		{"GET /v1/views/counts/rows?limit=0", 400, "from 1 to 100000"},
		{"GET /v1/views/counts/rows?limit=1&limit=2", 400, "repeated"},
		{"GET /v1/views/counts/rows?after=%zz", 400, "%25"},
		{"GET /v1/views/counts/rows?after=!", 400, "after"},
		{"GET /v1/views/counts/rows?filter=word", 400, "COLUMN=VALUE"},
		{"GET /v1/views/counts/rows?filter=wrod=a", 400, "did you mean word?"},
		{"GET /v1/views/counts/rows?filter=n=x", 400, "cannot filter on n"},
		{"GET /v1/views/counts/rows?" + strings.Repeat("filter=n=1&", maxFilters+1), 400, "limit of 100"},
		{"GET /v1/views/nothing/changes", 404, "nothing"},
		{"GET /v1/views/counts/changes?mode=x", 400, "retract or upsert or append"},
		{"GET /v1/views/counts/changes?mode=append", 400, "GROUP BY"},
		{"GET /v1/views/counts/changes?tail=1", 400, "GROUP BY"},
		{"GET /v1/tables/words/changes?mode=upsert", 400, "needs a key"},
		{"POST /v1/tables/words/events?each=maybe", 400, "true or false"},
		{"POST /v1/tables/words/events?on_error=ignore", 400, "fail or skip"},
		{"POST /v1/tables/words/events?onerror=skip", 400, "did you mean on_error?"},
		{"POST /v1/tables/words/events?delimiter=ab", 400, "delimiter"},
		{"POST /v1/tables/words/events?return=nothing", 404, "nothing"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		f.Do(method, path, `{"word": "a"}`).Is(c.status, c.says)
	}
	f.Get("/v1/tables/words/rows").Is(200, `"rows":[]`)
}

func TestOtherOriginsAndHostsAreRefused(t *testing.T) {
	f := start(t, wordCount)
	event := `{"word": "a"}`
	f.Post("words", event, "Origin", "https://other.example").Is(403, "origin")
	f.Post("words", event, "Sec-Fetch-Site", "cross-site").Is(403, "origin")
	f.Get("/v1/tables", "Host", "other.example:8080").Is(403, "--insecure")
	f.Get("/v1/tables", "Host", "127.0.0.1.other.example").Is(403)
	f.Get("/v1/tables/words/rows").Is(200, `"rows":[]`)

	f.Post("words", event, "Origin", f.URL).Is(200)
	for _, host := range []string{"localhost", "LOCALHOST:80", "[::1]:8080", "[::1]"} {
		f.Get("/v1/tables", "Host", host).Is(200)
	}
}

func TestProbesAndMetrics(t *testing.T) {
	f := start(t, wordCount)
	f.Post("words", `{"word": "a"} {"word": "b"}`).Is(200)
	f.Get("/healthz").Is(200)
	f.Get("/readyz").Is(200)
	f.Get("/openapi.yaml").Is(200, "openapi: 3.0")
	f.Get("/nowhere").Is(404)
	f.Get("/metrics").Is(200,
		`joinery_http_requests_total{code="200",route="/v1/tables/{name}/events"} 1`,
		`joinery_http_requests_total{code="404",route="none"} 1`,
		`joinery_changes_total{kind="view",name="counts"} 2`,
		"joinery_events_accepted_total 2")
}

func TestDrainRefusesWritesAndEndsStreams(t *testing.T) {
	f := start(t, wordCount)
	stream := f.Subscribe("/v1/views/counts/changes")
	stream.ExpectSnapshot()
	f.Post("words", `{"word": "a"}`).Is(200)
	if err := f.handler.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	stream.Expect(`+I {"word":"a","n":1}`)
	stream.ExpectEnd()
	f.Get("/readyz").Is(503, "shutting_down")
	f.Get("/healthz").Is(200)
	if f.Post("words", `{"word": "b"}`).Is(http.StatusServiceUnavailable).Header.Get("Retry-After") == "" {
		t.Error("a 503 has no Retry-After")
	}
}
