package enrich

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// A rangeRow is an event at the point low, or a range. Each bound is a place in the order of a rangeDomain, or NaN for NULL.
type rangeRow struct {
	id, key   int
	low, high float64
}

// A rangeDomain gives the types of x, lo and hi, and writes a place as a value of each.
type rangeDomain struct {
	name    string
	types   [3]string
	write   func(column, place int) string
	options string // of the table of ranges
}

var rangeDomains = []rangeDomain{
	{name: "integers to their limits", types: [3]string{"BIGINT", "BIGINT", "DECIMAL(19, 0)"}, write: func(_, place int) string {
		if place < 0 {
			return fmt.Sprint(math.MinInt64 + int64(place+rangePlaces))
		}
		return fmt.Sprint(math.MaxInt64 - int64(rangePlaces-place))
	}},
	{name: "mixed numbers", types: [3]string{"INT", "DECIMAL(10, 2)", "DOUBLE"}, write: func(_, place int) string { return fmt.Sprint(place) }},
	{name: "wide decimals", types: [3]string{"DECIMAL(38, 0)", "DECIMAL(38, 10)", "DECIMAL(30, 2)"}, write: func(_, place int) string {
		return fmt.Sprintf("%de20", place)
	}},
	{name: "dates and times", types: [3]string{"TIMESTAMP(9)", "DATE", "TIMESTAMP(0)"}, write: func(column, place int) string {
		return `"` + time.Unix(0, 0).UTC().AddDate(0, 0, place).Format([]string{time.DateTime, time.DateOnly, time.DateTime}[column]) + `"`
	}},
	// Long texts make deep trees of few rows.
	{name: "long texts", types: [3]string{"STRING", "STRING", "VARCHAR(300)"}, write: func(_, place int) string {
		return fmt.Sprintf(`"%s%03d"`, strings.Repeat("a", 130), place+rangePlaces)
	}},
	{name: "collated texts", types: [3]string{"STRING", "STRING", "STRING"}, options: ", 'collated' = 'lo hi'", write: func(column, place int) string {
		return fmt.Sprintf(`"%s%03d%s"`, []string{"a", "A", "a"}[column], place+rangePlaces, []string{"", "", "  "}[column])
	}},
}

// Places run from the negative of rangePlaces up to it.
const rangePlaces = 60

// A rangeCondition compares e.x with r.lo and r.hi. A comparison with NaN is false, as one with NULL is not true.
type rangeCondition struct {
	sql   string
	holds func(e, r rangeRow) bool
}

var rangeConditions = []rangeCondition{
	{"e.x BETWEEN r.lo AND r.hi", func(e, r rangeRow) bool { return r.low <= e.low && e.low <= r.high }},
	{"e.k = r.k AND r.hi > e.x AND r.lo < e.x", func(e, r rangeRow) bool { return e.key == r.key && r.low < e.low && e.low < r.high }},
	{"e.x >= r.lo AND (r.hi IS NULL OR e.x < r.hi) AND e.k <> r.k", func(e, r rangeRow) bool {
		return r.low <= e.low && (math.IsNaN(r.high) || e.low < r.high) && e.key != r.key
	}},
	{"(e.x > r.hi OR r.lo IS NULL) AND MOD(e.id + r.id, 7) = 0", func(e, r rangeRow) bool {
		return (e.low > r.high || math.IsNaN(r.low)) && (e.id+r.id)%7 == 0
	}},
}

type rangeTrial struct {
	*harness
	rng            *rand.Rand
	domain         rangeDomain
	condition      rangeCondition
	events, ranges map[int]rangeRow
	lookedUp       []string
}

func TestRangeJoinsMatchANaiveEvaluator(t *testing.T) {
	for i, domain := range rangeDomains {
		for j, condition := range rangeConditions {
			if (i+j)%2 == 1 || (i != j && testservices.Race()) {
				continue
			}
			t.Run(domain.name+"/"+condition.sql, func(t *testing.T) {
				h := newHarness(t, withLargeSegments)
				trial := rangeTrial{h, rand.New(rand.NewPCG(uint64(i), uint64(j))), domain, condition, map[int]rangeRow{}, map[int]rangeRow{}, nil}
				trial.run((i/2+j/2)%2 == 0)
			})
		}
	}
}

// run grows both sides past the size at which they are indexed, and then empties what it can.
func (t *rangeTrial) run(streamed bool) {
	on, key := t.condition.sql, map[bool]string{false: " PRIMARY KEY"}[streamed]
	t.setSource("r", "")
	t.sql(fmt.Sprintf(`CREATE TABLE e (id INT%s, k INT, x %s);
		CREATE TABLE r (id INT PRIMARY KEY, k INT, lo %s, hi %s) WITH ('connector' = 'memory'%s);
		CREATE VIEW inner_join AS SELECT e.id, r.id AS r FROM e, r WHERE %[6]s;
		CREATE VIEW full_join AS SELECT e.id, r.id AS r FROM e FULL JOIN r ON %[6]s;
		CREATE VIEW matched AS SELECT id FROM e WHERE EXISTS (SELECT 1 FROM r WHERE %[6]s);
		CREATE VIEW unused AS SELECT id FROM r WHERE NOT EXISTS (SELECT 1 FROM e WHERE %[6]s);
		CREATE VIEW looked_up AS SELECT e.id, r.id AS r FROM e LEFT JOIN r FOR SYSTEM_TIME AS OF PROCTIME() ON %[6]s`,
		key, t.domain.types[0], t.domain.types[1], t.domain.types[2], t.domain.options, on))
	for round := range 9 {
		t.changeRanges(round < 5)
		t.changeEvents(round < 5 || streamed, round)
		if round == 4 {
			t.crash(0, 0)
		}
		t.check()
	}
	if streamed {
		t.copyView("looked_up", "replayed")
		t.equal("a replay", t.rows("replayed", 1000), t.lookedUp)
	}
}

func (t *rangeTrial) place() float64 {
	if t.rng.IntN(15) == 0 {
		return math.NaN()
	}
	return float64(t.rng.IntN(2*rangePlaces+1) - rangePlaces)
}

func (t *rangeTrial) write(column int, place float64) string {
	if math.IsNaN(place) {
		return "null"
	}
	return t.domain.write(column, int(place))
}

// changeRanges makes most ranges short, some empty and a few huge.
func (t *rangeTrial) changeRanges(grow bool) {
	for _, id := range slices.Sorted(maps.Keys(t.ranges)) {
		if t.rng.IntN(10) == 0 || (!grow && t.rng.IntN(2) == 0) {
			delete(t.ranges, id)
		}
	}
	for i := 0; grow && i < 40; i++ {
		r := rangeRow{t.rng.IntN(200), t.rng.IntN(2), t.place(), t.place()}
		if t.rng.IntN(8) > 0 && !math.IsNaN(r.high) {
			r.high = min(max(r.low+float64(t.rng.IntN(6)-1), -rangePlaces), rangePlaces)
		}
		t.ranges[r.id] = r
	}
	var source strings.Builder
	for _, id := range slices.Sorted(maps.Keys(t.ranges)) {
		r := t.ranges[id]
		fmt.Fprintf(&source, `{"id": %d, "k": %d, "lo": %s, "hi": %s}`+"\n", r.id, r.key, t.write(1, r.low), t.write(2, r.high))
	}
	t.setSource("r", source.String())
	t.play([]command{{words: []string{"refresh", "r", "force"}}})
}

func (t *rangeTrial) changeEvents(grow bool, round int) {
	var posted, deleted []string
	for _, id := range slices.Sorted(maps.Keys(t.events)) {
		if !grow && t.rng.IntN(2) == 0 {
			delete(t.events, id)
			deleted = append(deleted, fmt.Sprintf(`{"id": %d}`, id))
			t.lookedUp = slices.DeleteFunc(t.lookedUp, func(row string) bool { return strings.HasPrefix(row, fmt.Sprint(id, " |")) })
		}
	}
	for i := 0; grow && i < 30; i++ {
		e := rangeRow{id: 100*round + i, key: t.rng.IntN(2), low: t.place()}
		t.events[e.id] = e
		posted = append(posted, fmt.Sprintf(`{"id": %d, "k": %d, "x": %s}`, e.id, e.key, t.write(0, e.low)))
		pairs, unmatched, _ := t.join(map[int]rangeRow{e.id: e})
		t.lookedUp = slices.Concat(t.lookedUp, pairs, suffixed(unmatched, " | NULL"))
	}
	t.must(t.post(Post{Table: "e", Delete: !grow}, strings.Join(append(posted, deleted...), "\n")))
}

// join tries every pair. It also returns the ids of the events and of the ranges that have no match.
func (t *rangeTrial) join(events map[int]rangeRow) (pairs, unmatched, unused []string) {
	used := map[int]bool{}
	for _, e := range events {
		before := len(pairs)
		for _, r := range t.ranges {
			if t.condition.holds(e, r) {
				pairs, used[r.id] = append(pairs, fmt.Sprint(e.id, " | ", r.id)), true
			}
		}
		if len(pairs) == before {
			unmatched = append(unmatched, fmt.Sprint(e.id))
		}
	}
	for id := range t.ranges {
		if !used[id] {
			unused = append(unused, fmt.Sprint(id))
		}
	}
	return pairs, unmatched, unused
}

func suffixed(rows []string, suffix string) (extended []string) {
	for _, row := range rows {
		extended = append(extended, row+suffix)
	}
	return extended
}

func (t *rangeTrial) check() {
	pairs, unmatched, unused := t.join(t.events)
	full := slices.Concat(pairs, suffixed(unmatched, " | NULL"))
	for _, id := range unused {
		full = append(full, "NULL | "+id)
	}
	var matched []string
	for id := range t.events {
		if !slices.Contains(unmatched, fmt.Sprint(id)) {
			matched = append(matched, fmt.Sprint(id))
		}
	}
	for view, want := range map[string][]string{"inner_join": pairs, "full_join": full, "matched": matched, "unused": unused, "looked_up": t.lookedUp} {
		slices.Sort(want)
		t.equal(view, t.rows(view, 1000), want)
		t.equal("the fold of "+view, t.follow(view).rows(), want)
		if len(want) > 0 {
			t.checkOneID(view, want)
		}
	}
}

// checkOneID reads a view by a value of its first column, which need not scan it.
func (t *rangeTrial) checkOneID(view string, all []string) {
	idOf := func(row string) string { return strings.Fields(row)[0] }
	id := idOf(all[t.rng.IntN(len(all))])
	if id == "NULL" {
		return
	}
	var got []string
	result := t.sql(fmt.Sprintf("SELECT * FROM %s WHERE id = %s", view, id))[0]
	for _, values := range result.Rows {
		got = append(got, printRow(result.Columns, values))
	}
	slices.Sort(got)
	t.equal(view+" for "+id, got, slices.DeleteFunc(slices.Clone(all), func(row string) bool { return idOf(row) != id }))
}

// A condition under IS TRUE gives the planner no range, so each view has a twin that tries every pair.
func TestRangeJoinsForgetAsUnindexedOnesDo(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(5, 6)), newHarness(t, withLargeSegments)
	h.sql(`CREATE TABLE a (lo INT, hi INT); CREATE TABLE b (lo INT, hi INT)`)
	queries := []string{
		"SELECT a.*, b.lo AS b FROM a JOIN b ON %s", "SELECT a.*, b.lo AS b FROM a FULL JOIN b ON %s",
		"SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b WHERE %s)", "SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE %s)",
	}
	const overlap = "a.lo < b.hi AND b.lo < a.hi"
	for i, query := range queries {
		h.sql(fmt.Sprintf("SET 'table.exec.state.ttl' = '1 h'; CREATE VIEW indexed%d AS %s; CREATE VIEW plain%[1]d AS %[3]s",
			i, fmt.Sprintf(query, overlap), fmt.Sprintf(query, "("+overlap+") IS TRUE")))
	}
	for round := range 16 {
		for _, table := range []string{"a", "b"} {
			h.must(h.post(Post{Table: table}, lines(rng.IntN(40)*min(max(12-round, 0), 1), func(int) string {
				low := rng.IntN(300)
				return fmt.Sprintf(`{"lo": %d, "hi": %d}`, low, low+rng.IntN(5))
			})))
			h.pass(9 * time.Minute)
		}
		for i := range queries {
			indexed, plain := fmt.Sprint("indexed", i), fmt.Sprint("plain", i)
			h.equal(indexed, h.rows(indexed, 1000), h.rows(plain, 1000))
			h.equal("the fold of "+indexed, h.follow(indexed).rows(), h.follow(plain).rows())
		}
	}
	for i := range queries {
		const nodeCounters = 2
		if left, plain := h.stateEntries(fmt.Sprint("indexed", i)), h.stateEntries(fmt.Sprint("plain", i)); left > plain+nodeCounters {
			t.Errorf("%s keeps %d entries of state, and %d with no index", queries[i], left, plain)
		}
	}
}

// Each side in turn runs far ahead of the other, on one key. No row is late.
func TestTimeJoinsOnAHotKeyMatchANaiveEvaluator(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(7, 8)), newHarness(t, withLargeSegments)
	h.sql(`CREATE TABLE a (k INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
		CREATE TABLE b (k INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
		CREATE VIEW near AS SELECT a.ms, b.ms AS b FROM a FULL JOIN b ON a.k = b.k AND b.ts > a.ts - INTERVAL '0.02' SECOND AND b.ts <= a.ts;
		CREATE VIEW versions AS SELECT k, ms, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM b) WHERE n = 1;
		CREATE VIEW latest AS SELECT a.ms, v.ms AS b FROM a JOIN versions FOR SYSTEM_TIME AS OF a.ts AS v ON a.k = v.k`)
	times := map[string][]int{"a": {0}, "b": {0}}
	for round := range 12 {
		table := []string{"a", "b"}[rng.IntN(2)]
		h.must(h.post(Post{Table: table}, lines(rng.IntN(testservices.Scale(600)), func(int) string {
			times[table] = append(times[table], times[table][len(times[table])-1]+1+rng.IntN(30))
			return fmt.Sprintf(`{"k": 1, "ms": %d}`, times[table][len(times[table])-1])
		})))
		if round == 6 {
			h.crash(0, 0)
		}
	}
	for _, table := range []string{"a", "b"} {
		h.must(h.post(Post{Table: table}, `{"k": 2, "ms": 1000000}`))
	}
	var near, latest []string
	a, b, used := times["a"][1:], times["b"][1:], map[int]bool{}
	for _, x := range a {
		before, version := len(near), 0
		for _, y := range b {
			if y <= x {
				version = y
			}
			if x-20 < y && y <= x {
				near, used[y] = append(near, fmt.Sprint(x, " | ", y)), true
			}
		}
		if len(near) == before {
			near = append(near, fmt.Sprint(x, " | NULL"))
		}
		if version > 0 {
			latest = append(latest, fmt.Sprint(x, " | ", version))
		}
	}
	for _, y := range b {
		if !used[y] {
			near = append(near, fmt.Sprint("NULL | ", y))
		}
	}
	h.equal("the interval join", h.rows("near", 1000), slices.Sorted(slices.Values(append(near, "1000000 | 1000000"))))
	h.equal("the temporal join", h.rows("latest", 1000), slices.Sorted(slices.Values(latest)))
}

// Most events here have the same few values, and each is long, so that the leaves of their index fill page after page.
func TestARangeFindsItsEventsAmongMany(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(9, 10)), newHarness(t, withLargeSegments)
	h.sql(`CREATE TABLE e (x STRING); CREATE TABLE r (id INT PRIMARY KEY, lo STRING, hi STRING);
		CREATE VIEW v AS SELECT id, COUNT(*) FROM e JOIN r ON x BETWEEN lo AND hi GROUP BY id`)
	text := func(place int) string { return fmt.Sprintf(`"%s%04d"`, strings.Repeat("x", 300), place) }
	var events []int
	for round := range 8 {
		for range 6 {
			h.must(h.post(Post{Table: "e"}, lines(1+rng.IntN(1<<round*4), func(int) string {
				events = append(events, []int{rng.IntN(5000), len(events), 700}[rng.IntN(3)])
				return `{"x": ` + text(events[len(events)-1]) + "}"
			})))
		}
		var want []string
		h.must(h.post(Post{Table: "r"}, lines(20, func(id int) string {
			low := rng.IntN(1 + len(events))
			high := low + rng.IntN(300)
			if inside := slices.DeleteFunc(slices.Clone(events), func(x int) bool { return x < low || x > high }); len(inside) > 0 {
				want = append(want, fmt.Sprint(id, " | ", len(inside)))
			}
			return fmt.Sprintf(`{"id": %d, "lo": %s, "hi": %s}`, id, text(low), text(high))
		})))
		slices.Sort(want)
		h.equal("counts", h.rows("v", 100), want)
	}
}

func TestOverLargeFramesMatchesANaiveEvaluator(t *testing.T) {
	const frame, offset = 150, 40
	rng, h := rand.New(rand.NewPCG(11, 12)), newHarness(t, withLargeSegments)
	h.sql(fmt.Sprintf(`CREATE TABLE e (k INT, i INT, v INT, ts AS TO_TIMESTAMP_LTZ(i, 3), WATERMARK FOR ts AS ts);
		CREATE VIEW v AS SELECT i, MIN(v) OVER w, MAX(v) OVER t, FIRST_VALUE(v) OVER t, LAST_VALUE(v) OVER w,
			LAG(v, %d, -1) OVER (PARTITION BY k ORDER BY ts) FROM e
		WINDOW w AS (PARTITION BY k ORDER BY ts ROWS %d PRECEDING), t AS (PARTITION BY k ORDER BY ts RANGE INTERVAL '%.3f' SECOND PRECEDING)`,
		offset, frame, 2*frame/1000.0))
	var (
		values [2][]int
		want   []string
	)
	for round, i := 0, 0; round < 9; round++ {
		h.must(h.post(Post{Table: "e"}, lines(100+rng.IntN(100), func(int) string {
			i++
			v := []int{i, -i, rng.IntN(1000)}[round/3]
			values[i%2] = append(values[i%2], v)
			own, earlier := values[i%2], -1
			if len(own) > offset {
				earlier = own[len(own)-1-offset]
			}
			own = own[max(len(own)-1-frame, 0):]
			want = append(want, fmt.Sprintf("%d | %d | %d | %d | %d | %d", i, slices.Min(own), slices.Max(own), own[0], v, earlier))
			return fmt.Sprintf(`{"k": %d, "i": %d, "v": %d}`, i%2, i, v)
		})))
		if round == 4 {
			h.crash(0, 0)
		}
	}
	slices.Sort(want)
	h.equal("rows", h.rows("v", 1000), want)
}
