// Package large measures the joinery binary on one large MySQL table: its first load, and refreshes after few changes and many.
package large

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

var (
	rows    = flag.Int("rows", 10_000_000, "rows in the table")
	binary  = flag.String("binary", "", "a joinery binary to measure, instead of building this checkout's")
	profile = flag.String("profile", "", "write the server's CPU profile to this file, and measure only the load")
)

// An update is two changes.
const (
	updates, inserts, deletes = 60, 20, 20
	wantedChanges             = 2*updates + inserts + deletes
)

func TestMain(m *testing.M) { testservices.Main(m) }

func BenchmarkLarge(b *testing.B) {
	for b.Loop() {
		db := testservices.MariaDB(b)
		fill(b, db)
		s := start(b)
		s.post("/v1/sql", "CREATE TABLE pings (n INT)")
		client := min(readWithClient(b, db), readWithClient(b, db))

		slowestPost := s.keepPosting()
		load, tableBytes := measure(b, db, func() {
			s.post("/v1/sql", fmt.Sprintf("CREATE TABLE users WITH ('connector' = 'jdbc', %s, 'table-name' = 'users', "+
				"'lookup.cache' = 'FULL', 'refresh-interval' = 'manual')", db.Options()))
		})
		b.ReportMetric(slowestPost().Seconds()*1000, "ms/slowest-post")
		b.ReportMetric(client.Seconds(), "s/client")
		b.ReportMetric(load.Seconds(), "s/load")
		b.ReportMetric(load.Seconds()/client.Seconds(), "load/client")
		b.ReportMetric(s.peakMemory(), "MB/load-peak-RSS")
		b.ReportMetric(float64(tableBytes)/1e6, "MB/table")

		if *profile != "" {
			continue
		}
		for round, name := range []string{"first-refresh", "next-refresh"} {
			change(b, db, round)
			before := s.status().Changes
			took, sent := measure(b, db, func() { s.post("/v1/tables/users/refresh", "") })
			after := s.status()
			if after.Changes-before != wantedChanges || after.Rows != *rows {
				b.Errorf("%d changes left %d rows; want %d and %d", after.Changes-before, after.Rows, wantedChanges, *rows)
			}
			b.ReportMetric(took.Seconds(), "s/"+name)
			b.ReportMetric(100*float64(sent)/float64(tableBytes), "%bytes/"+name)
			b.ReportMetric(float64(after.Changes-before), "changes/"+name)
		}
		b.ReportMetric(refreshWhole(b, db, s).Seconds(), "s/whole-refresh")
		b.ReportMetric(s.peakMemory(), "MB/peak-RSS")
	}
	b.ReportMetric(0, "ns/op")
}

// refreshWhole updates one row in a hundred, which touches too many ranges for checksums to help.
func refreshWhole(b *testing.B, db *testservices.Database, s *server) time.Duration {
	result, err := db.DB().Exec("UPDATE users SET visits = visits + 1 WHERE id % 200 = 0")
	must(b, err)
	updated, err := result.RowsAffected()
	must(b, err)
	before := s.status().Changes
	took, _ := measure(b, db, func() { s.post("/v1/tables/users/refresh", "") })
	if changes := s.status().Changes - before; changes != 2*int(updated) {
		b.Errorf("%d updates made %d changes", updated, changes)
	}
	return took
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// fill uses the even ids, which leaves room for inserts anywhere.
func fill(b *testing.B, db *testservices.Database) {
	db.Exec(b, fmt.Sprintf(`SET sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0;
		CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(40), email VARCHAR(60), city VARCHAR(20),
			visits INT, balance DECIMAL(10, 2), joined DATETIME);
		INSERT INTO users SELECT 2 * seq, LEFT(MD5(seq), 24), CONCAT('user', seq, '@mail.example.com'), CONCAT('city-', seq %% 5000),
			seq %% 1000, seq %% 100000 / 100, '2020-01-01' + INTERVAL seq SECOND FROM seq_1_to_%d`, *rows))
}

// change spreads 100 changes over the table, on other rows in each round.
func change(b *testing.B, db *testservices.Database, round int) {
	const changes = updates + inserts + deletes
	for i := range changes {
		switch id := 2 * (1 + round + i*(*rows/changes)); i % 5 {
		case 0:
			db.Exec(b, "INSERT INTO users (id, name) VALUES (?, 'new')", id+1)
		case 1:
			db.Exec(b, "DELETE FROM users WHERE id = ?", id)
		default:
			db.Exec(b, "UPDATE users SET visits = visits + 1 WHERE id = ?", id)
		}
	}
}

func readWithClient(b *testing.B, db *testservices.Database) time.Duration {
	host, port, err := net.SplitHostPort(db.Addr)
	must(b, err)
	client := exec.CommandContext(b.Context(), "mariadb", "--no-defaults", "--quick", "--host", host, "--port", port,
		"--user", db.Reader.Username, "--execute", "SELECT * FROM users", db.Name)
	client.Env, client.Stderr = append(os.Environ(), "MYSQL_PWD="+db.Reader.Password), os.Stderr
	began := time.Now()
	must(b, client.Run())
	return time.Since(began)
}

// measure returns how long work takes, and how many bytes the database server sends meanwhile.
func measure(b *testing.B, db *testservices.Database, work func()) (time.Duration, int64) {
	sent := func() (bytes int64) {
		must(b, db.DB().QueryRow("SHOW GLOBAL STATUS LIKE 'Bytes_sent'").Scan(new(string), &bytes))
		return bytes
	}
	before, began := sent(), time.Now()
	work()
	return time.Since(began), sent() - before
}

type server struct {
	b   *testing.B
	url string
	pid int
}

func start(b *testing.B) *server {
	program := *binary
	if program == "" {
		program = filepath.Join(b.TempDir(), "joinery")
		build := exec.Command("go", "build", "-o", program, "../../cmd/server")
		build.Stderr = os.Stderr
		must(b, build.Run())
	}
	address := testservices.FreeAddr(b)
	process := exec.CommandContext(b.Context(), program, "--listen", address, "--data", b.TempDir(),
		"--memory", "256MB", "--log-level", "warn", "--cpu-profile", *profile)
	process.Cancel = func() error { return process.Process.Signal(os.Interrupt) }
	process.Stderr = os.Stderr
	must(b, process.Start())
	b.Cleanup(func() { _ = process.Wait() }) // the context has stopped it
	s := &server{b: b, url: "http://" + address, pid: process.Process.Pid}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if _, err := s.call(http.MethodGet, "/readyz", ""); err == nil || time.Now().After(deadline) {
			must(b, err)
			return s
		}
	}
}

func (s *server) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.b.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return reply, err
}

func (s *server) post(path, body string) {
	_, err := s.call(http.MethodPost, path, body)
	must(s.b, err)
}

// keepPosting posts to another table until the function that it returns is called for the longest wait.
func (s *server) keepPosting() func() time.Duration {
	result := make(chan time.Duration)
	go func() {
		var slowest time.Duration
		for {
			began := time.Now()
			if _, err := s.call(http.MethodPost, "/v1/tables/pings/events", `{"n": 1}`); err != nil {
				if s.b.Context().Err() != nil {
					return
				}
				s.b.Error(err)
			}
			slowest = max(slowest, time.Since(began))
			select {
			case result <- slowest:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() time.Duration { return <-result }
}

type status struct{ Changes, Rows int }

func (s *server) status() status {
	reply, err := s.call(http.MethodGet, "/v1/tables/users", "")
	must(s.b, err)
	var table struct{ Status status }
	must(s.b, json.Unmarshal(reply, &table))
	return table.Status
}

func (s *server) peakMemory() float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	must(s.b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(text)[1]), 64)
	must(s.b, err)
	return kib * 1024 / 1e6
}
