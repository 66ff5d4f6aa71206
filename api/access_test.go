package api

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
)

var guarded = Config{Tokens: []Token{
	{Secret: "admin", Role: RoleAdmin},
	{Secret: "write", Role: RoleWrite},
	{Secret: "write-these", Role: RoleWrite, Names: []string{"words", "counts"}},
	{Secret: "write-others", Role: RoleWrite, Names: []string{"others"}},
	{Secret: "read", Role: RoleRead},
	{Secret: "read-these", Role: RoleRead, Names: []string{"words", "counts", "out"}},
	{Secret: "read-others", Role: RoleRead, Names: []string{"others"}},
}}

// statusOf does not wait for the body, which a stream never ends.
func (f fixture) statusOf(method, path, authorization string) int {
	request, err := http.NewRequestWithContext(f.T.Context(), method, f.URL+path, nil)
	if err != nil {
		f.T.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		f.T.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == 401 && !strings.HasPrefix(reply.Header.Get("WWW-Authenticate"), "Bearer ") {
		f.T.Errorf("%s %s: a 401 has no challenge", method, path)
	}
	return reply.StatusCode
}

func TestEveryRouteWithEveryToken(t *testing.T) {
	const anyone, listers, readers = "*", "admin read read-these read-others", "admin read read-these"
	admitted := map[string]string{
		"GET /healthz":                   anyone,
		"GET /readyz":                    anyone,
		"GET /openapi.yaml":              anyone,
		"GET /metrics":                   "admin read",
		"POST /v1/sql":                   "admin",
		"POST /v1/apply":                 "admin",
		"POST /v1/sinks/{name}/resync":   "admin",
		"POST /v1/backup":                "admin",
		"POST /v1/sinks/{name}/skip":     "admin",
		"POST /v1/tables/{name}/refresh": "admin",
		"POST /v1/tables/{name}/events":  "admin write write-these",
		"GET /v1/tables":                 listers,
		"GET /v1/views":                  listers,
		"GET /v1/sinks":                  listers,
		"GET /v1/tables/{name}":          readers,
		"GET /v1/tables/{name}/rows":     readers,
		"GET /v1/tables/{name}/changes":  readers,
		"GET /v1/views/{name}":           readers,
		"GET /v1/views/{name}/rows":      readers,
		"GET /v1/views/{name}/changes":   readers,
		"GET /v1/sinks/{name}":           readers,

		"GET /v1/openapi.json":                 listers + " write write-these write-others",
		"POST /v1/tables/{name}/events/{view}": "admin write write-these",
	}
	for _, page := range []string{"/", "/console/{file}", "/docs", "/docs/"} {
		admitted["GET "+page], admitted["HEAD "+page] = anyone, anyone
	}
	f := startWith(t, guarded, wordCount)
	named := strings.NewReplacer("tables/{name}", "tables/words", "views/{name}", "views/counts", "sinks/{name}", "sinks/out", "{view}", "counts")
	_ = chi.Walk(f.handler.router.(chi.Routes), func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		allowed, listed := admitted[method+" "+route]
		delete(admitted, method+" "+route)
		if !listed {
			t.Errorf("%s %s is not listed; say who may call it", method, route)
			return nil
		}
		path := named.Replace(route)
		usual := f.statusOf(method, path, "Bearer admin")
		if usual == 401 || usual == 403 || usual >= 500 {
			t.Errorf("%s %s as admin: %d", method, path, usual)
		}
		for _, token := range append([]Token{{}, {Secret: "wrong"}, {Secret: "admi"}}, guarded.Tokens...) {
			inHeader, inURL := 403, 401
			if allowed == anyone || slices.Contains(strings.Fields(allowed), token.Secret) {
				inHeader = usual
			} else if token.Role == "" {
				inHeader = 401
			}
			if allowed == anyone || token.Role == RoleRead {
				inURL = inHeader
			}
			got := [2]int{f.statusOf(method, path, "bearer "+token.Secret), f.statusOf(method, path+"?access_token="+token.Secret, "")}
			if want := [2]int{inHeader, inURL}; got != want {
				t.Errorf("%s %s with %q in the header and in the URL: got %d, want %d", method, path, token.Secret, got, want)
			}
		}
		return nil
	})
	if len(admitted) > 0 {
		t.Errorf("the router lacks %v", slices.Sorted(maps.Keys(admitted)))
	}
	f.Get("/v1/views/counts/rows?limit=x").Is(401, "unauthorized")
	f.As("read").Get("/v1/tables", "Host", "joinery.example").Is(200)
}

func TestALimitedTokenLearnsNoOtherName(t *testing.T) {
	f := startWith(t, Config{Tokens: []Token{
		{Secret: "read", Role: RoleRead, Names: []string{"COUNTS", "word", "users", "a/b c%", "joined"}},
	}}, wordCount+"CREATE TABLE users (id INT); CREATE TABLE `a/b c%` (id INT); CREATE TABLE keywords (id INT PRIMARY KEY);"+
		"CREATE VIEW joined AS SELECT u.id FROM users u JOIN keywords k ON u.id = k.id")
	reader := f.As("read")
	for path, status := range map[string]int{
		"/v1/tables": 200, "/v1/views": 200, "/v1/views/counts": 200, "/v1/views/Counts/rows": 200, "/v1/tables/USERS": 200,
		"/v1/tables/a%2Fb%20c%25/rows": 200, "/v1/tables/word": 404, "/v1/tables/wordz": 403, "/v1/tables/WORDS": 403, "/v1/tables/%57ORDS": 403,
		"/v1/views/joined": 200, "/v1/views/joined/changes?mode=append": 400,
	} {
		if body := reader.Get(path).Is(status).Body; strings.Contains(body, "words") {
			t.Errorf("%s names another table: %s", path, body)
		}
	}
	reader.Get("/v1/views").Is(200, `"name":"counts"`, `"inputs":[]`)
	reader.Subscribe("/v1/views/counts/changes").ExpectSnapshot()
}

func TestAWriteTokenReadsOnlyWhatItMay(t *testing.T) {
	f := startWith(t, guarded, wordCount+"CREATE VIEW parsed AS SELECT CAST(word AS INT) AS n FROM words")
	const event = `{"word": "a"}`
	f.As("write").Post("words?return=parsed", event, keyHeader, "one").Is(200, `"errors":[{"view":"parsed"`)
	limited := f.As("write-these")
	limited.Post("words?return=parsed", event, keyHeader, "one").Is(403)
	limited.Post("words?return=nothing", event).Is(403)
	limited.Post("words?return=Counts", event).Is(200, `"n":2`)

	first := f.As("write").Post("words", event, keyHeader, "two").Is(200, "parsed")
	own := limited.Post("words", event, keyHeader, "two").Is(200)
	if strings.Contains(own.Body, "parsed") {
		t.Errorf("the reply shows a view that the token does not name: %s", own.Body)
	}
	limited.Post("words", event, keyHeader, "two").Is(200, own.Body)
	f.As("write").Post("words", event, keyHeader, "two").Is(200, first.Body)
	f.As("read").Get("/v1/views/counts/rows").Is(200, `"n":4`)
}

func TestAListedOriginIsAdmitted(t *testing.T) {
	const shop, other, allow = "https://shop.example", "https://other.example", "Access-Control-Allow-Origin"
	f := startWith(t, Config{Tokens: guarded.Tokens, Origins: []string{shop}}, wordCount)
	for origin, want := range map[string]string{shop: shop, other: ""} {
		for _, call := range [][2]string{{"OPTIONS", "/v1/tables/words/events"}, {"GET", "/v1/views/counts/changes?access_token=read"}} {
			request, _ := http.NewRequestWithContext(t.Context(), call[0], f.URL+call[1], nil)
			request.Header.Set("Origin", origin)
			reply, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			_ = reply.Body.Close()
			if reply.Header.Get(allow) != want || reply.Header.Get("Vary") != "Origin" || origin == shop && reply.StatusCode >= 300 {
				t.Errorf("%s from %s: %s %v", call, origin, reply.Status, reply.Header)
			}
		}
	}
	f.As("write").Post("words", `{"word": "a"}`, "Origin", shop, "Sec-Fetch-Site", "cross-site").Is(200)
	f.As("write").Post("words", `{"word": "a"}`, "Origin", other).Is(403, "--cors-origin")
	if f.Get("/v1/tables", "Origin", shop).Is(401).Header.Get(allow) != shop {
		t.Error("the page cannot read why it was refused")
	}
}

func TestAListedHostIsAnswered(t *testing.T) {
	f := startWith(t, Config{Hosts: []string{"joinery.example"}}, wordCount)
	f.Get("/v1/tables", "Host", "Joinery.example:8080").Is(200)
	f.Get("/v1/tables", "Host", "other.example").Is(403, "--allow-host")
}

func TestARetriedEventIsCountedAsADuplicate(t *testing.T) {
	f := start(t, "CREATE TABLE hooks (id STRING) WITH ('connector' = 'http', 'dedup-key' = 'id')")
	f.Post("hooks", `{"id": "a"}`).Is(200, `"accepted":1}`)
	f.Post("hooks", `{"id": "a"} {"id": "b"}`).Is(200, `"accepted":1,"duplicates":1}`)
}
