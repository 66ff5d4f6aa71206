package replicas

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

const (
	replicas = 3
	writeGap = 10 * time.Millisecond
)

var (
	tableRows = flag.Int("rows", 1000, "rows in the table, of about 100 bytes each")
	binary    = flag.String("binary", "", "the server to run, in place of building one")
)

// eventually allows for the scans of a large table, and for a lease that is five of them long.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	patience := 30*time.Second + time.Duration(*tableRows)*150*time.Microsecond
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// fleet is three joinery processes on one MariaDB table and one Redis.
type fleet struct {
	t        testing.TB
	db       *testservices.Database
	redis    *testservices.RedisServer
	interval time.Duration
	servers  []*replica
	written  atomic.Int64 // the last version that MariaDB has
}

type replica struct {
	apitest.Client
	process *os.Process
	// version is the last that its subscriber saw; steps and falls count how that has changed.
	version, steps, falls atomic.Int64
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFleet(t testing.TB, interval time.Duration) *fleet {
	f := &fleet{t: t, db: testservices.MariaDB(t), redis: testservices.Redis(t), interval: interval}
	f.db.Exec(t, fmt.Sprintf("SET GLOBAL userstat = 1; CREATE TABLE items (id INT PRIMARY KEY, version BIGINT, name VARCHAR(100)); "+
		"INSERT INTO items SELECT seq, 0, CONCAT(MD5(seq), REPEAT('x', 56)) FROM seq_1_to_%d", *tableRows))
	folder := t.TempDir()
	program, script := *binary, filepath.Join(folder, "items.sql")
	if program == "" {
		program = filepath.Join(folder, "joinery")
		if output, err := exec.Command("go", "build", "-pgo=off", "-o", program, "../../cmd/server").CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, output)
		}
	}
	must(t, os.WriteFile(script, fmt.Appendf(nil, "CREATE TABLE items WITH ('connector' = 'jdbc', %s, 'table-name' = 'items', "+
		"'lookup.cache' = 'FULL', 'refresh-interval' = '%d ms')", f.db.Options(), interval.Milliseconds()), 0o600))
	for range replicas {
		r := startReplica(t, exec.Command(program, "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--sql", script, "--redis", f.redis.URL))
		r.subscribe()
		f.servers = append(f.servers, r)
	}
	var writing sync.WaitGroup
	writing.Go(f.write)
	t.Cleanup(writing.Wait)
	return f
}

func startReplica(t testing.TB, command *exec.Cmd) *replica {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	command.Stdout, command.Stderr, command.Env = log, log, []string{}
	must(t, command.Start())
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	var ready [][]byte
	eventually(t, "a replica is ready", func() bool {
		text, _ := os.ReadFile(log.Name())
		ready = regexp.MustCompile(`msg=ready url=(\S+)\s`).FindSubmatch(text)
		return ready != nil
	})
	return &replica{Client: apitest.Client{T: t, URL: string(ready[1])}, process: command.Process}
}

func (f *fleet) write() {
	for ctx := f.t.Context(); ctx.Err() == nil; time.Sleep(writeGap) {
		if _, err := f.db.DB().Exec("UPDATE items SET version = version + 1 WHERE id = 1"); err != nil {
			f.t.Error(err)
			return
		}
		f.written.Add(1)
	}
}

// subscribe watches the version until the test ends. A stream that breaks shows as a replica that never catches up.
func (r *replica) subscribe() {
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodGet, r.URL+"/v1/tables/items/changes?mode=upsert&filter=id=1", nil)
	must(r.T, err)
	response, err := http.DefaultClient.Do(request)
	must(r.T, err)
	go func() {
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var message struct {
				Changes []struct{ Row struct{ Version int64 } }
			}
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && json.Unmarshal([]byte(data), &message) != nil {
				return
			}
			for _, change := range message.Changes {
				r.steps.Add(1)
				if r.version.Swap(change.Row.Version) > change.Row.Version {
					r.falls.Add(1)
				}
			}
		}
	}()
}

func (r *replica) readsMySQL() bool {
	return strings.Contains(r.Get("/v1/tables/items").Is(http.StatusOK).Body, `"tier":"mysql"`)
}

// awaitScanner waits until one replica reads MySQL and the others follow it.
func (f *fleet) awaitScanner() (scanner *replica) {
	eventually(f.t, "there is one scanner", func() bool {
		readers := 0
		for _, r := range f.servers {
			if r.readsMySQL() {
				scanner, readers = r, readers+1
			}
		}
		return readers == 1
	})
	return scanner
}

// catchUp waits until every replica but one has the version that MariaDB has now.
func (f *fleet) catchUp(except *replica) {
	target := f.written.Load() + 1
	for _, r := range f.servers {
		eventually(f.t, "a replica catches up", func() bool { return r == except || r.version.Load() >= target })
	}
}

// reads returns how many times over the replicas' account has read the table, by MariaDB's count of rows.
func (f *fleet) reads() float64 {
	var rows float64
	must(f.t, f.db.DB().QueryRow("SELECT ROWS_READ FROM information_schema.USER_STATISTICS WHERE USER = ?", f.db.Reader.Username).Scan(&rows))
	return rows / float64(*tableRows)
}
