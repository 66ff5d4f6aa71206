// Package cdc measures the time from a commit in MySQL to a subscriber of the real binary.
package cdc

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

var (
	rows    = flag.Int("rows", 100_000, "rows in the table, of about 100 bytes each")
	commits = flag.Int("commits", 1000, "commits to time")
	rate    = flag.Int("rate", 200, "commits a second")
	binary  = flag.String("binary", "", "the server to run, in place of building one")
)

func TestMain(m *testing.M) { testservices.Main(m) }

func BenchmarkCommitToSubscriber(b *testing.B) {
	if *binary == "" {
		*binary = filepath.Join(b.TempDir(), "joinery")
		if output, err := exec.Command("go", "build", "-o", *binary, "../../cmd/server").CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	b.Run("mariadb", func(b *testing.B) { measure(b, testservices.MariaDB(b)) })
	b.Run("mysql", func(b *testing.B) { measure(b, testservices.MySQL(b)) })
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// measure times each update from when it was due to be sent, so the figure includes MySQL's own commit.
func measure(b *testing.B, db *testservices.Database) {
	fill(b, db)
	db.Exec(b, "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+db.Reader.Username)
	server := serve(b)
	response, err := http.Post(server+"/v1/sql", "text/plain", strings.NewReader(fmt.Sprintf(
		"CREATE TABLE users WITH ('connector' = 'mysql-cdc', %s, 'table-name' = 'users', 'lookup.cache' = 'FULL');"+
			"CREATE VIEW result AS SELECT id, version FROM users WHERE version > 0", db.Options())))
	must(b, err)
	reply, err := io.ReadAll(response.Body)
	must(b, response.Body.Close())
	if err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%v: %s", err, reply)
	}
	stream, err := (&http.Client{Timeout: time.Minute + due(*commits)}).Get(server + "/v1/views/result/changes?from=now")
	must(b, err)
	defer stream.Body.Close()
	arrivals := make(chan []time.Time)
	go func() { arrivals <- receive(stream.Body) }()

	began := time.Now()
	for i := range *commits {
		time.Sleep(time.Until(began.Add(due(i))))
		db.Exec(b, fmt.Sprintf("UPDATE users SET version = %d WHERE id = %d", i+1, i*(*rows / *commits)))
	}
	var delays []float64
	for i, at := range <-arrivals {
		if at.IsZero() {
			b.Fatalf("commit %d never arrived", i+1)
		}
		delays = append(delays, at.Sub(began.Add(due(i))).Seconds()*1000)
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2], "p50-ms")
	b.ReportMetric(delays[len(delays)*99/100], "p99-ms")
	b.ReportMetric(delays[len(delays)-1], "max-ms")
	b.ReportMetric(0, "ns/op")
}

func due(commit int) time.Duration { return time.Duration(commit) * time.Second / time.Duration(*rate) }

func fill(b *testing.B, db *testservices.Database) {
	if *rows < *commits {
		b.Fatal("-rows must be at least -commits")
	}
	db.Exec(b, "CREATE TABLE users (id INT PRIMARY KEY, version INT, name VARCHAR(100)); INSERT INTO users VALUES (0, 0, REPEAT('x', 90))")
	for size := 1; size < *rows; size *= 2 {
		db.Exec(b, "INSERT INTO users SELECT id + ?, 0, name FROM users WHERE id < ?", size, *rows-size)
	}
}

// serve runs the binary with default flags until the benchmark ends, and returns its URL.
func serve(b *testing.B) string {
	address := testservices.FreeAddr(b)
	process := exec.CommandContext(b.Context(), *binary, "--listen", address, "--data", b.TempDir(), "--log-level", "warn")
	process.Stderr = os.Stderr
	must(b, process.Start())
	b.Cleanup(func() { _ = process.Wait() }) // it was killed
	server := "http://" + address
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if response, err := http.Get(server + "/readyz"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return server
		} else if time.Since(start) > 10*time.Second {
			b.Fatalf("the server is not ready: %v", err)
		}
	}
}

var versions = regexp.MustCompile(`"version":\s*(\d+)`)

// receive returns when each commit arrived.
func receive(stream io.Reader) []time.Time {
	arrivals, lines := make([]time.Time, *commits), bufio.NewReader(stream)
	for left := *commits; left > 0; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		now := time.Now()
		for _, match := range versions.FindAllStringSubmatch(line, -1) {
			if n, err := strconv.Atoi(match[1]); err == nil && n >= 1 && n <= *commits && arrivals[n-1].IsZero() {
				arrivals[n-1] = now
				left--
			}
		}
	}
	return arrivals
}
