package mysql

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

const fedUsers = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO users VALUES (1, 'a'), (2, 'b')"

func TestCDCFollowsRowsWithoutRescanning(t *testing.T) {
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		e.follow("users")
		e.changeUnlogged("INSERT INTO users VALUES (9, 'unlogged')")
		e.change("INSERT INTO users VALUES (3, 'c'); UPDATE users SET name = 'A' WHERE id = 1; DELETE FROM users WHERE id = 2")
		e.awaitRows("users", `1,"A"`, `3,"c"`)
		e.change("FLUSH BINARY LOGS; UPDATE users SET id = 4 WHERE id = 3")
		e.awaitRows("users", `1,"A"`, `4,"c"`)
		e.change("SET binlog_row_image = MINIMAL; UPDATE users SET name = 'min' WHERE id = 4; SET binlog_row_image = FULL")
		e.awaitRows("users", `1,"A"`, `4,"min"`)
		if e.db.Flavor == "mysql" {
			e.change("SET binlog_transaction_compression = ON; UPDATE users SET name = 'zip' WHERE id = 4; SET binlog_transaction_compression = OFF")
			e.awaitRows("users", `1,"A"`, `4,"zip"`)
		}

		e.must(e.Close())
		e.change("DELETE FROM users WHERE id = 4; INSERT INTO users VALUES (5, 'e')")
		e.start()
		e.awaitRows("users", `1,"A"`, `5,"e"`)

		e.sql("ALTER TABLE users SET ('refresh-interval' = '200 ms')")
		e.changeUnlogged("DELETE FROM users WHERE id = 5")
		e.awaitRows("users", `1,"A"`, `9,"unlogged"`)
	})
}

func TestAQuietCDCTableStaysFreshWithoutRescans(t *testing.T) {
	t.Parallel()
	e := newCDCEngine(t, testservices.MariaDB(t), fedUsers)
	if warnings := e.sql(e.definition("users", ", 'refresh-interval' = 'manual', 'max-staleness' = '5 s'"))[0].Warnings; len(warnings) > 0 {
		t.Errorf("warnings = %q", warnings)
	}
	since := time.Now().Add(cdc.AgeInterval)
	e.eventually("the age is renewed", func() bool { return e.status("users").RefreshedAt.After(since) })
}

func TestCDCCommitsTransactionsWhole(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE accounts (id INT PRIMARY KEY, n INT); INSERT INTO accounts VALUES (0, 0), (1, 0), (2, 0), (3, 0)", func(e *cdcEngine) {
		e.follow("accounts")
		written := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 300 && err == nil; i++ {
				_, err = e.db.DB().Exec(fmt.Sprintf("BEGIN; UPDATE accounts SET n = n - %d WHERE id = %d; "+
					"UPDATE accounts SET n = n + %[1]d WHERE id = %[3]d; COMMIT", i+1, i%4, (i+1)%4))
			}
			written <- err
		}()
		for len(written) == 0 {
			if sum := e.rows("SELECT SUM(n) FROM accounts"); !slices.Equal(sum, []string{"0"}) {
				e.t.Fatalf("part of a transfer shows: the sum is %v", sum)
			}
		}
		e.must(<-written)
		e.awaitRows("accounts", "0,225", "1,-75", "2,-75", "3,-75")
	})
}

func TestCDCRescans(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers+"; CREATE TABLE keyless (n INT)", func(e *cdcEngine) {
		e.sql(e.definition("keyless", ""))
		e.follow("users")
		e.change("INSERT INTO keyless VALUES (1), (1)")
		e.awaitRows("keyless", "1", "1")
		e.change("TRUNCATE users")
		e.awaitRows("users")
		e.change("ALTER TABLE users ADD extra INT FIRST; INSERT INTO users VALUES (7, 1, 'a')")
		e.awaitRows("users", `1,"a"`)
		e.change("CREATE TABLE copy LIKE users; INSERT INTO copy VALUES (7, 2, 'b'); RENAME TABLE users TO old, copy TO users")
		e.awaitRows("users", `2,"b"`)
		e.change("SET binlog_format = STATEMENT; UPDATE users SET name = 'text'; SET binlog_format = ROW")
		e.awaitRows("users", `2,"text"`)
		e.change("XA START 'x'; UPDATE users SET name = 'xa'; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'")
		e.awaitRows("users", `2,"xa"`)

		e.must(e.Close())
		e.change("INSERT INTO users VALUES (7, 3, 'purged'); FLUSH BINARY LOGS")
		e.eventually("the old logs are purged", func() bool {
			conn, err := e.db.DB().Conn(e.t.Context())
			e.must(err)
			defer conn.Close()
			files, err := queryText(e.t.Context(), conn, "SHOW BINARY LOGS")
			e.must(err)
			e.change("PURGE BINARY LOGS TO '" + files[len(files)-1][0] + "'")
			return len(files) == 1
		})
		e.start()
		e.awaitRows("users", `2,"xa"`, `3,"purged"`)
		e.change("DELETE FROM users WHERE id = 2")
		e.awaitRows("users", `3,"purged"`)
	})
}

func TestCDCRescansPastTheLimitOfKeys(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "DO 0", func(e *cdcEngine) {
		fill(e.t, e.db, 4)
		e.sql("CREATE TABLE big (id INT, price DECIMAL(10, 2)) WITH (" + e.options() + ", 'table-name' = 'big')")
		e.change("UPDATE big SET price = 1")
		e.awaitRows("(SELECT COUNT(*) FROM big WHERE price = 1) AS n", "65536")
	})
}

func TestCDCDistrustsAPositionFromAnotherLog(t *testing.T) {
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		schema := describe(e.t, open(e.t, e.db, with{"table-name": "users"}))
		resume := func(reason connector.Reason, position []byte) (mark checkpoint, rows int) {
			d := define(e.t, CDCFactory(nil), e.db, with{"table-name": "users"}, row.Schema{})
			defer d.Close()
			version, _ := d.Scan(e.t.Context(), connector.Scan{Schema: schema, Reason: reason, Position: position},
				func(batch *row.Batch) error { rows += batch.Len(); return nil })
			e.must(json.Unmarshal(version.Position, &mark))
			return mark, rows
		}
		first, _ := resume(connector.FirstLoad, nil)
		for name, c := range map[string]struct {
			alter func(mark *checkpoint)
			rows  int
		}{
			"the same log":   {func(*checkpoint) {}, 0},
			"another server": {func(mark *checkpoint) { mark.At.Server = "77" }, 2},
			"an old format":  {func(mark *checkpoint) { mark.Format = 0 }, 2},
			"a reset log":    {func(mark *checkpoint) { mark.At.Created-- }, 2},
			"a shorter log":  {func(mark *checkpoint) { mark.At.File += "0" }, 2},
		} {
			mark := first
			c.alter(&mark)
			position, err := json.Marshal(mark)
			e.must(err)
			if _, rows := resume(connector.Periodic, position); rows != c.rows {
				e.t.Errorf("with %s, %d rows were read, want %d", name, rows, c.rows)
			}
		}
	})
}

func TestCDCReadsTheLogOverTLS(t *testing.T) {
	t.Parallel()
	db := testservices.MySQL(t)
	db.Exec(t, fmt.Sprintf("%s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s; ALTER USER %[2]s REQUIRE SSL", fedUsers, db.Reader.Username))
	describe(t, define(t, CDCFactory(nil), db, with{"table-name": "users", "url": db.URL() + "?sslMode=REQUIRED"}, row.Schema{}))
}

func TestCDCHealsAfterAnOutage(t *testing.T) {
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		relay := testservices.NewRelay(e.t, e.db.Addr)
		e.db = e.db.Through(relay)
		e.follow("users")
		relay.Cut()
		e.changeUnlogged("INSERT INTO users VALUES (9, 'unlogged')")
		e.change("DELETE FROM users WHERE id = 1")
		e.eventually("the outage is reported", func() bool { return e.status("users").LastError != "" })
		e.awaitRows("users", `1,"a"`, `2,"b"`)
		relay.Restore()
		e.awaitRows("users", `2,"b"`)
		e.eventually("the error is gone", func() bool { return e.status("users").LastError == "" })
	})
}

func TestCDCNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers+"; CREATE VIEW seen AS SELECT * FROM users", func(e *cdcEngine) {
		user, monitoring := e.db.Reader.Username, map[string]string{"mysql": "REPLICATION CLIENT", "mariadb": "BINLOG MONITOR"}[e.db.Flavor]
		e.wantRefusal(e.definition("seen", ""), "is a view")
		e.wantRefusal(e.definition("users", ", 'server-id' = '1'"), "MySQL's own")
		e.wantRefusal(e.definition("users", ", 'server-id' = '9-3'"), "'server-id'", "range")
		e.wantRefusal(e.definition("users", ", 'scan.startup.mode' = 'latest-offset'"), "'scan.startup.mode'", "'initial'")
		e.wantRefusal(e.definition("users", ", 'debezium.skipped.operations' = 'd'"), "'debezium.skipped.operations'")
		e.wantRefusal(e.definition("users", ", 'jdbc.properties.sslMode' = 'maybe'"), "jdbc.properties", "sslMode")
		e.change("REVOKE REPLICATION SLAVE ON *.* FROM " + user)
		e.wantRefusal(e.definition("users", ""), "GRANT REPLICATION SLAVE")
		e.wantRefusal("CREATE MONITOR m WITH ("+e.options()+", 'tables' = '.*')", "GRANT REPLICATION SLAVE")
		e.change("REVOKE REPLICATION CLIENT ON *.* FROM " + user)
		e.wantRefusal(e.definition("users", ""), "GRANT "+monitoring)

		e.change("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + user)
		results := e.sql("CREATE TABLE users WITH ('connector' = 'mysql-cdc', " + e.db.Options() +
			", 'table-name' = 'users', 'server-id' = '5400-5408', 'scan.snapshot.fetch.size' = '10')")
		if len(results[0].Warnings) != 1 {
			e.t.Errorf("warnings = %q", results[0].Warnings)
		}
	})
}

func TestCDCSeesAGrantMadeAfterThePoolLoggedIn(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		user := e.db.Reader.Username
		e.change("REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM " + user)
		e.sql("CREATE TABLE polled WITH ('connector' = 'jdbc', " + e.db.Options() + ", 'table-name' = 'users')")
		e.wantRefusal(e.definition("users", ""), ", REPLICATION SLAVE ON")
		e.change("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + user)
		e.follow("users")
		before := e.status("users").Rows
		e.change("DELETE FROM users WHERE id = 1")
		e.eventually("the delete arrives", func() bool { return e.status("users").Rows == before-1 })
	})
}

func TestCDCInvalidatesAPartialCache(t *testing.T) {
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		options := connector.NewOptions(with{
			"url": e.db.URL(), "username": e.db.Reader.Username, "password": e.db.Reader.Password, "table-name": "users",
			"lookup.cache": "PARTIAL", "lookup.partial-cache.max-rows": "100", "lookup.partial-cache.expire-after-write": "1 h",
		})
		table, err := CDCFactory(nil).Open(connector.Definition{Name: "users", Options: options})
		e.must(err)
		defer table.Lookup.Close()
		schema, err := table.Lookup.Describe(e.t.Context())
		e.must(err)
		index, err := table.Lookup.Index(&schema, schema.Key)
		e.must(err)
		find := func() []string {
			names, values := make([]string, 3), make([]row.Value, 2)
			keys := [][]byte{row.AppendValue(nil, row.Int(1)), row.AppendValue(nil, row.Int(2)), row.AppendValue(nil, row.Int(3))}
			e.must(index.Find(e.t.Context(), connector.Request{Keys: keys}, func(key int, encoded []byte) {
				row.DecodeRow(values, encoded)
				names[key] = values[1].Text()
			}))
			return names
		}
		await := func(want ...string) {
			e.t.Helper()
			e.eventually(fmt.Sprint("the names are ", want), func() bool { return slices.Equal(find(), want) })
		}
		await("a", "b", "")
		// The whole cache is rightly dropped if the log lags, so a busy machine may need several tries.
		e.eventually("a key that is not in the log stays cached", func() bool {
			before := find()
			e.changeUnlogged("UPDATE users SET name = LEFT(UUID(), 8) WHERE id = 2")
			e.change("UPDATE users SET id = 4 - id WHERE id <> 2")
			e.eventually("the key has moved", func() bool { names := find(); return names[0] == before[2] && names[2] == before[0] })
			return find()[1] == before[1]
		})
		e.change("TRUNCATE users")
		await("", "", "")
	})
}

func TestCDCFeedsAMonitorOverOneConnection(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, fedUsers, func(e *cdcEngine) {
		e.sql("CREATE MONITOR shop WITH (" + e.options() + ", 'tables' = '.*', 'refresh-interval' = '100 ms', 'reconcile-interval' = 'manual')")
		e.change("CREATE TABLE later (id INT PRIMARY KEY); INSERT INTO later VALUES (1)")
		e.awaitRows("`shop.later`", "1")
		e.change("DELETE FROM users WHERE id = 1; INSERT INTO later VALUES (2)")
		e.awaitRows("`shop.users`", `2,"b"`)
		e.awaitRows("`shop.later`", "1", "2")
		info, err := e.Info(enrich.KindTable, "shop.later")
		e.must(err)
		if info.Connector != cdcConnector {
			e.t.Errorf("the connector is %s", info.Connector)
		}
		e.eventually("one connection reads the log", func() bool {
			var n int
			e.must(e.db.DB().QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = ? AND COMMAND = 'Binlog Dump'",
				e.db.Reader.Username).Scan(&n))
			return n == 1
		})
	})
}

func TestCDCFollowsShards(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE s_1 (id INT PRIMARY KEY); CREATE TABLE s_2 LIKE s_1; INSERT INTO s_1 VALUES (1); INSERT INTO s_2 VALUES (1)", func(e *cdcEngine) {
		e.sql("CREATE TABLE s (shard STRING METADATA FROM 'table_name' VIRTUAL, id INT) WITH (" + e.options() + ", 'table-name' = 's_[0-9]+')")
		e.change("DELETE FROM s_1; INSERT INTO s_2 VALUES (2)")
		e.awaitRows("s", `"s_2",1`, `"s_2",2`)
		e.change("CREATE TABLE s_3 LIKE s_1; INSERT INTO s_3 VALUES (3); DROP TABLE s_2")
		e.awaitRows("s", `"s_3",3`)
	})
}

// Each table has a first key that is changed unlogged, which shows if it is ever rescanned.
func TestCDCReadsEveryKindOfKeyAsAScanDoes(t *testing.T) {
	kinds := [][]string{
		{"TINYINT UNSIGNED", "1", "0", "200", "255"},
		{"MEDIUMINT", "1", "-8388608", "-1", "8388607"},
		{"MEDIUMINT UNSIGNED", "1", "16777215", "8388608"},
		{"BIGINT UNSIGNED", "1", "18446744073709551615", "9223372036854775808", "7"},
		{"DECIMAL(30, 4)", "1", "-0.0001", "0", "12345678901234567890.5"},
		{"DOUBLE", "1", "0.1", "-1e300"},
		{"FLOAT", "1", "0.5", "-1.25e9"},
		{"YEAR", "2000", "0", "1901", "2155"},
		{"BIT(12)", "1", "0", "4095"},
		{"BIT(64)", "1", "0", "18446744073709551615"},
		{"ENUM('x', 'it''s', 'a,b', 'é')", "'x'", "'it''s'", "'a,b'", "'é'"},
		{"SET('x', 'y', 'z')", "'x'", "''", "'y,z'", "'x,y,z'"},
		{"VARCHAR(9) CHARSET latin1", "'x'", "'é€'", "'Ÿ'", "''"},
		{"VARCHAR(9) COLLATE utf8mb4_general_ci", "'x'", "'a'", "'A'", "'á'", "'😀'"},
		{"CHAR(90)", "'x'", "'a  '", "''", "'中'"},
		{"BINARY(4)", "'x'", "X'00'", "X'FF00FF'", "'a '"},
		{"VARBINARY(4)", "'x'", "''", "X'00'", "X'FF00'"},
		{"DATE", "'2000-01-01'", "'1000-01-01'", "'9999-12-31'"},
		{"DATETIME(3)", "'2000-01-01'", "'1960-02-29 23:59:59.5'", "'2024-01-01'"},
		{"TIMESTAMP(6)", "'2000-01-01'", "'2024-03-31 02:30:00.000001'", "'1970-01-02'"},
		{"TIME(2)", "'01:00'", "'00:00'", "'-838:00:00.5'", "'12:00'"},
	}
	eachCDCEngine(t, "DO 0", func(e *cdcEngine) {
		random := rand.New(rand.NewPCG(5, 5))
		for i, kind := range kinds {
			e.change(fmt.Sprintf("CREATE TABLE k%d (v INT, k %s PRIMARY KEY); INSERT INTO k%[1]d VALUES (-1, %[3]s)", i, kind[0], kind[1]))
		}
		e.sql("CREATE MONITOR m WITH (" + e.options() + ", 'tables' = 'k.*')")
		e.awaitCurrent()
		for i, kind := range kinds {
			e.changeUnlogged(fmt.Sprintf("UPDATE k%d SET v = -2", i))
			for step := range 30 {
				switch key := kind[2+random.IntN(len(kind)-2)]; random.IntN(4) {
				case 0:
					e.change(fmt.Sprintf("DELETE FROM k%d WHERE v >= 0 ORDER BY v LIMIT 1", i))
				case 1:
					e.change(fmt.Sprintf("UPDATE IGNORE k%d SET k = %s WHERE v >= 0 ORDER BY v LIMIT 1", i, key))
				default:
					e.change(fmt.Sprintf("REPLACE INTO k%d VALUES (%d, %s)", i, step, key))
				}
			}
		}
		for i := range kinds {
			scanned := open(e.t, e.db, with{"table-name": fmt.Sprint("k", i)})
			want, err := scanRows(e.t, scanned, describe(e.t, scanned))
			e.must(err)
			want[0] = strings.Replace(want[0], "-2,", "-1,", 1)
			e.awaitRows(fmt.Sprintf("`m.k%d`", i), want...)
		}
	})
}

// checkpoint is the stored position of a table that follows the binlog.
type checkpoint struct {
	Format          int
	Of              uint64
	At              binlog.Position
	AsOf, Rescanned time.Time
}
