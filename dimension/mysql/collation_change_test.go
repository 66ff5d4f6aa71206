package mysql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

// eachKind gives the options of the MySQL table users under every way of reading it.
func (e *cdcEngine) eachKind() map[string]string {
	jdbc := "'connector' = 'jdbc', " + e.db.Options()
	named := jdbc + ", 'table-name' = 'users'"
	return map[string]string{
		"scanned":   named + ", 'refresh-interval' = '50 ms'",
		"queried":   jdbc + ", 'query' = 'SELECT * FROM users', 'refresh-interval' = '50 ms'",
		"cached":    named + ", 'lookup.cache.ttl' = '50 ms'",
		"asked":     named + ", 'lookup.cache' = 'NONE'",
		"fed":       e.options() + ", 'table-name' = 'users'",
		"fedcached": e.options() + ", 'table-name' = 'users', 'lookup.cache.ttl' = '1 h'",
	}
}

// joined posts a text to the stream named after a view, and returns the ids that the view gives for it.
func (e *cdcEngine) joined(view, text string) (ids []int64, err error) {
	_, err = e.Post(e.t.Context(), enrich.Post{
		Table: view + "_in", Return: view,
		Decode: func(_ *row.Schema, into *row.Batch) error {
			into.Append([]row.Value{row.String(text)}, 1)
			return nil
		},
		Reply: func(outcome *enrich.Outcome) []byte {
			for _, change := range outcome.Changes {
				ids = append(ids, change.Row[0].Int())
			}
			return nil
		},
	})
	slices.Sort(ids)
	return ids, err
}

func (e *cdcEngine) createJoin(table, options, on string) {
	e.sql(fmt.Sprintf(`CREATE TABLE %s WITH (%s); CREATE TABLE %[1]s_join_in (k STRING);
		CREATE VIEW %[1]s_join AS SELECT u.id FROM %[1]s_join_in e JOIN %[1]s FOR SYSTEM_TIME AS OF PROCTIME() AS u ON %[3]s`, table, options, on))
}

func (e *cdcEngine) awaitJoined(text string, want ...int64) {
	e.t.Helper()
	for table := range e.eachKind() {
		e.eventually(fmt.Sprintf("%s joins %s to %v", table, text, want), func() bool {
			got, err := e.joined(table+"_join", text)
			e.must(err)
			return slices.Equal(got, want)
		})
	}
}

func TestJoinsFollowAChangeOfCollation(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id INT, name VARCHAR(9) COLLATE latin1_general_ci PRIMARY KEY); INSERT INTO users VALUES (1, 'a')"
	eachCDCEngine(t, users, func(e *cdcEngine) {
		for table, options := range e.eachKind() {
			e.createJoin(table, options, "u.name = e.k")
		}
		e.sql("CREATE TABLE names (k STRING); INSERT INTO names VALUES ('A'); CREATE VIEW live AS SELECT id FROM names JOIN scanned ON name = k")
		e.awaitJoined("A", 1)
		e.change("ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_bin; INSERT INTO users VALUES (2, 'A'), (3, '中')")
		e.awaitJoined("中", 3)
		e.awaitJoined("A", 2)
		e.awaitRows("live", "2")

		e.must(e.Close())
		e.change("DELETE FROM users WHERE id = 2; ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_general_ci")
		e.start()
		e.awaitRows("(VALUES ('A')) AS v (k) JOIN asked FOR SYSTEM_TIME AS OF PROCTIME() AS u ON u.name = v.k", `"A",1,"a"`)
		e.awaitJoined("A", 1)
		e.awaitRows("live", "1")
	})
}

func TestAReadByKeyFollowsAChangeOfCollation(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id INT, name VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT INTO users VALUES (1, 'a'), (2, 'A')"
	eachCDCEngine(t, users, func(e *cdcEngine) {
		tables := []string{"scanned", "fed"}
		await := func(want ...string) {
			for _, table := range tables {
				query := "SELECT id FROM " + table + " WHERE name = 'A '"
				e.awaitRows("("+query+")", want...)
				if plan := e.sql("EXPLAIN " + query)[0].Rows; plan[len(plan)-1][0].Text() != "Finds the rows of "+table+" by key" {
					e.t.Fatalf("%s scans", query)
				}
			}
		}
		for _, table := range tables {
			e.sql(fmt.Sprintf("CREATE TABLE %s WITH (%s)", table, e.eachKind()[table]))
		}
		await("2")
		e.change("DELETE FROM users WHERE id = 2; ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_general_ci")
		await("1")
		e.change("UPDATE users SET id = 3, name = 'ä'")
		await("3")
	})
}

func TestAChangeOfCollationLeavesOtherJoinsAlone(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9)) COLLATE utf8mb4_bin; INSERT INTO users VALUES (1, 'a')"
	eachCDCEngine(t, users, func(e *cdcEngine) {
		for table, options := range e.eachKind() {
			e.createJoin(table, options, "u.id = CAST(e.k AS INT)")
		}
		e.sql("CREATE VIEW seen AS SELECT u.name, COUNT(*) FROM scanned_join_in e " +
			"JOIN scanned FOR SYSTEM_TIME AS OF PROCTIME() AS u ON u.id = CAST(e.k AS INT) GROUP BY u.name")
		e.sql("CREATE VIEW everyone AS SELECT * FROM scanned; CREATE TABLE names (k STRING); INSERT INTO names VALUES ('B'); " +
			"CREATE VIEW live AS SELECT id FROM names JOIN everyone ON name = k")
		e.awaitJoined("1", 1)
		e.change("ALTER TABLE users CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci; UPDATE users SET id = 2, name = 'b'")
		e.awaitRows("live", "2")
		e.awaitRows("seen", `"a",1`) // a rebuild would have looked the event up again
		e.awaitJoined("2", 2)
		for table := range e.eachKind() {
			if status := e.status(table); status.RefreshFailures > 0 || status.LastError != "" {
				e.t.Errorf("%s: %+v", table, status)
			}
		}
	})
}

func TestACollationThatCannotBeFollowedIsAnError(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) COLLATE utf8mb4_bin); INSERT INTO users VALUES (1, 'a')"
	eachCDCEngine(t, users, func(e *cdcEngine) {
		kinds := e.eachKind()
		e.createJoin("scanned", kinds["scanned"], "u.name = e.k")
		e.createJoin("asked", kinds["asked"], "u.name = e.k")
		e.change("ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_czech_ci")
		_, refreshErr := e.Refresh(e.t.Context(), "scanned", false)
		_, lookupErr := e.joined("asked_join", "a")
		for _, err := range []error{refreshErr, lookupErr} {
			for _, part := range []string{"`name` from utf8mb4_bin to utf8mb4_czech_ci", "_join would no longer work", "back, or drop that query"} {
				if err == nil || !strings.Contains(err.Error(), part) {
					e.t.Errorf("error = %v, want one with %q", err, part)
				}
			}
		}
		e.sql("DROP VIEW scanned_join")
		_, err := e.Refresh(e.t.Context(), "scanned", false)
		e.must(err)

		e.change("ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_bin")
		if ids, err := e.joined("asked_join", "a"); err != nil || len(ids) != 1 {
			e.t.Errorf("ids = %v, %v", ids, err)
		}
	})
}

func TestAFirstLoadUnderAStoredSchemaTakesTheNewCollation(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) COLLATE utf8mb4_bin); INSERT INTO users VALUES (1, 'a')"
	eachCDCEngine(t, users, func(e *cdcEngine) {
		e.createJoin("asked", e.eachKind()["asked"], "u.name = e.k")
		e.change("ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_general_ci")
		e.sql("ALTER TABLE asked SET ('lookup.cache' = 'FULL', 'refresh-interval' = 'never')")
		if ids, err := e.joined("asked_join", "A"); err != nil || len(ids) != 1 {
			e.t.Errorf("ids = %v, %v", ids, err)
		}
	})
}
