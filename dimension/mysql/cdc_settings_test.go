package mysql

import (
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestCDCMakesUpForTimesWhenTheLogWasUnusable(t *testing.T) {
	t.Parallel()
	testservices.EachOwnMySQL(t, "shop", func(t *testing.T, server *testservices.OwnDatabase) {
		server.Exec(t, "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+server.Reader.Username)
		server.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO users VALUES (1, 'a')")
		e := &cdcEngine{t: t, db: server.Database, dir: t.TempDir()}
		e.start()
		t.Cleanup(func() { e.must(e.Close()) })
		e.follow("users")
		e.sql("CREATE TABLE cached WITH (" + e.options() + ", 'table-name' = 'users', 'lookup.cache.ttl' = '1 h')")
		e.sql("CREATE TABLE shards WITH (" + e.options() + ", 'table-name' = 'sho[p].users')")
		rename := func(name string) { server.Exec(t, "SET sql_log_bin = 0; UPDATE shop.users SET name = '"+name+"'") }
		await := func(name string) {
			t.Helper()
			e.awaitRows("users", `1,"`+name+`"`)
			e.awaitRows("shards", `1,"`+name+`"`)
			e.eventually("the cache has "+name, func() bool {
				return slices.Equal(e.rows("SELECT name FROM (VALUES (1)) AS v (id) JOIN cached FOR SYSTEM_TIME AS OF PROCTIME() AS c ON c.id = v.id"),
					[]string{`"` + name + `"`})
			})
		}
		awaitFault := func(setting string) {
			t.Helper()
			e.eventually(setting+" is reported", func() bool {
				return strings.Contains(e.status("users").LastError, setting) && strings.Contains(e.status("shards").LastError, setting)
			})
		}
		await("a")

		e.must(e.Close())
		server.Restart(t, "--skip-log-bin")
		var logs bool
		e.must(server.DB().QueryRow("SELECT @@log_bin").Scan(&logs))
		if logs {
			t.Fatal("the log is still on")
		}
		rename("off")
		server.Restart(t)
		e.start()
		await("off")

		server.Restart(t, "--binlog-do-db=other")
		awaitFault("binlog_do_db")
		before := e.status("users")
		rename("filtered")
		e.eventually("it is tried again", func() bool { return e.status("users").Refreshes > before.Refreshes })
		if after := e.status("users"); !after.RefreshedAt.Equal(before.RefreshedAt) {
			t.Errorf("the table does not age: %+v", after)
		}
		// The flag is for checkUnusualGlobals. It makes MySQL 9.6 leave cascades out of the log, as the others do.
		server.Restart(t, "--loose-innodb-native-foreign-keys=ON")
		await("filtered")

		server.Exec(t, "SET GLOBAL binlog_format = STATEMENT")
		awaitFault("binlog_format")
		rename("statement")
		server.Exec(t, "SET GLOBAL binlog_format = ROW")
		await("statement")
		e.sql("DROP TABLE cached")
		e.awaitCurrent()

		// Neither a rotation nor a new connection to a server's first file is a gap.
		server.Exec(t, "SET sql_log_bin = 0; INSERT INTO shop.users VALUES (9, 'unlogged')")
		e.must(e.Close())
		server.Exec(t, "FLUSH BINARY LOGS; UPDATE shop.users SET name = 'rotated' WHERE id = 1")
		e.start()
		e.awaitRows("users", `1,"rotated"`)

		t.Run("unusual globals", func(t *testing.T) { checkUnusualGlobals(t, server) })
	})
}
