package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func awaitText(t *testing.T, db *testservices.Database, query, want string) {
	t.Helper()
	apitest.Eventually(t, query+" gives "+want, func() bool {
		var got string
		return db.DB().QueryRow(query).Scan(&got) == nil && got == want
	})
}

func TestAJDBCSinkResumesAfterAnOutageAndAKill(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE log (id INT); CREATE TABLE latest (k INT PRIMARY KEY, id INT)")
		relay := testservices.NewRelay(t, db.Addr)
		args := []string{"--data", t.TempDir(), "--sql", script(t, fmt.Sprintf(`CREATE TABLE events (id INT);
			CREATE TABLE log (id INT) WITH ('connector' = 'jdbc', 'table-name' = 'log', %s);
			CREATE TABLE latest (k INT, PRIMARY KEY (k) NOT ENFORCED) WITH ('table-name' = 'latest') LIKE log;
			EXECUTE STATEMENT SET BEGIN
				INSERT INTO log SELECT id FROM events;
				INSERT INTO latest SELECT MAX(id), id %% 3 FROM events GROUP BY id %% 3 HAVING MAX(id) < 60;
			END`, db.Through(relay).OptionsFor(db.Writer)))}
		server := launch(t, nil, args...)
		for id := 1; id <= 60; id++ {
			server.Post("events", fmt.Sprintf(`{"id": %d}`, id)).Is(200)
			switch id {
			case 20:
				awaitText(t, db, "SELECT COUNT(*) FROM log", "20")
				relay.Cut()
			case 30:
				apitest.Eventually(t, "the outage shows", func() bool { return strings.Contains(server.Get("/v1/sinks/log").Body, "MySQL") })
				server.Do("POST", "/v1/sinks/log/skip", "").Is(400, "not stuck")
				server.kill()
				server = launch(t, nil, args...)
			case 40:
				relay.Restore()
				awaitText(t, db, "SELECT COUNT(DISTINCT id) FROM log", "40")
			case 50:
				server.kill()
				server = launch(t, nil, args...)
			}
		}
		awaitText(t, db, "SELECT COUNT(DISTINCT id) FROM log", "60")
		awaitText(t, db, "SELECT GROUP_CONCAT(k, ':', id ORDER BY k) FROM latest", "1:58,2:59")
	})
}

func TestAPastedJobIsCheckedAndRun(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE sums (name VARCHAR(9) PRIMARY KEY, total BIGINT)")
	path := script(t, `CREATE DATABASE job; USE job; `+sequence+`);
		CREATE TABLE sums WITH ('connector' = 'jdbc', 'table-name' = 'sums', `+db.OptionsFor(db.Writer)+`);
		BEGIN STATEMENT SET;
		INSERT INTO sums SELECT 'all', SUM(n) FROM numbers;
		INSERT INTO job.sums SELECT 'top', MAX(n) FROM default_catalog.job.numbers;
		END;
		SELECT COUNT(*) AS n FROM numbers`)
	run(t, true, "sink job.sums is created", "check", path)
	awaitText(t, db, "SELECT COUNT(*) FROM sums", "0")
	run(t, true, "| 8 |", "run", path)
	awaitText(t, db, "SELECT GROUP_CONCAT(name, total ORDER BY name) FROM sums", "all36,top8")
}
