package enrich

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

// resync returns what a sink says that it is sent, and the records that it then gets.
func (h *harness) resync(sink string, force bool) (Resynced, []string) {
	h.t.Helper()
	before := len(h.delivered(sink).records)
	sent, err := h.Resync(h.t.Context(), sink, force)
	h.must(err)
	return sent, h.delivered(sink).records[before:]
}

func (h *harness) refusesResync(sink, mention string) {
	h.t.Helper()
	if _, err := h.Resync(h.t.Context(), sink, false); err == nil || !strings.Contains(err.Error(), mention) {
		h.t.Fatalf("got %v, want an error with %q", err, mention)
	}
}

func TestAResyncSurvivesACrashAndIsBounded(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE events (k INT);
		CREATE TABLE counts (k INT, n BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'topic');
		INSERT INTO counts SELECT k, COUNT(*) FROM events GROUP BY k`)
	h.must(h.post(Post{Table: "events"}, `{"k": 1} {"k": 1}`))
	topic := h.delivered("counts")
	h.silence(func() {
		for range 10 {
			_, err := h.Resync(t.Context(), "counts", false)
			h.must(err)
		}
		h.refusesResync("counts", "has yet to deliver 10")
		h.crash(0, 1)
	})
	h.must(h.post(Post{Table: "events"}, `{"k": 1}`))
	h.delivered("counts")
	h.equal("the records", topic.records, strings.Split(strings.Repeat("+I 1 | 2,", 11)+"-U 1 | 2,+U 1 | 3", ","))
}

func TestAResyncKeepsTheAnswersOfLookups(t *testing.T) {
	h := newHarness(t)
	h.setSource("prices", `{"id": 1, "price": 10}`)
	const priced = "SELECT s.n, p.price FROM sales s JOIN prices FOR SYSTEM_TIME AS OF PROCTIME() p ON s.id = p.id;"
	h.sql(`CREATE TABLE sales (n INT, id INT);
		CREATE TABLE prices (id INT, price INT, PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'memory');
		CREATE TABLE keyed (n INT, price INT, PRIMARY KEY (n) NOT ENFORCED) WITH ('connector' = 'topic');
		CREATE TABLE keyless (n INT, price INT) WITH ('connector' = 'topic', 'mode' = 'append');
		INSERT INTO keyed ` + priced + "INSERT INTO keyless " + priced)
	h.must(h.post(Post{Table: "sales"}, `{"n": 1, "id": 1}`))
	h.setSource("prices", `{"id": 1, "price": 99}`)
	_, err := h.Refresh(t.Context(), "prices", false)
	h.must(err)
	h.must(h.post(Post{Table: "sales"}, `{"n": 2, "id": 1}`))
	h.delivered("keyless")
	h.rotateLog()
	h.checkpoint()
	h.trim(false)
	for _, sink := range []string{"keyed", "keyless", "keyed", "keyless"} {
		sent, records := h.resync(sink, false)
		h.equal(sink, records, []string{"+I 1 | 10", "+I 2 | 99"})
		if !sent.Complete || sent.Rows != 2 {
			t.Errorf("%s: %+v", sink, sent)
		}
	}
}

func TestAResyncSendsRebuiltRows(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE events (n INT); CREATE VIEW scaled AS SELECT n, n AS x FROM events;
		CREATE TABLE keyed (n INT, x INT, PRIMARY KEY (n) NOT ENFORCED) WITH ('connector' = 'topic');
		CREATE TABLE keyless (n INT, x INT) WITH ('connector' = 'topic', 'mode' = 'append');
		INSERT INTO keyed SELECT * FROM scaled; INSERT INTO keyless SELECT * FROM scaled`)
	h.must(h.post(Post{Table: "events"}, `{"n": 1}`))
	h.sql("CREATE OR REPLACE VIEW scaled AS SELECT n, n * 10 AS x FROM events; ALTER VIEW scaled REBUILD")
	for _, sink := range []string{"keyed", "keyless"} {
		_, records := h.resync(sink, false)
		h.equal(sink, records, []string{"+I 1 | 10"})
	}
}

func TestAResyncSendsNoWrongRowOnceEventsHaveExpired(t *testing.T) {
	h := newHarness(t)
	const running = "SELECT n, SUM(n) OVER (ORDER BY at) FROM events;"
	h.sql(`CREATE TABLE events (n INT, at AS PROCTIME()) WITH ('retention' = '1 d');
		CREATE TABLE plain (n INT) WITH ('connector' = 'topic', 'mode' = 'append'); INSERT INTO plain SELECT n FROM events;
		CREATE TABLE keyed (n INT, total BIGINT, PRIMARY KEY (n) NOT ENFORCED) WITH ('connector' = 'topic');
		CREATE TABLE keyless (n INT, total BIGINT) WITH ('connector' = 'topic', 'mode' = 'append');
		INSERT INTO keyed ` + running + "INSERT INTO keyless " + running)
	h.must(h.post(Post{Table: "events"}, `{"n": 1}`))
	h.pass(48 * time.Hour)
	h.must(h.post(Post{Table: "events"}, `{"n": 2}`))
	for sink, want := range map[string]string{"plain": "+I 2", "keyed": "+I 2 | 3"} {
		sent, records := h.resync(sink, false)
		h.equal(sink, records, []string{want})
		if sent.Complete || !strings.Contains(sent.Detail, "expired rows of events") {
			t.Errorf("%s: %+v", sink, sent)
		}
	}
	h.refusesResync("keyless", "force=true")
	_, records := h.resync("keyless", true)
	h.equal("the forced rows", records, []string{"+I 2 | 2"})
	h.must(h.post(Post{Table: "events"}, `{"n": 3}`))
	records = h.delivered("keyless").records
	h.equal("the next row", records[len(records)-1:], []string{"+I 3 | 6"})
}

func TestARestoredCopyThatWritesElsewhereLeavesTheOriginalsSinkAlone(t *testing.T) {
	h := &harness{t: t, topics: map[string]*topic{}}
	open := func(dir, topic string) {
		t.Setenv("JOINERY_SECRET_TOPIC", topic)
		var err error
		h.Engine, err = Open(Config{Dir: dir, Connectors: h.connectors()})
		h.must(err)
	}
	open(t.TempDir(), "production")
	h.sql(`CREATE TABLE events (k INT);
		CREATE TABLE latest (k INT, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'topic', 'topic' = '${JOINERY_SECRET_TOPIC}');
		INSERT INTO latest SELECT DISTINCT k FROM events; INSERT INTO events VALUES (1)`)
	h.delivered("production")
	var backup bytes.Buffer
	_, err := h.Backup(t.Context(), &backup)
	h.must(err)
	h.must(h.Close())
	dir := t.TempDir()
	_, err = Restore(&backup, dir)
	h.must(err)
	open(dir, "staging")
	defer h.Close()
	h.equal("the copy's topic", h.delivered("staging").records[:1], []string{"+I 1"})
	h.equal("the original's topic", h.topic("production").records, []string{"+I 1"})
}

func TestAResyncLooksUpNoOldEventAnewUnlessForced(t *testing.T) {
	h := newHarness(t)
	const priced = "SELECT s.n, p.price FROM sales s JOIN prices FOR SYSTEM_TIME AS OF PROCTIME() p ON s.id = p.id;"
	h.sql(`CREATE TABLE sales (n INT, id INT); CREATE TABLE prices (id INT, price INT, PRIMARY KEY (id) NOT ENFORCED);
		CREATE TABLE keyed (n INT, price INT, PRIMARY KEY (n) NOT ENFORCED) WITH ('connector' = 'topic');
		CREATE TABLE keyless (n INT, price INT) WITH ('connector' = 'topic', 'mode' = 'append');
		INSERT INTO keyed ` + priced + "INSERT INTO keyless " + priced)
	h.must(h.post(Post{Table: "prices"}, `{"id": 1, "price": 10}`))
	h.must(h.post(Post{Table: "sales"}, `{"n": 1, "id": 1}`))
	h.must(h.post(Post{Table: "prices"}, `{"id": 1, "price": 99}`))
	h.delivered("keyless")
	h.rotateLog()
	h.checkpoint()
	h.trim(true) // a full disk takes the history
	_, records := h.resync("keyed", false)
	h.equal("the keyed sink", records, []string{"+I 1 | 10"})
	h.refusesResync("keyless", "the history of prices is not kept")
	_, records = h.resync("keyless", true)
	h.equal("the forced rows", records, []string{"+I 1 | 99"})
}

func TestARestoredFolderOfFormat1ResyncsAtOneStart(t *testing.T) {
	dir := t.TempDir()
	h := &harness{t: t, topics: map[string]*topic{}}
	_, err := Restore(h.backupOf("testdata/format-1"), dir)
	h.must(err)
	for range 2 {
		h.Engine, err = Open(Config{Dir: dir, Connectors: h.connectors()})
		h.must(err)
		records := h.delivered("newest").records
		h.must(h.Close())
		owed := []string{"+I Oslo | 2", "+I Rome | 0"}
		h.equal("what the sink was owed, and then its rows", records, append(owed, owed...))
	}
}
