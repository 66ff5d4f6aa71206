package enrich

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

func TestOlderStateGainsItsMapsForForgottenRows(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT); CREATE TABLE t (k INT PRIMARY KEY); INSERT INTO t VALUES (1), (2);
		CREATE TABLE out (k INT PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic', 'mode' = 'retract');
		SET 'table.exec.state.ttl' = '1 h';
		CREATE VIEW counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;
		CREATE VIEW copied AS SELECT * FROM counts;
		CREATE VIEW unmatched AS SELECT t.k FROM t LEFT JOIN s ON t.k = s.k WHERE s.k IS NULL;
		CREATE VIEW best AS SELECT k, COUNT(*) AS n FROM s GROUP BY k ORDER BY n DESC LIMIT 1;
		INSERT INTO out SELECT k, COUNT(*) FROM s GROUP BY k`)
	h.must(h.post(Post{Table: "s"}, `{"k": 1} {"k": 1}`))
	if h.storeWithoutExpiredMaps() == 0 {
		t.Fatal("no query has such a map")
	}
	h.restart()
	h.pass(2 * time.Hour)
	h.crash(0, 0)
	for view, want := range map[string][]string{"counts": nil, "copied": {"1 | 2"}, "unmatched": {"2"}, "best": {"1 | 2"}} {
		h.equal(view, h.rows(view, 1), want)
	}
	h.equal("the topic", slices.Collect(maps.Values(h.delivered("out").latest)), []string{"1 | 2"})
}

func (h *harness) refuses(script, want string) {
	h.t.Helper()
	if _, err := h.Exec(h.t.Context(), Script{SQL: script}); err == nil || !strings.Contains(err.Error(), want) {
		h.t.Errorf("%s: got %v, want an error with %q", script, err, want)
	}
}

func TestStateOfAnEarlierVersionIsMigrated(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT) WITH ('retention' = '1 h'); CREATE VIEW counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k`)
	h.must(h.post(Post{Table: "s"}, `{"k": 1} {"k": 1} {"k": 2}`))
	h.pass(2 * time.Hour) // so that only the state knows of these events
	h.must(h.Close())
	rekey := func(change func(int64) int64) plan.Migration {
		return func(_ string, key, value []byte, put func(key, value []byte)) {
			k, _ := row.DecodeValue(key)
			put(row.AppendValue(nil, row.Int(change(k.Int()))), value)
		}
	}
	plan.Migrations[plan.AggregateState] = []plan.Migration{rekey(func(k int64) int64 { return k + 1 }), rekey(func(k int64) int64 { return k * 10 })}
	defer delete(plan.Migrations, plan.AggregateState)
	h.open()
	h.must(h.post(Post{Table: "s"}, `{"k": 20}`))
	h.crash(0, 0)
	h.equal("the migrated view", h.rows("counts", 1), []string{"20 | 3", "30 | 1"})
}

func TestStateOfAnotherLayoutIsRebuilt(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT, at TIMESTAMP(3), WATERMARK FOR at AS at);
		CREATE TABLE out (k INT PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic', 'mode' = 'retract');
		CREATE VIEW counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;
		CREATE VIEW total AS SELECT SUM(n) FROM counts;
		CREATE VIEW hourly AS SELECT COUNT(*) AS n FROM s GROUP BY TUMBLE(at, INTERVAL '1' HOUR);
		CREATE VIEW doubled AS SELECT n * 2 FROM hourly;
		INSERT INTO out SELECT * FROM counts`)
	h.must(h.post(Post{Table: "s"}, `{"k": 1, "at": "2024-01-30 01:00:00"} {"k": 1, "at": "2024-01-30 02:00:00"}`))
	h.storeOtherLayout("counts", "hourly")
	h.restart()
	h.must(h.post(Post{Table: "s"}, `{"k": 1, "at": "2024-01-30 02:30:00"} {"k": 2, "at": "2024-01-30 03:00:00"}`))
	h.crash(0, 0)
	for view, want := range map[string][]string{"counts": {"1 | 3", "2 | 1"}, "total": {"4"}, "hourly": {"1", "2"}, "doubled": {"2", "4"}} {
		h.equal(view, h.rows(view, 1), want)
	}
	h.equal("the topic", h.delivered("out").records, []string{"+I 1 | 2", "-U 1 | 2", "+U 1 | 3", "+I 2 | 1"})
}

func TestAQueryThatCannotBeRebuiltIsStoppedAndTheRestStarts(t *testing.T) {
	const counts, insert = "VIEW counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k", "INSERT INTO out SELECT * FROM counts"
	const force = "SET 'joinery.force-rebuild' = 'true'; "
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT) WITH ('retention' = '1 h'); CREATE TABLE clicks (k INT); CREATE TABLE names (k INT PRIMARY KEY, name STRING);
		CREATE TABLE out (k INT PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic');
		CREATE VIEW by_name AS SELECT name, COUNT(*) FROM clicks c JOIN names FOR SYSTEM_TIME AS OF PROCTIME() n ON c.k = n.k GROUP BY name;
		CREATE VIEW other AS SELECT COUNT(*) FROM s; CREATE ` + counts + "; " + insert)
	h.must(h.post(Post{Table: "s"}, `{"k": 1} {"k": 1}`))
	h.pass(2 * time.Hour)
	h.storeOtherLayout("counts", "by_name")
	h.restart()
	h.must(h.post(Post{Table: "s"}, `{"k": 2}`))
	h.sql("ALTER TABLE s ADD note STRING")
	h.checkpoint()
	h.restart()
	h.equal("another view", h.rows("other", 1), []string{"3"})
	for name, reason := range map[string]string{"counts": "events of s that have expired", "by_name": "as those of a lookup do", "out": "the view counts was stopped"} {
		if got := h.lastError(name); !strings.Contains(got, name+" was stopped by an upgrade") || !strings.Contains(got, reason) {
			t.Errorf("the status of %s is %q", name, got)
		}
	}
	if _, err := h.Reader(KindView, "counts"); err == nil || h.post(Post{Table: "s", Return: "counts"}, `{"k": 3}`) == nil {
		t.Error("a stopped view can be read")
	}
	if h.stateEntries("counts") != 1 {
		t.Errorf("the stopped view has %d entries of state, want its one group", h.stateEntries("counts"))
	}
	h.refuses("SELECT * FROM counts", "stopped")
	h.refuses("CREATE VIEW copied AS SELECT * FROM counts", "stopped")
	h.refuses("CREATE OR REPLACE "+counts, "have expired")
	h.sql(force + "CREATE OR REPLACE " + counts)
	h.refuses(insert, "cannot delete the rows that it sent")
	h.sql(force + insert + "; DROP VIEW by_name")
	h.restart()
	h.must(h.post(Post{Table: "s"}, `{"k": 2}`))
	h.equal("the rebuilt view", h.rows("counts", 1), []string{"2 | 2"})
	h.equal("the topic", slices.Sorted(maps.Values(h.delivered("out").latest)), []string{"1 | 2", "2 | 2"})
}

func TestAQueryThatCanNoLongerBePlannedIsStoppedAndTheRestStarts(t *testing.T) {
	const view, insert = "CREATE OR REPLACE VIEW copied AS SELECT k FROM s", "INSERT INTO out SELECT k FROM copied"
	const force = "SET 'joinery.force-rebuild' = 'true'; "
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT); CREATE TABLE out (k INT) WITH ('connector' = 'topic', 'mode' = 'retract');
		CREATE VIEW other AS SELECT COUNT(*) FROM s; ` + view + "; CREATE VIEW total AS SELECT COUNT(*) FROM copied; " + insert)
	h.must(h.post(Post{Table: "s"}, `{"k": 1}`))
	h.delivered("out")
	storeSQL := func(text string) {
		h.storeEdited(func(r *catalog.Relation) {
			if r.Name == "copied" {
				r.Statement = new(*r.Statement)
				r.Statement.SQL = text
			}
		})
		h.restart()
	}
	// The second text is as if a later release could plan it again. It has missed events by then, and so stays stopped.
	for _, text := range []string{"SELECT k FROM s WITH RETIRED SYNTAX", "SELECT k FROM s"} {
		storeSQL(text)
		h.must(h.post(Post{Table: "s"}, `{"k": 2}`))
		h.crash(0, 0)
		for _, name := range []string{"copied", "total", "out"} {
			if got := h.lastError(name); !strings.Contains(got, name+" was stopped by an upgrade") {
				t.Errorf("with %s, the status of %s is %q", text, name, got)
			}
		}
		h.refuses("SELECT * FROM copied", "stopped")
	}
	h.equal("another view", h.rows("other", 1), []string{"3"})
	storeSQL("SELECT k FROM s WITH RETIRED SYNTAX")
	h.refuses(view, "cannot keep the rows")
	h.sql(force + view + "; CREATE OR REPLACE VIEW total AS SELECT COUNT(*) FROM copied; " + insert)
	h.restart()
	h.equal("the view", h.rows("copied", 1), []string{"1", "2", "2"})
	h.equal("its reader", h.rows("total", 1), []string{"3"})
	h.equal("the topic", h.delivered("out").records, []string{"+I 1", "+I 1", "+I 2", "+I 2"})
}
