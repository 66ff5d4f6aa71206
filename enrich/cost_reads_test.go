package enrich

import (
	"fmt"
	"testing"
)

const readViews = `
	CREATE TABLE users (id INT PRIMARY KEY, country INT, serial INT);
	CREATE TABLE countries (country INT PRIMARY KEY);
	CREATE TABLE clicks (id INT, country INT, serial INT);
	CREATE VIEW totals AS SELECT id, COUNT(*) AS n FROM clicks GROUP BY id;
	CREATE VIEW busy AS SELECT n, CAST(id AS BIGINT) AS id FROM totals WHERE n > 0;
	CREATE VIEW pairs AS SELECT id, country, COUNT(*) AS n FROM clicks GROUP BY country, id;
	CREATE VIEW latest AS SELECT id, serial FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY PROCTIME() DESC) AS r FROM clicks) WHERE r = 1;
	CREATE VIEW located AS SELECT id, serial, country FROM users JOIN countries USING (country);
	CREATE VIEW inhabitants AS SELECT id, c.country FROM countries c LEFT JOIN users u ON c.country = u.country;
	CREATE VIEW clicked AS SELECT c.id, u.serial FROM clicks c JOIN users u ON c.id = u.id;
	CREATE VIEW known AS SELECT id FROM users WHERE country IN (SELECT country FROM countries);
	CREATE VIEW looked_up AS SELECT id, c.country FROM users u JOIN countries FOR SYSTEM_TIME AS OF PROCTIME() AS c ON u.country = c.country;
	CREATE VIEW everyone AS SELECT id FROM users UNION ALL SELECT id FROM totals;
	CREATE VIEW copied AS SELECT id, serial FROM clicks;
	CREATE INDEX ON users (serial); CREATE INDEX ON clicks (serial); CREATE INDEX ON copied (id); CREATE INDEX ON latest (serial)`

// fillForReads gives each of some ids a user and a click. They are all in one country.
func fillForReads(t *testing.T, size int) *harness {
	h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
	h.sql(readViews + "; INSERT INTO countries VALUES (1)")
	events := lines(size, func(i int) string { return fmt.Sprintf(`{"id": %d, "country": 1, "serial": %[1]d}`, i) })
	h.must(h.post(Post{Table: "users"}, events))
	h.must(h.post(Post{Table: "clicks"}, events))
	return h
}

func TestAReadByKeyVisitsOnlyItsRows(t *testing.T) {
	h := fillForReads(t, 1000)
	check := func(what string, read func() []string) {
		var rows []string
		// A bag's page has up to about 30 rows, and a scan would visit 1,000.
		if visited := h.costOf(func() { rows = read() }).rowsVisited; len(rows) < 2 || visited == 0 || visited > 80 {
			t.Errorf("%s visits %d rows to give %q", what, visited, rows)
		}
	}
	for name, columns := range map[string][]string{
		"users": {"id", "serial"}, "clicks": {"serial"}, "totals": {"id"}, "busy": {"id"}, "latest": {"id", "serial"}, "located": {"id", "serial"},
		"inhabitants": {"id"}, "clicked": {"id"}, "known": {"id"}, "looked_up": {"id"}, "everyone": {"id"}, "copied": {"id"},
	} {
		for _, column := range columns {
			filter, query := h.equals(name, column, 7, 900), fmt.Sprintf("SELECT * FROM %s WHERE %s IN (7, 900)", name, column)
			check("a page for "+query, func() []string { return h.pagesWhere(name, filter, 10, func() {}) })
			check("a snapshot for "+query, func() []string { return h.snapshotWhere(name, filter) })
			check(query, func() []string { return h.resultOf(query) })
		}
	}
	for _, query := range []string{
		"SELECT * FROM pairs WHERE (id, country) IN ((7, 1), (900, 1))",
		"SELECT * FROM users WHERE id = 7.0 OR 900 = id",
		"SELECT * FROM (SELECT id + 1, id AS k FROM totals) WHERE k IN (7, 900) AND k > 0",
		"SELECT serial, COUNT(*) FROM clicks WHERE serial IN (7, 900) GROUP BY serial",
		"SHOW VIEWS; SELECT * FROM located WHERE id IN (7, 900)",
	} {
		check(query, func() []string { return h.resultOf(query) })
	}
}

func TestALimitStopsAScan(t *testing.T) {
	h := fillForReads(t, 1000)
	for _, name := range []string{"users", "totals", "located", "everyone"} {
		visited := h.costOf(func() {
			page, err := h.reader(name).Page(t.Context(), "", 10, nil)
			h.must(err)
			if rows := h.resultOf("SELECT * FROM " + name + " WHERE id >= 0 LIMIT 10"); len(page.Rows) != 10 || len(rows) != 10 {
				t.Errorf("%s gives %d rows in a page, and %d in a SELECT", name, len(page.Rows), len(rows))
			}
		}).rowsVisited
		if visited == 0 || visited > 150 {
			t.Errorf("two reads of 10 rows of %s visit %d", name, visited)
		}
	}
}

// A snapshot would seal the state, so that each later change to a group took a new record.
func TestReadsByKeyMakeWritesTakeNoMoreMemory(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE clicks (id INT); CREATE VIEW totals AS SELECT id, COUNT(*) AS n FROM clicks GROUP BY id")
	events := lines(100, func(i int) string { return fmt.Sprintf(`{"id": %d}`, i) })
	h.must(h.post(Post{Table: "clicks"}, events))
	before := h.info(KindView, "totals").Status.StateBytes
	for range 20 {
		h.pagesWhere("totals", h.equals("totals", "id", 7), 10, func() {})
		h.snapshotWhere("totals", h.equals("totals", "id", 7))
		h.resultOf("SELECT * FROM totals WHERE id = 7")
		h.must(h.post(Post{Table: "clicks"}, events))
	}
	if after := h.info(KindView, "totals").Status.StateBytes; after > before {
		t.Fatalf("the state has grown from %d bytes to %d", before, after)
	}
}
