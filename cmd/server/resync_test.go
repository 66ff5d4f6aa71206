package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

// everySink sends the sales to a sink of each kind.
type everySink struct {
	db                  *testservices.Database
	broker, topic, file string
	script              string
}

func newEverySink(t *testing.T) everySink {
	s := everySink{db: testservices.MariaDB(t), broker: testservices.Kafka(t), topic: testservices.Topic(), file: filepath.Join(t.TempDir(), "sales.csv")}
	s.db.Exec(t, "CREATE TABLE log (city VARCHAR(9)); CREATE TABLE report (city VARCHAR(9) PRIMARY KEY, total BIGINT)")
	s.script = script(t, salesTable+upsertTable("totals", s.broker, s.topic)+insertTotals+fmt.Sprintf(`
		CREATE TABLE log (city STRING) WITH ('connector' = 'jdbc', 'table-name' = 'log', %[1]s);
		CREATE TABLE report (city STRING, total BIGINT, PRIMARY KEY (city) NOT ENFORCED) WITH ('connector' = 'jdbc', 'table-name' = 'report', %[1]s);
		CREATE TABLE saved (city STRING) WITH ('connector' = 'filesystem', 'path' = '%[2]s');
		CREATE TABLE shown (city STRING) WITH ('connector' = 'print');
		INSERT INTO log SELECT city FROM sales;
		INSERT INTO report SELECT city, SUM(amount) FROM sales GROUP BY city;
		INSERT INTO saved SELECT city FROM sales;
		INSERT INTO shown SELECT city FROM sales`, s.db.OptionsFor(s.db.Writer), s.file))
	return s
}

func (s everySink) await(t *testing.T, topic map[string]string, report, log, file string) {
	t.Helper()
	awaitCompacted(t, s.broker, s.topic, topic)
	awaitText(t, s.db, "SELECT GROUP_CONCAT(city, ':', total ORDER BY city) FROM report", report)
	awaitText(t, s.db, "SELECT GROUP_CONCAT(city ORDER BY city) FROM log", log)
	apitest.Eventually(t, "the file has "+file, func() bool {
		text, _ := os.ReadFile(s.file)
		return strings.Join(strings.Fields(string(text)), ",") == "city,"+file
	})
}

func TestAResyncMendsEveryKindOfSink(t *testing.T) {
	t.Parallel()
	sinks := newEverySink(t)
	server := launch(t, nil, "--sql", sinks.script)
	for _, city := range []string{"Oslo", "Rome", "Oslo"} {
		server.sell(city)
	}
	want := map[string]string{"Oslo": "2", "Rome": "1"}
	sinks.await(t, want, "Oslo:2,Rome:1", "Oslo,Oslo,Rome", "Oslo,Rome,Oslo")

	sinks.db.Exec(t, "DELETE FROM log; UPDATE report SET total = 99; DELETE FROM report WHERE city = 'Rome'")
	writeFile(t, sinks.file, "tampered")
	server.SQL(upsertTable("other", sinks.broker, sinks.topic) + "INSERT INTO other VALUES ('Oslo', 99)")
	awaitCompacted(t, sinks.broker, sinks.topic, map[string]string{"Oslo": "99", "Rome": "1"})
	for sink, rows := range map[string]int{"totals": 2, "report": 2, "log": 3, "saved": 3, "shown": 3} {
		server.Do("POST", "/v1/sinks/"+sink+"/resync", "").Is(200, fmt.Sprintf(`"rows":%d`, rows), `"complete":true`, sink+" is sent ")
	}
	server.sell("Rome")
	sinks.await(t, map[string]string{"Oslo": "2", "Rome": "2"}, "Oslo:2,Rome:2", "Oslo,Oslo,Rome,Rome", "Oslo,Rome,Oslo,Rome")
	apitest.Eventually(t, "each row is printed again", func() bool { return strings.Count(server.log(), "+I[Oslo]") == 4 })
	server.Do("POST", "/v1/sinks/other/resync", "").Is(400, "has no INSERT")
	server.Do("POST", "/v1/sinks/sales/resync", "").Is(404, "not a sink")
}

func TestARestoreResyncsKeyedSinksOnce(t *testing.T) {
	t.Parallel()
	sinks, lost, restored, backup := newEverySink(t), t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup.tar")
	server := launch(t, nil, "--data", lost, "--sql", sinks.script)
	server.sell("Oslo")
	sinks.await(t, map[string]string{"Oslo": "1"}, "Oslo:1", "Oslo", "Oslo")
	apitest.Eventually(t, "the log is delivered", func() bool { return strings.Contains(server.Get("/v1/sinks/log").Body, `"lag":0`) })
	run(t, true, "saved", "backup", backup, "--url", server.URL)
	server.kill()
	server = launch(t, nil, "--data", lost, "--sql", sinks.script) // its producer takes the epoch that the restored one will try
	server.sell("Oslo")
	server.sell("Rome")
	sinks.await(t, map[string]string{"Oslo": "2", "Rome": "1"}, "Oslo:2,Rome:1", "Oslo,Oslo,Rome", "Oslo,Oslo,Rome")
	server.kill()

	run(t, true, "keys that", "restore", backup, "--data", restored)
	server = launch(t, nil, "--data", restored, "--sql", sinks.script)
	server.kill()
	server = launch(t, nil, "--data", restored, "--sql", sinks.script)
	sinks.await(t, map[string]string{"Oslo": "1", "Rome": "1"}, "Oslo:1,Rome:1", "Oslo,Oslo,Rome", "Oslo")
	if strings.Contains(server.log(), "resyncing") {
		t.Error("the second start resynced too")
	}
}
