package console_test

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/internal/testservices/browser"
)

func TestFilesNeedNoToken(t *testing.T) {
	s := serve(t, api.Token{Secret: "root", Role: api.RoleAdmin})
	get := func(path, etag string) (int, http.Header) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+path, nil)
		request.Header.Set("If-None-Match", etag)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode, response.Header
	}
	for path, contentType := range map[string]string{
		"/": "text/html", "/docs": "text/html", "/docs/": "text/html",
		"/console/main.js": "text/javascript", "/console/swagger-ui.css": "text/css",
	} {
		status, header := get(path, "")
		if status != 200 || !strings.HasPrefix(header.Get("Content-Type"), contentType) ||
			!strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d %v", path, status, header)
		}
		if status, _ := get(path, header.Get("ETag")); status != http.StatusNotModified {
			t.Errorf("%s with its ETag: %d", path, status)
		}
	}
	for path, want := range map[string]int{"/console/none.js": 404, "/console/": 404, "/console/..": 404, "/console/../v1/tables": 404, "/v1/tables": 401} {
		if status, _ := get(path, ""); status != want {
			t.Errorf("%s: %d, want %d", path, status, want)
		}
	}
}

func TestInBrowser(t *testing.T) {
	chromium := browser.Start(t)
	for name, test := range map[string]func(*testing.T, context.Context){
		"changes are marked":   testMarks,
		"row text stays text":  testText,
		"a large view":         testLargeView,
		"a cut stream resumes": testResume,
		"tokens":               testTokens,
		"keyboard":             testKeyboard,
		"SQL":                  testSQL,
		"post form":            testPostForm,
		"refresh":              testRefresh,
		"load progress":        testLoadProgress,
		"tiers, lag, errors":   testStatus,
		"folding":              testFolding,
		"API reference":        testReference,
	} {
		t.Run(name, func(t *testing.T) { test(t, chromium) })
	}
}

func testMarks(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL(`CREATE TABLE stock (id BIGINT, price DECIMAL(30, 2), PRIMARY KEY (id) NOT ENFORCED)`)
	s.Post("stock", `[{"id": 9007199254740993, "price": 1234567890123456789.10}, {"id": 9007199254740992}, {"id": 10, "price": 1}]`).Is(200)
	p := open(t, chromium, s.URL+"/#/table/stock")
	p.expect(`lines(".rows")`, "10 1.00 | 9007199254740992 NULL | 9007199254740993 1234567890123456789.10")

	p.eval(`setClock(1e6)`)
	s.Post("stock", `[{"id": 10, "price": 2}, {"id": 9, "price": 3}]`).Is(200)
	s.Post("stock?op=delete", `{"id": 9007199254740993}`).Is(200)
	p.expect(`lines(".rows")`, "+I 9 3.00 | +U 10 1.00>2.00 | 9007199254740992 NULL | -D 9007199254740993 1234567890123456789.10")
	p.expect(`new Set([...document.querySelectorAll(".rows .grid-body > :not([hidden])")].map((row) => getComputedStyle(row).backgroundColor)).size`, "4")
	p.wait(`lines(".changelog")`, `-U 3 {"id":"10","price":"1.00"} | +U 3 {"id":"10","price":"2.00"}`, strings.Contains)

	p.eval(`setClock(2e6)`)
	p.expect(`lines(".rows")`, "9 3.00 | 10 2.00 | 9007199254740992 NULL")
	p.click(".rows [role=columnheader]:nth-child(3) button")
	p.expect(`lines(".rows")`, "9007199254740992 NULL | 10 2.00 | 9 3.00")

	p.fill(".rows input", "id=9")
	p.press(kb.Enter)
	p.expect(`lines(".rows")`, "9 3.00")
	p.fill(".rows input", "colour=red")
	p.press(kb.Enter)
	p.shows(".rows .notice", "colour")
}

func testText(t *testing.T, chromium context.Context) {
	const markup = `<img src=x onerror="faults.push('ran')"><b>bold</b>`
	s := serve(t)
	s.SQL("CREATE TABLE `<i>a/b's</i>` (`<u>c</u>` STRING, `__proto__` STRING)")
	p := open(t, chromium, s.URL)
	p.click(".node")
	p.shows("h1", "<i>a/b's</i>")
	p.live()
	p.shows(".rows", "0 rows")
	p.eval(`setClock(1e6)`)
	p.fill(".post input", markup)
	p.press(kb.Enter)
	p.expect(`lines(".rows")`, "+I "+markup+" __proto__")
	p.shows(".rows .grid-head", "<u>c</u>")
	p.click(".rows .grid-body > div")
	p.press(kb.Enter)
	p.shows(".row-detail dd", markup)
	p.expect(`document.querySelectorAll("i, u, img[onerror], dd b, [role=gridcell] b").length`, "0")
}

func testLargeView(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL(`CREATE TABLE big (id INT, PRIMARY KEY (id) NOT ENFORCED)`)
	s.Post("big", numbered(`{"id": %d}`, 0, 50_000)).Is(200)
	p := open(t, chromium, s.URL+"/#/table/big")
	p.shows(".size", "50,000 rows")
	p.press("r" + kb.End)
	p.expect(`text(".rows .active")`, "49999")
	p.expect(`document.querySelectorAll(".rows [role=row]").length < 60`, "true")
	s.Post("big", numbered(`{"id": %d}`, 50_000, 200_010)).Is(200)
	p.shows(".size", "200,000 of 200,010")
	p.expect(`document.querySelector(".changelog .grid").ariaRowCount`, "1001")
}

func testResume(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL(wordCount)
	p := open(t, chromium, s.URL+"/#/view/counts")
	p.live()
	p.eval(`setClock(1e6)`)
	s.http.CloseClientConnections()
	http.DefaultClient.CloseIdleConnections()
	s.Post("words", `{"word": "missed"}`).Is(200)
	p.expect(`lines(".rows")`, "+I missed 1") // a new snapshot would have no mark

	p.click(".changelog header button")
	p.shows(".changelog .state", "paused")
	s.Post("words", `{"word": "missed"}`).Is(200)
	p.shows(".title .figures", "Changes 3")
	p.expect(`lines(".rows")`, "+I missed 1")
	p.click(".changelog header button")
	p.expect(`lines(".rows")`, "missed 2")

	s.SQL(`CREATE OR REPLACE VIEW counts AS SELECT UPPER(word) AS loud, COUNT(*) AS n FROM words GROUP BY UPPER(word)`)
	p.expect(`lines(".rows")`, "MISSED 2")
	s.SQL(`DROP VIEW counts`)
	p.shows("h1", "Not found")
}

func testTokens(t *testing.T, chromium context.Context) {
	s := serve(t, api.Token{Secret: "root", Role: api.RoleAdmin}, api.Token{Secret: "pen", Role: api.RoleWrite},
		api.Token{Secret: "eyes", Role: api.RoleRead}, api.Token{Secret: "peek", Role: api.RoleRead, Names: []string{"counts"}})
	s.As("root").SQL(wordCount)
	p := open(t, chromium, s.URL+"/#/view/counts")
	connect := func(main, write string) {
		p.fill("#token", main)
		p.fill("#write-token", write+" ")
		p.press(kb.Enter)
	}
	reconnect := func(main, write string) {
		p.click("#open-tokens")
		connect(main, write)
		p.expect(`document.querySelector("#tokens").open`, "false")
		p.live()
	}
	p.shows("#tokens", "Admin or read token")
	connect("wrong", "")
	p.shows("#token-problem", "not one of this server's")
	connect("peek", "")
	p.live()
	p.expect(`text("#relations a")`, "counts")

	reconnect("eyes", "")
	p.click(".post .primary")
	p.shows(".post .notice", "needs a write or admin token")
	reconnect("eyes", "pen")
	p.click(".post .primary")
	p.shows(".rows .grid-body", "word 1")
	p.shows(".curl", `-H "Authorization: Bearer $TOKEN"`)

	reconnect("root", "")
	p.do(chromedp.Reload())
	p.shows(".rows .grid-body", "word 1")
	p.expect(`performance.getEntries().some(({name}) => name.includes("root"))`, "false")
	p.click("#open-tokens")
	p.click("#forget-tokens")
	p.shows("h1", "A token is needed")
	p.expect(`text("#relations a")`, "")
}

func testKeyboard(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL(wordCount)
	p := open(t, chromium, s.URL)
	p.shows(".graph", "counts")
	p.shortcut("/")
	p.press("cou" + kb.Enter)
	p.live()
	p.shortcut("n")
	p.press("b" + kb.Enter)
	p.shows(".outcome", "1 change to counts")
	p.press("c" + kb.Enter)
	p.shows(".size", "2 rows")
	p.press(kb.Escape + "r" + kb.ArrowDown + kb.Enter)
	p.shows(".row-detail dd", "bc")
	p.press(kb.Escape)
	p.expect(`document.activeElement.ariaLabel`, "Rows")
	p.press(kb.Tab + kb.Enter)
	p.expect(`text("[aria-sort=descending] b")`, "word")

	background := `getComputedStyle(document.body).backgroundColor`
	p.expect(background, "rgb(245, 246, 249)")
	p.press("t")
	p.expect(background, "rgb(14, 16, 22)")
	p.press("e")
	p.shows("h1", "joinery_errors")
	p.press("s")
	p.expect(`document.activeElement.ariaLabel`, "SQL")
}

func testSQL(t *testing.T, chromium context.Context) {
	s := serve(t)
	p := open(t, chromium, s.URL+"/#/sql")
	run := func() { p.press(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)) }
	p.click(".script .primary") // the script that an empty server starts with
	p.shows(".results", "counts")
	p.shows("#relations", "counts")

	p.fill("textarea", "SELECT 1;\nSELECT '😀😀', wrod FROM words")
	run()
	p.shows(".page > .notice", "Line 2, column 14")
	p.expect(`text(".editor mark")`, "wrod")
	p.expect(`document.activeElement.value.slice(document.activeElement.selectionStart)`, "wrod FROM words")

	p.eval(`document.activeElement.setSelectionRange(10, 100)`)
	p.press(kb.Tab, chromedp.KeyModifiers(kb.ModifierShift))
	p.press(kb.Enter)
	p.expect(`document.activeElement.selectionStart`, "25")

	p.fill("textarea", `SELECT 9007199254740993 AS n, CAST(1.5 AS DECIMAL(5, 2)) AS d, '<b>"1"</b>' AS s; EXPLAIN SELECT * FROM words`)
	run()
	p.expect(`lines(".result")`, `9007199254740993 1.50 <b>"1"</b>`)
	p.shows(".result > pre", "words")
	p.expect(`text(".editor mark")`, "")
}

func testPostForm(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL("CREATE TABLE every (id BIGINT NOT NULL, s STRING, c CHAR(2), b BOOLEAN, f DOUBLE, d DECIMAL(2, 2), e DECIMAL(5, 0), dt DATE, tm TIME(0), " +
		"ts TIMESTAMP(3), tz TIMESTAMP_LTZ(3), bin BYTES, m MAP<STRING, INT>, " +
		"items ARRAY<ROW<`a, b` DECIMAL(4, 1), tags ARRAY<STRING>>>, pt AS PROCTIME())")
	p := open(t, chromium, s.URL+"/#/table/every")
	p.click(".post .primary")
	p.shows(".outcome", "Committed")
	if rows := s.Get("/v1/tables/every/rows").Is(200, `"items":[{"a, b":9.5,"tags":["tags"]}]`).Body; strings.Contains(rows, "null") {
		t.Errorf("a column was not prefilled: %s", rows)
	}

	p.fill(".post input", "abc")
	p.press(kb.Enter)
	p.shows(".post .notice", "abc")
	p.expect(`document.querySelector(".post input").ariaInvalid`, "true")

	p.fill(".post input", "9007199254740993")
	p.fill(".post label:nth-child(2) input", `it's $HOME "x"`)
	curl := exec.CommandContext(t.Context(), "sh", "-c", p.eval(`document.querySelector(".curl code").textContent`))
	if output, err := curl.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.Get("/v1/tables/every/rows").Is(200, `"id":9007199254740993,"s":"it's $HOME \"x\""`)
}

// testFolding compares the page's rows with a plain list, through random changes and orders.
func testFolding(t *testing.T, chromium context.Context) {
	p := open(t, chromium, serve(t).URL)
	p.expect(`import("./console/rows.js").then(({Rows, MAX_APPENDED_ROWS}) => {
		let seed = 1;
		const random = (n) => (seed = seed * 48271 % 2147483647) % n;
		const columns = [{name: "k", type: "INT"}, {name: "v", type: "INT"}];
		for (const key of [["k"], null]) {
			const rows = new Rows({columns, key, append_only: false});
			const model = [];
			for (let now = 1; now < 20000; now++) {
				const row = {k: random(key ? 80 : 6) - 3, v: random(9)};
				const at = model.findIndex((r) => r.k === row.k && (key || r.v === row.v));
				const op = at < 0 || (!key && random(5) < 2) ? "+I" : key && random(2) ? "+U" : "-D";
				if (op !== "+I") rows.apply({op: op === "+U" ? "-U" : op, row: model.splice(at, 1)[0]}, now + 20);
				if (op !== "-D") rows.apply({op, row: model[model.push(row) - 1]}, now + 20);
				if (random(200) === 0) rows.sortBy({column: random(2), descending: random(2) === 0});
				if (random(15) > 0) continue;
				rows.settle(now);
				const all = Array.from({length: rows.length}, (_, i) => rows.at(i));
				const ranks = all.map(({cells}) => cells[rows.sort.column] * (rows.sort.descending ? -1 : 1));
				if (ranks.some((rank, i) => rank < ranks[i - 1])) return "out of order at " + now;
				const got = all.filter(({op}) => op !== "-D").map(({cells}) => cells.join()).sort();
				if (rows.total !== model.length || got.join(" ") !== model.map((r) => r.k + "," + r.v).sort().join(" ")) return "differs at " + now;
			}
		}
		const stream = new Rows({columns, key: null, append_only: true});
		for (let k = 0; k < 3 * MAX_APPENDED_ROWS; k++) stream.apply({op: "+I", row: {k}}, 0);
		stream.settle(0);
		return [stream.length, stream.at(0).cells[0], stream.at(stream.length - 1).cells[0]];
	})`, "10000,29999,20000")
}

func testReference(t *testing.T, chromium context.Context) {
	s := serve(t)
	s.SQL(wordCount)
	p := open(t, chromium, s.URL+"/docs")
	p.shows(".opblock-summary-path", "events")
	p.click("#operations-views-listViews button")
	p.click(".try-out__btn")
	p.click(".execute")
	p.shows(".live-responses-table", `"counts"`)
	p.expect(`performance.getEntriesByType("resource").every(({name}) => name.startsWith(location.origin))`, "true")
}
