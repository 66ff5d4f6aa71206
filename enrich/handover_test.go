package enrich

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// A window of processing time ends around an edit. Whether its timer has fired or not, its row is given once.
func TestAnEditNeitherLosesNorRepeatsAWindowThatEnds(t *testing.T) {
	const view = "CREATE OR REPLACE VIEW v AS SELECT COUNT(*) AS %s FROM TABLE(TUMBLE(TABLE s, DESCRIPTOR(pt), INTERVAL '1' MINUTE)) WHERE n > %d GROUP BY window_start, window_end"
	end := func(h *harness) { h.clock.Add(time.Minute.Microseconds()) }
	endAndFire := func(h *harness) { end(h); h.must(h.db().FireTimers(t.Context(), operator.Ticking)) }
	for name, c := range map[string]struct{ before, during func(*harness) }{
		"before the edit":            {before: end},
		"while the server is down":   {before: func(h *harness) { h.must(h.Close()); end(h); h.open() }},
		"during the edit":            {during: end},
		"during the edit, and fired": {during: endAndFire},
	} {
		for _, columns := range []string{"total", "total, 1 AS added"} {
			t.Run(name+"/"+columns, func(t *testing.T) {
				h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
					if c.during != nil {
						c.during(h)
					}
					return nil
				}))
				h.sql("CREATE TABLE s (n INT, pt AS PROCTIME()); " + fmt.Sprintf(view, "total", 0))
				h.must(h.post(Post{Table: "s"}, `{"n": 5} {"n": 6}`))
				if c.before != nil {
					c.before(h)
				}
				h.sql(fmt.Sprintf(view, columns, 1) + slowTable)
				h.pass(time.Hour)
				result := h.sql("SELECT COUNT(*), SUM(total) FROM v")[0]
				h.equal("the windows and their events", []string{printRow(result.Columns, result.Rows[0])}, []string{"1 | 2"})
			})
		}
	}
}
