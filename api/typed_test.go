package api

import (
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/joinery/joinery/internal/apitest"
)

func typedDocument(t *testing.T, reply apitest.Reply) *openapi3.T {
	t.Helper()
	document, err := openapi3.NewLoader().LoadFromData([]byte(reply.Is(200).Body))
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func startAwkward(t *testing.T) fixture {
	script, err := os.ReadFile("testdata/awkward.sql")
	if err != nil {
		t.Fatal(err)
	}
	return start(t, string(script))
}

func conforms(t *testing.T, content openapi3.Content, body string, options ...openapi3.SchemaValidationOption) error {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		t.Fatal(err)
	}
	return content.Get("application/json").Schema.Value.VisitJSON(value, options...)
}

func TestTypedRepliesFitTheirSchemas(t *testing.T) {
	f := startAwkward(t)
	const events = `[{"id": 1, "yes": true, "tiny": -128, "small": 2, "whole": 3, "single": 0.5, "wide": 1e30, "price": 12.5,
		"code": "no", "note": "", "blob": "AAE=", "born": "2024-01-31", "alarm": "08:00:00", "seen": "2024-01-31 08:00:00",
		"sent": "2024-01-31T08:00:00Z", "grid": [[1, null], null], "tally": {"a": 2}, "by_id": {"7": {"n": 1}, "8": null},
		"items": [{"sku": "a", "size": {"w": 1}}, {"sku": "b"}, null], "address": {"city": "Oslo"}}, {"id": 2}]`
	const post, rows = "/v1/tables/all_types/events/derived", "/v1/tables/all_types/rows"
	plain := typedDocument(t, f.Get(typedRoute))
	operation := plain.Paths.Value(post).Post
	if err := conforms(t, operation.RequestBody.Value.Content, events, openapi3.VisitAsRequest()); err != nil {
		t.Error(err)
	}
	for _, bad := range []string{`[{}]`, `[{"id": 1, "tiny": 128}]`, `[{"id": 1, "doubled": 2}]`, `[{"id": 1, "items": [{"sku": null}]}]`} {
		if conforms(t, operation.RequestBody.Value.Content, bad, openapi3.VisitAsRequest()) == nil {
			t.Errorf("the schema admits %s", bad)
		}
	}
	reply := f.Do("POST", post, events).Is(200, `"address":{"city":"Oslo"}`, `"address":null`)
	if err := conforms(t, operation.Responses.Status(200).Value.Content, reply.Body); err != nil {
		t.Error(err)
	}
	documents := map[string]*openapi3.T{"": plain, "?numbers=string": typedDocument(t, f.Get(typedRoute+"?numbers=string"))}
	for written, document := range documents {
		for asked := range documents {
			err := conforms(t, document.Paths.Value(rows).Get.Responses.Status(200).Value.Content, f.Get(rows+asked).Is(200).Body)
			if (err == nil) != (asked == written) {
				t.Errorf("rows%s against openapi.json%s: %v", asked, written, err)
			}
		}
	}
}

func TestTypedNamesAreDistinctAndTheirRoutesExist(t *testing.T) {
	f := startAwkward(t)
	f.SQL("CREATE TABLE `100%` (id INT)") // not in the file, as openapi-typescript fails on it
	first := f.Get(typedRoute)
	if first.Body != f.Get(typedRoute).Body {
		t.Error("the document changes from one request to the next")
	}
	document := typedDocument(t, first)
	for table, want := range map[string]string{
		"all_types": "AllType", "order": "Order", "orders": "OrderRow", "orders_": "OrderRow2", "orders_page": "OrdersPage",
		"clients": "ClientRow", "problems": "ProblemRow", "shop.users": "ShopUser", "2024": "X2024", "注文": "U6ce8U6587",
		`a/b {c} 5 */ "d"`: "ABC5D", "100%": "X100",
	} {
		route := "/v1/tables/" + url.PathEscape(table) + "/events"
		got := document.Paths.Value(route).Post.RequestBody.Value.Content.Get("application/json").Schema.Value.Items.Ref
		if got != "#/components/schemas/"+want {
			t.Errorf("a row of %s is %s, want %s", table, got, want)
		}
	}
	for route, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Tags[0] == "pipeline" && !strings.HasSuffix(route, "/changes") {
				f.Do(method, route, "[]").Is(200)
			}
		}
	}
	typedDocument(t, start(t, "SELECT 1").Get(typedRoute))
}

func TestTypedDocumentShowsATokenOnlyWhatItMayUse(t *testing.T) {
	f := startWith(t, guarded, wordCount+`CREATE TABLE others (hidden_column INT); CREATE VIEW hidden_view AS SELECT n FROM counts`)
	f.Get(typedRoute).Is(401)
	for token, want := range map[string]string{
		"write":        "postToOthers postToWords postToWordsReturningCounts postToWordsReturningHiddenView",
		"write-these":  "postToWords postToWordsReturningCounts",
		"write-others": "postToOthers",
		"read-these":   "followCounts followWords readCounts readWords",
	} {
		reply := f.As(token).Get(typedRoute)
		var got []string
		for route, item := range typedDocument(t, reply).Paths.Map() {
			for method, operation := range item.Operations() {
				if operation.Tags[0] == "pipeline" {
					got = append(got, operation.OperationID)
				}
				if !strings.Contains(route, "{") && f.statusOf(method, route, "Bearer "+token) == 403 {
					t.Errorf("%s is shown %s %s, which it may not use", token, method, route)
				}
			}
		}
		slices.Sort(got)
		if strings.Join(got, " ") != want {
			t.Errorf("%s is shown %s, want %s", token, got, want)
		}
		if strings.HasSuffix(token, "-these") && strings.Contains(strings.ToLower(reply.Body), "hidden") {
			t.Errorf("%s is shown a name that is not its own", token)
		}
	}
	f.As("write-these").Do("POST", "/v1/tables/words/events/hidden_view", `{"word": "a"}`).Is(403)
}

func TestTypedDocumentHasALimit(t *testing.T) {
	f := startWith(t, guarded, wordCount, func(l *limits) { l.operations = 8 }) // two are for joinery_errors
	f.As("admin").Get(typedRoute).Is(200)
	f.As("admin").SQL("CREATE TABLE others (n INT)")
	f.As("admin").Get(typedRoute).Is(413, "over 8 typed operations")
	f.As("read-these").Get(typedRoute).Is(200)
}

func TestAViewInThePathIsReturned(t *testing.T) {
	f := start(t, wordCount+"CREATE VIEW `a&b` AS SELECT word FROM words")
	const event, changes = `{"word": "a"}`, `"changes":[{"op":"+I","row":{"word":"a","n":1}}]`
	f.Do("POST", "/v1/tables/words/events/counts", event, keyHeader, "k").Is(200, changes)
	f.Post("words?return=counts", event, keyHeader, "k").Is(200, changes)
	f.Do("POST", "/v1/tables/words/events/a&b", event, keyHeader, "k").Is(422)
	f.Do("POST", "/v1/tables/words/events/a&b?each=true", event).Is(200, `"row":{"word":"a"}`)
	f.Do("POST", "/v1/tables/words/events/counts?return=words", event).Is(400, "return")
	f.Do("POST", "/v1/tables/words/events/cuonts", event).Is(404, "counts")
}
