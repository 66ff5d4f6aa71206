package mysql

import (
	"log/slog"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/mysql/internal/scan"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

const polledItems = "'table-name' = 'items', 'refresh-interval' = '20 ms', 'refresh-column' = 'stamp'"

func TestAPollFindsALateCommitAndAReconciliationADelete(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		for _, c := range []struct{ typ, old, early, late string }{
			{"TIMESTAMP", "'2020-01-01'", "NOW() - INTERVAL 5 SECOND", "NOW()"},
			{"DATETIME(6)", "'2020-01-01'", "UTC_TIMESTAMP() - INTERVAL 5 SECOND", "NOW()"},
			{"BIGINT UNSIGNED", "1", "2", "3"},
		} {
			db.Exec(t, "DROP TABLE IF EXISTS items; CREATE TABLE items (id INT PRIMARY KEY, stamp "+c.typ+"); INSERT INTO items VALUES (1, "+c.old+")")
			m := newMirror(t, db)
			m.must(m.create("t (id INT)", polledItems))
			slow, err := db.DB().BeginTx(t.Context(), nil)
			m.must(err)
			_, err = slow.Exec("INSERT INTO items VALUES (2, " + c.early + ")")
			m.must(err)
			db.Exec(t, "DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (3, "+c.late+")")
			m.await("1", "3")
			m.restart()
			m.must(slow.Commit())
			m.await("1", "2", "3")
			m.refresh()
			m.want("2", "3")
			m.must(m.exec("DROP TABLE t"))
		}
	})
}

func TestPollsMoveOnAndReconcileByThemselves(t *testing.T) {
	t.Parallel()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY, stamp INT); INSERT INTO items VALUES (1, 1), (2, 2)")
	m := newMirror(t, db)
	m.must(m.create("t", polledItems+", 'refresh-overlap' = '0 s'"))
	for _, step := range []struct {
		change string
		want   []string
	}{
		{"UPDATE items SET stamp = 3 WHERE id = 1", []string{"1,3", "2,2"}},
		{"UPDATE items SET stamp = 4 WHERE id = 2", []string{"1,3", "2,4"}},
		{"UPDATE items SET stamp = 5 WHERE id = 2", []string{"1,3", "2,5"}},
		{"UPDATE items SET stamp = 6 WHERE id = 2", []string{"1,3", "2,6"}},
	} {
		db.Exec(t, step.change)
		m.await(step.want...)
	}
	if scan := m.lastScan(); !scan.Partial || scan.rows > 1 {
		t.Errorf("partial = %v, with %d rows", scan.Partial, scan.rows)
	}
	m.must(m.exec("DROP TABLE t"))
	m.must(m.create("t", polledItems+", 'reconcile-interval' = '100 ms'"))
	db.Exec(t, "DELETE FROM items WHERE id = 1")
	m.await("2,6")
}

func TestARefreshColumnThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY, stamp INT, price FLOAT)")
	m := newMirror(t, db)
	for _, c := range [][3]string{
		{"t", "'refresh-column' = 'stamq'", "did you mean stamp?"},
		{"t", "'refresh-column' = 'price'", "of type FLOAT"},
		{"t (stamp INT)", "'refresh-column' = 'stamp'", "PRIMARY KEY"},
		{"t", "'reconcile-interval' = '1 h'", "together with 'refresh-column'"},
		{"t", "'refresh-column' = 'stamp', 'lookup.cache' = 'PARTIAL'", "copied whole"},
	} {
		wantProblem(t, m.create(c[0], "'table-name' = 'items', "+c[1]), problem.BadSQL, c[2])
	}
}

func TestAPollDropsTheOldSpellingOfAKey(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE items (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, stamp INT);
			INSERT INTO items VALUES ('ann', 1), ('bob', 1)`)
		m := newMirror(t, db)
		m.must(m.create("t", polledItems))
		db.Exec(t, "UPDATE items SET id = 'Ann', stamp = 2 WHERE id = 'ann'")
		m.await(`"Ann",2`, `"bob",1`)

		// Where only Joinery has the key, both spellings may be there.
		m.must(m.exec("DROP TABLE t"))
		db.Exec(t, "ALTER TABLE items DROP PRIMARY KEY")
		m.must(m.create("t (id STRING, PRIMARY KEY (id) NOT ENFORCED)", polledItems))
		db.Exec(t, "INSERT INTO items VALUES ('Bob', 3)")
		m.await(`"Ann"`, `"Bob"`, `"bob"`)
	})
}

func TestAChangeOfShardsEndsAPollsWait(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE s_1 (id INT PRIMARY KEY, stamp INT); CREATE TABLE s_2 LIKE s_1; CREATE TABLE next LIKE s_1;
			INSERT INTO s_1 VALUES (1, 50); INSERT INTO s_2 VALUES (2, 50); INSERT INTO next VALUES (3, 1)`)
		m := newMirror(t, db)
		m.must(m.create("t (id INT, PRIMARY KEY (id) NOT ENFORCED)", "'table-name' = 's_[0-9]', 'refresh-interval' = '20 ms', 'refresh-column' = 'stamp'"))
		db.Exec(t, "DROP TABLE s_2")
		m.await("1")
		db.Exec(t, "RENAME TABLE next TO s_3")
		m.await("1", "3")
		db.Exec(t, "INSERT INTO s_3 VALUES (4, 2)")
		m.await("1", "3", "4")
		if !m.lastScan().Partial {
			t.Error("polls have not resumed")
		}
	})
}

type identities map[dimension.Identity]bool

func (seen identities) Wrap(source connector.Dimension, id dimension.Identity, _ *slog.Logger) connector.Dimension {
	seen[id] = true
	return source
}

func TestTablesThatPollDifferentlyShareNoCopy(t *testing.T) {
	t.Parallel()
	db, seen := testservices.MariaDB(t), identities{}
	ways := []with{
		{}, {scan.ColumnOption: "a"}, {scan.ColumnOption: "b"},
		{scan.ColumnOption: "a", scan.OverlapOption: "1 s"}, {scan.ColumnOption: "a", scan.ReconcileOption: "1 s"},
	}
	for _, options := range append(ways, with{scan.ColumnOption: "`a`", scan.OverlapOption: "60 s"}) {
		options["table-name"] = "items"
		define(t, Factory(seen), db, options, row.Schema{})
	}
	if len(seen) != len(ways) {
		t.Errorf("%d identities, want %d", len(seen), len(ways))
	}
}
