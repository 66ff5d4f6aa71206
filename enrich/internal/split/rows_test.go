package split_test

// These tests hold the job to what makes its rows the same as one server's. cmd/server compares the rows on a real Flink.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// towns is a dimension whose names pass over case, and take Ö for O.
type towns struct{}

var townCollation = sync.OnceValues(func() (*row.Collation, error) {
	return row.NewCollation("test_ci", true, []row.CollationLevel{{Weight: func(dst []byte, r rune) ([]byte, bool) {
		r = unicode.ToUpper(r)
		if r == 'Ö' {
			r = 'O'
		}
		return utf8.AppendRune(dst, r), r < 0x100
	}}})
})

func (towns) Describe(context.Context) (row.Schema, error) {
	name := row.StringType
	collation, err := townCollation()
	name.Collation = collation
	return row.Schema{Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "name", Type: name}}, Key: []int{0}}, err
}

func (towns) Scan(context.Context, connector.Scan, func(*row.Batch) error) (connector.Version, error) {
	return connector.Version{}, nil
}
func (towns) Schedule() connector.Schedule { return connector.Schedule{} }
func (towns) Close() error                 { return nil }

var collatedFactory = connector.Factory{
	Declare: func(connector.Definition) connector.Traits { return connector.Traits{Dimension: true} },
	Open:    func(connector.Definition) (connector.Table, error) { return connector.Table{Dimension: towns{}}, nil },
}

const (
	townsTable = "CREATE TABLE towns WITH ('connector' = 'collated');"
	withTTL    = "SET 'table.exec.state.ttl' = '1 d';"
	onBroker   = "'topic' = 'out', 'properties.bootstrap.servers' = 'kafka:9092'"
	upsertJSON = " WITH ('connector' = 'upsert-kafka', " + onBroker + ", 'key.format' = 'json', 'value.format' = 'json');"
)

func byMinute(table string) string {
	return fmt.Sprintf("CREATE VIEW v AS SELECT COUNT(*) AS n FROM %s GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE)", table)
}

func timedTopic(options string) string {
	return "CREATE TABLE t (user_id INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka', " + onBroker +
		", 'scan.startup.mode' = 'earliest-offset', " + options + ");"
}

func textTimedTopic(time string) string {
	return strings.Replace(timedTopic("'format' = 'json'"), "ts TIMESTAMP(3)", "s STRING, ts AS "+time, 1)
}

// jobText spells a job on one line, with no quotes around names.
func jobText(job replica.Job) string {
	var parts []string
	for _, table := range job.Tables {
		parts = append(parts, table.Head, replica.With(table.Options))
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.Join(slices.Concat(parts, job.Views, job.Inserts), " "), "`", "")), " ")
}

func TestTheJobFollowsOneServer(t *testing.T) {
	const view = "CREATE VIEW v AS "
	for _, c := range [][]string{
		// Collations.
		{view + "SELECT o.id FROM orders o JOIN towns t ON o.note = t.name",
			"ON o.joinery_test_ci_note = t.joinery_test_ci_name", "joinery_test_ci_note STRING", "joinery_test_ci_name STRING"},
		{view + "SELECT id FROM towns WHERE name NOT IN ('ö ', NULL)", "towns.joinery_test_ci_name NOT IN (CAST('AU8' AS STRING), NULL)"},
		{view + "SELECT id FROM towns WHERE name NOT LIKE 'ö_%'", `(NOT REGEXP(name, '(?s)\A[\x{4F}\x{6F}\x{D6}\x{F6}]..*\z'))`},
		{view + "SELECT name FROM towns GROUP BY name HAVING name = 'o'", "GROUP BY name, towns.joinery_test_ci_name HAVING towns.joinery_test_ci_name ="},
		{view + "SELECT id FROM orders WHERE note NOT IN (SELECT name FROM towns)", "orders.joinery_test_ci_note NOT IN (SELECT towns.joinery_test_ci_name FROM"},
		{"CREATE VIEW a (n) AS SELECT DISTINCT name FROM towns;" + view + "SELECT * FROM (SELECT n FROM a) AS b (m) WHERE m = 'o'",
			"VIEW a (n, joinery_test_ci_n) AS SELECT DISTINCT name, towns.joinery_test_ci_name AS joinery_test_ci_n FROM",
			"(SELECT n, a.joinery_test_ci_n AS joinery_test_ci_m FROM a) AS b (m, joinery_test_ci_m) WHERE b.joinery_test_ci_m ="},
		{view + "SELECT id FROM towns WHERE CAST(name AS STRING) < 'o'", "WHERE CAST(name AS STRING) < 'o'"},
		// Arithmetic.
		{view + "SELECT DISTINCT units * id FROM orders", "CAST(TRIM(CAST(CAST(units AS BIGINT) * id AS STRING)) AS INT)"},
		{view + "SELECT id, SUM(units) / COUNT(*), COUNT(*) + 1 FROM orders GROUP BY id", "COUNT(*) + 1 FROM"},
		{view + "SELECT DISTINCT IF(units = 0, 0, id % units), id % NULLIF(units, 0), TRY_CAST(note AS INT) FROM orders", "ELSE id % units END"},
		{view + "SELECT DISTINCT CAST(id AS DECIMAL(4, 2)) FROM orders", "numeric overflow: CAST(id AS DECIMAL(4, 2)) does not fit"},
		{"CREATE TABLE t (n BIGINT);" + view + "SELECT SUM(n) FROM t", "CAST(TRIM(CAST(SUM(CAST(n AS DECIMAL(19, 0))) AS STRING)) AS BIGINT)"},
		{view + "SELECT MAX(ts + INTERVAL '2' WEEK + INTERVAL '1' QUARTER) FROM orders", "ts + INTERVAL '14' DAY + INTERVAL '3' MONTH"},
		{"CREATE TABLE t (s STRING, n AS CAST(s AS INT));" + view + "SELECT DISTINCT n FROM t",
			"SELECT * FROM t WHERE joinery_failed_n IS NULL", "SELECT DISTINCT n FROM joinery_valid_t_"},
		// Functions.
		{view + "SELECT DISTINCT HOUR(ts), YEAR(ts), CAST(ts AS DATE), FLOOR(ts TO MONTH) FROM orders", "CAST(DATE_FORMAT(ts, 'H') AS BIGINT), " +
			"YEAR(FLOOR(ts TO DAY)), CAST(FLOOR(ts TO DAY) AS DATE), FLOOR((FLOOR(ts TO DAY) + INTERVAL '0' DAY) TO MONTH)"},
		{view + "SELECT APPROX_COUNT_DISTINCT(note) FILTER (WHERE id > 0) FROM orders", "COUNT(DISTINCT note) FILTER"},
		{view + `SELECT DISTINCT REGEXP(note, '(?iu)[$]\$\\b\z') FROM orders`, "REGEXP(note"},
		{view + "SELECT DISTINCT TRY_CAST(note AS BOOLEAN) FROM orders", `TRY_CAST(REGEXP_EXTRACT(note, '(?U)\A\s*([!-~]+)\s*\z', 1) AS BOOLEAN)`},
		{view + "SELECT DISTINCT DATE_FORMAT(ts, 'yyyy'), TO_DATE('2024-02-03T10:00:00') FROM orders", "DATE_FORMAT(ts, 'yyyy'), CAST('2024-02-03' AS DATE)"},
		{"CREATE TABLE t (s STRING, d AS TO_DATE(s));" + view + "SELECT DISTINCT d FROM t", "d DATE"},
		{textTimedTopic("TO_TIMESTAMP(s)") + byMinute("t"), "a record does not fit the format of TO_TIMESTAMP(s)"},
		{"CREATE TABLE t (d DOUBLE);" + view + "SELECT DISTINCT d FROM t", "JSON_ARRAY(CAST(d AS STRING) NULL ON NULL)"},
		// State TTL.
		{view + "SELECT /*+ STATE_TTL('o' = '1 d', 'u' = '1 d') */ SUM(o.id) FROM orders o JOIN users u ON u.id = o.id", "/*+ STATE_TTL('o' = '1 d') */"},
		{withTTL + view + "SELECT /*+ STATE_TTL('orders' = '0 d') */ COUNT(*) AS n FROM orders GROUP BY id", "SELECT /*+ STATE_TTL('v' = '0 d') */ n, COUNT(*)"},
		{withTTL + view + "SELECT /*+ STATE_TTL('orders' = '0 d') */ id, COUNT(DISTINCT note) FROM orders GROUP BY id", "STATE_TTL('orders' = '0 d')"},
		{view + "SELECT /*+ STATE_TTL('o' = '1 d') */ COUNT(*) FROM orders o LEFT JOIN users u ON u.id = o.id", "STATE_TTL('o' = '1 d')"},
		// Sinks.
		{"CREATE TABLE s (note STRING PRIMARY KEY NOT ENFORCED)" + upsertJSON + "INSERT INTO s SELECT DISTINCT note FROM orders",
			"WHERE note IS NOT NULL", `SELECT note, '{' || '"note":' || 'null' || '}' FROM joinery_into_s WHERE NOT (note IS NOT NULL)`},
		// Time.
		{byMinute("orders"), "CASE WHEN ts <= TIMESTAMPADD(SECOND, 54000, CAST(joinery_arrival_orders AS TIMESTAMP(3)))", "'on-event'"},
		{byMinute("clicks"), "'topic' = 'clicks'", "'scan.watermark.idle-timeout' = '60000 ms'", "spells the field page otherwise"},
		{byMinute("clicks"), "'scan.startup.mode' = 'group-offsets'", "'properties.auto.offset.reset' = 'none'", "'properties.group.id' = 'joinery.shop.start."},
		{timedTopic("'format' = 'json', 'properties.auto.offset.reset' = 'earliest'") + byMinute("t"), "'properties.auto.offset.reset' = 'earliest'"},
		{"CREATE VIEW a AS SELECT * FROM clicks WHERE page <> '';" + byMinute("a"), "'topic' = 'clicks'", "CREATE TEMPORARY VIEW a"},
		{"CREATE VIEW a AS SELECT * FROM orders WHERE id > 0; CREATE VIEW b AS SELECT ts FROM a;" + byMinute("b"), "'topic' = 'joinery.shop.orders'"},
		{"CREATE VIEW a AS SELECT * FROM orders WHERE own(id) > 0;" + byMinute("a"), "'topic' = 'joinery.shop.a'"},
		{view + "SELECT page, COUNT(*) AS n FROM clicks GROUP BY page", "'topic' = 'joinery.shop.clicks'"},
		{"CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED)" + upsertJSON + view + "SELECT COUNT(*) AS n FROM t", "'topic' = 'joinery.shop.t."},
	} {
		got, err := splitScript(t, townsTable+c[0])
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		for _, want := range c[1:] {
			if text := jobText(got.Job); !strings.Contains(text, want) {
				t.Errorf("%s\n got %s\nwant %s", c[0], text, want)
			}
		}
	}
}

func TestWhatWouldGiveOtherRowsOnFlinkIsRefused(t *testing.T) {
	const view, joined = "CREATE VIEW v AS ", " FROM orders o JOIN users u ON u.id = o.id"
	const lookup = "CREATE VIEW a AS SELECT ts FROM clicks JOIN users FOR SYSTEM_TIME AS OF PROCTIME() ON city = page;"
	for _, c := range [][2]string{
		{view + "SELECT SUM(CAST(note AS INT)) FROM orders", "CAST(note AS INT) fails on some texts"},
		{view + "SELECT DISTINCT TRY_CAST(note AS DATE) FROM orders", "some spellings of a time"},
		{view + "SELECT DISTINCT TO_DATE(note) FROM orders", "in TO_DATE(note); compute it in a view with no state"},
		{view + "SELECT DISTINCT TO_TIMESTAMP(note, 'yyyy') FROM (SELECT note FROM orders)", "; compute it in a view with no state"},
		{view + "SELECT DISTINCT DATE_FORMAT(note, 'yyyy') FROM orders", "some spellings of a time"},
		{view + "SELECT UNIX_TIMESTAMP(MAX(note)) FROM orders", "in UNIX_TIMESTAMP(MAX(note)); run this query on a server of its own"},
		{view + "SELECT TO_DATE(name) FROM towns", "in TO_DATE(name); run this query on a server of its own"},
		{view + "SELECT SUM(id) / SUM(units) FROM orders", "to get NULL there, or run this query on a server of its own"},
		{view + "SELECT MAX(TO_DATE(page)) FROM clicks GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE)", "in TO_DATE(page); compute it in an INSERT"},
		{textTimedTopic("TO_TIMESTAMP(s, 'd MMM yy')") + byMinute("t"), "compute it in an INSERT"},
		{view + "SELECT COUNT(*) FROM orders WHERE note NOT BETWEEN 1 AND 2", "note NOT BETWEEN 1 AND 2 casts text"},
		{view + "SELECT SUM(id / units) FROM orders", "id / units fails where units is 0"},
		{view + "SELECT SUM(id) / COUNT(*) FROM orders", "write NULLIF(COUNT(*), 0)"},
		{view + "SELECT STDDEV(id) FROM orders", "can overflow unseen"},
		{view + "SELECT DISTINCT REGEXP(note, 'a$') FROM orders", "before a final line break"},
		{view + "SELECT DISTINCT REGEXP_COUNT(note, '(?i)ö') FROM orders", "folds only ASCII"},
		{view + `SELECT DISTINCT REGEXP_SUBSTR(note, '\ba') FROM orders`, "finds other words"},
		{view + "SELECT DISTINCT REGEXP('a', note) FROM orders", "is not a constant"},
		{view + "SELECT DISTINCT SECOND(CAST(ts AS DATE)) FROM orders", "which is of a date"},
		{"CREATE TABLE t (`at` TIME(3));" + view + "SELECT COUNT(DISTINCT `at`) FROM t", "drop the fraction of the TIME in `at`"},
		{"CREATE TABLE s (id INT PRIMARY KEY NOT ENFORCED, t TIME(3))" + upsertJSON + "INSERT INTO s SELECT id, CAST(ts AS TIME(3)) FROM orders", "drop the fraction"},
		{"CREATE TABLE g (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen', 'number-of-rows' = '9');" + byMinute("g"), "would not hear of the end of g"},
		{view + "SELECT id FROM towns WHERE name < 'o'", "collation in name < 'o', because it orders text"},
		{view + "SELECT o.id FROM orders o JOIN towns ON UPPER(note) = name", "neither a column nor a constant"},
		{view + "SELECT * FROM (SELECT name FROM towns UNION SELECT name FROM towns) WHERE name = 'o'", "has been through a UNION"},
		{view + "SELECT id FROM orders WHERE note IN (SELECT * FROM (SELECT name FROM towns))", "not one SELECT that lists its columns"},
		{view + "SELECT * FROM towns NATURAL JOIN (SELECT note AS name FROM orders)", "NATURAL JOIN is on MySQL text"},
		{withTTL + view + "SELECT o.id" + joined, "would also forget the rows of users"},
		{withTTL + view + "SELECT COUNT(*) FROM orders", "the total of an aggregate with no GROUP BY"},
		{view + "SELECT /*+ STATE_TTL('orders' = '1 d') */ id, COUNT(DISTINCT note) FROM orders GROUP BY id", "COUNT(DISTINCT note) in a group that is still in use; take the STATE_TTL hint off"},
		{withTTL + view + "SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n FROM orders GROUP BY id) GROUP BY n", "rows that GROUP BY can still retract"},
		{view + "SELECT /*+ STATE_TTL('o' = '1 d') */ o.id FROM users u LEFT JOIN orders o ON u.id = o.id", "that a row of its LEFT JOIN had a match"},
		{withTTL + view + "SELECT id FROM orders QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY units) <= 3", "the leaders of its"},
		{withTTL + view + "SELECT COUNT(*) OVER (PARTITION BY id ORDER BY ts) FROM orders", "the frames of its OVER"},
		{withTTL + view + "SELECT id FROM orders WHERE note IN (SELECT page FROM clicks)", "which rows its subquery has matched"},
		{view + "SELECT LAST_VALUE(city)" + joined, "its LAST_VALUE depends on the order"},
		{"CREATE TABLE p (id INT PRIMARY KEY NOT ENFORCED, n AS id * 2);" + view + "SELECT n FROM p", "the computed column n of p can fail"},
		{lookup + byMinute("a"), "a backlog would make rows late"},
		{timedTopic("'format' = 'json', 'json.ignore-parse-errors' = 'true'") + byMinute("t"), "does not heed 'json.ignore-parse-errors'"},
		{timedTopic("'format' = 'json', 'json.epoch-unit' = 's'") + byMinute("t"), "does not heed 'json.epoch-unit'"},
		{strings.Replace(timedTopic("'format' = 'json', 'scan.startup.specific-offsets' = 'partition:0,offset:1'"), "earliest-offset", "specific-offsets", 1) +
			byMinute("t"), "from 'specific-offsets' it would pass over lost records"},
		{strings.Replace(timedTopic("'format' = 'json', 'properties.group.id' = 'g', 'properties.auto.offset.reset' = 'latest'"), "earliest-offset", "group-offsets", 1) +
			byMinute("t"), "would miss the records that come before the job starts"},
		{"CREATE TABLE s (d DOUBLE PRIMARY KEY NOT ENFORCED, n INT) WITH ('connector' = 'kafka', " + onBroker + ", 'format' = 'debezium-json');" +
			"INSERT INTO s SELECT id, MAX(units) FROM orders GROUP BY id", "its key d can be NULL"},
	} {
		if _, err := splitScript(t, townsTable+c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestATopicKeepsTheOrderOfPostsWhereThatMatters(t *testing.T) {
	const sink = "CREATE TABLE s (id INT PRIMARY KEY NOT ENFORCED, n INT)" + upsertJSON
	for script, want := range map[string]bool{
		"CREATE VIEW v AS SELECT id, MAX(units) AS n FROM orders GROUP BY id":                                     false,
		"CREATE VIEW v AS SELECT id, LAST_VALUE(units) AS n FROM orders GROUP BY id":                              true,
		"CREATE VIEW v AS SELECT id FROM orders QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY pt DESC) = 1": true,
		sink + "INSERT INTO s SELECT id, units FROM orders":                                                       true,
		sink + "INSERT INTO s SELECT id, MAX(units) FROM orders GROUP BY id":                                      false,
	} {
		got, err := splitScript(t, script)
		if err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		ordered := false
		for _, topic := range got.Topics {
			ordered = ordered || topic.Ordered
		}
		if ordered != want {
			t.Errorf("%s: ordered is %v", script, ordered)
		}
	}
}

func TestASinkSaysWhetherItsKeysCanGo(t *testing.T) {
	const sink = "CREATE TABLE s (id BIGINT PRIMARY KEY NOT ENFORCED, n BIGINT)" + upsertJSON
	const counts = "CREATE VIEW counts AS SELECT id, COUNT(*) AS n FROM orders GROUP BY id;"
	for query, want := range map[string]bool{
		"SELECT id, units FROM orders":                false,
		"SELECT id, COUNT(*) FROM orders GROUP BY id": false,
		"SELECT * FROM counts":                        false,
		"SELECT * FROM counts WHERE n < 3":            true,
		"SELECT n, id FROM counts":                    true,
		"SELECT id, COUNT(*) FROM users GROUP BY id":  true,
	} {
		got, err := splitScript(t, sink+counts+"INSERT INTO s "+query)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		if deletes := got.Job.Sinks[0].Deletes; deletes != want {
			t.Errorf("%s: deletes is %v", query, deletes)
		}
	}
}

func TestAColumnThatFailsTakesARowOnlyFromTheQueriesThatUseIt(t *testing.T) {
	const tables = `CREATE TABLE t (id INT, s STRING, n AS CAST(s AS INT));
		CREATE TABLE d (id INT PRIMARY KEY NOT ENFORCED, s STRING, m AS CAST(s AS INT)); CREATE VIEW v AS `
	const lookup = " JOIN d FOR SYSTEM_TIME AS OF PROCTIME() ON t.id = d.id"
	for query, want := range map[string][]string{
		"SELECT COUNT(*) FROM (SELECT * FROM t)":                         nil,
		"SELECT MAX(n) FROM (SELECT * FROM t)":                           {"joinery_failed_n"},
		"SELECT COUNT(*) FROM t" + lookup:                                {"NULL AS INT) AS `n`", "NULL AS INT) AS `m`"},
		"SELECT MAX(m) FROM (SELECT id, n FROM (TABLE t)) AS t" + lookup: {"NULL AS INT) AS `n`"},
		"SELECT MAX(n) FROM t" + lookup + " AND m > 0":                   nil,
	} {
		got, err := splitScript(t, tables+query)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		for _, mark := range []string{"joinery_failed_n", "NULL AS INT) AS `n`", "NULL AS INT) AS `m`"} {
			if text := got.ReplicaSQL + jobText(got.Job); strings.Contains(text, mark) != slices.Contains(want, mark) {
				t.Errorf("%s: wrong as to %s in\n%s", query, mark, text)
			}
		}
	}
}

func TestRowsThatExpireGoOnlyWhereOneServerKeepsThemToo(t *testing.T) {
	const (
		grouped = "SELECT /*+ STATE_TTL('orders' = '1 h') */ id, COUNT(*) AS n FROM orders GROUP BY id"
		joined  = "SELECT /*+ STATE_TTL('o' = '1 h') */ units FROM orders o JOIN users u ON u.id = o.id"
		ranked  = "SELECT /*+ STATE_TTL('orders' = '1 h') */ id, units FROM orders QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY pt "
		tables  = "CREATE TABLE by_id (id INT PRIMARY KEY NOT ENFORCED, n BIGINT)" + upsertJSON +
			"CREATE TABLE by_n (id INT, n BIGINT PRIMARY KEY NOT ENFORCED)" + upsertJSON
		view      = "CREATE VIEW v AS "
		shown     = "v cannot move to Flink: its rows expire under a state TTL"
		comesBack = "the rows of a GROUP BY, whose keys expire"
	)
	for _, c := range [][2]string{
		{"INSERT INTO by_id " + grouped + " HAVING n > 1", ""},
		{"INSERT INTO by_id SELECT id, n + 1 FROM (" + grouped + ")", ""},
		{"INSERT INTO by_id " + ranked + "DESC) = 1", ""},
		{view + ranked + "ASC) = 1", ""},
		{view + "SELECT SUM(units) FROM (" + joined + ")", ""},
		{view + "SELECT units, COUNT(*) FROM (" + joined + ") GROUP BY units", ""},
		{view + grouped, shown},
		{view + grouped + " HAVING n > 1", shown},
		{view + grouped, "within an INSERT into an 'upsert-kafka' sink"},
		{view + joined, shown},
		{view + joined, "as a subquery of an aggregate"},
		{view + "SELECT /*+ STATE_TTL('o' = '1 h') */ city, COUNT(*) FROM orders o JOIN users FOR SYSTEM_TIME AS OF o.pt u ON u.id = o.id GROUP BY city", shown},
		{view + ranked + "DESC) = 1", shown},
		{withTTL + view + "SELECT DISTINCT id FROM orders", shown},
		{view + "SELECT id, SUM(n) FROM (" + grouped + ") GROUP BY id", comesBack},
		{view + "SELECT n, city FROM (" + grouped + ") JOIN users USING (id)", comesBack},
		{"INSERT INTO by_n " + grouped, comesBack},
		{"INSERT INTO by_id SELECT id, SUM(n) FROM (" + grouped + ") GROUP BY id", comesBack},
	} {
		got, err := splitScript(t, tables+c[0])
		if c[1] == "" && (err != nil || got.Job.ShortestTTL != time.Hour) {
			t.Errorf("%s: %v, %+v", c[0], err, got)
		} else if c[1] != "" && (err == nil || !strings.Contains(err.Error(), c[1])) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}
