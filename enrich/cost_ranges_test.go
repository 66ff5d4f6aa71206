package enrich

import (
	"fmt"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

// postEach makes several posts of one event, so that the rare split of a node counts for what it costs on average.
func (h *harness) postEach(table string, event func(i int) string) {
	for i := range 20 {
		h.must(h.post(Post{Table: table}, event(i)))
	}
}

// scattered gives each number below size once, out of order.
func scattered(i, size int) int { return i * 7919 % size }

func TestAChangeToARangeJoinVisitsOnlyItsMatches(t *testing.T) {
	for name, query := range map[string]string{
		"live":       "SELECT x, id FROM e JOIN r ON x BETWEEN lo AND hi",
		"in WHERE":   "SELECT x, id FROM e, r WHERE e.k = r.k AND x + 1 > lo AND x < hi + 1",
		"outer":      "SELECT x, id FROM e FULL JOIN r ON x >= lo AND (hi IS NULL OR x < hi)",
		"NOT EXISTS": "SELECT x FROM e WHERE NOT EXISTS (SELECT 1 FROM r WHERE x BETWEEN lo AND hi AND id > 0)",
		"lookup":     "SELECT x, id FROM e LEFT JOIN r FOR SYSTEM_TIME AS OF PROCTIME() ON x BETWEEN lo AND hi",
		"keyed lookup": `SELECT x, id FROM e JOIN r FOR SYSTEM_TIME AS OF PROCTIME() ON e.k = r.k
			WHERE x BETWEEN lo AND hi`,
	} {
		if testservices.Race() && name != "lookup" { // the counts are the same with the race detector, and slow to get
			continue
		}
		t.Run(name, func(t *testing.T) {
			// Below this size, all the events fit in one leaf, which is still growing.
			checkFlatCost(t, 1500, func(h *harness, size int) func() {
				h.sql("CREATE TABLE e (k INT, x INT); CREATE TABLE r (id INT PRIMARY KEY, k INT, lo INT, hi INT); CREATE VIEW v AS " + query)
				event := func(i int) string { return fmt.Sprintf(`{"k": 1, "x": %d}`, 10*scattered(i, size)+3) }
				ofWidth := func(width int) func(int) string {
					return func(i int) string {
						low := 10 * scattered(i, size)
						return fmt.Sprintf(`{"id": %d, "k": 1, "lo": %d, "hi": %d}`, i+1, low, low+width)
					}
				}
				h.must(h.post(Post{Table: "r"}, lines(size, ofWidth(9))+"\n"+`{"id": 0, "k": 1, "lo": -1, "hi": 1000000}`))
				h.must(h.post(Post{Table: "e"}, lines(size, event)))
				return func() {
					h.postEach("e", event)
					h.postEach("e", func(int) string { return `{"k": 1, "x": null}` })
					h.postEach("r", ofWidth(2))
				}
			})
		})
	}
}

const timedColumns = "k INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND"

func everySecond(i int) string { return fmt.Sprintf(`{"k": 1, "ms": %d}`, 1000*i) }

func TestAHotKeyOfATimeJoinCostsTheSameHoweverFarOneSideLags(t *testing.T) {
	for name, script := range map[string]string{
		"interval": "CREATE TABLE b (%s); CREATE VIEW v AS SELECT a.ms FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND",
		"temporal": "CREATE TABLE b (%s, PRIMARY KEY (k) NOT ENFORCED); CREATE VIEW v AS SELECT b.ms FROM a JOIN b FOR SYSTEM_TIME AS OF a.ts ON a.k = b.k",
	} {
		t.Run(name, func(t *testing.T) {
			checkFlatCost(t, max(testservices.Scale(500), 120), func(h *harness, size int) func() {
				h.sql(fmt.Sprintf("CREATE TABLE a (%s);"+script, timedColumns, timedColumns))
				h.must(h.post(Post{Table: "b"}, lines(size, everySecond)))
				h.must(h.post(Post{Table: "a"}, everySecond(0)))
				return func() {
					h.postEach("a", func(i int) string { return everySecond(1 + i) })
					h.postEach("b", func(i int) string { return everySecond(size + i) })
				}
			})
		})
	}
}

func TestARowInALargeFrameHasAFlatCost(t *testing.T) {
	const calls = `MIN(ms) OVER w, MAX(-ms) OVER w, FIRST_VALUE(ms) OVER w, LAST_VALUE(ms) OVER w, PERCENTILE(ms, 0.9) OVER w,
		COUNT(DISTINCT ms) OVER w, STDDEV(ms / 1000) OVER w, LAG(ms, %[1]d) OVER (ORDER BY ts)`
	for _, frame := range []string{"ROWS %[1]d", "RANGE INTERVAL '%[1]d' SECOND(4)"} {
		t.Run(frame[:4], func(t *testing.T) {
			checkFlatCost(t, max(testservices.Scale(400), 150), func(h *harness, size int) func() {
				h.sql(fmt.Sprintf("CREATE TABLE a ("+timedColumns+"); CREATE VIEW v AS SELECT "+calls+" FROM a WINDOW w AS (ORDER BY ts "+frame+" PRECEDING)", size))
				h.must(h.post(Post{Table: "a"}, lines(size+2, everySecond)))
				return func() { h.postEach("a", func(i int) string { return everySecond(size + 2 + i) }) }
			})
		})
	}
}
