package mysql

import (
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestBadOptionsAreNamedWithoutThePassword(t *testing.T) {
	for _, c := range [][3]string{
		{"url", "", "required"},
		{"url", "jdbc:postgresql://u:hunter2@db/s", "jdbc:mysql://"},
		{"url", "jdbc:mysql://u:hunter2%zz@db/s", "percent-encoded"},
		{"url", "jdbc:mysql://u:1/hunter2@db/s", "percent-encoded"},
		{"url", "jdbc:mysql://a,b/s", "one host"},
		{"url", "jdbc:mysql://db:99999/s", "port"},
		{"url", "jdbc:mysql://db", "no database"},
		{"url", "jdbc:mysql://db/s?password=a&hunter2", "unknown parameter"},
		{"url", "jdbc:mysql://db/s?allowAllFiles=true", "allowAllFiles"},
		{"url", "jdbc:mysql://db/s?sslMod=REQUIRED", "did you mean sslMode?"},
		{"url", "jdbc:mysql://db/s?sslMode=on", "VERIFY_CA"},
		{"url", "jdbc:mysql://db/s?sslMode=REQUIRED&sslCa=ca.pem", "would not check"},
		{"url", "jdbc:mysql://db/s?socketTimeout=5s", "milliseconds"},
		{"url", "jdbc:mysql://db/s?useSSL=false;password=hunter2", "separate parameters with &"},
		{"url", "jdbc:mysql://db/s?tlsVersions=TLSv1.1", "TLSv1.2"},
		{"url", "jdbc:mysql://db/s?trustCertificateKeyStorePassword=hunter2", "sslCa"},
		{"url", "jdbc:mysql://db/s?sessionVariables=password='hunter2'", "unsupported variable password"},
		{"url", "jdbc:mysql://db/s?sessionVariables=sql_log_bin=0", "unsupported variable sql_log_bin"},
		{"url", "jdbc:mysql://db/s?sessionVariables=@@global.wait_timeout=1", "NAME=VALUE"},
		{"url", "jdbc:mysql://db/s?sessionVariables=@a=(SELECT 1)", "NAME=VALUE"},
		{"username", "", "'username' is required"},
		{"table-name", "", "'table-name' is required"},
		{"query", "SELECT 1", "together"},
		{"scan.partition.lower-bound", "1", "WHERE"},
	} {
		values := with{"url": "jdbc:mysql://db/s", "username": "u", "table-name": "t", "driver": "com.mysql.cj.jdbc.Driver"}
		maps.Copy(values, with{c[0]: c[1]})
		options := connector.NewOptions(values)
		table, err := Factory(nil).Open(connector.Definition{Options: options})
		if err != nil {
			t.Fatal(err)
		}
		_ = table.Dimension.Close()
		if _, err := options.Check(); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s = %s: %v; want %q", c[0], c[1], err, c[2])
		}
	}
}

func writeCA(t *testing.T, certificate []byte) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnUntrustedServerIsRefused(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	server.Close()
	ca := writeCA(t, server.Certificate().Raw)

	// MySQL makes itself a certificate, and MariaDB has none.
	query := with{"query": "SELECT 1 AS one"}
	for db, mode := range map[*testservices.Database]string{testservices.MySQL(t): "VERIFY_CA&sslCa=" + ca, testservices.MariaDB(t): "VERIFY_CA"} {
		query["url"] = "jdbc:mysql://" + db.Addr + "/?sslMode=" + mode
		_, err := open(t, db, query).Describe(t.Context())
		wantProblem(t, err, problem.SourceFailed, "cannot secure")
	}
	db := testservices.MySQL(t)
	query["url"] = "jdbc:mariadb://" + db.Addr + "/?useSsl=true"
	_, err := open(t, db, query).Describe(t.Context())
	wantProblem(t, err, problem.SourceFailed, "trustServerCertificate=true")
	query["url"] = "jdbc:mysql://" + db.Addr + "/?sslMode=REQUIRED"
	wantRows(t, open(t, db, query), &row.Schema{Columns: []row.Column{number("one")}}, "1")
}
