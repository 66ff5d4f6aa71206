package sink_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func (p pipeline) skip(name string) {
	p.t.Helper()
	if _, err := p.Skip(p.t.Context(), name); err != nil {
		p.t.Fatal(err)
	}
}

// follow makes the sink t follow a pushed table src with the same columns. A row of src with gone set is deleted from t.
func (p pipeline) follow(columns, key string) {
	p.t.Helper()
	p.sql(fmt.Sprintf(`CREATE TABLE src (%s, gone BOOLEAN, PRIMARY KEY (%s) NOT ENFORCED);
		CREATE TABLE t (%[1]s, PRIMARY KEY (%[2]s) NOT ENFORCED) WITH ({jdbc}, 'table-name' = 't');
		INSERT INTO t SELECT %[3]s FROM src WHERE NOT gone`, columns, key, columnNames(columns)))
}

func columnNames(columns string) string {
	var names []string
	for column := range strings.SplitSeq(columns, ", ") {
		names = append(names, strings.Fields(column)[0])
	}
	return strings.Join(names, ", ")
}

func TestAKeyNeedsAUniqueIndexOfExactlyItsColumns(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		p := open(t, db)
		const script = "CREATE TABLE t (a STRING, b INT, c INT, PRIMARY KEY (a, b) NOT ENFORCED) WITH ({jdbc}, 'table-name' = 't');" +
			"INSERT INTO t VALUES ('x', 1, 1)"
		for _, index := range []string{"PRIMARY KEY (a, b, c)", "PRIMARY KEY (a)", "UNIQUE (a(3), b)", "KEY (a, b)", "UNIQUE (c)"} {
			db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (a VARCHAR(9), b INT, c INT, "+index+")")
			p.refused(script, "no primary or unique key", "(`a`, `b`)")
		}
		db.Exec(t, "ALTER TABLE t ADD UNIQUE whole (b, a)")
		p.sql(script)
		p.await("SELECT c FROM t", "1")

		db.Exec(t, "ALTER TABLE t DROP KEY whole")
		p.sql("INSERT INTO t VALUES ('x', 1, 2)")
		p.awaitError("(`a`, `b`)", false)
		p.await("SELECT c FROM t", "1")
		db.Exec(t, "ALTER TABLE t ADD PRIMARY KEY (a, b)")
		p.await("SELECT c FROM t", "2")
	})
}

func TestASystemVersionedTableTakesUpserts(t *testing.T) {
	db := testservices.MariaDB(t)
	for _, period := range []string{
		"", ", s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)",
	} {
		db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, n INT"+period+") WITH SYSTEM VERSIONING")
		p := open(t, db)
		p.follow("id INT, n INT", "id")
		p.sql("INSERT INTO src VALUES (1, 1, FALSE), (2, 1, FALSE)")
		p.await("SELECT n FROM t", "1", "1")
		p.sql("INSERT INTO src VALUES (1, 2, FALSE), (2, 1, TRUE)")
		p.await("SELECT n FROM t", "2")
	}
}

func TestAKeyOfZeroIsKept(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)")
		p := open(t, db)
		p.follow("id INT, n INT", "id")
		for _, n := range []string{"1", "2"} {
			p.sql("INSERT INTO src VALUES (0, " + n + ", FALSE)")
			p.await("SELECT CONCAT(id, ':', n) FROM t", "0:"+n)
		}
	})
}

func TestAnotherKeysRowIsNeverOverwritten(t *testing.T) {
	for name, indexes := range map[string]string{
		"by the primary key": "PRIMARY KEY (id), UNIQUE (nick)", "by a second key": "PRIMARY KEY (nick), UNIQUE (id)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
				db.Exec(t, "CREATE TABLE t (id INT, nick VARCHAR(9), n INT, "+indexes+")")
				p := open(t, db)
				p.follow("id INT, nick STRING, n INT", "id")
				const rows = "SELECT CONCAT(id, nick, n) FROM t ORDER BY id"
				p.sql("INSERT INTO src VALUES (1, 'a', 1, FALSE), (2, 'b', 2, FALSE)")
				for _, taker := range []string{"(3, 'a', 3, FALSE)", "(2, 'a', 4, FALSE)"} {
					p.sql("INSERT INTO src VALUES " + taker)
					p.awaitError("Duplicate entry 'a'", true)
					p.await(rows, "1a1", "2b2")
					p.skip("t")
				}
				p.sql("INSERT INTO src VALUES (1, 'c', 5, FALSE)")
				p.await(rows, "1c5", "2b2")
			})
		})
	}
}

func TestKeysSwapAndHandOnUniqueValues(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE t (id INT PRIMARY KEY, place INT NOT NULL UNIQUE, nick VARCHAR(9) NOT NULL UNIQUE, seat INT UNIQUE,
				day DATE NOT NULL UNIQUE, kept INT);
			CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)`)
		p, random := open(t, db), rand.New(rand.NewPCG(1, 2))
		p.follow("id INT, place INT, nick STRING, seat INT, `day` DATE", "id")
		const keys = 8
		for round := range 10 {
			var values, want []string
			places, nicks, seats, days := random.Perm(keys+1), random.Perm(keys+1), random.Perm(keys), random.Perm(keys)
			for id := range keys {
				values = append(values, fmt.Sprintf("(%d, %d, 'n%d', %d, DATE '2024-01-0%d', FALSE)", id, places[id], nicks[id], seats[id], days[id]+1))
				want = append(want, fmt.Sprintf("%d n%d %d %d", places[id], nicks[id], seats[id], days[id]+1))
			}
			p.sql("INSERT INTO src VALUES " + strings.Join(values, ", "))
			p.await("SELECT CONCAT_WS(' ', place, nick, seat, DAY(day)) FROM t ORDER BY id", want...)
			if round == 0 {
				db.Exec(t, "UPDATE t SET kept = id; INSERT INTO child SELECT id FROM t")
			}
		}
		p.await("SELECT COUNT(*) FROM t JOIN child USING (id) WHERE kept = id", fmt.Sprint(keys))
	})
}

func TestASwapIsNotBlamedForAnotherRowOfItsTransaction(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, nick VARCHAR(3) UNIQUE)")
		p := open(t, db)
		p.sql(`CREATE TABLE t (id INT PRIMARY KEY, nick STRING) WITH ({jdbc}, 'table-name' = 't');
			INSERT INTO t VALUES (1, 'a'), (3, 'b'); INSERT INTO t VALUES (1, 'b'), (2, 'long'), (3, 'a'); INSERT INTO t VALUES (4, 'd')`)
		p.awaitError("too long", true)
		p.skip("t")
		p.await("SELECT CONCAT(id, nick) FROM t ORDER BY id", "1b", "3a", "4d")
	})
}

func TestASwapSpansALargeTransaction(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, place INT UNIQUE, padding LONGTEXT)")
	p := open(t, db)
	p.sql(`CREATE TABLE src (id INT PRIMARY KEY, place INT);
		CREATE TABLE t (id INT PRIMARY KEY, place INT, padding STRING) WITH ({jdbc}, 'table-name' = 't');
		INSERT INTO t SELECT id, place, REPEAT('x', 600000) FROM src; INSERT INTO src VALUES (1, 1), (2, 2), (3, 3), (4, 4)`)
	p.await("SELECT place FROM t ORDER BY id", "1", "2", "3", "4")
	p.sql("INSERT INTO src VALUES (1, 4), (2, 3), (3, 2), (4, 1)")
	p.await("SELECT place FROM t ORDER BY id", "4", "3", "2", "1")
}

func TestTwoKeysNeverShareARow(t *testing.T) {
	cases := [][4]string{ // Flink's type, MySQL's, a key that is stored, and one that MySQL would take for it
		{"STRING", "VARCHAR(9) CHARACTER SET latin1", "'é'", "'É'"},
		{"STRING", "VARCHAR(9) COLLATE utf8mb4_bin", "'a'", "'a '"},
		{"STRING", "CHAR(3)", "'a'", "'a '"},
		{"STRING", "ENUM('a', 'b')", "'b'", "'B'"},
		{"STRING", "INT", "'1'", "'01'"},
		{"STRING", "DATETIME", "'2024-01-31 08:00:00'", "'2024-01-31 08:00:00.1'"},
		{"STRING", "DATETIME", "'2024-01-31T08:00:00'", "'2024-01-31 08:00:00'"},
		{"STRING", "DATE", "'2024-01-31'", "'2024-1-31'"},
		{"STRING", "DATE", "'2024-01-31T00:00:00'", "'2024-01-31T08:00:00'"},
		{"STRING", "TIME", "'8:00:00'", "'08:00:00'"},
		{"STRING", "YEAR", "'2024'", "'24'"},
		{"STRING", "DECIMAL(9, 2)", "'1.0'", "'1.00'"},
		{"STRING", "DOUBLE", "'1.0'", "'1'"},
		{"STRING", "SET('a', 'b')", "'a,b'", "'b,a'"},
		{"BYTES", "BINARY(2)", "x'6100'", "x'61'"},
		{"DECIMAL(9,3)", "DECIMAL(9, 2)", "1.230", "1.231"},
		{"DECIMAL(9,3)", "BIT(8)", "1.000", "1.001"},
		{"BIGINT", "DOUBLE", "9007199254740992", "9007199254740993"},
		{"DOUBLE", "FLOAT", "0.5e0", "0.500000001e0"},
		{"DOUBLE", "INT", "1e0", "1.1e0"},
		{"TIME(3)", "TIME", "TIME '08:00:00'", "TIME '08:00:00.001'"},
		{"TIMESTAMP(3)", "DATETIME", "TIMESTAMP '2024-01-31 08:00:00'", "TIMESTAMP '2024-01-31 08:00:00.1'"},
		{"TIMESTAMP(9)", "TIMESTAMP(6)", "TIMESTAMP '2024-01-31 08:00:00.000001'", "TIMESTAMP '2024-01-31 08:00:00.000001001'"},
		{"TIMESTAMP(3)", "DATE", "TIMESTAMP '2024-01-31 00:00:00'", "TIMESTAMP '2024-01-31 08:00:00'"},
	}
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		p := open(t, db)
		for _, c := range cases {
			t.Log(c)
			db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (k "+c[1]+" PRIMARY KEY, n INT)")
			p.follow("k "+c[0]+", n INT", "k")
			set := func(key string, n int, gone bool) {
				p.sql(fmt.Sprintf("INSERT INTO src VALUES (%s, %d, %v)", key, n, gone))
			}
			set(c[2], 1, false)
			p.await("SELECT n FROM t", "1")
			set(c[2], 2, false)
			set(c[3], 3, false)
			p.awaitError("refuses a row", true)
			p.skip("t")
			before := p.status().Changes
			set(c[3], 3, true)
			apitest.Eventually(t, "the delete is delivered", func() bool { return p.status().Changes > before })
			p.await("SELECT n FROM t", "2")
			set(c[2], 2, true)
			p.await("SELECT n FROM t")
			p.sql("DROP TABLE t; DROP TABLE src")
		}
	})
}

func TestANullKeyIsRefused(t *testing.T) {
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE t (k INT UNIQUE, n BIGINT)")
	p := open(t, db)
	p.sql(`CREATE TABLE events (k INT); CREATE TABLE t (k INT PRIMARY KEY, n BIGINT) WITH ({jdbc}, 'table-name' = 't');
		INSERT INTO t SELECT k, COUNT(*) FROM events GROUP BY k; INSERT INTO events VALUES (NULL)`)
	p.awaitError("key column k is NULL", true)
}

func TestANumberDeletesOnlyItsOwnText(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, n INT); INSERT INTO t VALUES ('01', 0)")
		p := open(t, db)
		p.follow("k INT, n INT", "k")
		p.sql("INSERT INTO src VALUES (1, 1, FALSE)")
		p.await("SELECT k FROM t ORDER BY k", "01", "1")
		p.sql("INSERT INTO src VALUES (1, 1, TRUE)")
		p.await("SELECT k FROM t", "01")
	})
}

func TestOneSpellingOfKeysIsKeptAcrossARestart(t *testing.T) {
	db := testservices.MariaDB(t)
	const id = "6CCD780C-BABA-1026-9564-5B8C656024DB"
	for _, c := range [][]string{ // MySQL's type, keys in one spelling, and the first of them in another
		{"UUID", id, "11111111-1111-1111-9111-111111111111", strings.ToLower(id)},
		{"INET6", "::1", "1::2:3:4:5:6:7", "::ffff:1.2.3.4", "::1.2.3.4", "0::1"},
		{"DOUBLE", "1.0", "-10.25", "0.0", "1"},
		{"TIME(3)", "08:00:00", "100:00:00.5", "-01:00:00", "08:00:00.0"},
		{"DATE", "2024-1-5", "2024-10-31", "2024-01-05"},
	} {
		t.Log(c)
		db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t (k "+c[0]+" PRIMARY KEY, n INT)")
		dir, keys, other := t.TempDir(), c[1:len(c)-1], c[len(c)-1]
		p := openFolder(t, db, dir, mysql.Factory(nil))
		p.follow("k STRING, n INT", "k")
		p.sql("INSERT INTO src VALUES ('" + strings.Join(keys, "', 1, FALSE), ('") + "', 1, FALSE)")
		p.await("SELECT SUM(n) FROM t", fmt.Sprint(len(keys)))
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		p = openFolder(t, db, dir, mysql.Factory(nil))
		p.sql("INSERT INTO src VALUES ('" + other + "', 9, FALSE)")
		p.awaitError("refuses a row", true)
		p.await("SELECT SUM(n) FROM t", fmt.Sprint(len(keys)))
		p.sql("DROP TABLE t")
	}
}

func TestAKeyNeedsASelectGrant(t *testing.T) {
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)")
		db.LimitWriter(t, "INSERT, UPDATE, DELETE")
		open(t, db).refused("CREATE TABLE t (id INT PRIMARY KEY) WITH ({jdbc}, 'table-name' = 't'); INSERT INTO t VALUES (1)", "GRANT SELECT")
	})
}
