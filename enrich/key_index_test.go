package enrich

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

const collatedItems = `CREATE TABLE items (code STRING PRIMARY KEY, kind STRING, n INT) WITH ('connector' = 'memory', 'collated' = 'code kind')`

func (h *harness) checkKeyIndexes(on ...string) {
	h.t.Helper()
	var got []string
	for _, r := range h.db().Catalog().Ordered {
		if r.IsKeyIndex() {
			got = append(got, r.Indexed.On)
		}
	}
	h.equal("the relations with a key index", slices.Sorted(slices.Values(got)), on)
}

// checkFound fails unless a SELECT needs no scan, and gives some rows.
func (h *harness) checkFound(query string, want ...string) {
	h.t.Helper()
	if plan := strings.Join(h.resultOf("EXPLAIN "+query), "\n"); !strings.HasSuffix(plan, " by key") {
		h.t.Fatalf("%s does not go by key:\n%s", query, plan)
	}
	h.equal(query, slices.Sorted(slices.Values(h.resultOf(query))), want)
}

func TestAReadByAKeyWithACollationVisitsOnlyItsRows(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
	h.setSource("items", lines(1000, func(i int) string { return fmt.Sprintf(`{"code": "ö%d", "kind": "Ö%[1]d ", "n": 1}`, i) }))
	h.sql(collatedItems + `;
		CREATE TABLE fixed WITH ('table-name' = 'items', 'refresh-interval' = 'never') LIKE items;
		CREATE TABLE paired (n INT, kind STRING, code STRING, PRIMARY KEY (kind, n, code)) WITH ('connector' = 'memory', 'table-name' = 'items', 'collated' = 'code kind');
		CREATE TABLE sizes (n INT PRIMARY KEY); INSERT INTO sizes VALUES (1);
		CREATE VIEW renamed AS SELECT n, code AS k FROM items WHERE n > 0;
		CREATE VIEW counts AS SELECT kind AS k, COUNT(*) AS n FROM items GROUP BY kind;
		CREATE VIEW kinds AS SELECT DISTINCT kind AS k FROM items;
		CREATE VIEW best AS SELECT code, kind AS k FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY kind ORDER BY n) AS r FROM items) WHERE r <= 2;
		CREATE VIEW sized AS SELECT code AS k, n FROM items JOIN sizes USING (n);
		CREATE VIEW nested AS SELECT n, k FROM sizes JOIN (SELECT kind AS k, MAX(n) AS n FROM items GROUP BY kind) USING (n);
		CREATE VIEW known AS SELECT k FROM counts WHERE n IN (SELECT n FROM sizes);
		CREATE VIEW looked_up AS SELECT code AS k FROM items i JOIN sizes FOR SYSTEM_TIME AS OF PROCTIME() AS s ON i.n = s.n;
		CREATE VIEW together AS SELECT code AS k FROM items UNION ALL SELECT kind FROM items GROUP BY kind;
		CREATE TABLE exact (code STRING PRIMARY KEY); INSERT INTO exact VALUES ('o7');
		CREATE VIEW mixed AS SELECT code AS k, kind FROM items UNION ALL SELECT code, '' FROM exact;
		CREATE VIEW twins AS SELECT a.kind AS k, b.kind FROM items a JOIN items b ON CAST(a.kind AS STRING) = CAST(b.kind AS STRING);
		CREATE VIEW peers AS SELECT a.kind AS k, b.kind FROM items a JOIN items b ON a.kind = b.kind`)
	h.checkKeyIndexes("best", "counts", "fixed", "items", "kinds", "mixed", "nested", "paired", "together", "twins")
	const wanted = " IN ('O7', 'o900  ', 'o1000')"
	queries := []string{
		"SELECT * FROM items WHERE code" + wanted, "SELECT * FROM fixed WHERE code = 'O7' OR 'O900' = code",
		"SELECT * FROM paired WHERE n = 1 AND code" + wanted + " AND kind" + wanted, "SHOW VIEWS; SELECT * FROM counts WHERE k" + wanted,
	}
	for _, view := range strings.Fields("renamed counts kinds best sized nested known looked_up together mixed twins peers") {
		queries = append(queries, "SELECT * FROM "+view+" WHERE k"+wanted)
	}
	for _, query := range queries {
		var rows []string
		if visited := h.costOf(func() { rows = h.resultOf(query) }).rowsVisited; len(rows) < 2 || visited == 0 || visited > 80 {
			t.Errorf("%s visits %d rows to give %q", query, visited, rows)
		}
	}
	if visited := h.costOf(func() { h.checkFound("SELECT * FROM items WHERE code = 'none'") }).rowsVisited; visited > 1 {
		t.Errorf("a miss visits %d rows", visited)
	}
}

func TestAKeyIndexFollowsItsRowsAndTheEditsOfItsView(t *testing.T) {
	h := newHarness(t)
	h.setSource("items", `{"code": "a", "kind": "x", "n": 1} {"code": "b", "kind": "X", "n": 2} {"code": "c", "kind": "X", "n": 3}`)
	h.sql(collatedItems + "; CREATE VIEW v AS SELECT kind, SUM(n) AS n FROM items GROUP BY kind")
	h.checkFound("SELECT n FROM v WHERE kind = 'x '", "1", "5")

	h.setSource("items", `{"code": "A", "kind": "x ", "n": 7} {"code": "c", "kind": "X", "n": 3}`)
	h.refreshed("items")
	h.crash(0, 0)
	h.checkFound("SELECT n FROM v WHERE kind = 'x'", "3", "7")
	h.checkFound("SELECT n FROM items WHERE code IN ('a', 'b')", "7")
	if entries := h.stateEntries("items (key)"); entries != 2 {
		t.Errorf("the index of two rows has %d entries", entries)
	}

	index := h.relation("items (key)").ID
	h.sql("ALTER TABLE items SET ('refresh-interval' = 'manual')")
	if h.relation("items (key)").ID != index {
		t.Error("an edit that keeps the rows has built their index again")
	}

	h.sql("CREATE OR REPLACE VIEW v AS SELECT SUM(n) AS n, code FROM items GROUP BY code")
	h.checkFound("SELECT n FROM v WHERE code = 'C'", "3")
	h.sql("CREATE OR REPLACE VIEW v AS SELECT n FROM items GROUP BY n")
	h.checkKeyIndexes("items")
	h.sql("DROP TABLE items CASCADE")
	h.checkKeyIndexes()
}

func TestAKeyIndexHasTheChangesThatCameWhileItsScriptRan(t *testing.T) {
	h := newHarness(t, withSlowScan(func(ctx context.Context, h *harness) error {
		h.setSource("items", `{"code": "b", "kind": "Y"}`)
		_, err := h.Refresh(ctx, "items", true)
		return err
	}))
	h.setSource("items", `{"code": "a", "kind": "x"}`)
	h.sql(collatedItems)
	h.sql("CREATE VIEW v AS SELECT kind, COUNT(*) AS n FROM items GROUP BY kind" + slowTable)
	h.checkFound("SELECT n FROM v WHERE kind IN ('x', 'y')", "1")
}

func TestAKeyIndexLetsGoOfErasedAndExpiredKeys(t *testing.T) {
	h := newHarness(t)
	h.setSource("items", `{"code": "a", "kind": "x", "n": 1} {"code": "b", "kind": "y", "n": 2}`)
	const counts = "VIEW v AS SELECT %s, COUNT(*) AS clicks FROM s JOIN items FOR SYSTEM_TIME AS OF PROCTIME() AS i ON s.n = i.n GROUP BY %[1]s"
	const expiring = "SET 'table.exec.state.ttl' = '1 h'; "
	h.sql(collatedItems + "; CREATE TABLE s (n INT); INSERT INTO s VALUES (1), (2);" + expiring + "CREATE " + fmt.Sprintf(counts, "kind"))
	h.sql(expiring + "CREATE OR REPLACE " + fmt.Sprintf(counts, "code") + "; ERASE FROM s WHERE n = 1")
	h.checkFound("SELECT clicks FROM v WHERE code IN ('A', 'B')", "1")
	if entries := h.stateEntries("v (key)"); entries != 1 {
		t.Errorf("the index of one row has %d entries", entries)
	}
	h.pass(2 * time.Hour)
	if entries := h.stateEntries("v (key)"); entries != 0 {
		t.Errorf("the index of no rows has %d entries", entries)
	}
}

func TestAStartBuildsTheKeyIndexesThatAFolderLacks(t *testing.T) {
	h := newHarness(t)
	h.setSource("items", `{"code": "a", "kind": "x"}`)
	h.sql(collatedItems + "; CREATE VIEW v AS SELECT kind, COUNT(*) AS n FROM items GROUP BY kind")
	for _, age := range []func(){h.forgetKeyIndexes, func() { h.storeOtherLayout("v") }, func() { h.storeOtherLayout("items (key)") }} {
		age()
		h.restart()
		h.checkFound("SELECT n FROM v WHERE kind = 'X'", "1")
		h.checkFound("SELECT kind FROM items WHERE code = 'A'", h.resultOf("SELECT 'x'")...)
	}
}

func TestAFolderWithNoRoomForAKeyIndexStillStarts(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
	h.setSource("items", lines(5000, func(i int) string { return fmt.Sprintf(`{"code": "a%d", "n": %[1]d}`, i) }))
	h.sql(collatedItems)
	h.forgetKeyIndexes()
	h.config.MaxDisk = 1
	h.restart()
	h.checkKeyIndexes()
	h.equal("a scan", h.resultOf("SELECT n FROM items WHERE code = 'A7'"), []string{"7"})
	h.config.MaxDisk = 0
	h.restart()
	h.checkFound("SELECT n FROM items WHERE code = 'A7'", "7")
}

func TestNoStatementSeesAKeyIndex(t *testing.T) {
	h := newHarness(t)
	h.setSource("items", "")
	script := "CREATE DATABASE shop; USE shop; " + strings.Replace(collatedItems, "WITH (", "WITH ('table-name' = 'items', ", 1)
	done, err := h.Apply(t.Context(), Script{Name: "main.sql", SQL: script})
	h.must(err)
	h.checkKeyIndexes("shop.items")
	_, dropping := h.Exec(t.Context(), Script{SQL: "DROP DATABASE shop"})
	h.refused(dropping, problem.BadSQL, "shop.items")
	if said := fmt.Sprint(done, h.resultOf("SHOW INDEXES"), h.resultOf("SHOW CREATE TABLE shop.items"), dropping); strings.Contains(said, "(key)") {
		t.Errorf("a key index is shown in %s", said)
	}
	h.refuses("DROP INDEX `shop.items (key)`", "the index that Joinery keeps on the key of shop.items")
	h.refuses("CREATE VIEW `shop.items (key)` AS SELECT 1", "the index that Joinery keeps on the key of shop.items")
	h.sql("DROP DATABASE shop CASCADE")
	h.checkKeyIndexes()
}

func TestAKeyWithTooManySpellingsIsScannedFor(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
	h.setSource("pairs", lines(101, func(i int) string { return fmt.Sprintf(`{"a": "x%s", "b": "y%[1]s"}`, strings.Repeat(" ", i)) }))
	h.sql("CREATE TABLE pairs (a STRING, b STRING, PRIMARY KEY (a, b)) WITH ('connector' = 'memory', 'collated' = 'a b')")
	h.checkFound("SELECT COUNT(*) FROM pairs WHERE a = 'X' AND b = 'Y'", "101")
}
