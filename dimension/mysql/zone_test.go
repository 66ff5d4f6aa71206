package mysql

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/testservices"
)

const inBerlin = "SET 'table.local-time-zone' = 'Europe/Berlin'; "

// changeInUTC leaves the pooled session as it found it.
func changeInUTC(t *testing.T, db *testservices.Database, statements string) {
	t.Helper()
	db.Exec(t, "SET time_zone = '+00:00'; "+statements+"; SET time_zone = DEFAULT")
}

func TestATimestampIsReadInTheSessionsZone(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE visits (id INT PRIMARY KEY, at TIMESTAMP(3) NULL, wall DATETIME, KEY (at))", func(e *cdcEngine) {
		// Berlin's clocks showed 02:30 twice on 27 October, and never on 31 March.
		changeInUTC(e.t, e.db, `INSERT INTO visits (id, at) VALUES (1, '2024-01-31 23:00:00'), (2, '2024-10-27 00:30:00.5'),
			(3, '2024-10-27 01:30:00.5'), (4, '2024-03-31 01:30:00'), (5, NULL); UPDATE visits SET wall = '2024-01-01' WHERE id = 1`)
		jdbc := "'connector' = 'jdbc', " + e.db.Options()
		for i, options := range []string{jdbc + ", 'table-name' = 'visits'", jdbc + ", 'query' = 'SELECT * FROM visits'"} {
			e.sql(fmt.Sprintf(inBerlin+"CREATE TABLE t%d (id INT, `at` TIMESTAMP(3), wall TIMESTAMP(0)) WITH (%s)", i, options))
			e.awaitRows(fmt.Sprint("t", i), `1,"2024-02-01 00:00:00.000","2024-01-01 00:00:00"`, `2,"2024-10-27 02:30:00.500",null`,
				`3,"2024-10-27 02:30:00.500",null`, `4,"2024-03-31 03:30:00.000",null`, `5,null,null`)
		}
		for i, c := range []struct {
			declared, key string
			want          []string
		}{
			{"TIMESTAMP(3)", "TIMESTAMP '2024-10-27 02:30:00.5'", []string{"2", "3"}},
			{"TIMESTAMP(3)", "TIMESTAMP '2024-03-31 03:30:00'", []string{"4"}},
			{"TIMESTAMP(3)", "TIMESTAMP '2024-03-31 02:30:00'", nil},
			{"TIMESTAMP(3)", "TIMESTAMP '2024-01-31 23:00:00'", nil},
			{"TIMESTAMP_LTZ(3)", "TO_TIMESTAMP_LTZ(1706742000000, 3)", []string{"1"}},
			{"STRING", "'2024-10-27 02:30:00.500'", []string{"2", "3"}},
			{"DATE", "DATE '2024-02-01'", []string{"1"}},
		} {
			e.sql(fmt.Sprintf(inBerlin+"CREATE TABLE p%d (id INT, `at` %s) WITH (%s, 'table-name' = 'visits', 'lookup.cache' = 'PARTIAL')",
				i, c.declared, jdbc))
			got := e.rows(fmt.Sprintf("SELECT id FROM (VALUES (%s)) AS v (k) JOIN p%d FOR SYSTEM_TIME AS OF PROCTIME() AS p ON p.`at` = v.k", c.key, i))
			if !slices.Equal(got, c.want) {
				e.t.Errorf("%s finds %v, want %v", c.key, got, c.want)
			}
		}
	})
}

func TestCDCReadsAKeyInTheSessionsZone(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE ticks (at TIMESTAMP PRIMARY KEY DEFAULT '2000-01-01', n INT)", func(e *cdcEngine) {
		changeInUTC(e.t, e.db, "INSERT INTO ticks VALUES ('2024-07-01 10:00:00', 1)")
		e.sql(inBerlin + "CREATE TABLE ticks (`at` TIMESTAMP(0), n INT) WITH (" + e.options() + ", 'table-name' = 'ticks')")
		e.awaitCurrent()
		changeInUTC(e.t, e.db, "DELETE FROM ticks; INSERT INTO ticks VALUES ('2024-10-27 01:30:00', 2)")
		e.awaitRows("ticks", `"2024-10-27 02:30:00",2`)
	})
}

func TestAScriptsNewZoneReachesEveryTypeThatDependsOnIt(t *testing.T) {
	t.Parallel()
	e := newCDCEngine(t, testservices.MariaDB(t), "CREATE TABLE visits (at TIMESTAMP NULL)")
	changeInUTC(t, e.db, "INSERT INTO visits VALUES ('2024-01-31 23:00:00')")
	var tables string
	for name, declared := range map[string]string{"clock": "TIMESTAMP(0)", "spelled": "STRING"} {
		tables += fmt.Sprintf("CREATE TABLE %s (`at` %s) WITH ('connector' = 'jdbc', %s, 'table-name' = 'visits', 'refresh-interval' = 'manual');",
			name, declared, e.db.Options())
	}
	for _, c := range [][2]string{{"", `"2024-01-31 23:00:00"`}, {inBerlin, `"2024-02-01 00:00:00"`}} {
		_, err := e.Exec(t.Context(), enrich.Script{Name: "start.sql", SQL: c[0] + tables})
		e.must(err)
		e.awaitRows("clock", c[1])
		e.awaitRows("spelled", c[1])
	}
}

func TestChecksumsAgreeInTheSessionsZone(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		createNumbers(t, db)
		changeInUTC(t, db, `CREATE TABLE items (at TIMESTAMP(2) PRIMARY KEY DEFAULT '2000-01-01', spelled TIMESTAMP(2) NULL);
			INSERT INTO items SELECT '2024-03-01 00:00:00.5' + INTERVAL n * 10 MINUTE, '2024-03-01' + INTERVAL n * 10 MINUTE FROM numbers`)
		m := newMirror(t, db)
		m.must(m.exec(inBerlin+"CREATE TABLE t (`at` TIMESTAMP(3), spelled STRING) WITH ('connector' = 'jdbc', %s, %s)", db.Options(), manualItems))
		if scan := m.refresh(); !scan.Partial || scan.rows > 0 {
			t.Errorf("with no change, partial = %v, with %d rows", scan.Partial, scan.rows)
		}
		changeInUTC(t, db, "UPDATE items SET spelled = spelled + INTERVAL 1 HOUR ORDER BY at LIMIT 1")
		if scan := m.refresh(); !scan.Partial || m.rows("t")[0] != `"2024-03-01 01:00:00.500","2024-03-01 02:00:00.00"` {
			t.Errorf("partial = %v, and the first row is %s", scan.Partial, m.rows("t")[0])
		}
	})
}

func TestCopiesAreSharedOnlyInOneZoneAndSession(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range []struct {
		zone      *time.Location
		variables string
	}{{nil, ""}, {time.FixedZone("+01:00", 3600), ""}, {time.FixedZone("+02:00", 7200), ""}, {nil, "@tenant=1\n"}} {
		def := connector.Definition{Options: connector.NewOptions(with{"table-name": "shop.t"}), Zone: c.zone}
		r, err := openReader(def, jdbc.Endpoint{Address: "127.0.0.1:3306", Variables: c.variables})
		if err != nil {
			t.Fatal(err)
		}
		_ = r.client.Close()
		if seen[r.id.Definition] {
			t.Errorf("%v shares a copy as %s", c, r.id.Definition)
		}
		seen[r.id.Definition] = true
	}
}

func TestAKeyThatRepeatsInAutumnNamesTheClockChange(t *testing.T) {
	t.Parallel()
	e := newCDCEngine(t, testservices.MariaDB(t), "CREATE TABLE ticks (at TIMESTAMP PRIMARY KEY DEFAULT '2000-01-01')")
	changeInUTC(t, e.db, "INSERT INTO ticks VALUES ('2024-10-27 00:30:00'), ('2024-10-27 01:30:00')")
	for _, declared := range []string{"TIMESTAMP(0)", "STRING"} {
		e.wantRefusal(inBerlin+"CREATE TABLE ticks (`at` "+declared+" PRIMARY KEY) WITH ('connector' = 'jdbc', "+e.db.Options()+", 'table-name' = 'ticks')",
			"declare at as TIMESTAMP_LTZ")
	}
}
