package enrich

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestQueriesStoredUnderFormerComparisonsCarryOn(t *testing.T) {
	h := newHarness(t, startingFrom("testdata/former-queries/folder"))
	// The follower fails the test if a row is retracted that it does not hold.
	expect := func(views map[string]string, topic ...string) {
		t.Helper()
		for name, rows := range views {
			want := strings.FieldsFunc(rows, func(c rune) bool { return c == ',' })
			h.equal(name, h.rows(name, 10), want)
			h.equal("the fold of "+name, h.follow(name).rows(), want)
		}
		h.equal("the topic", slices.Sorted(maps.Values(h.delivered("closed").latest)), topic)
	}
	expectStuck := func(want ...string) {
		t.Helper()
		var stuck []string
		for _, r := range slices.Concat(h.List(KindView), h.List(KindSink)) {
			if strings.Contains(r.Status.LastError, "as an earlier release did") {
				stuck = append(stuck, r.Name)
			}
		}
		h.equal("the views that say they are not rebuilt", slices.Sorted(slices.Values(stuck)), want)
	}
	script, err := os.ReadFile("testdata/former-queries/script.sql")
	h.must(err)
	for range 2 {
		_, err = h.Exec(t.Context(), Script{SQL: string(script), Name: "job.sql"})
		h.must(err)
		expect(map[string]string{
			"open_shops": "1,2", "open_count": "2", "known": "A,B,b", "visited": "1 | 1,2 | 2,3 | 0", "by_code": "a,b,b",
			"rounded": "2024-01-01 00:00:00.001000 | 1", "joined": "1,2,2", "looked_up": "1", "expired": "1", "refused": "1",
		}, "3 | shut")
		expectStuck("expired", "refused")
		h.crash(0, 1)
	}

	// A lookup keeps the answers that it gave, and compares under the collation from now on.
	h.must(h.post(Post{Table: "old_visits"}, `{"code": "b"}`))
	h.setSource("shops", `{"id": 2, "status": "Open", "code": "B"} {"id": 3, "status": "open", "code": "A", "town": "Cheb"}`)
	h.refreshed("shops")
	expect(map[string]string{
		"open_shops": "2,3", "open_count": "2", "known": "A,B,b", "visited": "2 | 2,3 | 1", "by_code": "A,B,B",
		"rounded": "", "joined": "2,2,2,3", "looked_up": "2", "expired": "3", "refused": "3",
	})

	h.sql(`SET 'joinery.force-rebuild' = 'true';
		CREATE OR REPLACE VIEW expired AS SELECT s.id FROM old_visits v JOIN shops s ON v.code = s.code WHERE s.status = 'open';
		CREATE OR REPLACE VIEW refused AS SELECT id FROM shops WHERE CAST(town AS STRING) = 'Cheb'`)
	expectStuck()
	h.restart()
	expect(map[string]string{"expired": "2", "refused": "3", "looked_up": "2"})
	expectStuck()
}

func TestASelectNumbersTheNamesThatItRepeats(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE a (id INT, x INT); CREATE TABLE b (id INT, x INT)")
	for query, want := range map[string]string{
		"SELECT 7 AS a, 8 AS a, 9 AS a":                      "a a0 a1",
		"SELECT 7 AS a, 8 AS a, 9 AS a0, 10 AS A":            "a a0 a00 A",
		"SELECT * FROM a JOIN b ON a.id = b.id ORDER BY b.x": "id x id0 x0",
	} {
		var names []string
		for _, column := range h.sql(query)[0].Columns {
			names = append(names, column.Name)
		}
		h.equal(query, names, strings.Fields(want))
	}
}
