package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func script(t *testing.T, text string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "script.sql"), text)
}

const sequence = `CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen',
	'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '8'`

func TestRunPrintsResultsAndKeepsNothing(t *testing.T) {
	temporary := t.TempDir()
	cmd := command(t, []string{"TMPDIR=" + temporary}, "run", script(t, sequence+`, 'scan.parallelism' = '2'); SELECT SUM(n) AS total FROM numbers`))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if want := "+-------+\n| total |\n+-------+\n|    36 |\n+-------+\n1 row\n"; err != nil || string(stdout) != want {
		t.Errorf("got %v and:\n%s", err, stdout)
	}
	if !strings.Contains(stderr.String(), "script.sql: warning: numbers: ") {
		t.Errorf("stderr has %q", &stderr)
	}
	for _, folder := range []string{temporary, cmd.Dir} {
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
	run(t, true, "| numbers ", "run", script(t, sequence+"); SHOW TABLES; EXPLAIN SELECT n FROM numbers"))
	run(t, true, "| 0 |", "run", script(t, "SELECT COUNT(*) AS n FROM joinery_errors"))
	run(t, false, "script.sql:2:8: ", "run", script(t, "SELECT 1;\nSELECT nothing"))
}

func TestRunFailsIfRowsWereLeftOut(t *testing.T) {
	path := script(t, sequence+"); CREATE VIEW broken AS SELECT n / (n - n) AS x FROM numbers")
	output, err := command(t, nil, "run", path).CombinedOutput()
	if text := string(output); err == nil || strings.Count(text, "  broken: ") != 5 || !strings.Contains(text, "and 3 more") {
		t.Errorf("got %v and:\n%s", err, text)
	}
}

func TestCtrlCIsANormalEndOnlyForAnEndlessScript(t *testing.T) {
	const printed = `, 'rows-per-second' = '1'); CREATE TABLE shown (n INT) WITH ('connector' = 'print'); INSERT INTO shown SELECT n FROM numbers`
	for source, succeeds := range map[string]bool{"CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen'": true, sequence: false} {
		p := spawn(t, nil, "run", script(t, source+printed))
		p.awaitLog(`\+I\[`)
		if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		if err := p.cmd.Wait(); (err == nil) != succeeds || strings.Contains(p.log(), "incomplete") == succeeds {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestCheckListsEveryProblem(t *testing.T) {
	path := script(t, "CREATE TABLE t (id INT);\nCREAT VIEW a;\nCREATE VIEW b AS SELECT di FROM t;")
	for _, want := range []string{path + ":2:1: ", path + ":3:25: ", "table t is created", "has 2 problems"} {
		run(t, false, want, "check", path)
	}
	run(t, false, "not a data folder", "check", "--data", t.TempDir(), path)
}

func TestAChangedScriptIsPreviewedAndThenApplied(t *testing.T) {
	data, path := t.TempDir(), script(t, wordCount)
	server := launch(t, nil, "--data", data, "--sql", path)
	server.Post("words", `{"word": "a"}`).Is(200)
	run(t, true, "no table, view or sink", "check", "--data", data, path)
	writeFile(t, path, strings.Replace(wordCount, "COUNT(*)", "COUNT(*) * 10", 1))
	run(t, true, "view counts is rebuilt", "check", "--data", data, path)
	server.Get("/v1/views/counts/rows").Is(200, `"n":1}`)
	server.kill()

	server = launch(t, nil, "--data", data, "--sql", path)
	server.Get("/v1/views/counts/rows").Is(200, `"n":10}`)
	if log := server.log(); strings.Count(log, "msg=applied") != 1 || !strings.Contains(log, `statement="CREATE VIEW" name=counts`) {
		t.Error("the log does not name the one statement that changed")
	}
	server.kill()
	launch(t, nil, "--data", data, "--sql", path).awaitLog("nothing new to apply")
	run(t, false, "the same file name", "--listen", "127.0.0.1:0", "--sql", path, "--sql", script(t, ""))
}

func TestProbesAnswerWhileAScriptLoads(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE slow (id INT PRIMARY KEY)")
	lock, err := db.DB().Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	execute := func(statement string) {
		if _, err := lock.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	execute("LOCK TABLES slow WRITE")
	server := spawn(t, nil, "--sql", script(t, "CREATE TABLE slow WITH ('connector' = 'jdbc', 'table-name' = 'slow', "+db.Options()+")"))
	server.URL = server.awaitLog(`msg=starting url=(\S+)`)[1]
	server.Get("/healthz").Is(200)
	server.Get("/readyz").Is(503, `"code":"starting"`)
	server.Post("slow", "{}").Is(503, `"code":"starting"`)
	if lines := server.Subscribe("/v1/tables/slow/changes", "Last-Event-ID", "cursor").Lines(); !slices.Equal(lines, []string{"retry: 1000"}) {
		t.Errorf("a subscriber that resumes got %q", lines)
	}
	execute("UNLOCK TABLES")
	server.awaitLog("msg=ready")
	server.Get("/readyz").Is(200)
}

func TestStatusShowsTiersAndGoneTables(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY)")
	server := launch(t, nil)
	server.SQL(`CREATE MONITOR shop WITH ('tables' = 'users', 'refresh-interval' = '100 ms', ` + db.Options() + `,
		'topic' = 'users', 'properties.bootstrap.servers' = '` + testservices.FakeKafka(t).Addr + `');
		CREATE TABLE known (word STRING, PRIMARY KEY (word) NOT ENFORCED) WITH ('connector' = 'redis', 'url' = '` + testservices.Redis(t).URL + `');
		CREATE TABLE words (word STRING);
		CREATE VIEW found AS SELECT k.word FROM words w JOIN known FOR SYSTEM_TIME AS OF PROCTIME() AS k ON w.word = k.word`)
	server.Post("words", `{"word": "a"}`).Is(200)
	server.Get("/v1/tables/known").Is(200, `"tiers":{"redis":1}`)
	eventually := func(path, text string) {
		apitest.Eventually(t, path+" has "+text, func() bool { return strings.Contains(server.Get(path).Body, text) })
	}
	eventually("/v1/sinks/shop.users:sink", `"connector":"upsert-kafka"`)
	server.Get("/v1/sinks/shop.users%3Asink").Is(200)
	db.Exec(t, "DROP TABLE users")
	eventually("/v1/tables/shop.users", `"gone":true`)
	server.Get("/metrics").Is(200, `joinery_gone{kind="table",name="shop.users"} 1`,
		`joinery_lookup_tier_keys_total{kind="table",name="known",tier="redis"} 1`)
}
