package enrich

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// withAbandonedPosts has some posts abandoned at a random point of their work, and then sent again.
func withAbandonedPosts(seed uint64) func(*harness) {
	return func(h *harness) { h.abandoning = rand.New(rand.NewPCG(seed, 0)) }
}

// A leavingClient is a context that ends once it has been asked so many times.
type leavingClient struct {
	context.Context
	left atomic.Int64
}

var errLeft = errors.New("the client has left")

func (c *leavingClient) Err() error {
	if c.left.Add(-1) < 0 {
		return errLeft
	}
	return nil
}

// tryAbandoning reports whether it has sent the post and had an answer.
func (h *harness) tryAbandoning(p Post) (answered bool, err error) {
	h.mu.Lock()
	client, picked := &leavingClient{Context: context.Background()}, h.abandoning != nil && h.abandoning.IntN(3) == 0
	if picked {
		client.left.Store(h.abandoning.Int64N(1 << h.abandoning.IntN(6)))
	}
	h.mu.Unlock()
	if picked {
		_, err = h.Post(client, p)
	}
	return picked && !errors.Is(err, errLeft), err
}

const selfJoin = `CREATE TABLE e (id INT, k INT); CREATE VIEW total AS SELECT COUNT(*) FROM e;
	CREATE VIEW pairs AS SELECT a.id, b.id AS other FROM e a JOIN e b ON a.k = b.k`

func oneKey(count int) string {
	return lines(count, func(i int) string { return fmt.Sprintf(`{"id": %d, "k": 1}`, i) })
}

func TestAPostPastItsBudgetIsRefusedWhole(t *testing.T) {
	for name, c := range map[string]struct {
		limit func(*Config)
		code  problem.Code
		words string
	}{
		"size": {func(c *Config) { c.MaxTransactionSize = 1 << 20 }, problem.OverBudget, "1 MB, which is all that --max-transaction-size"},
		"disk": {func(c *Config) { c.MaxDisk = 1 << 20 }, problem.DiskFull, "the room that the data folder has left"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, func(h *harness) { c.limit(&h.config) })
			h.sql(selfJoin)
			h.must(h.post(Post{Table: "e"}, oneKey(2)))
			before := h.Stats()
			h.refused(h.post(Post{Table: "e", IdempotencyKey: "a"}, oneKey(10_000)), c.code, "the view pairs took the changes past "+c.words)
			if after := h.Stats(); after.Seq != before.Seq || after.OverBudget != 1 || after.RowsVisited > 1_000_000 {
				t.Fatalf("after the refusal: %+v", after)
			}
			h.must(h.post(Post{Table: "e", IdempotencyKey: "a"}, oneKey(1)))
			for range 2 {
				h.equal("total", h.rows("total", 10), []string{"3"})
				if got := len(h.rows("pairs", 100)); got != 9 {
					t.Fatalf("there are %d pairs, not 9", got)
				}
				h.crash(50, 1)
			}
		})
	}
}

// A stall is a function for SQL, stall(n), which waits while n is the number that the test has chosen.
type stall struct {
	at       atomic.Int64
	reached  chan struct{}
	released chan struct{}
	release  func()
}

func newStall(at int64) *stall {
	s := &stall{reached: make(chan struct{}, 1), released: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	s.at.Store(at)
	return s
}

// with adds the function. Each call takes at most pause.
func (s *stall) with(pause time.Duration) func(*harness) {
	call := func(args []row.Value) (row.Value, error) {
		if args[0].Int() == s.at.Load() {
			select {
			case s.reached <- struct{}{}:
			default:
			}
			select {
			case <-s.released:
			case <-time.After(pause):
			}
		}
		return args[0], nil
	}
	return func(h *harness) {
		h.config.Functions = append(h.config.Functions, Function{Name: "stall", Args: []row.Type{row.BigIntType}, Result: row.BigIntType, Call: call})
	}
}

// inBackground returns a function that waits for the outcome of some work.
func inBackground(work func() error) (outcome func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

// slowViews call stall for each event: ahead of the commit, and within it.
var slowViews = map[string]string{
	"stateless": "SELECT stall(k) FROM e",
	"stateful":  "SELECT id, stall(MAX(k)) FROM e GROUP BY id",
}

// endless is a post that would take minutes at 10 ms an event.
var endless = sync.OnceValue(func() string { return oneKey(20_000) })

func TestSlowWorkIsAbandoned(t *testing.T) {
	for name, query := range slowViews {
		start := func(t *testing.T, limit time.Duration) (*harness, *stall) {
			s := newStall(1)
			h := newHarness(t, s.with(10*time.Millisecond), withAbandonedPosts(0), func(h *harness) { h.config.MaxTransactionTime = limit })
			h.abandoning = nil
			h.sql("CREATE TABLE e (id INT, k INT); CREATE VIEW total AS SELECT COUNT(*) FROM e; CREATE VIEW slow AS " + query)
			return h, s
		}
		t.Run(name+"/past its time", func(t *testing.T) {
			t.Parallel()
			h, _ := start(t, time.Second) // ample for all but the slow view, however busy the machine
			h.refused(h.post(Post{Table: "e"}, oneKey(200)), problem.OverBudget, "the view slow was still at work after 1s")
			values := lines(200, func(i int) string { return fmt.Sprintf(", (%d, 1)", i+1) })
			_, err := h.Exec(t.Context(), Script{SQL: "CREATE TABLE more (id INT); INSERT INTO e VALUES (0, 1)" + values})
			h.refused(err, problem.OverBudget, "the view slow")
			h.equal("total", h.rows("total", 1), []string{"0"})
			if _, err := h.Info(KindTable, "more"); err == nil {
				t.Fatal("half of a refused script was applied")
			}
		})
		t.Run(name+"/at a stop", func(t *testing.T) {
			h, s := start(t, time.Hour)
			posted := inBackground(func() error { return h.post(Post{Table: "e"}, endless()) })
			<-s.reached
			h.must(h.Close())
			h.refused(posted(), problem.ShuttingDown, "shutting down")
			h.open()
			h.equal("total", h.rows("total", 1), []string{"0"})
		})
		t.Run(name+"/for a DROP", func(t *testing.T) {
			h, s := start(t, time.Hour)
			posted := inBackground(func() error { return h.post(Post{Table: "e"}, endless()) })
			<-s.reached
			h.sql("DROP VIEW slow")
			h.must(posted())
			h.equal("total", h.rows("total", 1), []string{"20000"})
		})
	}
}

func TestARefreshPastItsBudgetIsReportedAndLosesNothing(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.MaxTransactionSize = 1 << 20 })
	h.setSource("e", oneKey(2))
	h.sql(`CREATE TABLE e (id INT PRIMARY KEY, k INT) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE VIEW pairs AS SELECT a.id, b.id AS other FROM e a JOIN e b ON a.k = b.k`)
	h.setSource("e", oneKey(600))
	_, err := h.Refresh(t.Context(), "e", false)
	h.refused(err, problem.OverBudget, "the view pairs")
	if status := h.info(KindTable, "e").Status; !strings.Contains(status.LastError, "the view pairs") || len(h.rows("e", 10)) != 2 || len(h.rows("pairs", 10)) != 4 {
		t.Fatalf("after the refusal, the table's status is %+v", status)
	}
	h.sql("DROP VIEW pairs")
	h.refreshed("e")
	if got := len(h.rows("e", 1000)); got != 600 {
		t.Fatalf("the table has %d rows, not 600", got)
	}
}

func TestTimersPastTheirBudgetAreReportedAndLoseNothing(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.MaxTransactionSize = 1 << 20 })
	h.sql(`CREATE TABLE e (id INT, k INT, t AS PROCTIME()); CREATE VIEW wide AS
		SELECT id, REPEAT('x', 10000) FROM TUMBLE(TABLE e, DESCRIPTOR(t), INTERVAL '1' MINUTE) GROUP BY id, window_start, window_end`)
	h.must(h.post(Post{Table: "e"}, oneKey(200)))
	h.clock.Add(time.Minute.Microseconds())
	h.eventually("the view reports it", func() bool {
		return strings.Contains(h.info(KindView, "wide").Status.LastError, "--max-transaction-size")
	})
	h.config.MaxTransactionSize = 0
	h.restart()
	h.eventually("the window closes", func() bool { return len(h.rows("wide", 1000)) == 200 })
}

func TestLongWorkOnTextIsAbandoned(t *testing.T) {
	long := fmt.Sprintf(`{"s": %q}`, strings.Repeat("a", 4<<20))
	for name, c := range map[string]struct{ expression, events string }{
		"hashes":       {"SHA512(REPEAT(s, 4000000))", strings.Repeat(`{"s": "ab"}`+"\n", 1000)},
		"LIKE":         {"s LIKE '%" + strings.Repeat("a_", 4000) + "b%'", long},
		"REGEXP_COUNT": {"REGEXP_COUNT(s, 'a*b|a')", long},
		"TRANSLATE":    {"TRANSLATE(s, REPEAT('b', 4000000), 'c')", long},
		"BTRIM":        {"BTRIM(s, REPEAT('é', 2000000) || 'a')", long},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, func(h *harness) { h.config.MaxTransactionTime = 20 * time.Millisecond })
			h.sql("CREATE TABLE e (s STRING); CREATE VIEW slow AS SELECT " + c.expression + " FROM e")
			h.refused(h.post(Post{Table: "e"}, c.events), problem.OverBudget, "still at work")
		})
	}
}

func TestSlowValuesGiveWayToAnotherScript(t *testing.T) {
	t.Parallel()
	s := newStall(1)
	h := newHarness(t, s.with(100*time.Millisecond))
	h.sql("CREATE TABLE e (id INT, k INT); CREATE VIEW slow AS " + slowViews["stateless"])
	inserted := inBackground(func() error { return h.tryScript("INSERT INTO e VALUES (0, 1)" + strings.Repeat(", (1, 1)", 3000)) })
	<-s.reached
	h.sql("CREATE TABLE other (id INT)")
	h.refused(inserted(), problem.Overloaded, "another script")
	h.equal("e", h.rows("e", 1), nil)
}

func TestARefusedPostChangesNoCount(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.MaxTransactionSize = 1 << 20 })
	h.sql(`CREATE TABLE e (id INT, k INT, size INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
		CREATE VIEW paired AS SELECT a.id, 1 / b.id FROM e a JOIN e b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '5' SECOND;
		CREATE VIEW wide AS SELECT REPEAT('x', size + 0 * CAST(n AS INT)) FROM e, (SELECT COUNT(*) AS n FROM paired)`)
	event := func(id, key, size, second int) string {
		return fmt.Sprintf(`{"id": %d, "k": %d, "size": %d, "ts": "2024-01-01 00:00:%02d"}`+"\n", id, key, size, second)
	}
	h.must(h.post(Post{Table: "e"}, event(1, 1, 0, 13)))
	h.must(h.post(Post{Table: "e"}, event(2, 2, 0, 13)))
	before := h.info(KindView, "paired").Status
	h.refused(h.post(Post{Table: "e"}, event(0, 3, 0, 14)+event(3, 3, 2<<20, 1)), problem.OverBudget, "the view wide")
	if after := h.info(KindView, "paired").Status; after.FailedRows != before.FailedRows || after.LateRows != before.LateRows {
		t.Fatalf("the status went from %+v to %+v", before, after)
	}
	// It misses the last event that was taken, which was not held because it came at the watermark.
	late, err := h.postForLate(Post{Table: "e"}, event(4, 2, 0, 13))
	h.must(err)
	h.equal("late", late, []string{"paired 1"})
}

func TestStateExpiresWhateverItsSize(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.MaxTransactionSize = 100 << 10 })
	h.sql("CREATE TABLE e (k STRING); SET 'table.exec.state.ttl' = '1 min'; CREATE VIEW counts AS SELECT k, COUNT(*) FROM e GROUP BY k")
	for first := 0; first < 300; first += 10 {
		h.must(h.post(Post{Table: "e"}, lines(10, func(i int) string { return fmt.Sprintf(`{"k": "%01000d"}`, first+i) })))
	}
	h.pass(time.Hour)
	h.equal("counts", h.rows("counts", 1), nil)
}
