package mysql

import (
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

func TestCDCFollowsSystemVersionedTables(t *testing.T) {
	t.Parallel()
	for _, period := range []string{"", `, since TIMESTAMP(6) GENERATED ALWAYS AS ROW START INVISIBLE,
		till TIMESTAMP(6) GENERATED ALWAYS AS ROW END INVISIBLE, PERIOD FOR SYSTEM_TIME (since, till)`} {
		e := newCDCEngine(t, testservices.MariaDB(t), `CREATE TABLE floors (id INT PRIMARY KEY) WITH SYSTEM VERSIONING;
			CREATE TABLE rooms (id INT PRIMARY KEY, seats INT`+period+`) WITH SYSTEM VERSIONING;
			CREATE TABLE desks (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES floors (id) ON DELETE CASCADE);
			INSERT INTO floors VALUES (1), (2); INSERT INTO desks VALUES (1), (2); INSERT INTO rooms (id, seats) VALUES (1, 4), (2, 8)`)
		declared := " (id INT, seats INT, PRIMARY KEY (id) NOT ENFORCED) WITH (" + e.options() + ", 'table-name' = 'rooms'"
		e.sql("CREATE TABLE rooms" + declared + "); CREATE TABLE cached" + declared + ", 'lookup.cache.ttl' = '1 h')")
		e.follow("desks")
		e.awaitBoth("rooms", "1,4", "2,8")
		e.change("UPDATE rooms SET seats = 6 WHERE id = 1; DELETE FROM rooms WHERE id = 2; DELETE FROM floors WHERE id = 1")
		e.awaitBoth("rooms", "1,6")
		e.awaitInTime("desks", "2")
		e.change("DELETE HISTORY FROM rooms; INSERT INTO rooms (id, seats) VALUES (2, 9)")
		e.awaitBoth("rooms", "1,6", "2,9")
	}
}

func TestCDCSeesAnXACommitThatWasPreparedBeforeItLooked(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers+"; CREATE TABLE clock (n INT)", func(e *cdcEngine) {
		conn, err := e.db.DB().Conn(e.t.Context())
		e.must(err)
		defer conn.Close()
		xa := func(statements string) {
			_, err := conn.ExecContext(e.t.Context(), strings.ReplaceAll(statements, "ID", "'"+e.db.Name+"'"))
			e.must(err)
		}
		xa("XA START ID; UPDATE users SET name = 'xa' WHERE id = 1; XA END ID; XA PREPARE ID")
		e.followBoth("users")
		e.awaitBoth("users", `1,"a"`, `2,"b"`)
		xa("XA COMMIT ID")
		e.awaitBoth("users", `1,"xa"`, `2,"b"`)

		xa("XA START ID; DELETE FROM users WHERE id = 2; XA END ID; XA PREPARE ID")
		// A rescan moves the stored position past the transaction's rows.
		e.change("ALTER TABLE clock COMMENT 'users'")
		e.awaitCurrent()
		e.must(e.Close())
		e.start()
		e.awaitCurrent()
		e.awaitBoth("users", `1,"xa"`, `2,"b"`)
		xa("XA COMMIT ID")
		e.awaitBoth("users", `1,"xa"`)
	})
}

func TestCDCSeesAStatementThatWritesWithoutNamingTheTable(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers+`; CREATE VIEW people AS SELECT * FROM users; CREATE TABLE exits (id INT);
		CREATE TRIGGER depart AFTER INSERT ON exits FOR EACH ROW DELETE FROM users WHERE id = NEW.id`, func(e *cdcEngine) {
		e.followBoth("users")
		e.awaitBoth("users", `1,"a"`, `2,"b"`)
		e.change("SET binlog_format = STATEMENT; /* app */ UPDATE people SET name = 'v'; SET binlog_format = ROW")
		e.awaitBoth("users", `1,"v"`, `2,"v"`)
		e.change("SET binlog_format = STATEMENT; INSERT INTO exits VALUES (1); SET binlog_format = ROW")
		e.awaitBoth("users", `2,"v"`)
	})
}

func TestCDCRefusesATableWhoseRowsAreKeptElsewhere(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE part (id INT) ENGINE = MyISAM; CREATE TABLE whole (id INT) ENGINE = MERGE UNION = (part)", func(e *cdcEngine) {
		e.wantRefusal(e.definition("whole", ""), "has the engine", "'jdbc'")
	})
}

// An unlogged change after the rescan stands for a commit that was logged but slow to show.
func TestCDCRepeatsARescanForACommitThatShowsLate(t *testing.T) {
	e := newCDCEngine(t, testservices.MariaDB(t), fedUsers)
	e.must(e.Close())
	e.visibilityTimeout = 3 * time.Second
	e.start()
	e.followBoth("users")
	e.awaitBoth("users", `1,"a"`, `2,"b"`)
	e.change("TRUNCATE users")
	e.changeUnlogged("DO SLEEP(0.5); INSERT INTO users VALUES (3, 'late')")
	e.awaitRows("users", `3,"late"`)
	e.awaitCached(`3,"late"`)
}

// A logged update that is undone and done again unlogged stands for a commit that is slow to show.
func TestCDCIsNotCurrentWithoutARowThatShowsLate(t *testing.T) {
	e := newCDCEngine(t, testservices.MariaDB(t), fedUsers)
	e.follow("users")
	e.must(e.Close())
	e.change("UPDATE users SET name = 'late' WHERE id = 1")
	e.changeUnlogged("UPDATE users SET name = 'a' WHERE id = 1")
	e.start()
	// After seven reads, the key's next one is seconds away.
	e.eventually("the key is read again and again", func() bool { return e.status("users").Refreshes >= 7 })
	e.changeUnlogged("UPDATE users SET name = 'late' WHERE id = 1")
	e.awaitInTime("users", `1,"late"`, `2,"b"`)
}

// checkUnusualGlobals is a part of another test, since it needs a server of its own.
func checkUnusualGlobals(t *testing.T, server *testservices.OwnDatabase) {
	limit := map[string]string{"mysql": "max_execution_time = 200", "mariadb": "max_statement_time = 0.2"}[server.Flavor]
	server.Exec(t, `CREATE TABLE codes (code CHAR(5) PRIMARY KEY); INSERT INTO codes VALUES ('a'), ('b');
		SET GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH,ANSI_QUOTES', GLOBAL binlog_row_metadata = MINIMAL; `+fedClubs)
	e := newCDCEngine(t, server.Database, "DO 0")
	e.follow("codes")
	e.follow("teams")
	server.Exec(t, "DELETE FROM codes WHERE code = 'a'; UPDATE clubs SET id = 7 WHERE id = 1")
	e.awaitInTime("codes", `"b"`)
	e.awaitInTime("teams", "2,1", "3,1", "7,1")

	server.Exec(t, "SET GLOBAL "+limit)
	slow := open(t, server.Database, with{"query": "SELECT SLEEP(0.4) AS cut FROM codes", "url": server.URL() + "?connectTimeout=9000"})
	wantRows(t, slow, describe(t, slow), "0")
	server.Exec(t, "SET GLOBAL "+strings.Fields(limit)[0]+" = 0")

	if server.Flavor == "mariadb" {
		// The server is made a replica of itself, which starts the thread that would apply another's changes.
		_, port, _ := strings.Cut(server.Addr, ":")
		server.Exec(t, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = "+port+"; START SLAVE SQL_THREAD")
		e.eventually("the replica is reported", func() bool { return strings.Contains(e.status("codes").LastError, "log_slave_updates") })
		server.Exec(t, "STOP SLAVE; RESET SLAVE ALL")
	}
	e.sql("DROP TABLE codes; DROP TABLE teams")
}
