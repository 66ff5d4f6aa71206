package sink_test

import (
	"testing"

	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/mysql/internal/sink"
	"github.com/joinery/joinery/internal/testservices"
)

func TestOnlyNamedColumnsAreWritten(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(9) NOT NULL, tier INT NOT NULL DEFAULT 7, n BIGINT, twice BIGINT AS (n * 2));
			INSERT INTO t (id, email) VALUES (1, 'one'), (2, 'two')`)
		const rows = "SELECT CONCAT_WS('|', id, email, tier, n, twice) FROM t ORDER BY id"
		p := open(t, db)
		p.sql(`CREATE TABLE src (id INT PRIMARY KEY, n BIGINT); CREATE TABLE t WITH ({jdbc}, 'table-name' = 't');
			INSERT INTO t (n, id) SELECT n, id FROM src WHERE n > 0; INSERT INTO src VALUES (1, 1), (2, 2)`)
		p.await(rows, "1|one|7|1|2", "2|two|7|2|4")
		p.sql("INSERT INTO t (id, email) VALUES (1, 'uno'), (3, 'tre'); INSERT INTO t VALUES (4, 'four', 1, 4, 0); INSERT INTO src VALUES (2, 0)")
		p.await(rows, "1|uno|7|1|2", "3|tre|7", "4|four|1|4|8")
		p.refused("INSERT INTO t (email) VALUES ('x')", "column id: it is NOT NULL")
		p.sql("INSERT INTO src VALUES (5, 5)")
		p.awaitError("'email' doesn't have a default value", true)
	})
}

func TestChangesThatWaitKeepTheirColumns(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT -1, b INT DEFAULT -1)")
	relay, dir := testservices.NewRelay(t, db.Addr), t.TempDir()
	relay.Cut()
	p := openFolder(t, db.Through(relay), dir, mysql.Factory(nil))
	p.sql(`CREATE TABLE events (id INT, v INT); CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT) WITH ({jdbc}, 'table-name' = 't');
		INSERT INTO t (id, a) SELECT id, v FROM events; INSERT INTO events VALUES (1, 1)`)
	p.sql("INSERT INTO t (id, b) VALUES (2, NULL); INSERT INTO events VALUES (3, NULL); INSERT INTO t (id) VALUES (1), (4)")
	p.sql("INSERT INTO events VALUES (5, 5)")
	p.sql("INSERT INTO t (id, b) SELECT id, v FROM events; INSERT INTO events VALUES (5, 6), (7, 7)")
	p.sql("ALTER TABLE t SET ('sink.buffer-flush.max-rows' = '2')")
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	relay.Restore()
	p = openFolder(t, db, dir, mysql.Factory(nil))
	p.await("SELECT CONCAT_WS('|', id, IFNULL(a, ''), IFNULL(b, '')) FROM t ORDER BY id", "1|1|-1", "2|-1|", "3||-1", "4|-1|-1", "5|5|6", "7|-1|7")
}

func TestANewlyNamedColumnIsWrittenInEveryRow(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT -1, b INT DEFAULT -1, c INT); INSERT INTO t (id, c) VALUES (1, 9)")
	p := open(t, db)
	p.sql(`CREATE TABLE src (id INT PRIMARY KEY, a INT, b INT); CREATE TABLE t WITH ({jdbc}, 'table-name' = 't');
		INSERT INTO t (id, a) SELECT id, a FROM src; INSERT INTO src VALUES (1, 1, NULL)`)
	const rows = "SELECT CONCAT_WS('|', a, IFNULL(b, ''), c) FROM t"
	p.await(rows, "1|-1|9")
	p.sql("INSERT INTO t (id, a, b) SELECT * FROM src")
	p.await(rows, "1||9")
}

func TestAStatementSetWritesItsNamedColumns(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, a INT, b INT, c INT DEFAULT 7)")
	p := open(t, db)
	const start = `CREATE TABLE events (n INT); CREATE TABLE t (a INT, b INT, c INT) WITH ({jdbc}, 'table-name' = 't');
		EXECUTE STATEMENT SET BEGIN INSERT INTO t (a, b) SELECT n, 1 FROM events;`
	p.refused(start+"INSERT INTO t (a, c) SELECT n, 2 FROM events; END", "must name the same columns", "LIKE t")
	p.sql(start + "INSERT INTO t (b, a) SELECT 2, n FROM events; END; INSERT INTO events VALUES (5)")
	p.await("SELECT CONCAT(a, b, c) FROM t ORDER BY b", "517", "527")
}

func TestATimestampIsWrittenInTheSessionsZone(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (at TIMESTAMP(3) PRIMARY KEY, wall DATETIME)")
		p := open(t, db)
		p.sql(`SET 'table.local-time-zone' = 'Europe/Berlin';
			CREATE TABLE src (ts TIMESTAMP(3) PRIMARY KEY, gone BOOLEAN);
			CREATE TABLE t (` + "`at`" + ` TIMESTAMP(3) PRIMARY KEY, wall TIMESTAMP(0)) WITH ({jdbc}, 'table-name' = 't');
			INSERT INTO t SELECT ts, ts FROM src WHERE NOT gone;
			INSERT INTO src VALUES (TIMESTAMP '2024-01-31 00:30:00.5', FALSE), (TIMESTAMP '2024-10-27 02:30:00', FALSE)`)
		const rows = "SELECT CONCAT(CONVERT_TZ(at, '+05:30', '+00:00'), '|', TIME(wall)) FROM t ORDER BY at"
		p.await(rows, "2024-01-30 23:30:00.500|00:30:00", "2024-10-27 00:30:00.000|02:30:00")
		p.sql("INSERT INTO src VALUES (TIMESTAMP '2024-01-31 00:30:00.5', TRUE)")
		p.await(rows, "2024-10-27 00:30:00.000|02:30:00")
		p.sql("INSERT INTO src VALUES (TIMESTAMP '2024-03-31 02:30:00', FALSE)") // the clocks skip it
		p.awaitError("would store as another value", true)
	})
}

func TestTheServersModesChangeNoValue(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (k CHAR(3)); INSERT INTO t VALUES ('a')")
		conn, err := db.DB().Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		modes := []string{"", "PAD_CHAR_TO_FULL_LENGTH,ANSI"}
		if db.Flavor == "mariadb" {
			modes = append(modes, "EMPTY_STRING_IS_NULL", "ORACLE,EMPTY_STRING_IS_NULL")
		}
		for _, mode := range modes {
			if _, err := conn.ExecContext(t.Context(), "SET sql_mode = '"+mode+"'; "+sink.SessionSetup); err != nil {
				t.Fatal(mode, err)
			}
			var exact bool
			if err := conn.QueryRowContext(t.Context(), "SELECT LENGTH(k) = 1 AND '' IS NOT NULL FROM t").Scan(&exact); err != nil || !exact {
				t.Errorf("in the mode %q, text is not kept as it is: %v", mode, err)
			}
		}
	})
}
