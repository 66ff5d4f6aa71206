package mysql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestLikelyMistakesAreNamed(t *testing.T) {
	t.Parallel()
	e := &cdcEngine{t: t, db: testservices.MariaDB(t), dir: t.TempDir()}
	e.change(fedUsers)
	e.start()
	t.Cleanup(func() { e.must(e.Close()) })
	with := "'connector' = 'jdbc', 'table-name' = 'users', "
	e.sql("CREATE TABLE events (id INT); CREATE TABLE users WITH (" + with + e.db.Options() + ")")
	table := func(options string) string {
		return "CREATE TABLE t%d WITH (" + with + e.db.Options() + ", " + options + ")"
	}
	const join = " e.id FROM events e JOIN users FOR SYSTEM_TIME AS OF PROCTIME() AS u ON u.id = e.id"
	for i, c := range [][2]string{
		{table("'refresh-interval' = '5000'"), "'refresh-interval' has no unit, so it is read as '5000 ms'"},
		{strings.Replace(table("'max-staleness' = '6 s'"), e.db.URL(), e.db.URL()+"?serverTimezone=UTC", 1), "SET 'table.local-time-zone'"},
		{table("'lookup.cache.ttl' = '5'"), "'lookup.cache.ttl' has no unit"},
		{table("'refresh-interval' = '5000 ms', 'max-staleness' = '0'"), ""},
		{table("'max-staleness' = '2 s'"), "'max-staleness' is 2s, but refreshes are 5s apart"},
		{table("'max-staleness' = '6 s'"), ""},
		{table("'max-staleness' = '2 s', 'refresh-interval' = 'manual'"), ""},
		{table("'max-staleness' = '2 s', 'lookup.cache' = 'PARTIAL'"), ""},
		{"CREATE MONITOR m%d WITH (" + e.db.Options() + ", 'tables' = 'users', 'max-staleness' = '2 s')", "'max-staleness' is 2s"},
		{"CREATE VIEW v%d AS SELECT /*+ LOOKUP('table' = 'user') */" + join, "no table named user; did you mean users?"},
		{"CREATE VIEW v%d AS SELECT /*+ LOOKUP('table' = 'e') */" + join, "no table named e"},
		{"CREATE VIEW v%d AS SELECT /*+ LOOKUP('async' = 'true') */" + join, "has no 'table'"},
		{"CREATE VIEW v%d AS SELECT /*+ LOOKUP('table' = 'u') */ * FROM (SELECT" + join + ")", "no table named u"},
		{"CREATE VIEW v%d AS SELECT * FROM (SELECT /*+ LOOKUP('table' = 'U') */" + join + ")", ""},
		{"CREATE VIEW v%d AS SELECT /*+ LOOKUP('table' = 'users') */" + join, ""},
	} {
		warnings := e.sql(fmt.Sprintf(c[0], i))[0].Warnings
		if len(warnings) != min(len(c[1]), 1) || !strings.Contains(strings.Join(warnings, ""), c[1]) {
			t.Errorf("case %d: warnings = %q, want %q", i, warnings, c[1])
		}
	}
	e.wantRefusal("CREATE TABLE bad WITH ("+with+"'url' = '"+e.db.URL()+"', 'user' = 'reader')", "'user'; did you mean username?")
	e.wantRefusal("CREATE TABLE bad WITH ("+strings.Replace(e.options(), "'hostname'", "'host'", 1)+", 'table-name' = 'users')",
		"'host'; did you mean hostname?")
}
