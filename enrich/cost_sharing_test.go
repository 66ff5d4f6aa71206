package enrich

import (
	"fmt"
	"testing"
)

func TestARepeatedSubplanStoresItsRowsOnce(t *testing.T) {
	const groups = "(SELECT k, COUNT(*) AS n FROM e GROUP BY k)"
	logged := func(query string) int64 {
		h := newHarness(t)
		h.sql("CREATE TABLE e (k INT); CREATE VIEW v AS " + query)
		return h.costOf(func() {
			h.must(h.post(Post{Table: "e"}, lines(500, func(i int) string { return fmt.Sprintf(`{"k": %d}`, i) })))
		}).bytesLogged
	}
	once := logged("SELECT * FROM " + groups + " WHERE n < 0")
	twice := logged("SELECT * FROM " + groups + " WHERE n < 0 UNION ALL SELECT * FROM " + groups + " WHERE n > 9")
	if once == 0 || twice > once+once/10 {
		t.Fatalf("a post logs %d bytes for one use of a subquery, and %d for two", once, twice)
	}
}

func TestViewsWithOneLookupMakeItOnce(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE e (k INT); CREATE TABLE names (id INT PRIMARY KEY, name STRING)")
	const named = "SELECT k, name FROM e JOIN names FOR SYSTEM_TIME AS OF PROCTIME() ON k = id"
	for i := range 5 {
		h.sql(fmt.Sprintf("CREATE VIEW plain%[1]d AS %[2]s; CREATE VIEW total%[1]d AS SELECT name, SUM(k + %[1]d) AS n FROM (%[2]s) GROUP BY name", i, named))
	}
	h.must(h.post(Post{Table: "names"}, `{"id": 1, "name": "one"}`))
	h.must(h.post(Post{Table: "e"}, `{"k": 1}{"k": 1}{"k": 2}`))
	if counts := h.relation("names").Source.Counts; counts.Hits.Load() != 2 || counts.Misses.Load() != 1 {
		t.Fatalf("three events made %d hits and %d misses", counts.Hits.Load(), counts.Misses.Load())
	}
	h.equal("plain4", h.rows("plain4", 10), []string{"1 | one", "1 | one"})
	h.equal("total4", h.rows("total4", 10), []string{"one | 10"})
}
