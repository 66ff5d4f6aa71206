package enrich

import (
	"maps"
	"slices"
	"testing"
	"time"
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
