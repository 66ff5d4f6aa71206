package enrich

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
)

// newVariablesHarness has the filesystem connector, and expects errors in the log.
func newVariablesHarness(t *testing.T) *harness {
	return newHarness(t, func(h *harness) {
		h.config.Logger, h.config.Files, h.config.Connectors["filesystem"] = slog.New(slog.DiscardHandler), t.TempDir(), file.Factory
	})
}

func (h *harness) apply(script string) []Result {
	h.t.Helper()
	results, err := h.Exec(context.Background(), Script{SQL: script, Name: "job.sql", Trusted: true})
	h.must(err)
	return results
}

func (h *harness) restartWithout(variable string) {
	h.must(os.Unsetenv(variable))
	h.restart()
}

func (h *harness) latest(topic string) []string {
	return slices.Sorted(maps.Values(h.delivered(topic).latest))
}

func withAndWithoutStoredTraits(t *testing.T, test func(t *testing.T, h *harness, define func(script string))) {
	for _, stored := range []bool{true, false} {
		t.Run(fmt.Sprint("stored=", stored), func(t *testing.T) {
			h := newVariablesHarness(t)
			test(t, h, func(script string) {
				h.apply(script)
				if !stored {
					h.forgetTraits()
				}
			})
		})
	}
}

func TestAFileSinkKeepsItsRowsThroughAStartWithItsVariableUnset(t *testing.T) {
	withAndWithoutStoredTraits(t, func(t *testing.T, h *harness, define func(string)) {
		t.Setenv("OUT", h.config.Files)
		define(`CREATE TABLE ev (id INT);
			CREATE TABLE o (id INT, s STRING) WITH ('connector' = 'filesystem', 'path' = '${OUT}/out.csv', 'format' = 'csv');
			INSERT INTO o SELECT id, REPEAT('x', 500) FROM ev`)
		for id := range 100 {
			h.must(h.post(Post{Table: "ev"}, fmt.Sprintf(`{"id": %d}`, id)))
		}
		h.delivered("o")
		h.restartWithout("OUT")
		h.checkpoint()
		h.trim(false)
		t.Setenv("OUT", h.config.Files)
		h.restart()
		h.must(h.post(Post{Table: "ev"}, `{"id": 100}`))
		h.delivered("o")
		written, err := os.ReadFile(filepath.Join(h.config.Files, "out.csv"))
		h.must(err)
		if strings.Count(string(written), "\n") != 102 {
			t.Fatalf("the file has %d lines, not a header and 101 rows", strings.Count(string(written), "\n"))
		}
	})
}

func TestATableThatCannotBeOpenedKeepsItsNature(t *testing.T) {
	withAndWithoutStoredTraits(t, func(t *testing.T, h *harness, define func(string)) {
		t.Setenv("IN", h.config.Files)
		h.must(os.WriteFile(filepath.Join(h.config.Files, "ticks.csv"), []byte("1,2024-01-01 00:00:00\n"), 0o600))
		h.setSource("users", `{"id": 1}`)
		define(`CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = '${IN}/ticks.csv', 'format' = 'csv');
			CREATE VIEW running AS SELECT SUM(n) OVER (ORDER BY ts) AS total FROM ticks;
			CREATE TABLE users (id INT PRIMARY KEY) WITH ('connector' = 'memory', 'url' = '${IN}', 'refresh-interval' = 'manual', 'max-staleness' = '2 s');
			CREATE TABLE visits (id INT) WITH ('dedup-key' = 'id');
			CREATE VIEW known AS SELECT v.id FROM visits v JOIN users u ON v.id = u.id`)
		h.restartWithout("IN")
		h.equal("the view over a file that is read once", h.rows("running", 10), []string{"1"})
		h.must(h.post(Post{Table: "visits"}, `{"id": 1}`))
		h.pass(3 * time.Second)
		if err := h.post(Post{Table: "visits"}, `{"id": 2}`); err == nil || !strings.Contains(err.Error(), "max-staleness") {
			t.Fatalf("a post on stale rows gives %v", err)
		}
		if !strings.Contains(h.lastError("users"), "${IN}") {
			t.Fatalf("the status says %q", h.lastError("users"))
		}
	})
}

func TestTheEnginesOwnOptionsOutlastTheirVariables(t *testing.T) {
	h := newVariablesHarness(t)
	t.Setenv("KEY", "id")
	t.Setenv("KEPT", "1 h")
	h.apply(`CREATE TABLE visits (id INT) WITH ('dedup-key' = '${KEY}', 'retention' = '${KEPT}')`)
	h.restartWithout("KEY")
	h.must(h.post(Post{Table: "visits"}, `{"id": 1} {"id": 1}`))
	h.equal("a repeated event", h.rows("visits", 10), []string{"1"})
	h.pass(2 * time.Hour)
	h.equal("an expired event", h.rows("visits", 10), nil)
}

func TestATableThatIsNeverRefreshedIsReadAgainUnderNewOptions(t *testing.T) {
	h := newVariablesHarness(t)
	h.must(os.WriteFile(filepath.Join(h.config.Files, "f.csv"), []byte("1,NA\n"), 0o600))
	h.sql(`CREATE TABLE f (id INT, s STRING) WITH ('connector' = 'filesystem', 'path' = 'f.csv', 'format' = 'csv', 'refresh-interval' = 'never');
		CREATE VIEW v AS SELECT COUNT(s) AS n FROM f;
		CREATE TABLE copy (id INT, s STRING) WITH ('connector' = 'filesystem', 'path' = 'copy.json'); INSERT INTO copy SELECT * FROM f`)
	h.sql(`ALTER TABLE f SET ('csv.null-literal' = 'NA')`)
	h.equal("the table", h.rows("f", 10), []string{"1 | NULL"})
	h.equal("the view", h.rows("v", 10), []string{"0"})
	h.drainSinks()
	written, err := os.ReadFile(filepath.Join(h.config.Files, "copy.json"))
	h.must(err)
	h.equal("the file", strings.Fields(string(written)), []string{`{"id":1,"s":null}`})
}

const totalsScript = `CREATE TABLE sales (city STRING);
	CREATE TABLE totals (city STRING PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic', 'topic' = '${%s}');
	INSERT INTO totals SELECT city, COUNT(*) FROM sales GROUP BY city`

func TestADestinationChangedThroughAVariableGetsEveryRow(t *testing.T) {
	for variable, formerTopic := range map[string][]string{"TOPIC": {"Oslo | 2", "Rome | 1"}, "JOINERY_SECRET_TOPIC": {"Oslo | 1", "Rome | 1"}} {
		t.Run(variable, func(t *testing.T) {
			h := newVariablesHarness(t)
			t.Setenv(variable, "blue")
			h.apply(fmt.Sprintf(totalsScript, variable))
			h.must(h.post(Post{Table: "sales"}, `{"city": "Oslo"} {"city": "Rome"}`))
			h.delivered("blue")
			h.silence(func() {
				h.must(h.post(Post{Table: "sales"}, `{"city": "Oslo"}`))
				h.must(h.Close())
			})
			t.Setenv(variable, "green")
			h.open()
			h.equal("the new topic", h.latest("green"), []string{"Oslo | 2", "Rome | 1"})
			h.must(h.post(Post{Table: "sales"}, `{"city": "Bern"}`))
			h.equal("the former topic", h.latest("blue"), formerTopic)
			h.restart()
			if len(h.apply(fmt.Sprintf(totalsScript, variable))) > 0 {
				t.Fatal("the change is applied a second time")
			}
			h.equal("the new topic's records", slices.Sorted(slices.Values(h.delivered("green").records)), []string{"+I Bern | 1", "+I Oslo | 2", "+I Rome | 1"})
		})
	}
}

func TestAScriptAndAVariableThatChangeTogetherChangeASinkOnce(t *testing.T) {
	const script = `CREATE TABLE sales (n INT);
		CREATE TABLE copied (n INT) WITH ('connector' = 'topic', 'mode' = 'append', 'topic' = '${TOPIC}');
		INSERT INTO copied SELECT n * %d FROM sales`
	h := newVariablesHarness(t)
	h.config.ScriptsFollow = true
	for i, topic := range []string{"first", "second"} {
		t.Setenv("TOPIC", topic)
		h.restart()
		h.apply(fmt.Sprintf(script, i+1))
		h.FollowVariables(t.Context())
		h.must(h.post(Post{Table: "sales"}, fmt.Sprintf(`{"n": %d}`, 10*(i+1))))
		h.delivered(topic)
	}
	h.equal("the first topic", h.topic("first").records, []string{"+I 10"})
	h.equal("the second topic", h.topic("second").records, []string{"+I 20", "+I 40"})
}

func TestASourceChangedThroughAVariableIsReadAgain(t *testing.T) {
	for _, interval := range []string{"never", "manual"} {
		h := newVariablesHarness(t)
		h.setSource("old", `{"id": 1}`)
		h.setSource("new", `{"id": 2}`)
		t.Setenv("TABLE", "old")
		h.apply(`CREATE TABLE users (id INT PRIMARY KEY) WITH ('connector' = 'memory', 'table-name' = '${TABLE}', 'refresh-interval' = '` + interval + `');
			CREATE VIEW highest AS SELECT MAX(id) AS id FROM users`)
		t.Setenv("TABLE", "new")
		h.restart()
		h.equal(interval, h.rows("highest", 10), []string{"2"})
	}
}

func TestAChangedVariableThatCannotBeFollowedIsReportedAndLosesNothing(t *testing.T) {
	h := newVariablesHarness(t)
	t.Setenv("MODE", "upsert")
	h.apply(`CREATE TABLE sales (city STRING);
		CREATE TABLE totals (city STRING PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic', 'mode' = '${MODE}');
		INSERT INTO totals SELECT city, COUNT(*) FROM sales GROUP BY city`)
	t.Setenv("MODE", "append")
	h.restart()
	h.must(h.post(Post{Table: "sales"}, `{"city": "Oslo"}`))
	if cause := h.lastError("totals"); !strings.Contains(cause, "a variable in its options has changed") {
		t.Fatalf("the status says %q", cause)
	}
	t.Setenv("MODE", "upsert")
	h.restart()
	h.equal("the topic", h.latest("totals"), []string{"Oslo | 1"})
}

func TestAScriptDefinesAZonedTableAgainWhenItsZoneChanges(t *testing.T) {
	var zones []string
	h := newHarness(t, func(h *harness) {
		h.config.Connectors["zoned"] = connector.Factory{
			Declare: declaring(connector.Traits{Lookup: true, Zoned: true}),
			Open: func(def connector.Definition) (connector.Table, error) {
				zones = append(zones, def.Zone.String())
				return h.lookup(def)
			},
		}
	})
	const create = `CREATE TABLE t (id INT PRIMARY KEY) WITH ('connector' = 'zoned')`
	h.apply(create)
	h.apply(`SET 'table.local-time-zone' = 'Asia/Kolkata'; ` + create)
	h.apply(`SET 'table.local-time-zone' = 'Asia/Kolkata'; ` + create)
	h.restart()
	h.equal("the zones in which it was opened", zones, []string{"UTC", "Asia/Kolkata", "Asia/Kolkata"})
}
