package redis

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

// site is a database and a Redis, each behind a relay, for engines to share.
type site struct {
	t                *testing.T
	db               *testservices.Database
	redis            *testservices.RedisServer
	toMySQL, toRedis *testservices.Relay
	version          int64
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, db: testservices.MariaDB(t), redis: testservices.Redis(t)}
	s.toMySQL, s.toRedis = testservices.NewRelay(t, s.db.Addr), testservices.NewRelay(t, s.redis.Addr)
	s.db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, version BIGINT) SELECT seq AS id, 0 AS version FROM seq_1_to_1200")
	return s
}

type node struct {
	*enrich.Engine
	t   *testing.T
	log string
}

func (s *site) start(options string) node {
	n := node{t: s.t, log: filepath.Join(s.t.TempDir(), "log")}
	log, err := os.Create(n.log)
	noError(s.t, err)
	n.Engine, err = enrich.Open(enrich.Config{
		Dir: s.t.TempDir(), Logger: slog.New(slog.NewTextHandler(log, nil)),
		Connectors: map[string]connector.Factory{"jdbc": mysql.Factory(openCache(s.t, "redis://"+s.toRedis.Addr))},
	})
	noError(s.t, err)
	s.t.Cleanup(func() { _, _ = n.Close(), log.Close() })
	_, err = n.Exec(s.t.Context(), enrich.Script{SQL: fmt.Sprintf(`
		CREATE TABLE users WITH ('connector' = 'jdbc', %[1]s, 'table-name' = 'users', %[2]s);
		CREATE TABLE ids WITH ('connector' = 'jdbc', %[1]s, 'query' = 'SELECT id %% 2 AS parity FROM users', %[2]s);
		CREATE TABLE clicks (id INT, pt AS PROCTIME());
		CREATE VIEW seen AS SELECT u.version FROM clicks c JOIN users FOR SYSTEM_TIME AS OF c.pt AS u ON c.id = u.id`,
		s.db.Through(s.toMySQL).Options(), options)})
	noError(s.t, err)
	return n
}

func (n node) status(table string) enrich.Status {
	info, err := n.Info(enrich.KindTable, table)
	noError(n.t, err)
	return info.Status
}

func (n node) version() int64 {
	results, err := n.Exec(n.t.Context(), enrich.Script{SQL: "SELECT MAX(version) FROM users"})
	noError(n.t, err)
	return results[0].Rows[0][0].Int()
}

func (n node) click() error {
	_, err := n.Post(n.t.Context(), enrich.Post{Table: "clicks", Decode: func(_ *row.Schema, into *row.Batch) error {
		into.Add(1)[0] = row.Int(1)
		return nil
	}})
	return err
}

func (s *site) raise() {
	s.version++
	s.db.Exec(s.t, "UPDATE users SET version = ? WHERE id = 1", s.version)
}

// spread raises the version, and waits for it on every node.
func (s *site) spread(nodes ...node) {
	s.t.Helper()
	s.raise()
	for _, n := range nodes {
		waitUntil(s.t, "the version arrives", func() bool { return n.version() == s.version })
	}
}

func (s *site) awaitSharing(a, b node) {
	s.t.Helper()
	waitUntil(s.t, "one node follows the other", func() bool {
		s.spread(a, b)
		return (a.status("users").Tier == "redis") != (b.status("users").Tier == "redis")
	})
}

const often = "'refresh-interval' = '100 ms'"

func TestEachOutageOfRedisHeals(t *testing.T) {
	for name, outage := range map[string]func(*site) (end func()){
		"down": func(s *site) func() { s.toRedis.Cut(); return s.toRedis.Restore },
		"slow": func(s *site) func() {
			s.redis.Do(s.t, "CLIENT", "PAUSE", 60_000, "WRITE")
			return func() { s.redis.Do(s.t, "CLIENT", "UNPAUSE") }
		},
		"full": func(s *site) func() {
			s.redis.Do(s.t, "CONFIG", "SET", "maxmemory", "1")
			return func() { s.redis.Do(s.t, "CONFIG", "SET", "maxmemory", "0") }
		},
		"flushed": func(s *site) func() { s.redis.Do(s.t, "FLUSHALL"); return func() {} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			a, b := s.start(often), s.start(often)
			s.awaitSharing(a, b)
			end := outage(s)
			for range 3 {
				s.spread(a, b)
				noError(t, b.click())
			}
			end()
			s.awaitSharing(a, b)
			log, err := os.ReadFile(a.log)
			if warnings := strings.Count(string(log), "cannot use Redis"); err != nil || warnings > 1 || name == "down" && warnings == 0 {
				t.Errorf("two tables logged:\n%s", log)
			}
		})
	}
}

func TestWithMySQLDownTheLastCopyServesUntilItIsTooOld(t *testing.T) {
	s, options := newSite(t), often+", 'max-staleness' = '2 s'"
	a, b := s.start(options), s.start(options)
	s.awaitSharing(a, b)
	s.toMySQL.Cut()
	cut := time.Now()
	nodes := []node{a, b, s.start(options)}
	for _, n := range nodes {
		waitUntil(t, "posts are refused", func() bool { return n.click() != nil })
		if p := problem.From(n.click(), ""); p.Code != problem.LookupUnanswered || !strings.Contains(p.Detail, "max-staleness") {
			t.Errorf("the refusal is %v", p)
		}
		if status := n.status("users"); status.RefreshedAt.After(cut) || time.Since(status.RefreshedAt) < 2*time.Second || n.version() != s.version {
			t.Errorf("cut at %v, the table has version %d and %+v", cut, n.version(), status)
		}
	}
	if rows := nodes[2].status("ids").Rows; rows != 1200 {
		t.Errorf("a table with no key started warm with %d rows", rows)
	}
	s.toMySQL.Restore()
	s.spread(nodes...)
	for _, n := range nodes {
		waitUntil(t, "posts are taken", func() bool { return n.click() == nil })
	}
}

func TestARefreshDuringAnOutageReplacesWhatRedisHeld(t *testing.T) {
	s, options := newSite(t), "'refresh-interval' = 'manual'"
	_, b := s.start(options), s.start(options)
	s.toRedis.Cut()
	s.raise()
	_, err := b.Refresh(t.Context(), "users", false)
	noError(t, err)
	s.toMySQL.Cut()
	s.toRedis.Restore()
	time.Sleep(200 * time.Millisecond)
	waitUntil(t, "a new server starts with the refreshed rows", func() bool { return s.start(options).version() == s.version })
}

func TestAHeldMassDeleteIsNotPublished(t *testing.T) {
	s := newSite(t)
	a, b := s.start(often), s.start(often)
	s.awaitSharing(a, b)
	s.db.Exec(t, "DELETE FROM users WHERE id > 10")
	for _, n := range []node{a, b} {
		waitUntil(t, "the delete is held", func() bool { return strings.Contains(n.status("users").LastError, "held") })
	}
	s.toMySQL.Cut()
	if rows := s.start(often).status("users").Rows; rows != 1200 {
		t.Errorf("the copy has %d rows", rows)
	}
}

func TestForcingAMassDeleteOnOneServerReachesTheOthersOnce(t *testing.T) {
	s := newSite(t)
	a, b := s.start(often), s.start(often)
	holdDelete := func() {
		s.db.Exec(t, "DELETE FROM users WHERE id > 10")
		for _, n := range []node{a, b} {
			waitUntil(t, "the delete is held", func() bool { return strings.Contains(n.status("users").LastError, "held") })
		}
	}
	s.awaitSharing(a, b)
	holdDelete()
	_, err := a.Refresh(t.Context(), "users", true)
	noError(t, err)
	s.spread(a, b)

	s.db.Exec(t, "INSERT INTO users SELECT seq, 0 FROM seq_11_to_1200")
	s.spread(a, b)
	holdDelete()
	newcomer := s.start(often) // it has no rows to protect, so it publishes the ten
	s.spread(newcomer)
	scans := b.status("users").Refreshes
	waitUntil(t, "it has met the copy", func() bool { return b.status("users").Refreshes > scans+5 })
	if rows := b.status("users").Rows; rows != 1200 {
		t.Errorf("an earlier force let a delete through, leaving %d rows", rows)
	}
}

func TestASmallChangeToALargeTableTravelsAsADelta(t *testing.T) {
	s := newSite(t)
	rows := int64(50_000)
	if testservices.Race() {
		rows = 12_000
	}
	s.db.Exec(t, fmt.Sprint("INSERT INTO users SELECT seq, -CAST(RAND(1) * 1e18 AS SIGNED) FROM seq_1201_to_", rows))
	a := s.start(often)
	waitUntil(t, "a checksummed copy is published", func() bool {
		return slices.ContainsFunc(s.pointers(), func(p *pointer) bool { return p.Position != "" })
	})
	b := s.start(often)
	if status := b.status("users"); status.Tier != "redis" || status.Rows != rows {
		t.Errorf("the new server loaded %d rows from %s", status.Rows, status.Tier)
	}
	s.awaitSharing(a, b)
	s.db.Exec(t, "DELETE FROM users WHERE id = 777")
	s.spread(a, b)
	large := slices.DeleteFunc(s.pointers(), func(p *pointer) bool { return p.Position == "" })
	if len(large) != 1 || len(large[0].Deltas) == 0 || slices.ContainsFunc(large[0].Deltas, func(d delta) bool { return d.Rows > 1000 }) {
		t.Errorf("the pointer is %+v", s.pointers()[0])
	}
	if rowsA, rowsB := a.status("users").Rows, b.status("users").Rows; rowsA != rows-1 || rowsB != rows-1 {
		t.Errorf("the servers have %d and %d rows", rowsA, rowsB)
	}
}

func (s *site) pointers() (all []*pointer) {
	for _, key := range s.redis.Do(s.t, "KEYS", "*:"+pointerKey).([]any) {
		all = append(all, parsePointer(s.redis.Do(s.t, "GET", key).(string)))
	}
	return all
}
