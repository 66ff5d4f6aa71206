package enrich

import (
	"fmt"
	"testing"
	"time"
)

func TestASteadyLoadReachesAFlatSize(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.segmentSize = 64 << 10 })
	h.sql(`CREATE TABLE s (id BIGINT, user_id INT) WITH ('retention' = '6 h', 'dedup-key' = 'id');
		CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users VALUES (0), (1);
		SET 'table.exec.state.ttl' = '6 h';
		CREATE VIEW v AS SELECT s.id, COUNT(DISTINCT u.id), MAX(u.id) FROM s JOIN users u ON s.user_id = u.id GROUP BY s.id`)
	const perStep, stepsPerDay = 100, 12
	var keys, logged []int
	for step := range 6 * stepsPerDay {
		events := lines(perStep, func(i int) string { return fmt.Sprintf(`{"id": %d, "user_id": %d}`, 100_000+step*perStep+i, i%2) })
		h.must(h.post(Post{Table: "s", IdempotencyKey: fmt.Sprint(step)}, events))
		h.pass(24 * time.Hour / stepsPerDay)
		h.sweepKeys()
		if (step+1)%stepsPerDay == 0 {
			h.checkpoint()
			h.trim(false)
			keys, logged = append(keys, h.stateEntries("v")+h.storedKeys()), append(logged, h.logBytes())
		}
	}
	if keys[5] > keys[2]+keys[2]/10 || logged[5] > logged[2]+logged[2]/2 {
		t.Fatalf("day by day, the state has %v keys and the log %v bytes", keys, logged)
	}
}

func TestWhatIsKeptAboutForgottenRowsIsFreed(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE a (k INT, n INT); CREATE TABLE b (k INT); CREATE TABLE t (k INT PRIMARY KEY);
		SET 'table.exec.state.ttl' = '1 h';
		CREATE VIEW joined AS SELECT a.k, n FROM a FULL JOIN b ON a.k = b.k;
		CREATE VIEW unmatched AS SELECT k FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE a.k = b.k);
		CREATE VIEW best AS SELECT k, n FROM a JOIN t USING (k) QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY n DESC) = 1;
		CREATE VIEW highest AS SELECT k, MAX(n) FROM joined GROUP BY k;
		CREATE VIEW rejoined AS SELECT k, n FROM best JOIN t USING (k)`)
	const keys = 100
	post := func(p Post, n int) {
		h.must(h.post(p, lines(keys, func(k int) string { return fmt.Sprintf(`{"k": %d, "n": %d}`, k, n) })))
	}
	post(Post{Table: "t"}, 0)
	post(Post{Table: "a"}, 2)
	post(Post{Table: "b"}, 0)
	h.pass(40 * time.Minute)
	post(Post{Table: "a"}, 1)
	h.pass(40 * time.Minute)
	post(Post{Table: "t", Delete: true}, 0) // leaves each partition of best with only its expired leader
	for range 3 {
		h.pass(2 * time.Hour)
	}
	for _, view := range []string{"joined", "unmatched", "best", "highest", "rejoined"} {
		if entries := h.stateEntries(view); entries > keys/10 {
			t.Errorf("%s still has %d entries of state", view, entries)
		}
	}
}

func TestAViewHasNoKeyThatATTLLetsRepeat(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT, pt AS PROCTIME()); CREATE TABLE t (k INT PRIMARY KEY); INSERT INTO t VALUES (1);
		CREATE VIEW for_ever AS SELECT k FROM s QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) = 1;
		SET 'table.exec.state.ttl' = '1 h';
		CREATE VIEW firsts AS SELECT k FROM s QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) = 1;
		CREATE VIEW copied AS SELECT k FROM firsts;
		CREATE VIEW counted AS SELECT k, COUNT(*) FROM firsts GROUP BY k;
		CREATE VIEW as_brief AS SELECT k FROM firsts JOIN t USING (k);
		SET 'table.exec.state.ttl' = '5 h';
		CREATE VIEW longer AS SELECT k FROM firsts JOIN t USING (k);
		CREATE VIEW shown AS SELECT k FROM longer`)
	for range 2 {
		h.must(h.post(Post{Table: "s"}, `{"k": 1}`))
		h.pass(2 * time.Hour)
	}
	h.pass(10 * time.Hour)
	h.equal("the rows of shown", h.rows("shown", 1), []string{"1", "1"})
	keyed := map[string]bool{"for_ever": true, "counted": true, "as_brief": true}
	for _, view := range h.List(KindView) {
		if view.Schema.Keyed() != keyed[view.Name] {
			t.Errorf("%s has the key %v", view.Name, view.Schema.Key)
		}
	}
}

func TestAFileKeepsRowsPastTheirRetentionAndTheirTTL(t *testing.T) {
	h := newHarness(t, withFiles)
	h.sql(`CREATE TABLE s (k INT) WITH ('retention' = '1 h');
		CREATE TABLE events (k INT) WITH ('connector' = 'file'); CREATE TABLE counts (k INT, n BIGINT) WITH ('connector' = 'file');
		SET 'table.exec.state.ttl' = '1 h';
		INSERT INTO events SELECT k FROM s; INSERT INTO counts SELECT k, COUNT(*) FROM s GROUP BY k`)
	h.must(h.post(Post{Table: "s"}, `{"k": 1} {"k": 1} {"k": 2}`))
	h.pass(48 * time.Hour)
	h.checkpoint()
	h.trim(true)
	h.restart()
	h.must(h.post(Post{Table: "s"}, `{"k": 1}`))
	h.equal("events", h.fileRows("events"), []string{"1", "1", "1", "2"})
	h.equal("counts", h.fileRows("counts"), []string{"1 | 1", "2 | 1"})

	h.sql(`ALTER TABLE events ADD twice INT; INSERT INTO events SELECT k, 2 * k FROM s`)
	h.must(h.post(Post{Table: "s"}, `{"k": 3}`))
	h.equal("events with a new column", h.fileRows("events"), []string{"1 | NULL", "1 | NULL", "1 | NULL", "2 | NULL", "3 | 6"})
}

func TestEventsStayExpiredWhenAVariableLengthensRetention(t *testing.T) {
	t.Setenv("KEPT_FOR", "1 h")
	h := newHarness(t)
	script := Script{Name: "pipeline.sql", Trusted: true}
	script.SQL = `CREATE TABLE s (n INT) WITH ('retention' = '${KEPT_FOR}'); CREATE VIEW copied AS SELECT n FROM s`
	_, err := h.Exec(t.Context(), script)
	h.must(err)
	h.must(h.post(Post{Table: "s"}, `{"n": 1}`))
	h.pass(2 * time.Hour)
	h.must(h.post(Post{Table: "s"}, `{"n": 2}`))
	t.Setenv("KEPT_FOR", "7 d")
	for range 2 {
		h.restart()
		h.pass(2 * time.Hour)
		h.equal("the stream", h.rows("s", 10), []string{"2"})
		h.equal("its view", h.rows("copied", 10), []string{"2"})
	}
}
