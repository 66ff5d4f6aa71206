package pipetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/changelog/print"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/dimension/monitor"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/ingest/datagen"
	kafkasource "github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/ingest/socket"
)

// report runs test files with the real connectors, and returns what is printed and whether they pass.
func report(t *testing.T, files ...string) (string, bool) {
	t.Helper()
	var out, printed strings.Builder
	config := enrich.Config{Monitor: monitor.Factory, Connectors: map[string]connector.Factory{
		"datagen": datagen.Factory, "filesystem": file.Factory, "jdbc": mysql.Factory(nil), "mysql-cdc": mysql.CDCFactory(nil),
		"kafka": kafkasource.Factory(kafka.Factory), "upsert-kafka": kafkasource.UpsertFactory(kafka.UpsertFactory),
		"print": print.Factory(&printed, &printed), "redis": redis.Factory, "socket": socket.Factory,
	}}
	err := Run(t.Context(), config, &out, files...)
	if err != nil && !errors.Is(err, ErrFailed) || printed.Len() > 0 {
		t.Fatalf("the error is %v, and a sink printed %q", err, &printed)
	}
	return out.String(), err == nil
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestTheFilesInTestdataPassWithNoEnvironmentOrNetwork(t *testing.T) {
	t.Setenv("KEEP", "1 ms")
	t.Setenv("URL", "no URL")
	// The placeholders for unset addresses are names, which no connector may try to resolve.
	system := net.DefaultResolver
	defer func() { net.DefaultResolver = system }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("a name was resolved")
		return nil, net.ErrClosed
	}}
	files, err := Find("testdata")
	if err != nil {
		t.Fatal(err)
	}
	if out, passed := report(t, files...); !passed {
		t.Error(out)
	}
}

func TestNoConnectorReachesItsSystemOrLeavesAFile(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var connections atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			conn.Close()
		}
	}()
	dir, temporary := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	cases, err := os.ReadFile("testdata/connectors.test")
	if err = errors.Join(err, os.CopyFS(dir, os.DirFS("testdata"))); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	write(t, "connectors.test", fmt.Sprintf("set URL = jdbc:mysql://%[1]s/db\nset REDIS = redis://%[1]s\nset BROKERS = %[1]s\n"+
		"set HOST = 127.0.0.1\nset PORT = %[2]d\nset OUT = out.csv\n%[3]s", listener.Addr(), listener.Addr().(*net.TCPAddr).Port, cases))
	before, _ := filepath.Glob("*")
	if out, passed := report(t, "connectors.test"); !passed {
		t.Error(out)
	}
	after, _ := filepath.Glob("*")
	left, _ := os.ReadDir(temporary)
	if connections.Load() > 0 || !slices.Equal(before, after) || len(left) > 0 {
		t.Errorf("%d connections were made; the folder had %v and has %v; temporary files: %v", connections.Load(), before, after, left)
	}
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "p.sql", "CREATE TABLE t (id INT, name STRING)")
	clean := "script p.sql\n\ncase å\n  post t\n    id | name\n    1  | Åsa\n  expect t\n    name\n    Åsa\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"trailing spaces": strings.ReplaceAll(clean, "\n", " \t\n"), "tabs": strings.ReplaceAll(clean, "  ", "\t"),
		"no final newline": strings.TrimSpace(clean), "UTF-16": utf16, "no-break spaces": strings.ReplaceAll(clean, "  ", "\u00a0\u00a0"),
	} {
		write(t, "p.test", text)
		if out, _ := report(t, "p.test"); out != "ok    p.test: å\n1 passed, 0 failed\n" {
			t.Errorf("%s: %s", name, out)
		}
	}
}

func TestFindTakesAFoldersTestsAndRefusesOneWithNone(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"a/x.test", "a/b/y.test", "a/.git/z.test", "a/x.sql", "empty/x.sql"} {
		write(t, path, "")
	}
	files, err := Find("a", "a/x.sql")
	if want := []string{"a/b/y.test", "a/x.test", "a/x.sql"}; err != nil || !slices.Equal(files, want) {
		t.Errorf("found %v, %v; want %v", files, err, want)
	}
	for _, path := range []string{"empty", "absent"} {
		if _, err := Find(path); err == nil {
			t.Errorf("%s is accepted", path)
		}
	}
}
