package sink_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

// A pipeline is an engine whose scripts may write {jdbc} for the options that reach its database.
type pipeline struct {
	*enrich.Engine
	t  *testing.T
	db *testservices.Database
}

func open(t *testing.T, db *testservices.Database) pipeline {
	e, err := enrich.Open(enrich.Config{
		Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Connectors: map[string]connector.Factory{"jdbc": mysql.Factory(nil)},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return pipeline{e, t, db}
}

func (p pipeline) try(script string) error {
	_, err := p.Exec(p.t.Context(), enrich.Script{SQL: strings.ReplaceAll(script, "{jdbc}", "'connector' = 'jdbc', "+p.db.OptionsFor(p.db.Writer))})
	return err
}

func (p pipeline) sql(script string) {
	p.t.Helper()
	if err := p.try(script); err != nil {
		p.t.Fatal(err)
	}
}

func (p pipeline) query(query string) (lines []string) {
	rows, err := p.db.DB().Query(query)
	if err != nil {
		p.t.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		var line sql.NullString
		if err := rows.Scan(&line); err != nil {
			p.t.Fatal(err)
		}
		lines = append(lines, line.String)
	}
	if err := rows.Err(); err != nil {
		p.t.Fatal(err)
	}
	return lines
}

// await waits until a query of one column gives these rows.
func (p pipeline) await(query string, want ...string) {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Logf("it gives %q, and the sink says %q", p.query(query), p.status().LastError)
		}
	}()
	apitest.Eventually(p.t, fmt.Sprintf("%s gives %q", query, want), func() bool { return slices.Equal(p.query(query), want) })
}

func (p pipeline) status() enrich.Status { return p.List(enrich.KindSink)[0].Status }

func (p pipeline) awaitError(part string, stuck bool) {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the sink says %q", p.status().LastError)
		}
	}()
	apitest.Eventually(p.t, "the sink fails with "+part, func() bool {
		status := p.status()
		return strings.Contains(status.LastError, part) && status.Stuck == stuck
	})
}

func TestUpsertsAndDeletesFollowAView(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE `to``t.als?` (`the 'city'?` VARCHAR(20), `order` FLOAT, n BIGINT, kept INT DEFAULT 7, PRIMARY KEY (`the 'city'?`, `order`))")
		p := open(t, db)
		p.sql("CREATE TABLE shops (id INT PRIMARY KEY, city STRING);" +
			"CREATE TABLE totals (`the 'city'?` STRING, `order` FLOAT, n BIGINT, PRIMARY KEY (`the 'city'?`, `order`) NOT ENFORCED)" +
			"  WITH ({jdbc}, 'table-name' = '`to``t.als?`', 'sink.buffer-flush.max-rows' = '2');" +
			"INSERT INTO totals SELECT city, CAST(1.1 AS FLOAT), COUNT(*) FROM shops GROUP BY city;" +
			`INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Oslo'), (3, 'rome'), (4, 'a\''); --?')`)
		const rows = "SELECT CONCAT_WS('|', `the 'city'?`, n, kept) FROM `to``t.als?` ORDER BY 1"
		p.await(rows, `a\'); --?|1|7`, "Oslo|2|7", "rome|1|7")
		p.sql("INSERT INTO shops VALUES (3, 'Rome'), (4, 'Oslo')")
		p.await(rows, "Oslo|3|7", "Rome|1|7")
	})
}

func TestEveryType(t *testing.T) {
	cases := [][4]string{ // Flink's type, MySQL's, a value, and MySQL's text for it
		{"BOOLEAN", "TINYINT(1)", "TRUE", "1"},
		{"BOOLEAN", "BIT(1)", "TRUE", "\x01"},
		{"TINYINT", "TINYINT", "CAST(-128 AS TINYINT)", "-128"},
		{"SMALLINT", "SMALLINT", "CAST(32767 AS SMALLINT)", "32767"},
		{"INT", "YEAR", "2024", "2024"},
		{"BIGINT", "BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"DECIMAL(20, 0)", "BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
		{"DECIMAL(38, 10)", "DECIMAL(38, 10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"},
		{"FLOAT", "FLOAT", "CAST(3.4028234e38 AS FLOAT)", "3.40282e38"},
		{"FLOAT", "DOUBLE", "CAST(1.1 AS FLOAT)", "1.1"},
		{"DOUBLE", "DOUBLE", "0.1e0 + 0.2e0", "0.30000000000000004"},
		{"CHAR(3)", "CHAR(3)", "'abc'", "abc"},
		{"STRING", "TEXT CHARACTER SET utf8mb4", `U&'\0000\\''é\+01F600'`, "\x00\\'é😀"},
		{"STRING", "VARCHAR(9) CHARACTER SET latin1", "'é'", "é"},
		{"STRING", "ENUM('a', 'b')", "'b'", "b"},
		{"BYTES", "BLOB", "x'00FF275C'", "\x00\xff'\\"},
		{"BYTES", "VARBINARY(4) NOT NULL", "x''", ""},
		{"DATE", "DATE", "DATE '2024-02-29'", "2024-02-29"},
		{"TIME(3)", "TIME(3)", "TIME '23:59:58.123'", "23:59:58.123"},
		{"TIMESTAMP(9)", "DATETIME(6)", "TIMESTAMP '2024-01-31 08:00:00.999999999'", "2024-01-31 08:00:00.999999"},
		{"TIMESTAMP_LTZ(3)", "TIMESTAMP(3) NULL", "TO_TIMESTAMP_LTZ(1500, 3)", "1970-01-01 05:30:01.500"}, // in the server's zone
		{"ARRAY<INT>", "JSON", "ARRAY[1]", "[1]"},
		{"MAP<STRING, INT>", "TEXT", "MAP['a', 1]", `{"a":1}`},
		{"ROW<a INT>", "TEXT", "ROW(1)", `{"a":1}`},
		{"INT", "INT DEFAULT 5", "NULL", ""},
	}
	var declared, stored, values []string
	for i, c := range cases {
		declared, stored, values = append(declared, fmt.Sprintf("c%d %s", i, c[0])), append(stored, fmt.Sprintf("c%d %s", i, c[1])), append(values, c[2])
	}
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE typed ("+strings.Join(stored, ", ")+")")
		p := open(t, db)
		p.sql("CREATE TABLE typed (" + strings.Join(declared, ", ") + ") WITH ({jdbc}, 'table-name' = 'typed'); INSERT INTO typed VALUES (" + strings.Join(values, ", ") + ")")
		p.await("SELECT COUNT(*) FROM typed", "1")
		for i, c := range cases {
			if got := p.query(fmt.Sprintf("SELECT CONCAT(c%d) FROM typed", i))[0]; got != c[3] {
				t.Errorf("%s into %s: got %q, want %q", c[0], c[1], got, c[3])
			}
		}
	})
}

func TestARefusedRowIsStuckUntilSkipped(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE log (id INT CHECK (id <> 6), note VARCHAR(3) CHARACTER SET latin1 NOT NULL, x DOUBLE)")
		p := open(t, db)
		p.sql(`CREATE TABLE log (id INT, note STRING, x DOUBLE) WITH ({jdbc}, 'table-name' = 'log');
			INSERT INTO log VALUES (1, 'a', 0), (2, 'long', 0), (3, NULL, 0), (4, '😀', 0), (5, 'a', CAST('NaN' AS DOUBLE)), (6, 'a', 0), (7, 'a', 0)`)
		for _, cause := range []string{"too long", "cannot be null", "Incorrect string value", "NaN", "log"} {
			p.awaitError(cause, true)
			p.await("SELECT id FROM log", "1")
			if _, err := p.Skip(t.Context(), "log"); err != nil {
				t.Fatal(err)
			}
		}
		p.await("SELECT id FROM log ORDER BY id", "1", "7")
	})
}

func TestRowsAreBatchedWithinThePacketLimit(t *testing.T) {
	db := testservices.MariaDB(t) // whose limit is 16 MiB
	db.Exec(t, "CREATE TABLE big (id INT, a LONGTEXT, b LONGTEXT)")
	p := open(t, db)
	p.sql(`CREATE TABLE sizes (id INT, n INT); CREATE TABLE big (id INT, a STRING, b STRING) WITH ({jdbc}, 'table-name' = 'big');
		INSERT INTO big SELECT id, REPEAT('''', n), REPEAT('"', n) FROM sizes;
		INSERT INTO sizes VALUES (1, 400000), (2, 400000), (3, 6000000), (4, 9000000), (5, 1)`)
	p.awaitError("max_allowed_packet", true)
	if _, err := p.Skip(t.Context(), "big"); err != nil {
		t.Fatal(err)
	}
	p.await("SELECT LENGTH(a) FROM big ORDER BY id", "400000", "400000", "6000000", "1")
}

func TestAppendingNeedsOnlyAnInsertGrant(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, fmt.Sprintf("CREATE TABLE log (id INT); REVOKE ALL ON %[1]s.* FROM %[2]s; GRANT INSERT ON %[1]s.log TO %[2]s", db.Name, db.Writer.Username))
		p := open(t, db)
		p.sql("CREATE TABLE log (id INT) WITH ({jdbc}, 'table-name' = 'log'); INSERT INTO log VALUES (1), (1)")
		p.await("SELECT id FROM log", "1", "1")
	})
}

func TestATableThatIsAmissLosesNothing(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		p := open(t, db)
		p.sql(`CREATE TABLE late (id INT PRIMARY KEY, note STRING) WITH ({jdbc}, 'table-name' = 'late'); INSERT INTO late VALUES (1, 'long')`)
		p.awaitError("doesn't exist", false)
		db.Exec(t, "CREATE TABLE late (id INT)")
		p.awaitError("no column `note`", false)
		db.Exec(t, "ALTER TABLE late ADD note CHAR(1)")
		p.awaitError("no primary or unique key", false)
		db.Exec(t, "ALTER TABLE late MODIFY note TEXT, ADD UNIQUE (id)")
		p.await("SELECT note FROM late", "long")
	})
}

func TestADimensionBecomesASinkUnlessItIsRead(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE towns (id INT PRIMARY KEY, name TEXT); INSERT INTO towns VALUES (1, 'Oslo')")
	p := open(t, db)
	p.sql(`CREATE TABLE towns WITH ({jdbc}, 'table-name' = 'towns'); CREATE TABLE seen LIKE towns; CREATE VIEW v AS SELECT * FROM seen;
		CREATE TABLE events (id INT)`)
	p.sql("INSERT INTO towns VALUES (1, 'Rome')")
	p.await("SELECT name FROM towns", "Rome")
	p.sql("CREATE TABLE inferred WITH ({jdbc}, 'table-name' = 'towns'); INSERT INTO inferred VALUES (1, 'Bern')")
	p.await("SELECT name FROM towns", "Bern")
	for script, want := range map[string]string{
		"INSERT INTO seen VALUES (2, 'x')": "cannot be written to while v reads it",
		"CREATE TABLE n WITH ({jdbc}, 'table-name' = 'n') AS SELECT COUNT(*) AS n FROM events":        "declare the table's PRIMARY KEY",
		"CREATE TABLE q WITH ({jdbc}, 'query' = 'SELECT 1 AS n'); INSERT INTO q VALUES (1)":           "q",
		"CREATE TABLE o WITH ({jdbc}, 'table-name' = 'towns', 'sink.buffer-flush.max-rows' = 'many')": "whole number",
	} {
		if err := p.try(script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}
