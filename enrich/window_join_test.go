package enrich

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

const closedSides = `WITH w AS (SELECT * FROM TABLE(TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '1' SECOND))),
	a AS (SELECT * FROM w WHERE MOD(v, 2) = 0), b AS (SELECT * FROM w WHERE MOD(v, 2) = 1) `

const sameWindow = "a.window_start = b.window_start AND a.window_end = b.window_end"

// A window of a few events is joined in memory. One of hundreds has too many pairs for that, and goes through the index.
func TestWindowJoinsAgainstNaiveEvaluation(t *testing.T) {
	const on = sameWindow + " AND NULLIF(a.k, 0) = b.k AND b.v BETWEEN a.v AND a.v + 30"
	rng, h := rand.New(rand.NewPCG(15, 16)), newHarness(t, withLargeSegments)
	h.sql("CREATE TABLE e (k INT, v INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts);" +
		"CREATE VIEW paired AS " + closedSides + "SELECT a.v AS x, b.v AS y FROM a FULL JOIN b ON " + on + ";" +
		"CREATE VIEW alone AS " + closedSides + "SELECT v FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE " + on + ")")
	feed := timedFeed{harness: h, mark: math.MinInt}
	for second, count := range []int{12, 400, 1, 30, 1} {
		feed.post(count, func(int) (k, v, ms int) { return min(rng.IntN(5), 1), rng.IntN(10 * count), 1000 * second })
		var paired, alone []string
		for _, e := range feed.events[:len(feed.events)-count] {
			met := false
			for _, other := range feed.events {
				a, b := e, other
				if e.v%2 == 1 {
					a, b = other, e
				}
				meets := a.v%2 == 0 && b.v%2 == 1 && a.ms == b.ms && a.k == 1 && b.k == 1 && b.v >= a.v && b.v <= a.v+30
				if meets && e.v%2 == 0 {
					paired = append(paired, fmt.Sprint(a.v, " | ", b.v))
				}
				met = met || meets
			}
			switch {
			case met:
			case e.v%2 == 0:
				paired, alone = append(paired, fmt.Sprint(e.v, " | NULL")), append(alone, fmt.Sprint(e.v))
			default:
				paired = append(paired, fmt.Sprint("NULL | ", e.v))
			}
		}
		h.checkView("paired", paired)
		h.checkView("alone", alone)
	}
}

func TestAWindowTooLargeForMemoryIsJoinedWhole(t *testing.T) {
	const events = 20_000
	var wide string
	for i := range 30 {
		wide += fmt.Sprintf(", v + %d AS v%d", i, i)
	}
	h := newHarness(t, withLargeSegments)
	h.sql("CREATE TABLE e (v INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts);" +
		"CREATE VIEW paired AS " + closedSides + "SELECT a.*, b.v AS y FROM (SELECT window_start, window_end" + wide + " FROM a) a LEFT JOIN b ON " + sameWindow + " AND b.v = a.v3;" +
		"CREATE VIEW counted AS SELECT COUNT(*), COUNT(y), MAX(y - v0) FROM paired")
	h.must(h.post(Post{Table: "e"}, lines(events, func(i int) string { return fmt.Sprintf(`{"v": %d, "ms": 0}`, i) })+`{"ms": 5000}`))
	h.checkView("counted", []string{fmt.Sprintf("%d | %d | 3", events/2, events/2-1)})
}
