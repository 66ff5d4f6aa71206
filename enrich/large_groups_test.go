package enrich

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// These tests take groups, partitions and windows past the sizes at which their state changes its form, and back.

type member struct{ id, g, v int }

func (m member) json() string { return fmt.Sprintf(`{"id": %d, "g": %d, "v": %d}`, m.id, m.g, m.v) }

func (h *harness) postMembers(p Post, members []member) {
	h.t.Helper()
	if len(members) > 0 {
		h.must(h.post(p, lines(len(members), func(i int) string { return members[i].json() })))
	}
}

// checkView compares both a view's rows and the fold of its changes.
func (h *harness) checkView(name string, want []string) {
	h.t.Helper()
	slices.Sort(want)
	h.equal(name, h.rows(name, 1000), want)
	h.equal("the changes of "+name, h.follow(name).rows(), want)
}

func withLargeSegments(h *harness) { h.segmentSize = 1 << 20 }

// A population is a keyed table t (id, g, v) that grows to some hundreds of rows in each of two groups, and is then emptied.
type population struct {
	*harness
	rng  *rand.Rand
	held map[int]member
	// arrived has each group's values in order of arrival.
	arrived [2][]int
}

func (p *population) retract(m member) {
	at := slices.Index(p.arrived[m.g], m.v)
	p.arrived[m.g] = slices.Delete(p.arrived[m.g], at, at+1)
	delete(p.held, m.id)
}

func (p *population) upsert(count, values int) {
	var posted []member
	for _, id := range p.rng.Perm(900)[:count] {
		m := member{id, p.rng.IntN(2), p.rng.IntN(values) - values/3}
		if old, exists := p.held[id]; exists && old.v == m.v {
			continue
		} else if exists {
			p.retract(old)
		}
		p.held[id], p.arrived[m.g], posted = m, append(p.arrived[m.g], m.v), append(posted, m)
	}
	p.postMembers(Post{Table: "t"}, posted)
}

// remove deletes the rows with the least values, the greatest, or the lowest ids.
func (p *population) remove(count int) {
	sign := p.rng.IntN(3) - 1
	doomed := slices.SortedFunc(maps.Values(p.held), func(a, b member) int { return cmp.Or(sign*(a.v-b.v), a.id-b.id) })
	doomed = doomed[:min(count, len(doomed))]
	for _, m := range doomed {
		p.retract(m)
	}
	p.postMembers(Post{Table: "t", Delete: true}, doomed)
}

func livePopulations(t *testing.T, views string, check func(*population)) {
	for seed := range uint64(seeds(3)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p := &population{harness: newHarness(t, withLargeSegments), rng: rand.New(rand.NewPCG(seed, 5)), held: map[int]member{}}
			p.sql("CREATE TABLE t (id INT PRIMARY KEY, g INT, v INT); " + views)
			values := []int{300, 100_000, 12}[seed%3]
			for round := 0; round < 12 || len(p.held) > 0; round++ {
				count := []int{1, 3, 300}[round%3]
				if round < 12 {
					p.upsert(count, values)
					check(p)
					count = (count + 5) / 6
				}
				p.remove(count)
				if round%7 == 6 {
					p.crash(0, 0)
				}
				check(p)
			}
			for _, view := range p.List(KindView) {
				if entries := p.stateEntries(view.Name); entries > 7 {
					t.Errorf("%d entries of state are left in %s, and not just the counts of its trees' nodes", entries, view.Name)
				}
			}
		})
	}
}

// percentileOf takes a fraction of so few bits that the result is exact. It returns four times that.
func percentileOf(values []int, fraction float64) int {
	sorted, place := slices.Sorted(slices.Values(values)), fraction*float64(len(values)-1)
	low, high := sorted[int(math.Floor(place))], sorted[int(math.Ceil(place))]
	return 4*low + int(4*(place-math.Floor(place)))*(high-low)
}

func distinctOf(values []int, counts func(int) bool) int {
	return len(slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(values))), func(v int) bool { return !counts(v) }))
}

func TestLargeGroupsAgainstNaiveEvaluation(t *testing.T) {
	const view = `CREATE VIEW folded AS SELECT g, MIN(v), CAST(MAX(CAST(v AS DOUBLE)) AS INT), MAX(CAST(v AS STRING)), FIRST_VALUE(v), LAST_VALUE(v),
		CAST(4 * PERCENTILE(v, 0.25) AS INT), CAST(4 * PERCENTILE(v, ARRAY[0.5, 1], 3)[2] AS INT),
		COUNT(DISTINCT v) FILTER (WHERE v < 0), COUNT(DISTINCT v) FILTER (WHERE MOD(v, 2) = 0) FROM t GROUP BY g`
	livePopulations(t, view, func(p *population) {
		var want []string
		for g, values := range p.arrived {
			if len(values) == 0 {
				continue
			}
			lastText := slices.MaxFunc(values, func(a, b int) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			want = append(want, fmt.Sprintf("%d | %d | %d | %d | %d | %d | %d | %d | %d | %d", g, slices.Min(values), slices.Max(values), lastText,
				values[0], values[len(values)-1], percentileOf(values, 0.25), percentileOf(values, 1),
				distinctOf(values, func(v int) bool { return v < 0 }), distinctOf(values, func(v int) bool { return v%2 == 0 })))
		}
		p.checkView("folded", want)
	})
}

// A ranking is a view of the rows whose number is within a limit.
type ranking struct {
	function string
	limit    int
	numbered bool
}

func rankings(functions ...string) (all []ranking) {
	for _, function := range functions {
		all = append(all, ranking{function, math.MaxInt, true}, ranking{function, 140, true}, ranking{function, 140, false})
	}
	return all
}

func (r ranking) name() string { return fmt.Sprintf("%s_%d_%t", r.function, r.limit, r.numbered) }

func (r ranking) sql(columns, order, from string) string {
	text := fmt.Sprintf("CREATE VIEW %s AS SELECT %s%s FROM (SELECT *, %s() OVER (PARTITION BY g ORDER BY %s) AS n FROM %s)",
		r.name(), columns, map[bool]string{true: ", n"}[r.numbered], r.function, order, from)
	if r.limit < math.MaxInt {
		text += fmt.Sprint(" WHERE n <= ", r.limit)
	}
	return text + ";"
}

// leaders numbers members by v, and ties as they come. It returns those within the limit, and their rows.
func (r ranking) leaders(members []member, show func(member) string) (leaders []member, rows []string) {
	members = slices.SortedStableFunc(slices.Values(members), func(a, b member) int { return cmp.Or(a.g-b.g, a.v-b.v) })
	var count, number int
	for i, m := range members {
		if i > 0 && m.g != members[i-1].g {
			count, number = 0, 0
		}
		count++
		switch ties := count > 1 && m.v == members[i-1].v; {
		case r.function == "ROW_NUMBER" || (r.function == "RANK" && !ties):
			number = count
		case !ties:
			number++
		}
		if number <= r.limit {
			leaders, rows = append(leaders, m), append(rows, show(m)+map[bool]string{true: fmt.Sprint(" | ", number)}[r.numbered])
		}
	}
	return leaders, rows
}

func showValue(m member) string { return fmt.Sprintf("%d | %d", m.g, m.v) }
func showID(m member) string    { return fmt.Sprint(m.id) }

// With no id, equal rows are copies of one item.
func TestLargePartitionsAgainstNaiveEvaluation(t *testing.T) {
	var views string
	all := rankings("ROW_NUMBER", "RANK", "DENSE_RANK")
	for _, r := range all {
		views += r.sql("g, v", "v", "(SELECT g, v FROM t)")
	}
	livePopulations(t, views, func(p *population) {
		for _, r := range all {
			_, want := r.leaders(slices.Collect(maps.Values(p.held)), showValue)
			p.checkView(r.name(), want)
		}
	})
}

func TestLargePartitionsOfEventsSettleTiesByArrival(t *testing.T) {
	rng, h, all := rand.New(rand.NewPCG(7, 8)), newHarness(t, withLargeSegments), rankings("ROW_NUMBER")
	h.sql(`CREATE TABLE s (id INT, g INT, v INT, pt AS PROCTIME());
		CREATE VIEW newest AS SELECT id, n FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY pt DESC) AS n FROM s) WHERE n <= 150;
		CREATE VIEW earliest AS SELECT id FROM s LIMIT 400`)
	for _, r := range all {
		h.sql(r.sql("id", "v", "s"))
	}
	var events []member
	for round, count := range []int{100, 1, 170, 1, 2, 400, 1, 1, 30} {
		for range count {
			events = append(events, member{len(events), rng.IntN(2), rng.IntN(40)})
		}
		h.postMembers(Post{Table: "s"}, events[len(events)-count:])
		if round == 4 {
			h.crash(0, 0)
		}
		for _, r := range all {
			_, want := r.leaders(events, showID)
			h.checkView(r.name(), want)
		}
		h.checkView("newest", strings.Split(strings.TrimSpace(lines(min(len(events), 150), func(i int) string { return fmt.Sprint(len(events)-1-i, " | ", i+1) })), "\n"))
		h.checkView("earliest", strings.Fields(lines(min(len(events), 400), func(i int) string { return fmt.Sprint(i) })))
	}
}

// A row that is forgotten keeps its place until it is outranked, its key comes back, or its partition has no other.
func TestLargePartitionsKeepTheirExpiredLeaders(t *testing.T) {
	rng, h, all := rand.New(rand.NewPCG(9, 10)), newHarness(t, withLargeSegments), rankings("RANK", "DENSE_RANK")
	h.sql("CREATE TABLE s (id INT, g INT, v INT)")
	held := make([]map[int]member, len(all))
	for i, r := range all {
		h.sql("SET 'table.exec.state.ttl' = '1 h';" + r.sql("id", "v", "(SELECT id, g, LAST_VALUE(v) AS v FROM s GROUP BY id, g)"))
		held[i] = map[int]member{}
	}
	postedIn, round := map[int]int{}, 0
	isExpired := func(m member) bool { return postedIn[m.id] < round-1 }
	check := func(posted []member) {
		for i, r := range all {
			for _, m := range posted {
				held[i][m.id] = m
			}
			members := slices.Collect(maps.Values(held[i]))
			leaders, _ := r.leaders(members, showID)
			maps.DeleteFunc(held[i], func(_ int, m member) bool {
				isInUse := slices.ContainsFunc(members, func(other member) bool { return other.g == m.g && !isExpired(other) })
				return isExpired(m) && (!isInUse || !slices.Contains(leaders, m))
			})
			_, want := r.leaders(slices.Collect(maps.Values(held[i])), showID)
			h.checkView(r.name(), want)
		}
	}
	for _, count := range []int{500, 100, 200, 2, 300, 0, 0} {
		var posted []member
		for _, id := range rng.Perm(700)[:count] {
			posted, postedIn[id] = append(posted, member{id, id % 2, rng.IntN(400)}), round
		}
		h.postMembers(Post{Table: "s"}, posted)
		check(posted)
		h.pass(45 * time.Minute)
		round++
		check(nil)
	}
}

// listsOf gives the calls of listCalls for some values in order of arrival.
func listsOf(values []int) string {
	texts := strings.Fields(lines(len(values), func(i int) string { return fmt.Sprint(values[i]) }))
	sorted := slices.Sorted(slices.Values(values))
	return fmt.Sprintf("%d | %s | [%s] | %d | %d", percentileOf(values, 0.75), strings.Join(texts, ","), strings.Join(texts, ","),
		sorted[len(sorted)/2], len(values))
}

const listCalls = `CAST(4 * PERCENTILE(v, 0.75) AS INT), LISTAGG(CAST(v AS STRING)), JSON_ARRAYAGG(v),
	ARRAY_AGG(v ORDER BY v)[CAST(COUNT(*) / 2 + 1 AS INT)], CARDINALITY(COLLECT(v))`

func TestLargeWindowsAgainstNaiveEvaluation(t *testing.T) {
	const hop, cumulate = "HOP(TABLE e, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND)", "CUMULATE(TABLE e, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND)"
	queries := []timedQuery{windowQuery(hop, listCalls, hopping), windowQuery(cumulate, listCalls, cumulating)}
	for _, delay := range []int{0, 700} {
		rng, h := rand.New(rand.NewPCG(11, 12)), newHarness(t, withLargeSegments)
		h.sql(fmt.Sprintf("CREATE TABLE e (k INT, v INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '0.%d' SECOND)", delay))
		for i, q := range queries {
			h.sql(fmt.Sprintf("CREATE VIEW v%d AS %s", i, q.sql))
		}
		feed := timedFeed{harness: h, delay: delay, mark: math.MinInt}
		for round, count := range []int{200, 1, 1, 150, 3, 200, 1, 200} {
			feed.post(count, func(i int) (k, v, ms int) { return 0, rng.IntN(100_000), 9000 + 8*i - rng.IntN(2)*rng.IntN(1500) })
			if round == 4 {
				h.crash(0, 0)
			}
			for i, q := range queries {
				h.checkView(fmt.Sprint("v", i), q.judge(feed.events, feed.mark))
			}
		}
		feed.finish()
	}
}

// Under a long delay a partition has many sessions open, which events join and merge in any order.
func TestManyOpenSessionsAgainstNaiveEvaluation(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(13, 14)), newHarness(t, withLargeSegments)
	q := windowQuery("SESSION(TABLE e PARTITION BY k, DESCRIPTOR(ts), INTERVAL '1' SECOND)", listCalls, nil)
	h.sql("CREATE TABLE e (k INT, v INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '90' SECOND); CREATE VIEW v AS " + q.sql)
	feed := timedFeed{harness: h, delay: 90_000, mark: math.MinInt}
	for round, count := range []int{20, 100, 1, 1, 300, 2, 300} {
		// Each value is its event's place, so that sorting gives the order of arrival.
		feed.post(count, func(i int) (k, v, ms int) { return rng.IntN(2), i, 200_000 + 300*i - 250*rng.IntN(400) })
		if round == 3 {
			h.crash(0, 0)
		}
		h.checkView("v", sessionsOf(feed.events, feed.mark, func(values []int) string { return listsOf(slices.Sorted(slices.Values(values))) }))
	}
	feed.finish()
}

// A timedFeed posts events to the table e, and follows its watermark.
type timedFeed struct {
	*harness
	delay, mark int
	events      []timedEvent
}

func (f *timedFeed) post(count int, event func(i int) (k, v, ms int)) {
	f.must(f.harness.post(Post{Table: "e"}, lines(count, func(int) string {
		k, v, ms := event(len(f.events))
		f.events, f.mark = append(f.events, timedEvent{k, v, ms, f.mark}), max(f.mark, ms-f.delay)
		return fmt.Sprintf(`{"k": %d, "v": %d, "ms": %d}`, k, v, ms)
	})))
}

// finish closes every window, and checks that their state is freed.
func (f *timedFeed) finish() {
	f.must(f.harness.post(Post{Table: "e"}, `{"ms": 9000000}`))
	for _, view := range f.List(KindView) {
		if entries := f.stateEntries(view.Name); entries > 15 {
			f.t.Errorf("%d entries of state outlive the windows of %s", entries, view.Name)
		}
	}
}
