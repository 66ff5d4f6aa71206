package pipetest

import (
	"strings"
	"testing"
)

const shop = `CREATE TABLE orders (id INT, user_id INT, amount DECIMAL(6, 2), seen TIMESTAMP(0));
CREATE TABLE users (id INT, city STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 'users');
CREATE TABLE fixed (id INT) WITH ('connector' = 'jdbc', 'url' = '${URL}', 'table-name' = 'f', 'refresh-interval' = 'never');
CREATE TABLE ticks (id INT) WITH ('connector' = 'datagen');
CREATE VIEW by_city AS SELECT u.city, SUM(o.amount) AS total FROM orders o JOIN users u ON o.user_id = u.id GROUP BY u.city;
CREATE VIEW shares AS SELECT 1 / id AS share FROM users;
CREATE TABLE report (city STRING, total DECIMAL(38, 2)) WITH ('connector' = 'filesystem', 'path' = 'report.csv');
INSERT INTO report SELECT * FROM by_city`

func TestAFailurePrintsADiffAndEveryCaseStillRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.sql", shop)
	write(t, "shop.test", `script shop.sql
table users
  id | city
  1  | Oslo
  2  | 京都
post orders
  user_id | amount
  1       | 12.5
  2       | 3
case rows
  expect by_city
    city | total
    京都 | 3
    Oslo | 12
case transactions in the wrong order
  update users
    {"id": 1, "city": "a\u001b|b"}
  delete users
    {"id": 2}
  expect changes in by_city
    op | city
    -D | 京都
    -D | Oslo
case misspelt
  expcet by_city
case right
  expect no changes in by_city
`)
	const want = `FAIL  shop.test: rows

      shop.test:11: the rows in by_city are not as expected

               city | total
               京都 | 3.00
      missing  Oslo | 12.00
      extra    Oslo | 12.50

FAIL  shop.test: transactions in the wrong order

      shop.test:20: the changes in by_city are not as expected

               op | city
      missing  -D | 京都
               -D | Oslo
      extra    +I | "a\x1b|b"
      extra    -D | 京都

FAIL  shop.test: misspelt

      shop.test:25: "expcet" is not a command; did you mean expect?

ok    shop.test: right
FAIL  absent.test

      open absent.test: no such file or directory

1 passed, 4 failed
`
	if got, passed := report(t, "shop.test", "absent.test"); got != want || passed {
		t.Errorf("passed is %t, and the report is:\n%s", passed, got)
	}
}

func TestAFaultyTestNeverPassesAndIsToldWhere(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.sql", shop)
	write(t, "inferred.sql", "\nCREATE TABLE t WITH ('connector' = 'jdbc', 'url' = '${URL}', 'username' = 'u', 'table-name' = 't')")
	write(t, "unset.sql", "CREATE TABLE t (id INT) WITH ('connector' = '${KIND}')")
	write(t, "extra.csv", "id,town\n1,Oslo\n")
	write(t, "bad.csv", "id,city\n1,Oslo\nx,Rome\n")
	// In each text, » stands for a line break and an indent, and ¶ for a line break alone. Line 1 is the script, and line 2 the case.
	const passes = "¶expect no rows in orders"
	for _, c := range []struct{ text, want string }{
		{"post orders»id»1", ":2: this case expects nothing"},
		{"expect orders", `:3: no rows are listed; indent them under a header, or write "expect no rows in orders"`},
		{"expect orders»id", ":3: no rows are listed"},
		{"expect no rows in orders»id»1", ":3: this expects no rows, but lists some"},
		{"expect no orders", ":3: write this as one of"},
		{"expect no rows in ordrs", ":3: the pipeline has no table, view or sink named ordrs; did you mean orders?"},
		{"expect orders»amuont»1", `:4: there is no column "amuont"; did you mean amount?`},
		{`post orders»{"id": 1, "x": 2}` + passes, `:4: there is no column "x"; the columns are id, user_id`},
		{`post orders»{"id": 1` + passes, ":4: this line is not one whole JSON object"},
		{"post orders»id | id»1 | 2" + passes, ":4: the column id is named twice"},
		{"post orders»id | amount»1" + passes, ":5: the header has 2 cells, but this row has 1"},
		{"post orders»id»one" + passes, `:5: field id: "one"`},
		{`post users»id | city»1 | "Oslo` + passes, `:5: a cell that starts with " must end with one`},
		{"post orders¶id" + passes, `:3: "post" needs rows`},
		{"post users»city»Oslo»expect users" + passes, ":6: this looks like a command"},
		{"  post orders\n\tid" + passes, ":4: this line and line 3 are indented with different mixes"},
		{"post orders»id»1¶expect orders»{}", ":7: this row names no column"},
		{"post orders»id»1»1¶expect orders»id»1", "extra    1"},
		{"post orders»amount»1¶expect orders»amount»1.001", ":8: the value of amount has more digits than DECIMAL(6, 2) holds"},
		{"expect orders»seen»2024-01-01 00:00:00.4", ":5: the value of seen has more digits"},
		{"post users»city»Oslo" + passes, ":5: field id: a value is required"},
		{"post users»id»1¶expect changes in users»id»1", ":7: the header of changes is op"},
		{`post users»id»1¶expect changes in users»{"id": 1}`, ":7: a change starts with +I"},
		{"post users»id»1¶expect no changes in users", "extra    +I | 1"},
		{"expect no changes in report", ":3: report is a file"},
		{"sql CREATE OR REPLACE VIEW shares AS SELECT city FROM users¶expect no changes in shares", ":4: shares has just been created or rebuilt"},
		{"post users»id»0" + passes, ":3: shares left out a row: "},
		{"post users»id»0¶delete users»id»0¶expect no rows in joinery_errors", ":3: shares left out a row: "},
		{"post by_city»city»Oslo" + passes, ":3: by_city is a view"},
		{"post report»city»Oslo" + passes, ":3: report is a sink"},
		{"post fixed»id»1" + passes, ":3: fixed is read only once"},
		{"update users»id»1" + passes, ":5: no row has this key"},
		{"update users»city»Oslo" + passes, ":5: an update finds its row by the primary key"},
		{"delete users»id»1" + passes, ":5: no row has these values"},
		{"delete orders»id»1" + passes, ":3: orders is a stream"},
		{"end ticks" + passes, ":3: ticks is not bounded"},
		{"wait 10" + passes, `:3: write this as "wait 10 min"`},
		{"wait until 2020-01-01 00:00:00" + passes, ":3: the clock cannot go back"},
		{"wait 1 s¶clock 2020-01-01 00:00:00" + passes, `:4: "clock" says how a case starts`},
		{"sql»SELECT 1;»SELECT nope FROM users" + passes, ":5: "},
		{"sql SELECT 1¶expect error x", ":4: expected an error, but the step above succeeded"},
		{"sql SELECT nope FROM users¶expect error other", `:4: expected an error with "other"`},
		{"post ordrs»id»1¶expect error ordrs", ":3: the pipeline has no table"},
		{"table usres»id»1" + passes, ":3: the pipeline has no table, view or sink named usres; did you mean users?"},
		{"table usres¶sql SELECT 1" + passes, ":3: the pipeline has no table"},
		{"table by_city" + passes, ":3: by_city is a view"},
		{"table users»id»1»1" + passes, ":6: two rows of users have the same primary key"},
		{"table users¶table users" + passes, ":4: line 3 gives the rows of users already"},
		{"table users (id INT)" + passes, "has no column `city`"},
		{"table users (id STRING, city STRING)»id»x" + passes, "the STRING x cannot be read as the script's id INT"},
		{"table users (id INTEGRAL)" + passes, ":3: the columns of users: "},
		{"table users (id INT" + passes, ":3: the list of columns has no closing parenthesis"},
		{"table orders (id INT)" + passes, ":3: the script declares the columns of orders"},
		{"table users from extra.csv" + passes, `:3: extra.csv:1: there is no column "town"`},
		{"table users from bad.csv" + passes, ":3: bad.csv:3: field id"},
		{"table users from absent.csv" + passes, ":3: cannot read the rows"},
		{"collation users utf8mb4_cs_0900_ai_ci" + passes, ":3: the collation utf8mb4_cs_0900_ai_ci can be learnt only from a server; those that need none are "},
		{"collation users (id) utf8mb4_bin" + passes, `:3: the table has no text column "id"`},
		{"collation ticks utf8mb4_bin" + passes, ":3: only a MySQL table has a collation"},
		{"script absent.sql" + passes, ":3: cannot read the script"},
		{"script inferred.sql" + passes, `:3: inferred.sql:2:1: reading t: its columns come from MySQL, which a test does not ask; give them in the test, as in "table t (`},
		{"script unset.sql" + passes, "note: the test does not set KIND"},
		{"post users»id | city»1 | \xc5s" + passes, ":5: this line is not valid UTF-8"},
	} {
		write(t, "t.test", "script shop.sql\ncase c\n"+strings.NewReplacer("»", "\n  ", "¶", "\n").Replace(c.text))
		if got, passed := report(t, "t.test"); passed || !strings.Contains(got, c.want) {
			t.Errorf("%s\nwant %q in:\n%s", c.text, c.want, got)
		}
	}
	for text, want := range map[string]string{
		"":                               ":1: the file has no case",
		shop:                             ":1: this is SQL, not a test",
		"case c\nexpect no rows in t":    ":1: no script is named",
		"expect no rows in t\ncase c":    ":1: an expectation belongs in a case",
		"s\x00c\x00r\x00i\x00p\x00t\x00": ":1: the text starts with NUL characters",
	} {
		write(t, "t.test", text)
		if got, passed := report(t, "t.test"); passed || !strings.Contains(got, want) {
			t.Errorf("%q\nwant %q in:\n%s", text, want, got)
		}
	}
}
