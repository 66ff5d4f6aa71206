package enrich

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// A keepRun edits the aggregates and the TTL of one view at random, while its events expire.
//
// Each call of the view is compared with a twin that has existed from the start. The twin leaves out the events that
// had expired when the call was added, so there is one for each hour. A TTL is either too long to act or the twins' own.
type keepRun struct {
	*harness
	random *rand.Rand
	from   string
	ttl    time.Duration
	hour   int
	// since gives, for each call of the view, the first hour that it covers.
	since map[int]int
}

const keepHours, keepRetention = 8, 2

var keepCalls = []string{
	"SUM(a)%s", "COUNT(*)%s", "AVG(b * 1.0)%s", "MIN(a)%s", "MAX(c)%s", "COUNT(DISTINCT b)%s", "SUM(DISTINCT a)%s",
	"LISTAGG(c)%s", "SUM(a * 0.5e0)%s", "FIRST_VALUE(b)%s", "COLLECT(a)%s", "VAR_POP(b)%s",
}

var keepInputs = []string{
	"events", "events WHERE a <> 3", "passed", "(SELECT * FROM events UNION ALL SELECT * FROM passed)",
	"(SELECT e.k, e.a, e.h, e.c, d.b FROM events e JOIN rates FOR SYSTEM_TIME AS OF PROCTIME() d ON d.id = e.b)",
}

func TestEditsKeepWhatTwinsHave(t *testing.T) {
	for seed := range uint64(2 * len(keepInputs)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := keepRun{harness: newHarness(t), random: rand.New(rand.NewPCG(seed, 16)), from: keepInputs[seed/2], since: map[int]int{0: 0}}
			r.ttl = time.Duration(seed%2) * 100 * time.Minute
			r.start()
			for r.hour = range keepHours {
				r.postEvents()
				for range 2 {
					r.edit()
					r.compare()
				}
				if r.random.IntN(3) == 0 {
					r.crash(0, seed)
				}
				r.pass(time.Hour)
				r.compare()
			}
		})
	}
}

func (r *keepRun) start() {
	script := fmt.Sprintf(`CREATE TABLE events (k INT, a INT, b INT, c STRING, h INT) WITH ('retention' = '%d min');
		CREATE TABLE rates (id INT PRIMARY KEY, b INT); INSERT INTO rates VALUES (0, 5), (1, 6), (2, 7);
		CREATE VIEW passed AS SELECT k, a, b, c, h FROM events; SET 'table.exec.state.ttl' = '%d s';`, keepRetention*60+30, int(r.ttl.Seconds()))
	for hour := range keepHours {
		var calls []string
		for i, call := range keepCalls {
			calls = append(calls, fmt.Sprintf(call+" AS c%d", fmt.Sprintf(" FILTER (WHERE h >= %d)", hour), i))
		}
		script += fmt.Sprintf("CREATE VIEW twin%d AS SELECT k, %s FROM %s GROUP BY k;", hour, commas(calls), r.from)
	}
	r.sql(script + "CREATE VIEW v AS SELECT k, SUM(a) AS c0 FROM " + r.from + " GROUP BY k")
}

func (r *keepRun) postEvents() {
	r.must(r.post(Post{Table: "rates"}, fmt.Sprintf(`{"id": %d, "b": %d}`, r.random.IntN(3), r.random.IntN(9))))
	var events strings.Builder
	for i := range 2 + r.random.IntN(5) {
		a := r.random.IntN(6) * min(i, 1) // the first is never filtered out
		fmt.Fprintf(&events, `{"k": %d, "a": %d, "b": %d, "c": "%c", "h": %d}`+"\n", r.random.IntN(5), a, r.random.IntN(3), 'a'+r.random.IntN(9), r.hour)
	}
	r.must(r.post(Post{Table: "events"}, events.String()))
}

func (r *keepRun) edit() {
	ttl := r.ttl
	if ttl == 0 {
		ttl = time.Duration(r.random.IntN(3)) * 24 * time.Hour
	} else if r.hour <= keepRetention {
		return // a rebuild from all the events would bring back the groups that the twins have forgotten
	}
	switch call := r.random.IntN(len(keepCalls)); r.random.IntN(5) {
	case 0:
		if !strings.Contains(r.from, "UNION") {
			r.sql(fmt.Sprintf("CREATE OR REPLACE VIEW passed AS SELECT k, a, b, c, h, 0 AS extra%d FROM events", call))
		}
	case 1:
		if len(r.since) > 1 {
			delete(r.since, r.calls()[0])
		}
	default:
		if _, has := r.since[call]; !has {
			r.since[call] = max(r.hour-keepRetention, 0)
		}
	}
	var calls []string
	for _, i := range r.calls() {
		calls = append(calls, fmt.Sprintf(keepCalls[i]+" AS c%d", "", i))
	}
	r.sql(fmt.Sprintf("SET 'table.exec.state.ttl' = '%d s'; CREATE OR REPLACE VIEW v AS SELECT %s, k FROM %s GROUP BY k", int(ttl.Seconds()), commas(calls), r.from))
}

// calls lists those of the view, in a random order.
func (r *keepRun) calls() []int {
	return slices.DeleteFunc(r.random.Perm(len(keepCalls)), func(i int) bool {
		_, has := r.since[i]
		return !has
	})
}

func (r *keepRun) compare() {
	column := func(view string, call int) (lines []string) {
		result := r.sql(fmt.Sprintf("SELECT k, c%d FROM %s", call, view))[0]
		for _, values := range result.Rows {
			lines = append(lines, printRow(result.Columns, values))
		}
		return slices.Sorted(slices.Values(lines))
	}
	for call, since := range r.since {
		r.equal(fmt.Sprintf("%s since hour %d, in hour %d", keepCalls[call], since, r.hour), column("v", call), column(fmt.Sprint("twin", since), call))
	}
	r.equal("the fold", r.follow("v").rows(), r.rows("v", 3))
}

func TestKeptStateCatchesUpWithPosts(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE events (n INT, data ROW<a INT>) WITH ('retention' = '1 h'); CREATE TABLE latest (id INT PRIMARY KEY, data ROW<a INT>);
		CREATE VIEW total AS SELECT SUM(n) AS n, SUM(data.a) AS a FROM events; CREATE VIEW alike AS SELECT data, COUNT(*) AS n FROM latest GROUP BY data`)
	h.must(h.post(Post{Table: "events"}, `{"n": 1000, "data": {"a": 1000}}`))
	h.pass(2 * time.Hour)
	var posts atomic.Int64
	group, edited := errgroup.Group{}, atomic.Bool{}
	group.Go(func() (err error) {
		for ; err == nil && !edited.Load(); posts.Add(1) {
			err = cmp.Or(h.post(Post{Table: "events"}, `{"n": 1, "data": {"a": 1}}`), h.post(Post{Table: "latest"}, fmt.Sprintf(`{"id": %d, "data": {"a": 1}}`, posts.Load())))
		}
		return err
	})
	fields := "a INT"
	for i := range 8 {
		before := posts.Load()
		h.eventually("another post", func() bool { return posts.Load() > before })
		fields = fmt.Sprintf("f%d INT, %s", i, fields)
		h.sql(fmt.Sprintf(`ALTER TABLE events MODIFY (n DECIMAL(2%d, %[1]d), data ROW<%s>); ALTER TABLE latest MODIFY data ROW<%[2]s>;
			SET 'table.exec.state.ttl' = '%[1]d d'; CREATE OR REPLACE VIEW total AS SELECT SUM(n) AS n, SUM(data.a) AS a, COUNT(f%[1]d) AS c%[1]d FROM (SELECT *, %[1]d AS f%[1]d FROM events)`, i, fields))
	}
	edited.Store(true)
	h.must(group.Wait())
	result := h.sql("SELECT CAST(t.n AS INT), t.a, t.c7, k.n, (SELECT SUM(data.a) FROM latest) FROM total t, alike k")[0]
	n := posts.Load()
	h.equal("the totals", []string{fmt.Sprint(len(result.Rows)), printRow(result.Columns, result.Rows[0])}, []string{"1", fmt.Sprintf("%d | %[1]d | %d | %[2]d | %[2]d", 1000+n, n)})
}

func TestACheckSaysWhatAnEditKeeps(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE gifts (amount INT) WITH ('retention' = '1 h'); CREATE VIEW raised AS SELECT SUM(amount) AS total FROM gifts; INSERT INTO gifts VALUES (5)`)
	h.pass(2 * time.Hour)
	edit := Script{Name: "edit.sql", SQL: "CREATE VIEW raised AS SELECT SUM(amount) AS total, COUNT(*) AS n FROM gifts"}
	checked := h.Check(context.Background(), edit)
	applied, err := h.Apply(context.Background(), edit)
	h.must(err)
	for _, plan := range []Preview{checked, applied} {
		h.equal("the plan", []string{plan.Effects[0].Change}, []string{"keeps the state that the edit does not touch, and builds the rest; " +
			"its readers get a reset; the new column n covers only the events that are still retained"})
	}
	h.equal("the rows", h.rows("raised", 10), []string{"5 | 0"})
}

func TestSubtractedValuesAreInNoFile(t *testing.T) {
	const erased = "erased-donor-zq"
	h := newHarness(t)
	h.sql(`CREATE TABLE gifts (donor STRING, amount INT) WITH ('retention' = '1 h'); SET 'table.exec.state.ttl' = '9 d';
		CREATE VIEW given AS SELECT donor, SUM(amount) FROM gifts GROUP BY donor; CREATE VIEW raised AS SELECT COUNT(DISTINCT donor), SUM(amount) FROM gifts`)
	gifts := `{"donor": "` + erased + `", "amount": 1} {"donor": "Bob", "amount": 10}`
	h.must(h.post(Post{Table: "gifts"}, gifts))
	h.pass(2 * time.Hour)
	h.must(h.post(Post{Table: "gifts"}, gifts))
	h.restart()
	if len(h.holders(erased)) == 0 {
		t.Fatal("no file has the value to begin with")
	}
	h.sql("ERASE FROM gifts WHERE donor = '" + erased + "'")
	h.equal("the files", h.holders(erased), nil)
	h.equal("the rows", append(h.rows("given", 10), h.rows("raised", 10)...), []string{"Bob | 20", "1 | 21"})
}
