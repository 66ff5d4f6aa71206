package enrich

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type timedEvent struct {
	k, v, ms int
	// mark is the watermark when the event came.
	mark int
}

const timeDelay = 300

// A timedQuery is judged by a function of all the events so far, one by one, and of the last watermark.
type timedQuery struct {
	sql   string
	judge func(events []timedEvent, mark int) []string
}

const epochMillis = "TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', CAST(%[1]s AS TIMESTAMP(3))) * 1000 + MOD(EXTRACT(MILLISECOND FROM %[1]s), 1000)"

func windowQuery(function, calls string, windows func(ms int) [][2]int) timedQuery {
	text := fmt.Sprintf("SELECT k, %s AS s, %s AS e, %s FROM TABLE(%s) GROUP BY k, window_start, window_end",
		fmt.Sprintf(epochMillis, "window_start"), fmt.Sprintf(epochMillis, "window_end"), calls, function)
	return timedQuery{text, func(events []timedEvent, mark int) (rows []string) {
		groups := map[[3]int][]int{}
		for _, e := range events {
			for _, w := range windows(e.ms) {
				if key := [3]int{e.k, w[0], w[1]}; w[1]-1 > e.mark && w[1]-1 <= mark {
					groups[key] = append(groups[key], e.v)
				}
			}
		}
		for key, values := range groups {
			rows = append(rows, fmt.Sprintf("%d | %d | %d | %s", key[0], key[1], key[2], summarize(calls, values)))
		}
		return rows
	}}
}

const (
	combinable = "COUNT(*), SUM(v), MAX(v)"
	withUnique = combinable + ", COUNT(DISTINCT v)"
)

func summarize(calls string, values []int) string {
	if calls == listCalls {
		return listsOf(values)
	}
	total := 0
	for _, v := range values {
		total += v
	}
	text := fmt.Sprintf("%d | %d | %d", len(values), total, slices.Max(values))
	if calls == withUnique {
		text += fmt.Sprint(" | ", len(slices.Compact(slices.Sorted(slices.Values(values)))))
	}
	return text
}

func hopping(ms int) [][2]int {
	start := ms / 1000 * 1000
	return [][2]int{{start, start + 3000}, {start - 1000, start + 2000}, {start - 2000, start + 1000}}
}

func cumulating(ms int) (windows [][2]int) {
	for start, end := ms/3000*3000, ms/1000*1000+1000; end <= start+3000; end += 1000 {
		windows = append(windows, [2]int{start, end})
	}
	return windows
}

func judgeSessions(events []timedEvent, mark int) []string {
	return sessionsOf(events, mark, func(values []int) string { return summarize(withUnique, values) })
}

func sessionsOf(events []timedEvent, mark int, calls func(values []int) string) (rows []string) {
	type session struct {
		k, start, end int
		values        []int
	}
	var sessions []session
	for _, e := range events {
		merged := session{e.k, e.ms, e.ms + 1000, []int{e.v}}
		touches := func(s session) bool { return s.k == e.k && s.end-1 > e.mark && s.start <= e.ms+1000 && s.end >= e.ms }
		for _, s := range sessions {
			if touches(s) {
				merged = session{e.k, min(merged.start, s.start), max(merged.end, s.end), append(merged.values, s.values...)}
			}
		}
		if merged.end-1 > e.mark {
			sessions = append(slices.DeleteFunc(sessions, touches), merged)
		}
	}
	for _, s := range sessions {
		if s.end-1 <= mark {
			rows = append(rows, fmt.Sprintf("%d | %d | %d | %s", s.k, s.start, s.end, calls(s.values)))
		}
	}
	return rows
}

// overQuery reads the events that are on time, since whether a bounded frame takes a late one depends on its state.
func overQuery(frame string, inFrame func(partition []timedEvent, other, own int) bool) timedQuery {
	text := "SELECT k, ms, COUNT(*) OVER w, SUM(v) OVER w, MAX(v) OVER w, COUNT(DISTINCT v) OVER w FROM e WHERE punctual WINDOW w AS (PARTITION BY k ORDER BY ts " + frame + ")"
	return timedQuery{text, func(events []timedEvent, mark int) (rows []string) {
		for k := range 3 {
			partition := slices.DeleteFunc(slices.Clone(events), func(e timedEvent) bool { return e.k != k || e.ms <= e.mark || e.ms > mark })
			slices.SortStableFunc(partition, func(a, b timedEvent) int { return a.ms - b.ms })
			for own, e := range partition {
				var values []int
				for other := range partition {
					if inFrame(partition, other, own) {
						values = append(values, partition[other].v)
					}
				}
				rows = append(rows, fmt.Sprintf("%d | %d | %s", k, e.ms, summarize(withUnique, values)))
			}
		}
		return rows
	}}
}

func judgeIntervalJoin(events []timedEvent, mark int) (rows []string) {
	events = slices.DeleteFunc(slices.Clone(events), func(e timedEvent) bool { return e.ms <= e.mark })
	matches := func(a, b timedEvent) bool { return a.k == b.k && a.v < b.v && b.ms >= a.ms-200 && b.ms < a.ms+500 }
	for _, a := range events {
		for _, b := range events {
			if matches(a, b) {
				rows = append(rows, fmt.Sprintf("%d | %d", a.ms, b.ms))
			}
		}
		if a.ms+500 <= mark && !slices.ContainsFunc(events, func(b timedEvent) bool { return matches(a, b) }) {
			rows = append(rows, fmt.Sprintf("%d | NULL", a.ms))
		}
		if a.ms+201 <= mark && !slices.ContainsFunc(events, func(b timedEvent) bool { return matches(b, a) }) {
			rows = append(rows, fmt.Sprintf("NULL | %d", a.ms))
		}
	}
	return rows
}

// judgeTemporalJoin joins each event to the latest of the next key's, of those that are on time.
func judgeTemporalJoin(events []timedEvent, mark int) (rows []string) {
	events = slices.DeleteFunc(slices.Clone(events), func(e timedEvent) bool { return e.ms <= e.mark })
	var versions []timedEvent
	for _, e := range events {
		if !slices.ContainsFunc(versions, func(v timedEvent) bool { return v.k == e.k && v.ms > e.ms }) {
			versions = append(versions, e)
		}
	}
	for _, e := range slices.DeleteFunc(events, func(e timedEvent) bool { return e.ms > mark }) {
		found := "NULL"
		for _, v := range versions {
			if v.k == e.k+1 && v.ms <= e.ms {
				found = fmt.Sprint(v.v)
			}
		}
		rows = append(rows, fmt.Sprintf("%d | %s", e.ms, found))
	}
	return rows
}

func timedQueries() []timedQuery {
	const hop, cumulate = "HOP(TABLE e, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND)", "CUMULATE(TABLE e, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND)"
	sessions := windowQuery("SESSION(TABLE e PARTITION BY k, DESCRIPTOR(ts), INTERVAL '1' SECOND)", withUnique, nil)
	sessions.judge = judgeSessions
	return []timedQuery{
		windowQuery("TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '1' SECOND)", withUnique, func(ms int) [][2]int {
			return [][2]int{{(ms-1000)/2000*2000 + 1000, (ms-1000)/2000*2000 + 3000}}
		}),
		windowQuery(hop, combinable, hopping), windowQuery(hop, withUnique, hopping),
		windowQuery(cumulate, combinable, cumulating), windowQuery(cumulate, withUnique, cumulating), sessions,
		overQuery("", func(p []timedEvent, other, own int) bool { return p[other].ms <= p[own].ms }),
		overQuery("ROWS 2 PRECEDING", func(_ []timedEvent, other, own int) bool { return other <= own && other >= own-2 }),
		overQuery("RANGE INTERVAL '1' SECOND PRECEDING", func(p []timedEvent, other, own int) bool {
			return p[other].ms <= p[own].ms && p[other].ms >= p[own].ms-1000
		}),
		{`SELECT a.ms, b.ms FROM (SELECT * FROM e WHERE punctual) a FULL JOIN (SELECT * FROM e WHERE punctual) b
			ON a.k = b.k AND a.v < b.v AND b.ts >= a.ts - INTERVAL '0.2' SECOND AND b.ts < a.ts + INTERVAL '0.5' SECOND`, judgeIntervalJoin},
		{`WITH latest AS (SELECT k, v, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM e WHERE punctual) WHERE n = 1)
			SELECT a.ms, b.v FROM (SELECT * FROM e WHERE punctual) a LEFT JOIN latest FOR SYSTEM_TIME AS OF a.ts AS b ON b.k = a.k + 1`, judgeTemporalJoin},
	}
}

// The result must not depend on how events are batched, on crashes, or on whether a view came before its events.
func TestTimeAgainstNaiveEvaluation(t *testing.T) {
	for seed := range uint64(seeds(8)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rng, h, queries := rand.New(rand.NewPCG(seed, 1)), newHarness(t), timedQueries()
			h.sql(fmt.Sprintf("CREATE TABLE e (k INT, v INT, ms BIGINT, punctual BOOLEAN, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.%d' SECOND)", timeDelay))
			var events []timedEvent
			mark, now, created := math.MinInt, 10_000, 0
			for round := range 12 {
				var lines []string
				for range 1 + rng.IntN(20) {
					now += 100 * rng.IntN(5)
					e := timedEvent{rng.IntN(3), rng.IntN(6), now - 100*rng.IntN(4)*rng.IntN(8) - rng.IntN(2), mark}
					events, mark = append(events, e), max(mark, e.ms-timeDelay)
					lines = append(lines, fmt.Sprintf(`{"k": %d, "v": %d, "ms": %d, "punctual": %t}`, e.k, e.v, e.ms, e.ms > e.mark))
				}
				h.must(h.post(Post{Table: "e"}, strings.Join(lines, "\n")))
				for ; created < len(queries) && round >= int(seed%3); created++ {
					h.sql(fmt.Sprintf("CREATE VIEW v%d AS %s", created, queries[created].sql))
				}
				if rng.IntN(4) == 0 {
					h.crash(0, 0)
				}
				for i, q := range queries[:created] {
					h.equal(q.sql, h.rows(fmt.Sprint("v", i), 50), slices.Sorted(slices.Values(q.judge(events, mark))))
				}
			}
			h.must(h.post(Post{Table: "e"}, `{"ms": 9000000, "punctual": false}`))
			for _, i := range []int{0, 1, 2, 3, 4, 5, 8, 9} {
				if entries := h.stateEntries(fmt.Sprint("v", i)); entries > 25 {
					t.Errorf("%d entries of state outlive the windows of %s", entries, queries[i].sql)
				}
			}
		})
	}
}
