package enrich

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each view reads the events through EVENTS. Where that is the same subquery everywhere, the plans have much in common.
var sharingViews = map[string]string{
	"hottest": `SELECT a.k, a.n, a.window_end FROM (HOPPED) a JOIN (SELECT window_start, window_end, MAX(n) AS most FROM (HOPPED) GROUP BY window_start, window_end) b
		ON a.window_start = b.window_start AND a.window_end = b.window_end AND a.n >= b.most`,
	"ahead":   "SELECT a.k, b.k AS behind, a.total FROM (TOTALS) a JOIN (TOTALS) b ON a.n = b.n AND a.total >= b.total",
	"thrice":  "SELECT * FROM (TOTALS) UNION ALL SELECT * FROM (TOTALS) WHERE n > 2 UNION ALL SELECT k, n, total + 1 FROM (TOTALS)",
	"nested":  "SELECT * FROM (PAIRS) UNION ALL SELECT * FROM (PAIRS) UNION ALL SELECT k, total FROM (TOTALS)",
	"named":   "SELECT k, name FROM (NAMED)",
	"again":   "SELECT k, name FROM (NAMED)",
	"by_name": "SELECT name, MAX(k) AS top FROM (NAMED) GROUP BY name",
}

var sharingParts = strings.NewReplacer(
	"HOPPED", "SELECT window_start, window_end, k, SUM(12 / v) AS n FROM TABLE(HOP(TABLE (EVENTS), DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '4' SECOND)) GROUP BY window_start, window_end, k",
	"TOTALS", "SELECT k, COUNT(*) AS n, SUM(12 / v) AS total FROM (EVENTS) GROUP BY k",
	"NAMED", "SELECT k, name FROM (SELECT * FROM (EVENTS) WHERE 12 / v > 2) JOIN names FOR SYSTEM_TIME AS OF PROCTIME() ON k = id",
)

// sharingQuery can give each use of the events a filter of its own, which passes them all but leaves nothing to share.
func sharingQuery(view string, distinct bool) string {
	query := strings.ReplaceAll(sharingViews[view], "PAIRS", "SELECT a.k, a.total + b.total AS total FROM (TOTALS) a JOIN (TOTALS) b ON a.k = b.k")
	use := 0
	return regexp.MustCompile("EVENTS").ReplaceAllStringFunc(sharingParts.Replace(query), func(string) string {
		if distinct {
			use++
			return fmt.Sprintf("SELECT * FROM e WHERE note <> '%s %d'", view, use)
		}
		return "SELECT * FROM e WHERE note <> ''"
	})
}

// A sharingRun takes one engine through seeded steps, and notes all that a user can see after each.
type sharingRun struct {
	*harness
	distinct bool
	random   *rand.Rand
	second   int
	edits    int
}

func (r *sharingRun) define(view string) string {
	return fmt.Sprintf("CREATE OR REPLACE VIEW %s AS SELECT * FROM (%s) WHERE 1 + %d > 0", view, sharingQuery(view, r.distinct), r.edits)
}

// step returns the error of a script that is refused.
func (r *sharingRun) step(views []string) (err error) {
	view := views[r.random.IntN(len(views))]
	switch r.random.IntN(14) {
	case 0:
		r.crash(0, 0)
	case 1:
		r.pass(25 * time.Minute)
	case 2:
		r.edits++
		_, err = r.Exec(context.Background(), Script{SQL: fmt.Sprintf("SET 'table.exec.state.ttl' = '%d h';", 1+r.random.IntN(2)) + r.define(view)})
	case 3:
		r.sql("DROP VIEW " + view + ";" + r.define(view))
	case 4:
		_, err = r.Exec(context.Background(), Script{SQL: fmt.Sprint("ERASE FROM e WHERE k = ", r.random.IntN(4))})
	case 5:
		r.must(r.post(Post{Table: "names"}, fmt.Sprintf(`{"id": %d, "name": "n%d"}`, r.random.IntN(4), r.random.IntN(3))))
	default:
		r.must(r.post(Post{Table: "e"}, lines(1+r.random.IntN(8), func(int) string {
			r.second += r.random.IntN(2)
			at := time.Unix(int64(100+r.second-r.random.IntN(4)*r.random.IntN(3)), 0).UTC()
			return fmt.Sprintf(`{"k": %d, "v": %d, "note": "x", "ts": %q}`, r.random.IntN(4), r.random.IntN(7), at.Format(time.DateTime))
		})))
	}
	return err
}

func (r *sharingRun) visible(views []string) (seen []string) {
	for _, view := range views {
		status := r.reader(view).Info().Status
		seen = append(seen, fmt.Sprint(view, r.rows(view, 7), status.LateRows, status.FailedRows))
	}
	return append(seen, r.rows("joinery_errors", 100)...)
}

func TestSharingChangesNothingThatCanBeSeen(t *testing.T) {
	views := []string{"hottest", "ahead", "thrice", "nested", "named", "again", "by_name"}
	for seed := range uint64(3) {
		var runs [2]*sharingRun
		for i := range runs {
			runs[i] = &sharingRun{harness: newHarness(t), distinct: i == 1, random: rand.New(rand.NewPCG(seed, 17))}
			runs[i].sql(`CREATE TABLE e (k INT, v INT, note STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) WITH ('retention' = '20 min');
				CREATE TABLE names (id INT PRIMARY KEY, name STRING)`)
			runs[i].must(runs[i].post(Post{Table: "names"}, `{"id": 1, "name": "one"}`))
			for _, view := range views {
				runs[i].sql(runs[i].define(view))
			}
		}
		for _, view := range views[:4] {
			if shared, apart := runs[0].relation(view).Maps(), runs[1].relation(view).Maps(); len(shared) >= len(apart) {
				t.Fatalf("%s has %d maps, and %d with nothing to share", view, len(shared), len(apart))
			}
		}
		for step := range 40 {
			if err, other := runs[0].step(views), runs[1].step(views); fmt.Sprint(err) != fmt.Sprint(other) {
				t.Fatalf("seed %d, step %d: %v, but without sharing %v", seed, step, err, other)
			}
			if got, want := runs[0].visible(views), runs[1].visible(views); !slices.Equal(got, want) {
				runs[0].equal(fmt.Sprintf("seed %d, step %d", seed, step), got, want)
			}
		}
	}
}
