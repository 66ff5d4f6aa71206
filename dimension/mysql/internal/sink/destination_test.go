package sink_test

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

// awaitLaterSecond waits until a table that is made now can be told from all that are there.
func (p pipeline) awaitLaterSecond() {
	p.t.Helper()
	// The clock of a file's times may be a little behind that of NOW.
	p.await("SELECT NOW(3) > MAX(create_time) + INTERVAL 1.05 SECOND FROM information_schema.tables WHERE table_schema = DATABASE()", "1")
}

func TestOnlyAKeyedTableThatIsMadeAgainIsFilledAgain(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		t.Parallel()
		const create = "CREATE TABLE counts (id INT PRIMARY KEY, n INT); CREATE TABLE copies LIKE counts; CREATE TABLE log (id INT);"
		db.Exec(t, create)
		dir := t.TempDir()
		p := openFolder(t, db, dir, mysql.Factory(nil))
		p.sql(`CREATE TABLE events (id INT); CREATE TABLE log (id INT) WITH ({jdbc}, 'table-name' = 'log');
			CREATE TABLE counts WITH ({jdbc}, 'table-name' = 'counts'); CREATE TABLE copies WITH ({jdbc}, 'table-name' = 'copies');
			INSERT INTO counts SELECT id, CAST(COUNT(*) AS INT) FROM events GROUP BY id;
			INSERT INTO copies (id) SELECT id FROM events; INSERT INTO log SELECT id FROM events`)
		step := func(statements, id, keyed, keyless string) {
			t.Helper()
			db.Exec(t, statements)
			p.sql("INSERT INTO events VALUES (" + id + ")")
			for table, want := range map[string]string{"counts": keyed, "copies": keyed, "log": keyless} {
				p.await("SELECT GROUP_CONCAT(id ORDER BY id) FROM "+table, want)
			}
		}
		step("DO 0", "1", "1", "1")
		step("DELETE FROM counts; DELETE FROM copies", "2", "2", "1,2")
		p.awaitLaterSecond()
		step("ALTER TABLE counts FORCE; ALTER TABLE copies FORCE", "3", "2,3", "1,2,3")
		p.awaitLaterSecond()
		step("DROP TABLE counts, copies, log;"+create, "4", "1,2,3,4", "4")

		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		p.awaitLaterSecond()
		db.Exec(t, "DROP TABLE counts, copies, log;"+create)
		p = openFolder(t, db, dir, mysql.Factory(nil))
		p.await("SELECT COUNT(*) FROM counts JOIN copies USING (id)", "4")
	})
}

func TestEverySinkOfATableThatIsMadeAgainFillsIt(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		t.Parallel()
		const create = "CREATE TABLE wide (id INT PRIMARY KEY, a INT, b INT)"
		const rows = "SELECT CONCAT_WS(' ', id, IFNULL(a, '-'), IFNULL(b, '-')) FROM wide ORDER BY id"
		db.Exec(t, create)
		dir := t.TempDir()
		p := openFolder(t, db, dir, mysql.Factory(nil))
		p.sql(`CREATE TABLE ones (id INT, n INT); CREATE TABLE twos (id INT, n INT);
			CREATE TABLE wide_a WITH ({jdbc}, 'table-name' = 'wide'); CREATE TABLE wide_b WITH ({jdbc}, 'table-name' = 'wide');
			INSERT INTO wide_a (id, a) SELECT id, MAX(n) FROM ones GROUP BY id; INSERT INTO wide_b (id, b) SELECT * FROM twos;
			INSERT INTO ones VALUES (1, 10); INSERT INTO twos VALUES (1, 20)`)
		p.await(rows, "1 10 20")

		p.awaitLaterSecond()
		db.Exec(t, "DROP TABLE wide;"+create)
		p.sql("INSERT INTO ones VALUES (2, 11)")
		p.await(rows, "1 10 -", "2 11 -")
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		p.awaitLaterSecond()
		db.Exec(t, "ALTER TABLE wide FORCE")
		p = openFolder(t, db, dir, mysql.Factory(nil))
		p.await(rows, "1 10 20", "2 11 -")

		// An ALTER alone must not undo what others have written.
		p.awaitLaterSecond()
		db.Exec(t, "UPDATE wide SET a = 0, b = 0; ALTER TABLE wide FORCE")
		p.sql("INSERT INTO ones VALUES (3, 12); INSERT INTO twos VALUES (3, 22)")
		p.await(rows, "1 0 0", "2 0 0", "3 12 22")
	})
}

func TestANewZoneLeavesNoTimestampOfTheOld(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, `CREATE TABLE by_time (ts TIMESTAMP PRIMARY KEY, id INT); CREATE TABLE by_id (ts TIMESTAMP NULL, id INT PRIMARY KEY);
		CREATE TABLE by_wall (ts DATETIME PRIMARY KEY, id INT)`)
	p := open(t, db)
	define := func(zone string) {
		script := "SET 'table.local-time-zone' = '" + zone + "';"
		for _, sink := range [][2]string{{"by_id", "id"}, {"by_time", "ts"}, {"by_wall", "ts"}} {
			script += "CREATE TABLE " + sink[0] + " (ts TIMESTAMP(0), id INT, PRIMARY KEY (" + sink[1] + ") NOT ENFORCED)" +
				" WITH ({jdbc}, 'table-name' = '" + sink[0] + "'); INSERT INTO " + sink[0] + " SELECT * FROM src;"
		}
		script = strings.ReplaceAll(script, "{jdbc}", "'connector' = 'jdbc', "+db.OptionsFor(db.Writer))
		if _, err := p.Exec(t.Context(), enrich.Script{Name: "sinks.sql", SQL: script}); err != nil {
			t.Fatal(err)
		}
	}
	const hours = "SELECT GROUP_CONCAT(HOUR(CONVERT_TZ(ts, '+05:30', '+00:00')) ORDER BY ts) FROM "
	p.sql("CREATE TABLE src (ts TIMESTAMP(0), id INT PRIMARY KEY); INSERT INTO src VALUES (TIMESTAMP '2024-01-31 08:00:00', 1)")
	define("UTC")
	p.await(hours+"by_id", "8")
	p.await(hours+"by_time", "8")
	p.await("SELECT HOUR(ts) FROM by_wall", "8")

	define("Europe/Berlin")
	p.sql("INSERT INTO src VALUES (TIMESTAMP '2024-01-31 12:00:00', 2)")
	p.await(hours+"by_id", "7,11")
	p.await("SELECT HOUR(ts) FROM by_wall ORDER BY ts", "8", "12")
	p.sql("DROP TABLE by_id; DROP TABLE by_wall")
	p.awaitError("was written in the zone UTC", false)
	p.await(hours+"by_time", "8")
	db.Exec(t, "DELETE FROM by_time")
	p.await(hours+"by_time", "7,11")
}
