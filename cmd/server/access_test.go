package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
)

func TestNoSecretIsShown(t *testing.T) {
	env := []string{"JOINERY_ADMIN_TOKEN=hush-admin", "JOINERY_READ_TOKEN=hush-all;hush-some:counts", "JOINERY_SECRET_DB=hush-db", "OTHER=hush-other"}
	db := sampleDatabase(t)
	script := writeFile(t, filepath.Join(t.TempDir(), "words.sql"), wordCount)
	server := launch(t, env, "--sql", script, "--write-token", "hush-write", "--log-level", "debug")
	server.awaitLog(`/changes -H "Authorization: Bearer \$TOKEN"`)
	admin := server.As("hush-admin")
	admin.SQL("CREATE TABLE users WITH ('connector' = 'jdbc', 'table-name' = 'users', " + db.Options() + ")")
	refused := func(password string) apitest.Reply {
		return admin.Do("POST", "/v1/sql", fmt.Sprintf(`CREATE TABLE bad WITH ('connector' = 'jdbc', 'table-name' = 'users',
			'url' = '%s', 'username' = '%s', 'password' = '%s')`, db.URL(), db.Reader.Username, password))
	}
	help, err := command(t, env, "serve", "--help").CombinedOutput()
	if err != nil {
		t.Fatal(err)
	}
	shown := string(help)
	for _, reply := range []apitest.Reply{
		server.As("hush-write").Post("words", `{"word": "a"}`).Is(200),
		server.As("hush-wrong").Get("/v1/tables").Is(401),
		server.Get("/v1/views/counts/rows?access_token=hush-some").Is(200),
		server.Get("/v1/tables/words/rows?access_token=hush-some").Is(403),
		server.Get("/nowhere?access_token=hush-all").Is(404),
		server.Get("/v1/tables?access_token=hush-all").Is(200),
		refused("hush-literal").Is(502),
		refused("${JOINERY_SECRET_DB}").Is(502),
		refused("${OTHER}").Is(400, "JOINERY_SECRET_"),
		admin.SQL("SHOW CREATE TABLE users; DESCRIBE users; EXPLAIN SELECT * FROM users"),
		admin.Get("/metrics").Is(200),
	} {
		shown += reply.Body + "\n"
	}
	for line := range strings.Lines(shown + server.log()) {
		if strings.Contains(line, "hush-") || strings.Contains(line, db.Reader.Password) {
			t.Errorf("a secret is in: %s", line)
		}
	}
}

func TestSQLOverHTTPStaysInsideFiles(t *testing.T) {
	outside := t.TempDir()
	files := filepath.Join(outside, "files")
	must(t, os.MkdirAll(filepath.Join(files, "sub"), 0o700))
	private := writeFile(t, filepath.Join(outside, "ids.csv"), "id\nprivate\n")
	must(t, os.Symlink(private, filepath.Join(files, "link.csv")))
	must(t, os.Symlink(outside, filepath.Join(files, "up")))
	must(t, os.Symlink(filepath.Join(outside, "new.csv"), filepath.Join(files, "dangling.csv")))
	server := launch(t, nil, "--files", files)
	table := func(name, path string) string {
		return fmt.Sprintf("CREATE TABLE %s (id STRING) WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = 'csv');", name, path)
	}
	for _, path := range []string{"../ids.csv", private, "link.csv", "up/ids.csv", "up/new.csv", "dangling.csv", "sub/../../new.csv", "../ids.csv/new.csv", "link.csv/new.csv"} {
		if reply := server.Do("POST", "/v1/sql", table("t", path)+"SELECT * FROM t"); reply.Status < 400 || !strings.Contains(reply.Body, "--files") {
			t.Fatalf("reading %s: %d %s", path, reply.Status, reply.Body)
		}
		if reply := server.Do("POST", "/v1/sql", table("t", path)+"INSERT INTO t SELECT 'written'"); reply.Status != 400 || !strings.Contains(reply.Body, "outside the --files folder") {
			t.Fatalf("writing %s: %d %s", path, reply.Status, reply.Body)
		}
	}

	writeFile(t, filepath.Join(files, "sub", "ids.csv"), "id\npublic\n")
	server.SQL(table("ids", "sub/ids.csv") + "CREATE VIEW copied AS SELECT * FROM ids")
	must(t, os.Rename(filepath.Join(files, "sub"), filepath.Join(files, "old")))
	must(t, os.Symlink(outside, filepath.Join(files, "sub")))
	if reply := server.Do("POST", "/v1/tables/ids/refresh", ""); reply.Status < 400 || !strings.Contains(reply.Body, "--files") {
		t.Errorf("a refresh through a new link: %d %s", reply.Status, reply.Body)
	}
	server.Get("/v1/views/copied/rows").Is(200, `[{"id":"public"}]`)
	entries, _ := os.ReadDir(outside)
	if text, _ := os.ReadFile(private); string(text) != "id\nprivate\n" || len(entries) != 2 {
		t.Errorf("something was written outside: %q, %v", text, entries)
	}
}

func TestTLS(t *testing.T) {
	lender := httptest.NewTLSServer(http.NotFoundHandler()) // its certificate names 127.0.0.1
	lender.Close()
	pair, folder := lender.TLS.Certificates[0], t.TempDir()
	keyBytes, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	save := func(name, kind string, data []byte) string {
		return writeFile(t, filepath.Join(folder, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	cert, key := save("cert.pem", "CERTIFICATE", pair.Certificate[0]), save("key.pem", "PRIVATE KEY", keyBytes)
	run(t, false, "give both", "--listen", "127.0.0.1:0", "--tls-cert", cert)

	server := launch(t, nil, "--tls-cert", cert, "--tls-key", key)
	reply, err := lender.Client().Get(server.URL + "/v1/tables")
	must(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != 200 || reply.TLS == nil {
		t.Fatalf("%s gave %s", server.URL, reply.Status)
	}
	address := strings.TrimPrefix(server.URL, "https://")
	run(t, true, "", "health", "--listen", address)
	run(t, true, "", "health", "--listen", address, "--tls-cert", cert)
	run(t, false, "certificate", "backup", "backup.tar", "--url", server.URL)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileInPlaceOfASinksFolderIsNotCalledOutsideFiles(t *testing.T) {
	files := t.TempDir()
	server := launch(t, nil, "--files", files)
	server.SQL(wordCount)
	server.SQL(`CREATE TABLE report (word STRING, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out/daily/report.csv');
		INSERT INTO report SELECT * FROM counts`)
	written := func(word string) func() bool {
		return func() bool {
			text, _ := os.ReadFile(filepath.Join(files, "out", "daily", "report.csv"))
			return strings.Contains(string(text), word)
		}
	}
	server.Post("words", `{"word": "before"}`).Is(200)
	apitest.Eventually(t, "the report is written", written("before"))

	must(t, os.Rename(filepath.Join(files, "out"), filepath.Join(files, "old")))
	obstacle := writeFile(t, filepath.Join(files, "out"), "")
	server.Post("words", `{"word": "after"}`).Is(200)
	apitest.Eventually(t, "the sink fails", func() bool { return strings.Contains(server.Get("/v1/sinks/report").Body, "last_error") })
	server.Get("/v1/sinks/report").Is(200, "not a directory")

	must(t, os.Remove(obstacle))
	apitest.Eventually(t, "the sink recovers", written("after"))
}
