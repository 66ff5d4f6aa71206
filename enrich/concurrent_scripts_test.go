package enrich

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/row"
)

// meanwhile runs work on another goroutine, and fails the test if the caller's own work keeps it from finishing.
func (h *harness) meanwhile(what string, work func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		if err != nil {
			h.t.Errorf("%s: %v", what, err)
		}
	case <-time.After(10 * time.Second):
		h.t.Errorf("%s is held up", what)
	}
}

// withHook adds the function HOOK, which gives its argument after showing it to a test.
func withHook(hook *func(n int64)) func(*harness) {
	return func(h *harness) {
		integer := row.IntType
		h.config.Functions = []Function{{Name: "HOOK", Args: []row.Type{integer}, Result: integer, Call: func(args []row.Value) (row.Value, error) {
			if *hook != nil {
				(*hook)(args[0].Int())
			}
			return args[0], nil
		}}}
	}
}

func TestAScriptThatWaitsForAnotherSystemHoldsUpNoOther(t *testing.T) {
	scans := 0
	h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
		scans++
		h.meanwhile("a post", func() error { return h.post(Post{Table: "e"}, `{"id": 2}`) })
		h.meanwhile("a script", func() error { return h.tryScript("DROP VIEW old; CREATE VIEW other AS SELECT SUM(id) FROM e") })
		h.meanwhile("an apply", func() error {
			_, err := h.Apply(context.Background(), Script{Name: "a.sql", SQL: "CREATE TABLE applied (id INT)"})
			return err
		})
		return nil
	}))
	h.sql("CREATE TABLE e (id INT); CREATE VIEW old AS SELECT COUNT(*) FROM e; INSERT INTO e VALUES (1)")
	h.sql("CREATE VIEW mine AS SELECT MAX(id) FROM e" + slowTable)
	if scans != 1 {
		t.Errorf("the table was read %d times", scans)
	}
	h.must(h.post(Post{Table: "e"}, `{"id": 3}`))
	h.crash(0, 0)
	h.equal("the views", h.describeAll(KindView), []string{"mine: 3", "other: 6"})
	h.info(KindTable, "applied")
}

func TestABackfillHoldsUpNoOtherScriptAndEndsWithItsClient(t *testing.T) {
	var hook func(int64)
	h := newHarness(t, withHook(&hook))
	h.sql("CREATE TABLE e (id INT); CREATE VIEW old AS SELECT COUNT(*) FROM e")
	for range 20 {
		h.must(h.post(Post{Table: "e"}, strings.Repeat(`{"id": 1}`, 100)))
	}
	ctx, leave := context.WithCancel(t.Context())
	calls := 0
	hook = func(int64) {
		calls++
		switch calls {
		case 1:
			h.meanwhile("a DROP", func() error { return h.tryScript("DROP VIEW old") })
		case 150:
			leave()
		}
	}
	if _, err := h.Exec(ctx, Script{SQL: "CREATE VIEW v AS SELECT HOOK(id) FROM e"}); !errors.Is(err, context.Canceled) || calls > 200 {
		t.Fatalf("the script gave %v after %d rows", err, calls)
	}
	h.equal("the views", h.describeAll(KindView), nil)
}

// describeAll gives each table or view with its rows.
func (h *harness) describeAll(kind Kind) (all []string) {
	for _, info := range h.List(kind) {
		all = append(all, info.Name+": "+strings.Join(h.rows(info.Name, 100), ", "))
	}
	slices.Sort(all)
	return all
}

// Whatever one script does while another is waiting, both must end as if the quick one had come first.
func TestScriptsThatOverlapEndAsIfTheyRanInTurn(t *testing.T) {
	const start = `CREATE TABLE e (id INT, k INT); CREATE TABLE d (k INT PRIMARY KEY, n INT); CREATE DATABASE shop;
		CREATE VIEW sums AS SELECT k, SUM(id) AS n FROM e GROUP BY k; CREATE VIEW big AS SELECT * FROM sums WHERE n > 1;
		CREATE TABLE out (k INT PRIMARY KEY, n INT) WITH ('connector' = 'topic'); INSERT INTO out SELECT * FROM sums;
		INSERT INTO d VALUES (0, 10), (1, 11); INSERT INTO e VALUES (1, 0), (2, 1), (3, 1)`
	scripts := []string{
		"DROP VIEW big", "DROP VIEW sums CASCADE", "DROP TABLE d", "DROP TABLE IF EXISTS shop.t", "DROP DATABASE shop",
		"CREATE TABLE shop.t (id INT)", "CREATE TABLE IF NOT EXISTS SUMS (id INT)", "CREATE VIEW v AS SELECT COUNT(*) AS n FROM e",
		"CREATE VIEW V AS SELECT MAX(n) AS n FROM big", "CREATE VIEW w AS SELECT n FROM d",
		"CREATE VIEW looked AS SELECT e.id, d.n FROM e JOIN d FOR SYSTEM_TIME AS OF PROCTIME() ON e.k = d.k",
		"CREATE OR REPLACE VIEW sums AS SELECT k, MAX(id) AS n FROM e GROUP BY k", "ALTER TABLE e ADD note STRING", "ALTER TABLE d ADD note STRING",
		"INSERT INTO e (id, k) VALUES (7, 0)", "INSERT INTO d (k, n) VALUES (1, 12)", "INSERT INTO out VALUES (5, 5)", "INSERT INTO out SELECT k, n + 1 FROM sums",
		"ERASE FROM e WHERE id = 2",
	}
	outcome := func(h *harness, errs ...error) []string {
		h.restart()
		h.must(h.post(Post{Table: "e"}, `{"id": 4, "k": 0}`))
		sent := slices.Sorted(maps.Values(h.delivered("out").latest))
		return slices.Concat([]string{fmt.Sprint(errs)}, h.describeAll(KindTable), h.describeAll(KindView), sent)
	}
	pairs := rand.New(rand.NewPCG(1, 1)).Perm(len(scripts) * len(scripts))
	for _, pair := range pairs[:min(seeds(30), len(pairs))] {
		quick, slow := scripts[pair/len(scripts)], scripts[pair%len(scripts)]+slowTable
		t.Run(fmt.Sprint(pair), func(t *testing.T) {
			t.Parallel()
			var quickErr error
			isFirst := true
			h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
				if isFirst {
					isFirst = false
					// An ERASE has committed once the slow script conflicts, but waits for that before it rewrites the files.
					ctx, cancel := context.WithCancel(context.Background())
					defer cancel()
					go func() {
						for ctx.Err() == nil && !h.hasErased() {
							time.Sleep(time.Millisecond)
						}
						cancel()
					}()
					_, quickErr = h.Exec(ctx, Script{SQL: quick})
				}
				return nil
			}))
			twin := newHarness(t, withSlowScan(func(context.Context, *harness) error { return nil }))
			h.sql(start)
			twin.sql(start)
			slowErr := h.tryScript(slow)
			if isFirst { // the slow script was refused before it waited, so the quick one has not run
				h.equal(slow, outcome(h, nil, slowErr), outcome(twin, nil, twin.tryScript(slow)))
				return
			}
			h.equal(quick+" during "+slow, outcome(h, quickErr, slowErr), outcome(twin, twin.tryScript(quick), twin.tryScript(slow)))
		})
	}
}

func TestAScriptThatIsOvertakenAgainAndAgainRunsAlone(t *testing.T) {
	scans := 0
	h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
		scans++
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		if scans > 3 {
			time.AfterFunc(20*time.Millisecond, cancel)
		}
		_, err := h.Exec(ctx, Script{SQL: fmt.Sprintf("ALTER TABLE e ADD c%d INT", scans)})
		if (err != nil) != (scans > 3) {
			t.Errorf("during try %d, another script gave %v", scans, err)
		}
		return nil
	}))
	h.sql("CREATE TABLE e (id INT); INSERT INTO e VALUES (1)")
	h.sql("CREATE VIEW v AS SELECT * FROM e" + slowTable)
	h.equal("the view", h.rows("v", 10), []string{"1 | NULL | NULL | NULL"})
}

func TestALookupThatAScriptWaitsForHoldsUpNoPost(t *testing.T) {
	const view = "CREATE VIEW v AS SELECT k.id, s.boss FROM clicks k JOIN staff FOR SYSTEM_TIME AS OF PROCTIME() s ON k.id = s.id"
	t.Run("in the last stretch", func(t *testing.T) {
		var onFind func()
		h := newLookupHarness(t, &onFind)
		h.must(h.post(Post{Table: "clicks"}, `{"id": 1}`))
		next := 2
		onFind = func() { // each lookup leaves another event to be followed
			if next <= 5 {
				h.meanwhile("a post", func() error { return h.post(Post{Table: "clicks"}, fmt.Sprintf(`{"id": %d}`, next)) })
				next++
			}
		}
		h.sql(view)
		h.equal("the view", h.rows("v", 10), []string{"1 | 2", "2 | 3", "3 | 4", "4 | 5", "5 | 6"})
	})
	t.Run("for its VALUES", func(t *testing.T) {
		var onFind func()
		h := newLookupHarness(t, &onFind)
		h.sql(view)
		var hasPosted atomic.Bool
		onFind = func() {
			if !hasPosted.Swap(true) {
				h.meanwhile("a post", func() error { return h.post(Post{Table: "clicks"}, `{"id": 2}`) })
			}
		}
		h.sql("INSERT INTO clicks VALUES (1)")
		h.equal("the view", h.rows("v", 10), []string{"1 | 2", "2 | 3"})
	})
}

// Each time that a script works out the row 0, a post to the same table must get through, and reach the sink.
func TestASinkIsFilledWhilePostsGoOn(t *testing.T) {
	const (
		insert  = "INSERT INTO out SELECT id, n FROM t WHERE HOOK(id) >= 0;"
		edited  = "INSERT INTO out SELECT id, n + 1 FROM t WHERE HOOK(id) >= 0 AND n <> 2;"
		keyless = "INSERT INTO out SELECT HOOK(id), n + 1 FROM t WHERE n <> 2;"
	)
	for name, c := range map[string]struct {
		before  string
		scripts []string
		want    string
	}{
		"new":          {"", []string{insert}, insert},
		"edited":       {insert, []string{edited}, edited},
		"no key":       {insert, []string{keyless}, keyless},
		"resynced":     {insert, []string{"resync"}, insert},
		"new column":   {insert, []string{"ALTER TABLE out MODIFY n BIGINT;" + edited}, edited},
		"left and fed": {"CREATE VIEW v AS SELECT id, n FROM t WHERE HOOK(id) >= 0; INSERT INTO out SELECT * FROM v", []string{"DROP VIEW v CASCADE", edited}, edited},
	} {
		for _, mode := range []string{"upsert", "retract"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				var hook func(int64)
				h := newHarness(t, withHook(&hook))
				h.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE out (id INT PRIMARY KEY, n INT) WITH ('connector' = 'topic', 'mode' = '" + mode + "');" + c.before)
				h.must(h.post(Post{Table: "t"}, lines(20, func(i int) string { return fmt.Sprintf(`{"id": %d, "n": %d}`, i, i%3) })))
				posts := 0
				hook = func(id int64) {
					if id == 0 {
						posts++
						h.meanwhile("an upsert", func() error {
							return h.post(Post{Table: "t"}, fmt.Sprintf(`{"id": %d, "n": 2} {"id": %d, "n": 7} {"id": %d, "n": 1}`, posts, 10+posts, 100+posts))
						})
						h.meanwhile("a delete", func() error { return h.post(Post{Table: "t", Delete: true}, fmt.Sprintf(`{"id": %d}`, 20-posts)) })
					}
				}
				for _, script := range c.scripts {
					if script != "resync" {
						h.sql(script)
					} else if _, err := h.Resync(t.Context(), "out", false); err != nil {
						t.Fatal(err)
					}
				}
				hook = nil
				want := h.selected(strings.TrimPrefix(c.want, "INSERT INTO out "))
				topic := h.delivered("out")
				h.equal("the topic", slices.Sorted(maps.Values(topic.latest)), want)
				if posts == 0 {
					t.Fatal("no row was listed")
				}
				if mode == "retract" && name != "resynced" {
					h.equal("the sum of the changes", foldRecords(t, topic.records), want)
				}
			})
		}
	}
}

// An append-only INSERT's rows are in its channel, which grows while a script works out what the sink is to be sent.
func TestARebuiltSinkIsSentTheDifferenceWhilePostsGoOn(t *testing.T) {
	for _, mode := range []string{"upsert", "retract"} {
		var hook func(int64)
		h := newHarness(t, withHook(&hook))
		h.sql(`CREATE TABLE e (id INT); CREATE TABLE out (id INT PRIMARY KEY, n INT) WITH ('connector' = 'topic', 'mode' = '` + mode + `');
			CREATE VIEW v AS SELECT id, id AS n FROM e WHERE id <> 1; INSERT INTO out SELECT * FROM v; INSERT INTO e VALUES (0), (1), (2), (3)`)
		hook = func(id int64) {
			if id == 0 {
				h.meanwhile("a post", func() error { return h.post(Post{Table: "e"}, `{"id": 4} {"id": 5} {"id": 6}`) })
			}
		}
		h.sql("DROP VIEW v CASCADE; CREATE VIEW v AS SELECT id, LEAST(id, 4) AS n FROM e WHERE HOOK(id) NOT IN (2, 6); INSERT INTO out SELECT * FROM v")
		want, topic := []string{"0 | 0", "1 | 1", "3 | 3", "4 | 4", "5 | 4"}, h.delivered("out")
		h.equal("the topic", slices.Sorted(maps.Values(topic.latest)), want)
		if mode == "retract" {
			h.equal("the sum of the changes", foldRecords(t, topic.records), want)
		}
	}
}

// foldRecords returns the rows that a changelog leaves. It may take back only rows that it has given.
func foldRecords(t *testing.T, records []string) (rows []string) {
	for _, record := range records {
		text := record[len("+I "):]
		if record[0] == '+' {
			rows = append(rows, text)
		} else if i := slices.Index(rows, text); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		} else {
			t.Errorf("%s takes back a row that was not sent", record)
		}
	}
	slices.Sort(rows)
	return rows
}
