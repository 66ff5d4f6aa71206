package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"path/filepath"
	"strings"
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
