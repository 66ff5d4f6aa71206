package enrich

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/row"
)

// checkIndexed fails unless a relation is read through an index on its column k, with the rows of a scan.
func (h *harness) checkIndexed(name string) {
	h.t.Helper()
	plan := strings.Join(h.resultOf("EXPLAIN SELECT * FROM "+name+" WHERE k = 1"), "\n")
	if !strings.Contains(plan, "by the index "+name+"_k_idx") {
		h.t.Fatalf("%s has no index in use:\n%s", name, plan)
	}
	h.checkFiltered(name, h.equals(name, "k", 1, 2), "k IN (1, 2)", 2)
}

func TestAnIndexHasThePostsThatCameWhileItWasBuilt(t *testing.T) {
	h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
		return errors.Join(h.post(Post{Table: "items"}, `{"id": 1, "k": 2} {"id": 3, "k": 1}`),
			h.post(Post{Table: "items", Delete: true}, `{"id": 2}`), h.post(Post{Table: "s"}, `{"k": 1, "n": 0} {"k": 2, "n": 5}`))
	}))
	h.sql(`CREATE TABLE items (id INT PRIMARY KEY, k INT); CREATE TABLE s (k INT, n INT);
		CREATE VIEW copied AS SELECT * FROM items; CREATE VIEW edited AS SELECT * FROM s;
		INSERT INTO items VALUES (1, 1), (2, 1); INSERT INTO s VALUES (1, 0), (1, 1)`)
	script, names := `CREATE OR REPLACE VIEW edited AS SELECT * FROM s WHERE n > 0; CREATE VIEW fresh AS SELECT * FROM s;
		CREATE VIEW sums AS SELECT n, SUM(k) AS k FROM s GROUP BY n`, []string{"items", "s", "copied", "edited", "fresh", "sums"}
	for _, name := range names {
		script += "; CREATE INDEX ON " + name + " (k)"
	}
	h.sql(script + slowTable)
	h.crash(0, 0)
	h.equal("the items", h.selected("SELECT * FROM items WHERE k IN (1, 2)"), []string{"1 | 2", "3 | 1"})
	for _, name := range names {
		h.checkIndexed(name)
	}
}

func TestAnIndexLetsGoOfTheEventsThatExpire(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE s (k INT) WITH ('retention' = '1 h'); CREATE INDEX ON s (k)")
	h.must(h.post(Post{Table: "s"}, lines(2000, func(i int) string { return fmt.Sprintf(`{"k": %d}`, i) })))
	h.clock.Add((2 * time.Hour).Microseconds())
	h.equal("the expired events", h.selected("SELECT * FROM s WHERE k = 1"), nil)
	h.pass(0)
	if entries := h.stateEntries("s_k_idx"); entries > 3 {
		t.Fatalf("the index still has %d entries", entries)
	}
}

func TestAnIndexOutlastsAnUpgradeThatRebuildsOrStopsItsView(t *testing.T) {
	const counts = "VIEW counts AS SELECT n, COUNT(*) AS k FROM s GROUP BY n"
	h := newHarness(t)
	h.sql("CREATE TABLE s (n INT) WITH ('retention' = '1 h'); CREATE " + counts + "; CREATE INDEX ON counts (k); INSERT INTO s VALUES (1), (2), (2)")
	h.storeOtherLayout("counts")
	h.restart()
	h.checkIndexed("counts")
	h.pass(2 * time.Hour)
	h.storeOtherLayout("counts_k_idx")
	h.restart()
	h.checkIndexed("counts")
	h.storeOtherLayout("counts", "counts_k_idx")
	h.restart()
	h.must(h.post(Post{Table: "s"}, `{"n": 3}`))
	h.refuses("CREATE INDEX ON counts (n)", "counts was stopped")
	h.restart()
	h.sql("SET 'joinery.force-rebuild' = 'true'; CREATE OR REPLACE " + counts)
	h.checkIndexed("counts")
	h.equal("the counts", h.selected("SELECT * FROM counts WHERE k = 1"), []string{"3 | 1"})
}

// Each post gives both rows the same version, and each script replaces the view and the index.
func TestAReadByKeySeesOneTransactionWhilePostsAndScriptsGoOn(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE items (id INT PRIMARY KEY, k INT, version INT); INSERT INTO items VALUES (1, 1, 0), (2, 1, 0);
		CREATE VIEW v AS SELECT id, k, MAX(version) AS version FROM items GROUP BY id, k; CREATE INDEX ON v (k)`)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, query := range []string{"SELECT version FROM v WHERE k = 1", "SELECT version FROM items WHERE id = 1 UNION ALL SELECT version FROM items WHERE id = 2", "SELECT version FROM items WHERE id IN (1, 2)"} {
		readers.Go(func() {
			for ctx.Err() == nil {
				results, err := h.Exec(t.Context(), Script{SQL: query})
				if err != nil || len(results[0].Rows) != 2 || !slices.EqualFunc(results[0].Rows[0], results[0].Rows[1], row.Value.Same) {
					t.Errorf("%s gave %v and %v", query, results, err)
					return
				}
				runtime.Gosched()
			}
		})
	}
	for i := range 20 {
		h.must(h.post(Post{Table: "items"}, fmt.Sprintf(`{"id": 1, "k": 1, "version": %d} {"id": 2, "k": 1, "version": %[1]d}`, i)))
		h.sql(fmt.Sprintf("CREATE OR REPLACE VIEW v AS SELECT id, k, MAX(version + %d) AS version FROM items GROUP BY id, k", i))
	}
}

func TestAnIndexDoesNotChangeWhatGoesByTheOrderOfRows(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE items (id INT PRIMARY KEY, k INT)")
	h.must(h.post(Post{Table: "items"}, lines(50, func(i int) string { return fmt.Sprintf(`{"id": %d, "k": %d}`, i, i%2) })))
	for _, call := range []string{"FIRST_VALUE(id)", "LISTAGG(CAST(id AS STRING))", "JSON_ARRAYAGG(id)"} {
		query := "SELECT " + call + " FROM items WHERE k = 1"
		scanned := h.selected(query)
		h.sql("CREATE INDEX ON items (k)")
		h.equal(call+" with an index", h.selected(query), scanned)
		h.sql("DROP INDEX items_k_idx")
	}
}
