// Package apitest is an HTTP client for tests that holds every reply to openapi.yaml.
package apitest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/joinery/joinery"
)

// patience is how long a test waits for what should come at once.
const patience = 30 * time.Second

type contract struct {
	document *openapi3.T
	router   routers.Router
}

var loadContract = sync.OnceValue(func() contract {
	document, err := openapi3.NewLoader().LoadFromData([]byte(joinery.OpenAPI()))
	if err != nil {
		panic(err)
	}
	document.Servers = nil
	openapi3filter.RegisterBodyDecoder("application/x-tar", openapi3filter.FileBodyDecoder)
	router, err := legacy.NewRouter(document) // this validates the document
	if err != nil {
		panic(err)
	}
	return contract{document, router}
})

// Client talks to the server at URL, and fails T on a reply that breaks the contract.
type Client struct {
	T   testing.TB
	URL string
	// Token, if set, is sent as a bearer token.
	Token string
}

// Reply is a finished response.
type Reply struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   string
}

func (c Client) open(method, path string, body io.Reader, header []string) *http.Response {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, body)
	if err != nil {
		c.T.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.T.Fatal(err)
	}
	return response
}

// Do makes a request, with headers given as name, value, name, value.
func (c Client) Do(method, path, body string, header ...string) Reply {
	c.T.Helper()
	response := c.open(method, path, strings.NewReader(body), header)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil {
		err = validate(response, data)
	}
	if err != nil {
		c.T.Fatalf("%s %s: %v\n%.2000s", method, path, err, data)
	}
	return Reply{c.T, response.StatusCode, response.Header, strings.TrimSpace(string(data))}
}

func validate(response *http.Response, body []byte) error {
	response.Request.URL.Path = response.Request.URL.EscapedPath() // the router would split a name at %2F
	route, params, err := loadContract().router.FindRoute(response.Request)
	if err != nil {
		return validateAs("Problem", body)
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: response.Request, Route: route, PathParams: params},
		Status:                 response.StatusCode,
		Header:                 response.Header,
		Body:                   io.NopCloser(bytes.NewReader(body)),
		Options:                &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

func validateAs(schema string, data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return loadContract().document.Components.Schemas[schema].Value.VisitJSON(value)
}

// As returns a client that sends the given token.
func (c Client) As(token string) Client {
	c.Token = token
	return c
}

// Get makes a GET request.
func (c Client) Get(path string, header ...string) Reply {
	c.T.Helper()
	return c.Do(http.MethodGet, path, "", header...)
}

// SQL runs a script that must succeed.
func (c Client) SQL(script string) Reply {
	c.T.Helper()
	return c.Do(http.MethodPost, "/v1/sql", script).Is(http.StatusOK)
}

// Post sends events to TABLE or TABLE?QUERY.
func (c Client) Post(target, events string, header ...string) Reply {
	c.T.Helper()
	table, query, _ := strings.Cut(target, "?")
	return c.Do(http.MethodPost, "/v1/tables/"+table+"/events?"+query, events, header...)
}

// Is checks the status, and that the body holds each of the fragments.
func (r Reply) Is(status int, fragments ...string) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("got %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	if kind := r.Header.Get("Content-Type"); status >= 400 && kind != "application/problem+json" {
		r.t.Fatalf("an error came as %s", kind)
	}
	for _, fragment := range fragments {
		if !strings.Contains(r.Body, fragment) {
			r.t.Fatalf("the reply lacks %s: %.4000s", fragment, r.Body)
		}
	}
	return r
}

// Decode reads the body as JSON.
func (r Reply) Decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), into); err != nil {
		r.t.Fatal(err)
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
