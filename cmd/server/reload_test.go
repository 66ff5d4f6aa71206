package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

const (
	wordsTable = "CREATE TABLE words (word STRING);\n"
	countsView = "CREATE VIEW counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;\n"
	tensView   = "CREATE VIEW counts AS SELECT word, COUNT(*) * 10 AS n FROM words GROUP BY word;\n"
	badView    = "CREATE VIEW bad AS SELECT wrod FROM words;\n"
)

// twoScripts writes the table and its view to a file each.
func twoScripts(t *testing.T) (tables, views string) {
	folder := t.TempDir()
	return writeFile(t, filepath.Join(folder, "tables.sql"), wordsTable), writeFile(t, filepath.Join(folder, "views.sql"), countsView)
}

// reload sends SIGHUP, and returns the line of the log that ends that reload.
func (p *process) reload() (outcome string) {
	p.T.Helper()
	before := len(p.log())
	if err := p.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		p.T.Fatal(err)
	}
	apitest.Eventually(p.T, "the reload ends", func() bool {
		for line := range strings.Lines(p.log()[before:]) {
			if strings.Contains(line, "msg=reloaded") || strings.Contains(line, "reload refused") {
				outcome = line
			}
		}
		return outcome != ""
	})
	return outcome
}

func (p *process) mustReload(outcome string) {
	p.T.Helper()
	if got := p.reload(); !strings.Contains(got, outcome) {
		p.T.Fatalf("the reload gave %s, want %s", got, outcome)
	}
}

func TestSIGHUPReloadsAllOrNothingAndRefusesNoPost(t *testing.T) {
	t.Parallel()
	tables, views := twoScripts(t)
	tokens := writeFile(t, filepath.Join(t.TempDir(), "tokens"), "# the dashboards\nfirst\n\nkept\n")
	server := launch(t, nil, "--sql", tables, "--sql", views, "--admin-token", "admin", "--read-token-file", tokens)
	admin := server.As("admin")
	var (
		poster sync.WaitGroup
		done   atomic.Bool
		posts  int
	)
	stop := func() {
		done.Store(true)
		poster.Wait()
	}
	defer stop()
	poster.Go(func() {
		for ; !done.Load(); posts++ {
			if reply := admin.Post("words", `{"word": "a"}`); reply.Status != 200 {
				t.Errorf("a post was refused: %s", reply.Body)
			}
		}
	})
	withdrawn := server.As("first").Subscribe("/v1/tables/joinery_errors/changes?from=now")
	kept := server.As("kept").Subscribe("/v1/tables/words/changes?filter=word=last")
	kept.ExpectSnapshot()

	writeFile(t, tokens, "second\nkept\n")
	writeFile(t, views, tensView+badView)
	server.mustReload(views + ":2:27: ")
	server.As("second").Get("/v1/views").Is(401)
	writeFile(t, tokens, "\n")
	writeFile(t, views, tensView)
	server.mustReload("--read-token-file: the file has no token")
	apitest.Eventually(t, "the metrics show it", func() bool { return strings.Contains(admin.Get("/metrics").Body, "joinery_reloads_total 2") })
	server.As("first").Get("/metrics").Is(200, "joinery_reload_failing 1")
	if shown := admin.SQL("SHOW CREATE VIEW counts").Body; strings.Contains(shown, "* 10") {
		t.Errorf("a refused reload changed the view: %s", shown)
	}

	writeFile(t, tokens, "second\nkept\n")
	server.mustReload("reloaded")
	stop()
	server.As("first").Get("/v1/views").Is(401)
	server.As("second").Get("/v1/views/counts/rows").Is(200, fmt.Sprintf(`"n":%d}`, posts*10))
	admin.Get("/metrics").Is(200, "joinery_reload_failing 0")
	for withdrawn.Lines() != nil {
		t.Log("the withdrawn token's stream has yet to end")
	}
	admin.Post("words", `{"word": "last"}`).Is(200)
	kept.Expect(`+I {"word":"last"}`)
}

func TestSIGHUPReadsTheCertificateAgain(t *testing.T) {
	t.Parallel()
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	issue := func(serial int64) {
		private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
		must(t, err)
		encoded, err := x509.MarshalPKCS8PrivateKey(private)
		must(t, err)
		writeFile(t, cert, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
		writeFile(t, key, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	}
	issue(1)
	server := launch(t, nil, "--tls-cert", cert, "--tls-key", key)
	expectSerial := func(want int64) {
		t.Helper()
		conn, err := tls.Dial("tcp", strings.TrimPrefix(server.URL, "https://"), &tls.Config{InsecureSkipVerify: true})
		must(t, err)
		defer conn.Close()
		if got := conn.ConnectionState().PeerCertificates[0].SerialNumber; got.Int64() != want {
			t.Fatalf("the certificate is number %d, not %d", got, want)
		}
	}
	writeFile(t, key, "half written")
	server.mustReload("--tls-key")
	expectSerial(1)
	issue(2)
	server.mustReload("reloaded")
	expectSerial(2)
}

func TestSIGHUPDuringAStartWaitsForItsEnd(t *testing.T) {
	t.Parallel()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE slow (id INT PRIMARY KEY)")
	lock, err := db.DB().Conn(t.Context())
	must(t, err)
	defer lock.Close()
	_, err = lock.ExecContext(t.Context(), "LOCK TABLES slow WRITE")
	must(t, err)
	slow := "CREATE TABLE slow WITH ('connector' = 'jdbc', 'table-name' = 'slow', " + db.Options() + ");"
	path := script(t, slow)
	server := spawn(t, nil, "--sql", path)
	server.URL = server.awaitLog(`msg=starting url=(\S+)`)[1]
	writeFile(t, path, slow+wordsTable)
	must(t, server.cmd.Process.Signal(syscall.SIGHUP))
	_, err = lock.ExecContext(t.Context(), "UNLOCK TABLES")
	must(t, err)
	server.awaitLog("msg=reloaded")
	server.Get("/v1/tables/words").Is(200)
}

func TestSIGHUPReconnectsWithANewSecret(t *testing.T) {
	t.Parallel()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE copied (id INT PRIMARY KEY); INSERT INTO users VALUES (1)")
	password := writeFile(t, filepath.Join(t.TempDir(), "password"), db.Writer.Password+"\n")
	account := fmt.Sprintf("'url' = '%s', 'username' = '%s', 'password' = '${JOINERY_SECRET_DB}'", db.URL(), db.Writer.Username)
	path := script(t, wordsTable)
	server := launch(t, []string{"JOINERY_SECRET_DB_FILE=" + password}, "--sql", path)
	server.SQL(fmt.Sprintf(`CREATE TABLE users WITH ('connector' = 'jdbc', 'table-name' = 'users', %[1]s);
		CREATE TABLE copied WITH ('connector' = 'jdbc', 'table-name' = 'copied', %[1]s); INSERT INTO copied SELECT id FROM users;
		CREATE MONITOR shop WITH ('tables' = 'users', %[1]s)`, account))
	changes := server.Subscribe("/v1/tables/users/changes")
	changes.ExpectSnapshot(`+I {"id":1}`)

	writeFile(t, path, wordsTable+countsView)
	must(t, os.Remove(password))
	server.mustReload("JOINERY_SECRET_DB_FILE")
	writeFile(t, password, "hush-rotated")
	server.mustReload("cannot take the new value")
	server.Do("POST", "/v1/tables/users/refresh", "").Is(200)
	server.Get("/v1/views/counts").Is(404)

	db.Exec(t, fmt.Sprintf("ALTER USER %s IDENTIFIED BY 'hush-rotated'; KILL USER %[1]s; INSERT INTO users VALUES (2)", db.Writer.Username))
	server.mustReload("reloaded")
	server.Do("POST", "/v1/tables/users/refresh", "").Is(200)
	server.Do("POST", "/v1/tables/shop.users/refresh", "").Is(200)
	changes.Expect(`+I {"id":2}`)
	awaitText(t, db, "SELECT COUNT(*) FROM copied", "2")
	if strings.Contains(server.log(), "hush-") {
		t.Error("the log has the password")
	}
}
