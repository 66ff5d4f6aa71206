package mysql

import (
	"testing"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
)

const polledItems = "'table-name' = 'items', 'refresh-interval' = '20 ms', 'refresh-column' = 'stamp'"

func TestAPollFindsALateCommitAndAReconciliationADelete(t *testing.T) {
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
