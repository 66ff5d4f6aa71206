package sink_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

// openFolder is open for a given data folder.
func openFolder(t *testing.T, db *testservices.Database, dir string, jdbc connector.Factory) pipeline {
	e, err := enrich.Open(enrich.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler), Connectors: map[string]connector.Factory{"jdbc": jdbc}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return pipeline{e, t, db}
}

func (p pipeline) refused(script string, parts ...string) {
	p.t.Helper()
	err := p.try(script)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			p.t.Fatalf("%s: got %v, want %q", script, err, part)
		}
	}
}

// awaitUnlocked waits until no transaction, prepared or not, holds a row of the table log.
func (p pipeline) awaitUnlocked() {
	p.t.Helper()
	apitest.Eventually(p.t, "no row is locked", func() bool {
		var rows int
		return p.db.DB().QueryRow("SELECT COUNT(id) FROM log FOR UPDATE NOWAIT").Scan(&rows) == nil // MySQL takes no locks for COUNT(*)
	})
}

// The protocols, by the grants that lead to each, with the statements at which a write can be interrupted.
var protocols = []struct {
	name, grants string
	steps        []string
}{
	{"commit table", "CREATE, SELECT, INSERT, UPDATE, DELETE", []string{"INSERT INTO", "COMMIT"}},
	{"XA", "INSERT", []string{"INSERT INTO", "XA PREPARE", "XA COMMIT"}},
}

func logThrough(trap *testservices.Trap) string {
	return "CREATE TABLE log (id INT) WITH ('connector' = 'jdbc', 'table-name' = 'log', " + trap.Options() + ");"
}

func TestRowsAreInsertedOnceWhereverTheConnectionBreaks(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol.name, func(t *testing.T) {
			t.Parallel()
			testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
				db.Exec(t, "CREATE TABLE log (id INT)")
				db.LimitWriter(t, protocol.grants)
				p, trap := open(t, db), testservices.NewTrap(t, db)
				p.sql(logThrough(trap) + "INSERT INTO log VALUES (0)")
				want := []string{"0"}
				insert := func() {
					id := fmt.Sprint(len(want))
					want = append(want, id, id)
					p.sql("INSERT INTO log VALUES (" + id + "), (" + id + ")")
				}
				settle := func() {
					insert()
					p.await("SELECT id FROM log ORDER BY id", want...)
					apitest.Eventually(t, "the sink has caught up", func() bool { return p.status().Changes == int64(len(want)) })
				}
				settle()
				for _, step := range protocol.steps {
					for _, runs := range []bool{false, true} {
						trap.Catch(t, step, runs, insert).Cut()
						settle()
					}
				}
				// The server does not notice the break, and gets the commit once the sink is asking what became of it.
				caught := trap.Catch(t, protocol.steps[len(protocol.steps)-1], false, insert)
				if protocol.name == "XA" {
					caught.CutClient()
					settle()
					caught.Deliver()
				} else {
					asking := trap.Catch(t, "SELECT batch", false, caught.CutClient)
					asking.Cut()
					caught.Deliver()
				}
				settle()
				p.awaitUnlocked()
			})
		})
	}
}

func TestADroppedSinkLeavesNothingInMySQL(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol.name, func(t *testing.T) {
			t.Parallel()
			testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
				db.Exec(t, "CREATE TABLE log (id INT)")
				db.LimitWriter(t, protocol.grants)
				p, trap := open(t, db), testservices.NewTrap(t, db)
				caught := trap.Catch(t, protocol.steps[len(protocol.steps)-1], true, func() { p.sql(logThrough(trap) + "INSERT INTO log VALUES (1)") })
				if protocol.name == "XA" { // the next batch is prepared, and MySQL is out of reach when the sink is dropped
					caught.Cut()
					caught = trap.Catch(t, "XA COMMIT", false, func() { p.sql("INSERT INTO log VALUES (1)") })
					trap.Cut()
				}
				caught.Cut()
				p.sql("DROP TABLE log")
				trap.Restore()
				p.awaitUnlocked()
				before := p.query("SELECT id FROM log")
				p.sql(logThrough(trap) + "INSERT INTO log VALUES (2); CREATE TABLE second LIKE log; INSERT INTO second VALUES (2)")
				p.await("SELECT id FROM log ORDER BY id", append(before, "2", "2")...)
				if protocol.name != "XA" {
					p.sql("DROP TABLE log; DROP TABLE second")
					p.await("SELECT COUNT(*) FROM "+table.CommitTable, "0")
				}
			})
		})
	}
}

func TestARestoredBackupEndsTheBatchInDoubt(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol.name, func(t *testing.T) {
			t.Parallel()
			testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
				db.Exec(t, "CREATE TABLE log (id INT)")
				db.LimitWriter(t, protocol.grants)
				p, trap := open(t, db), testservices.NewTrap(t, db)
				// The original stays stopped at its commit, as if its machine had gone.
				caught := trap.Catch(t, protocol.steps[len(protocol.steps)-1], protocol.name != "XA", func() {
					p.sql(logThrough(trap) + "INSERT INTO log VALUES (1)")
				})
				var backup bytes.Buffer
				if _, err := p.Backup(t.Context(), &backup); err != nil {
					t.Fatal(err)
				}
				trap.Cut()
				caught.Cut()
				if err := p.Close(); err != nil {
					t.Fatal(err)
				}
				trap.Restore()
				dir := t.TempDir()
				if _, err := enrich.Restore(&backup, dir); err != nil {
					t.Fatal(err)
				}
				p = openFolder(t, db, dir, mysql.Factory(nil))
				p.sql("INSERT INTO log VALUES (2)")
				p.await("SELECT id FROM log ORDER BY id", "1", "2")
				p.awaitUnlocked()
			})
		})
	}
}

// A legacySink is told that it comes from the folder of an earlier version.
type legacySink struct{ connector.Finisher }

func (s legacySink) Restore(state connector.SinkState) {
	state.Legacy = true
	s.Finisher.Restore(state)
}

func TestALegacySinkGoesOnWhereItCannotInsertOnce(t *testing.T) {
	legacy := mysql.Factory(nil)
	legacy.Open = func(def connector.Definition) (connector.Table, error) {
		table, err := mysql.Factory(nil).Open(def)
		table.Sink = legacySink{table.Sink.(connector.Finisher)}
		return table, err
	}
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE log (id INT) ENGINE = MyISAM")
	p := openFolder(t, db, t.TempDir(), legacy)
	p.sql("CREATE TABLE log (id INT) WITH ({jdbc}, 'table-name' = 'log'); INSERT INTO log VALUES (1)")
	p.await("SELECT id FROM log", "1")
	p.sql("ALTER TABLE log SET ('sink.delivery-guarantee' = 'exactly-once'); INSERT INTO log VALUES (2)")
	p.awaitError("MyISAM", false)
}

func TestASinkThatCannotInsertOnceIsRefused(t *testing.T) {
	const atLeastOnce = "'sink.delivery-guarantee' = 'at-least-once'"
	onReplica := mysql.Factory(nil)
	onReplica.Open = func(def connector.Definition) (connector.Table, error) {
		def.Fleet = "some"
		return mysql.Factory(nil).Open(def)
	}
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE log (id INT); CREATE TABLE old (id INT) ENGINE = MyISAM")
		db.LimitWriter(t, "INSERT")
		script := func(name, table, options string) string {
			return fmt.Sprintf("CREATE TABLE %s (id INT) WITH ({jdbc}, 'table-name' = '%s'%s); INSERT INTO %[1]s VALUES (1)", name, table, options)
		}
		p := openFolder(t, db, t.TempDir(), onReplica)
		p.refused(script("a", "log", ""), "GRANT CREATE, SELECT, INSERT, UPDATE, DELETE", table.CommitTable, atLeastOnce)
		p.refused(script("a", "old", ""), "MyISAM", atLeastOnce)
		p.sql(script("b", "log", ", "+atLeastOnce))
		p.sql(script("c", "old", ", "+atLeastOnce))
		p.await("SELECT id FROM log UNION ALL SELECT id FROM old", "1", "1")

		db.Exec(t, "GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON "+table.CommitTable+" TO "+db.Writer.Username)
		p.sql(script("a", "log", ""))
		p.await("SELECT id FROM log", "1", "1")
		db.Exec(t, "ALTER TABLE log ENGINE = MyISAM")
		p.sql("DROP TABLE b; DROP TABLE c; INSERT INTO a VALUES (2)")
		p.awaitError("MyISAM", false)
	})
}

func TestAViewNeedsATableWithTransactions(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE log (id INT); CREATE VIEW of_log AS SELECT l.id FROM log l WHERE id > 0;
			CREATE TABLE old (id INT) ENGINE = MyISAM; CREATE VIEW of_old AS SELECT * FROM old; CREATE VIEW of_view AS SELECT * FROM of_old`)
		script := func(view string) string {
			return fmt.Sprintf("CREATE TABLE %s (id INT) WITH ({jdbc}, 'table-name' = '%[1]s'); INSERT INTO %[1]s VALUES (1)", view)
		}
		p := open(t, db)
		p.refused(script("of_old"), "`old` uses MyISAM")
		p.refused(script("of_view"), "`old` uses MyISAM")
		p.sql(script("of_log"))
		p.await("SELECT id FROM log", "1")
		db.LimitWriter(t, "INSERT")
		p.refused(script("of_old"), "SHOW VIEW", "at-least-once")
	})
}
