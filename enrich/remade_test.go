package enrich

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Each query holds an event for a day, which is longer than the stream does. An edit of its WHERE makes its state again.
func TestAnEditLosesNoEventOfAnOpenWindowUnasked(t *testing.T) {
	const windowed = "SELECT SUM(n) AS total FROM TABLE(%s) WHERE n > ? GROUP BY window_start, window_end"
	for name, query := range map[string]string{
		"tumble":          fmt.Sprintf(windowed, "TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' DAY)"),
		"hop":             fmt.Sprintf(windowed, "HOP(TABLE ticks, DESCRIPTOR(ts), INTERVAL '12' HOUR, INTERVAL '1' DAY)"),
		"cumulate":        fmt.Sprintf(windowed, "CUMULATE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '12' HOUR, INTERVAL '1' DAY)"),
		"processing time": fmt.Sprintf(windowed, "TUMBLE(TABLE ticks, DESCRIPTOR(pt), INTERVAL '1' DAY)"),
		"session":         "SELECT SUM(n) AS total FROM ticks WHERE n > ? GROUP BY SESSION(ts, INTERVAL '1' DAY)",
		"frame":           "SELECT SUM(n) OVER (ORDER BY ts RANGE BETWEEN INTERVAL '1' DAY PRECEDING AND CURRENT ROW) AS total FROM ticks WHERE n > ?",
		"interval join":   "SELECT a.n FROM (SELECT * FROM ticks WHERE n > ?) a JOIN ticks b ON a.n = b.n AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' DAY",
		"window join": `SELECT a.n FROM (SELECT * FROM TABLE(TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' DAY)) WHERE n > ?) a
			JOIN TABLE(TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' DAY)) b ON a.window_start = b.window_start AND a.window_end = b.window_end`,
		"frame by processing time": "SELECT SUM(n) OVER (ORDER BY pt RANGE BETWEEN INTERVAL '1' DAY PRECEDING AND CURRENT ROW) AS total FROM ticks WHERE n > ?",
		"window top-n": `SELECT n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n) AS place
			FROM TABLE(TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '1' DAY)) WHERE n > ?) WHERE place <= 3`,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			edit := func(least int, force bool) (Preview, error) {
				view := "CREATE VIEW v AS " + strings.Replace(query, "?", fmt.Sprint(least), 1)
				return h.Apply(t.Context(), Script{Name: "view.sql", SQL: view, ForceRebuild: force})
			}
			post := func(ts string) { h.must(h.post(Post{Table: "ticks"}, `{"n": 9, "ts": "2024-01-`+ts+`:00:00"}`)) }
			h.sql("CREATE TABLE ticks (n INT, ts TIMESTAMP(3), pt AS PROCTIME(), WATERMARK FOR ts AS ts) WITH ('retention' = '1 h')")
			_, err := edit(0, false)
			h.must(err)
			post("20 01")
			h.pass(72 * time.Hour)
			post("30 01")
			if _, err = edit(1, false); err != nil {
				t.Fatalf("only a closed window has lost an event, and the edit gave %v", err)
			}

			h.pass(2 * time.Hour)
			post("30 02")
			if _, err = edit(2, false); err == nil || !strings.Contains(err.Error(), "the open windows of v depend on events of ticks that have expired") {
				t.Fatalf("an open window has lost an event, and the edit gave %v", err)
			}
			plan, err := edit(2, true)
			h.must(err)
			if said := plan.Effects[0].Change; !strings.HasSuffix(said, "its open windows lose any that have expired") {
				t.Fatalf("the plan says that v %s", said)
			}
		})
	}
}
