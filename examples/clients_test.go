package examples_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/internal/testservices/browser"
)

// serveForClients starts a server in a copy of the clients example, and returns its address.
func serveForClients(t *testing.T, dir, flags string) (*reader, string) {
	r, address := newReader(t, dir, ""), testservices.FreeAddr(t)
	r.env = append(r.env, "JOINERY_LISTEN="+address)
	r.start(block{name: "joinery", text: `joinery serve --data "$(mktemp -d)" ` + flags + "\n"})
	return r, address
}

func (r *reader) run(commands string) string {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), commandTimeout)
	defer cancel()
	output, err := r.shell(ctx, commands).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s\ngave the error %v and:\n%s", commands, err, output)
	}
	return string(output)
}

func TestTypeScriptClientInAPageOfAnotherOrigin(t *testing.T) {
	t.Parallel()
	dir := workingCopy(t, "clients")
	pages := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(dir, "typescript"))))
	t.Cleanup(pages.Close)
	r, address := serveForClients(t, dir, "--sql ../shop/shop.sql --cors-origin "+pages.URL)
	blocks := codeBlocks(readFile(t, "clients/README.md"))
	r.run(blocks[slices.IndexFunc(blocks, func(b block) bool { return strings.Contains(b.text, "openapi-typescript") })].text)
	joinery := apitest.Client{T: t, URL: "http://" + address}

	var failing atomic.Bool
	var refused, resumed atomic.Int32
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	forward.ErrorLog = log.New(t.Output(), "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if failing.Load() && request.Method == http.MethodGet {
			refused.Add(1)
			w.Header().Set("Access-Control-Allow-Origin", pages.URL)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		if request.Header.Get("Last-Event-ID") != "" {
			resumed.Add(1)
		}
		forward.ServeHTTP(w, request)
	}))
	t.Cleanup(proxy.Close)
	relay := testservices.NewRelay(t, proxy.Listener.Addr().String())

	tab := browser.Start(t)
	await := func(expression, want string) {
		t.Helper()
		for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
			got, err := chromedp.Run(tab, chromedp.Evaluate[string](expression))
			r.must(err)
			if got == want {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%s is:\n%s\nwant:\n%s", expression, got, want)
			}
		}
	}
	r.must(chromedp.Do(tab, chromedp.Navigate(pages.URL+"/?server=http://"+relay.Addr)))
	await("log.textContent", "+I 9007199254740993 Ann 12.50\n+I 2 Bob 5.25\npage: Ann Bob Cy\npage: Dee\nrefused: 400 bad_event amount\n")
	await("totals.textContent", "Oslo 12.50\nRome 5.25")

	relay.Cut()
	await("state.textContent", "reconnecting")
	joinery.Post("orders", `{"user_id": 3, "amount": 1}`).Is(200)
	relay.Restore()
	await("totals.textContent", "Oslo 13.50\nRome 5.25")
	if resumed.Load() == 0 {
		t.Error("the page took a new snapshot instead of resuming")
	}

	failing.Store(true)
	relay.Cut()
	relay.Restore()
	apitest.Eventually(t, "a 502", func() bool { return refused.Load() > 0 })
	joinery.Post("orders", `{"user_id": 2, "amount": 1}`).Is(200)
	failing.Store(false)
	await("totals.textContent", "Oslo 13.50\nRome 6.25")

	// A snapshot that spans messages is shown only whole, and equal rows are each kept.
	const many = 50_000
	joinery.SQL("CREATE TABLE words (word STRING)")
	joinery.Post("words", strings.Repeat(`{"word": "the same word, over and over again"}`+"\n", many)).Is(200)
	if joinery.Subscribe("/v1/tables/words/changes").Next().Messages < 2 {
		t.Fatal("the snapshot fits one message")
	}
	await(fmt.Sprintf(`window.sizes = []; import("./generated/fold.js").then(({fold}) => fold(%q, (rows) => sizes.push(rows.length))); ""`,
		joinery.URL+"/v1/tables/words/changes"), "")
	await("sizes.join()", fmt.Sprint(many))
}

func TestEveryGeneratorCopesWithAwkwardNamesAndEveryType(t *testing.T) {
	t.Parallel()
	script, _ := filepath.Abs("../api/testdata/awkward.sql")
	r, _ := serveForClients(t, workingCopy(t, "clients"), "--sql '"+script+"'")
	r.run(`curl -sSf "$JOINERY_LISTEN/v1/openapi.json" -o openapi.json`)
	// openapi-generator cannot name these columns by itself, as docs/clients.md says.
	const generate = `LC_ALL=C.UTF-8 java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -jar "$GENERATORS/openapi-generator-cli.jar" generate -i openapi.json \
		--name-mappings 'userId=user_id_2,名前=name,住所=address,-=dash' \
		--global-property models,apis,supportingFiles,modelDocs=false,modelTests=false,apiDocs=false,apiTests=false `
	for language, commands := range map[string]string{
		"go": `mkdir awkward && go tool oapi-codegen -generate types,client -exclude-operation-ids getOpenApi -package awkward -o awkward/client.go openapi.json
			go build ./awkward`,
		"python": generate + `-g python -o py
			PYTHONPATH=py:$GENERATORS/python python3 -c 'import openapi_client'`,
		"java": generate + `-g java -o jv --library native -p useJakartaEe=true,openApiNullable=false,useSingleRequestParameter=true
			javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -cp "$GENERATORS/jars/*" -d jv/classes $(find jv/src/main -name '*.java')`,
		"typescript": `"$GENERATORS/node_modules/.bin/openapi-typescript" openapi.json -o awkward.ts
			"$GENERATORS/node_modules/.bin/tsc" --strict --noEmit --lib es2022 --skipLibCheck awkward.ts`,
	} {
		t.Run(language, func(t *testing.T) { (&reader{t: t, dir: r.dir, env: r.env}).run(commands) })
	}
}

// It would add to the memory of an idle server.
func TestTheServerLinksNoOpenAPILibrary(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "../cmd/server").Output()
	if err != nil || !strings.Contains(string(packages), "joinery/api\n") {
		t.Fatalf("go list: %v\n%s", err, packages)
	}
	if strings.Contains(string(packages), "kin-openapi") {
		t.Error("the server links kin-openapi")
	}
}
