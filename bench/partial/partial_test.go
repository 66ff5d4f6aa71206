// Package partial measures a PARTIAL table under Zipf keys, beside a handler that asks Redis and MySQL for each event.
package partial

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

const (
	postEvents  = 1000
	connections = 4
)

var (
	rows    = flag.Int("rows", 10_000_000, "the size of the table")
	skew    = flag.Float64("skew", 1.1, "the exponent of the Zipf distribution, above 1")
	warmUp  = flag.Int("warm-up", 3000, "the posts whose keys both caches have seen beforehand")
	posts   = flag.Int("posts", 2000, "the posts that are timed; the plain handler gets a tenth")
	binary  = flag.String("binary", "", "the joinery binary, if it is not to be built")
	pool    = flag.Int("pool", 0, "MariaDB's buffer pool in MiB, if not its default of 128")
	profile = flag.String("profile", "", "write the server's CPU profile to this file")
)

func TestMain(m *testing.M) { testservices.Main(m) }

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkZipf(b *testing.B) {
	db := testservices.MariaDB(b)
	if *pool > 0 {
		db.Exec(b, fmt.Sprint("SET GLOBAL innodb_buffer_pool_size = ", *pool<<20))
	}
	db.Exec(b, fmt.Sprintf(`SET sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0;
		CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(40), email VARCHAR(60), age INT, city VARCHAR(20));
		INSERT INTO users SELECT seq, MD5(seq), CONCAT(MD5(-seq), '@example.com'), seq %% 80, CONCAT('city ', seq %% 1000) FROM seq_1_to_%d`, *rows))
	bodies, warmKeys := generate()
	timed := bodies[*warmUp:]
	for b.Loop() {
		plain := newPlainHandler(b, db, testservices.Redis(b).Addr)
		must(b, plain.warm(b.Context(), warmKeys))
		server := httptest.NewServer(plain)
		plainRate := feed(b, server.URL, timed[:len(timed)/10])
		server.Close()

		address := startJoinery(b, db)
		feed(b, address+"/v1/tables/orders/events", bodies[:*warmUp])
		rate := feed(b, address+"/v1/tables/orders/events", timed)
		status, err := call(http.MethodGet, address+"/v1/tables/users", nil)
		must(b, err)
		b.Logf("%s", status[max(bytes.Index(status, []byte(`"status"`)), 0):])
		b.ReportMetric(plainRate, "plain-events/s")
		b.ReportMetric(rate, "joinery-events/s")
		b.ReportMetric(rate/plainRate, "times")
	}
	b.ReportMetric(0, "ns/op")
}

// generate returns every post, none of them repeated, and the keys of those that warm up.
func generate() (bodies [][]byte, warmKeys map[int64]bool) {
	zipf, warmKeys := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), *skew, 1, uint64(*rows-1)), map[int64]bool{}
	for post := range *warmUp + *posts {
		var body []byte
		for i := range postEvents {
			// A large prime spreads the popular users over the table.
			user := int64(zipf.Uint64()*2654435761%uint64(*rows)) + 1
			body = fmt.Appendf(body, `{"order_id":%d,"user_id":%d,"amount":%d}`+"\n", post*postEvents+i, user, i)
			if post < *warmUp {
				warmKeys[user] = true
			}
		}
		bodies = append(bodies, body)
	}
	return bodies, warmKeys
}

func call(method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, reply)
	}
	return reply, err
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}

// feed returns the events a second.
func feed(b *testing.B, url string, bodies [][]byte) float64 {
	var posters sync.WaitGroup
	var next atomic.Int64
	start := time.Now()
	for range connections {
		posters.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(bodies)); i = next.Add(1) - 1 {
				if _, err := call(http.MethodPost, url, bodies[i]); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	posters.Wait()
	return float64(len(bodies)*postEvents) / time.Since(start).Seconds()
}

func startJoinery(b *testing.B, db *testservices.Database) (url string) {
	if *binary == "" {
		*binary = filepath.Join(b.TempDir(), "joinery")
		if output, err := exec.Command("go", "build", "-o", *binary, "../../cmd/server").CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	address := testservices.FreeAddr(b)
	server := exec.Command(*binary, "--listen", address, "--data", b.TempDir(), "--redis", testservices.Redis(b).URL, "--log-level", "warn", "--cpu-profile", *profile)
	server.Stderr = os.Stderr
	must(b, server.Start())
	b.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	})
	url = "http://" + address
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := call(http.MethodGet, url+"/readyz", nil); err == nil {
			break
		}
	}
	_, err := call(http.MethodPost, url+"/v1/sql", []byte(`CREATE TABLE orders (order_id BIGINT, user_id BIGINT, amount BIGINT);
		CREATE TABLE users WITH ('connector' = 'jdbc', 'table-name' = 'users', 'lookup.partial-cache.expire-after-write' = '10 min', `+db.Options()+`);
		CREATE VIEW enriched AS SELECT o.*, u.name, u.email, u.age, u.city
		FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF PROCTIME() u ON o.user_id = u.id`))
	must(b, err)
	return url
}
