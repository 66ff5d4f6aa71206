package enrich

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func lines(count int, line func(i int) string) string {
	all := make([]string, count)
	for i := range all {
		all[i] = line(i)
	}
	return strings.Join(all, "\n")
}

func (h *harness) refreshed(name string) {
	h.t.Helper()
	_, err := h.Refresh(context.Background(), name, false)
	h.must(err)
}

// The changes outgrow the netter's memory, and the groups the engine's.
func TestAFanOutLargerThanMemoryIsOneNetTransaction(t *testing.T) {
	orders, memory := 90_000, int64(4<<20)
	if testing.Short() || testservices.Race() { // only the groups then outgrow memory
		orders, memory = 3000, 256<<10
	}
	h := newHarness(t, func(h *harness) { h.config.Memory, h.segmentSize = memory, 4<<20 })
	h.setSource("users", `{"id": 1, "city": "Oslo"}`)
	h.sql(`CREATE TABLE users (id INT PRIMARY KEY, city STRING) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE TABLE orders (id INT, user_id INT);
		CREATE VIEW placed AS SELECT o.id, u.city FROM orders o JOIN users u ON o.user_id = u.id;
		CREATE VIEW same AS SELECT o.id, CHAR_LENGTH(u.city) FROM orders o JOIN users u ON o.user_id = u.id;
		CREATE VIEW by_order AS SELECT id, COUNT(city) AS n, SUM(ASCII(city)) AS letter FROM placed GROUP BY id`)
	h.must(h.post(Post{Table: "orders"}, lines(orders, func(i int) string { return fmt.Sprintf(`{"id": %d, "user_id": 1}`, i) })))
	want := map[string]int{"placed": 2 * orders, "same": 0, "by_order": 2 * orders}
	for name := range want {
		h.follow(name)
	}
	before := h.Stats().Seq
	h.setSource("users", `{"id": 1, "city": "Rome"}`)
	h.refreshed("users")
	if got := h.Stats(); got.Seq != before+1 || got.StateBytes > h.config.Memory {
		t.Fatalf("the refresh took %d transactions and left %d bytes in memory", got.Seq-before, got.StateBytes)
	}
	h.crash(50, 1)
	for name, changes := range want {
		if f := h.follow(name); len(f.seen) != changes {
			t.Fatalf("%s had %d changes, not %d", name, len(f.seen), changes)
		} else {
			h.equal(name, h.rows(name, 50_000), f.rows())
		}
	}
}

func TestOneKeyGrowsAndShrinksThroughManyPages(t *testing.T) {
	const rows = 3000
	h := newHarness(t)
	h.sql(`CREATE TABLE t (id INT PRIMARY KEY, k INT); CREATE TABLE probes (k INT);
		CREATE VIEW ends AS SELECT MIN(id), MAX(id) FROM t;
		CREATE VIEW live AS SELECT COUNT(*) FROM probes p JOIN t ON p.k = t.k;
		CREATE VIEW looked_up AS SELECT COUNT(*) FROM probes p JOIN t FOR SYSTEM_TIME AS OF PROCTIME() ON p.k = t.k`)
	rowsFrom := func(first, count int) string {
		return lines(count, func(i int) string { return fmt.Sprintf(`{"id": %d, "k": 1}`, first+i) })
	}
	h.must(h.post(Post{Table: "t"}, rowsFrom(0, rows)))
	lookedUp := 0
	for gone, probes := 0, 1; gone < rows-500; probes++ {
		h.must(h.post(Post{Table: "t", Delete: true}, rowsFrom(gone, 499)))
		h.must(h.post(Post{Table: "probes"}, `{"k": 1}`))
		gone += 499
		lookedUp += rows - gone
		h.equal("ends", h.rows("ends", 1), []string{fmt.Sprintf("%d | %d", gone, rows-1)})
		h.equal("live", h.rows("live", 1), []string{fmt.Sprint(probes * (rows - gone))})
		h.equal("looked_up", h.rows("looked_up", 1), []string{fmt.Sprint(lookedUp)})
	}
}

func TestRebuildsAndRefreshesUnderLoadMissNothing(t *testing.T) {
	const writers, posts = 4, 150
	h := newHarness(t, func(h *harness) { h.config.Memory = 256 << 10 })
	version := func(n int) {
		h.setSource("d", lines(2, func(i int) string { return fmt.Sprintf(`{"id": %d, "version": %d}`, i, n) }))
	}
	version(0)
	h.sql(`CREATE TABLE d (id INT PRIMARY KEY, version INT) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE TABLE s (request INT, id INT);
		CREATE VIEW seen AS SELECT request, version FROM s JOIN d FOR SYSTEM_TIME AS OF PROCTIME() ON s.id = d.id;
		CREATE VIEW total AS SELECT 0 AS build, COUNT(*) AS n FROM seen;
		CREATE TABLE topic (build INT PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic');
		INSERT INTO topic SELECT * FROM total`)
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for i := range posts {
				if err := h.post(Post{Table: "s"}, lines(2, func(id int) string { return fmt.Sprintf(`{"request": %d, "id": %d}`, w*posts+i, id) })); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for build := 1; build <= 20; build++ {
		version(build)
		h.refreshed("d")
		h.sql(fmt.Sprintf("CREATE OR REPLACE VIEW total AS SELECT %d AS build, COUNT(*) AS n FROM seen JOIN d ON d.id = 0", build))
		h.follow("total")
	}
	running.Wait()
	want := []string{fmt.Sprintf("20 | %d", 2*writers*posts)}
	h.equal("the rows", h.rows("total", 10), want)
	h.equal("the fold", h.follow("total").rows(), want)
	h.equal("the topic", slices.Collect(maps.Values(h.delivered("topic").latest)), want)
	if mixed := h.sql("SELECT request FROM seen GROUP BY request HAVING MIN(version) <> MAX(version)")[0].Rows; len(mixed) > 0 {
		t.Fatalf("%d requests saw two versions of the table", len(mixed))
	}
}
