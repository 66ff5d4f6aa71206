package sink_test

import (
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestEveryWallClockIsWrittenInTheZone(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (k TIMESTAMP(3) PRIMARY KEY, d TIMESTAMP NULL, s TIMESTAMP NULL, n TIMESTAMP NULL)")
		p := open(t, db)
		p.sql(`SET 'table.local-time-zone' = 'Europe/Oslo';
			CREATE TABLE src (k STRING PRIMARY KEY, d DATE, s STRING, n BIGINT);
			CREATE TABLE t (k STRING PRIMARY KEY, d DATE, s STRING, n BIGINT) WITH ({jdbc}, 'table-name' = 't');
			INSERT INTO t SELECT * FROM src WHERE n IS DISTINCT FROM 0;
			INSERT INTO src VALUES ('2025-06-02 00:00:00.5', DATE '2025-06-02', '2025-06-01T23:00:00+01:00', 20250602000000)`)
		const rows = "SELECT CONCAT_WS(' ', UNIX_TIMESTAMP(k), UNIX_TIMESTAMP(d), UNIX_TIMESTAMP(s), UNIX_TIMESTAMP(n)) FROM t"
		p.await(rows, "1748815200.500 1748815200 1748815200 1748815200")
		for _, c := range [][2]string{{"'2025-03-30 02:30:00', NULL, NULL", "another value"}, {"'2025-01-01 00:00:00', NULL, '25/1/1'", "Europe/Oslo"}} {
			p.sql("INSERT INTO src VALUES (" + c[0] + ", NULL)")
			p.awaitError(c[1], true)
			p.skip("t")
		}
		p.sql("INSERT INTO src (k, n) VALUES ('2025-06-02 00:00:00.5', 0)")
		p.await(rows)
	})
}

func TestANullIsNotStoredAsThePresentTime(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (ts TIMESTAMP NOT NULL DEFAULT '2020-01-01')")
	p := open(t, db)
	p.sql("CREATE TABLE t (ts TIMESTAMP(0)) WITH ({jdbc}, 'table-name' = 't'); INSERT INTO t VALUES (NULL)")
	p.awaitError("cannot be null", true)
	p.await("SELECT ts FROM t")
}
