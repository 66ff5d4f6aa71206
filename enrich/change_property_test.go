package enrich

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestRandomChanges edits, rebuilds, erases from and restarts a running pipeline. After each change, a twin is made
// on a fresh folder: it is given the last script first, and then all the input, less what has been erased. The two must
// have the same catalog and the same rows, and each keyed sink must equal its view.
func TestRandomChanges(t *testing.T) {
	checkProperty(t, 20, func(t *trial) {
		p := newChangingPipeline(t)
		for range 45 {
			t.try(p.step)
		}
		t.try(p.check)
	})
}

const changingTables = `
CREATE TABLE sales (n INT, k INT, v INT, ts TIMESTAMP(0), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND, pt AS PROCTIME());
CREATE TABLE refunds (n INT, k INT, v INT, ts TIMESTAMP(0), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND);
CREATE TABLE users (k INT PRIMARY KEY, v INT);
CREATE TABLE rates (k INT PRIMARY KEY, v INT, ts TIMESTAMP(0), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
CREATE TABLE goods (k INT PRIMARY KEY, v INT) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
CREATE TABLE places (k INT PRIMARY KEY, v INT) WITH ('connector' = 'remote');
CREATE VIEW asking AS SELECT n FROM sales s
  LEFT JOIN places FOR SYSTEM_TIME AS OF s.pt a ON s.k = a.k LEFT JOIN places FOR SYSTEM_TIME AS OF s.pt b ON s.k = b.v;
`

// A changingView has the columns id, x and y, of which id is unique.
type changingView struct {
	query, settings string
	// extra is one more aggregate, which the query has a place for.
	extra string
}

// An input is something that was done to the pipeline from outside, and can be done to its twin.
type input struct {
	table  string
	rows   []inputRow
	delete bool
	each   bool
	wait   time.Duration
}

type inputRow struct{ n, k, v, second int }

type changingPipeline struct {
	*trial
	h       *harness
	views   []changingView
	inputs  []input
	events  int
	seconds int
}

func newChangingPipeline(t *trial) *changingPipeline {
	p := &changingPipeline{trial: t}
	p.h = p.open()
	return p
}

// open starts an engine on a fresh folder, with the present script.
func (p *changingPipeline) open() *harness {
	h := newHarness(p.trial)
	h.setSource("goods", `{"k": 0, "v": 7}`)
	h.setSource("places", `{"k": 1, "v": 8}`)
	p.apply(h)
	return h
}

func (p *changingPipeline) script() string {
	script := changingTables
	for i, v := range p.views {
		script += fmt.Sprintf("%s CREATE VIEW v%d AS %s;\nRESET;\n", v.settings, i, strings.Replace(v.query, "$EXTRA", v.extra, 1))
		script += fmt.Sprintf("CREATE TABLE to_v%d (id BIGINT PRIMARY KEY, x BIGINT, y BIGINT) WITH ('connector' = 'topic');\n", i)
		script += fmt.Sprintf("INSERT INTO to_v%d SELECT id, x, y FROM v%[1]d;\n", i)
	}
	return script
}

func (p *changingPipeline) apply(h *harness) {
	p.Helper()
	if _, err := h.Exec(p.Context(), Script{Name: "pipeline.sql", Trusted: true, SQL: p.script()}); err != nil {
		p.Fatalf("applying the script: %v", err)
	}
}

func (in input) give(h *harness) {
	var text strings.Builder
	for _, r := range in.rows {
		ts := time.Date(2024, 1, 1, 0, 0, r.second, 0, time.UTC).Format(time.DateTime)
		fmt.Fprintf(&text, `{"n": %d, "k": %d, "v": %d, "ts": %q}`+"\n", r.n, r.k, r.v, ts)
	}
	switch in.table {
	case "":
		h.pass(in.wait)
	case "restart":
		h.restart()
	case "places":
		h.setSource(in.table, text.String())
	case "goods":
		h.setSource(in.table, text.String())
		_, err := h.Refresh(h.t.Context(), in.table, false)
		h.must(err)
	default:
		h.must(h.post(Post{Table: in.table, Delete: in.delete, Each: in.each}, text.String()))
	}
}

func (p *changingPipeline) give(in input) {
	p.do("%+v", in)
	p.inputs = append(p.inputs, in)
	in.give(p.h)
}

func (p *changingPipeline) randomInput() input {
	in := input{table: pick(p, "sales", "users", "goods", "sales", "rates", "refunds", "places", "sales", "")}
	if in.table == "" {
		in.wait = pick(p, time.Second, 3*time.Second, 20*time.Second)
		return in
	}
	in.each, in.delete = p.oneIn(4), (in.table == "users" || in.table == "rates") && p.oneIn(5)
	isScanned := in.table == "goods" || in.table == "places"
	for i := range 1 + p.IntN(3) {
		p.events, p.seconds = p.events+1, p.seconds+p.IntN(3)
		r := inputRow{n: p.events, k: p.IntN(3), v: p.IntN(4), second: p.seconds - pick(p, 0, 0, 1, 6)}
		if isScanned {
			r.k = i
		}
		in.rows = append(in.rows, r)
	}
	return in
}

// randomView returns one that may read the views before it.
func (p *changingPipeline) randomView(place int) changingView {
	lookup := func(time, key string) string {
		table := pick(p, "goods", "users")
		on := pick(p, "t.k", "t.v")
		if time == "s.pt" && p.oneIn(4) {
			table = "places"
		}
		return fmt.Sprintf("%s JOIN %s FOR SYSTEM_TIME AS OF %s t ON %s = %s", pick(p, "", "LEFT"), table, time, key, on)
	}
	byKey := func(time, key string) string { return strings.Replace(lookup(time, key), "t.v", "t.k", 1) }
	const temporal = "JOIN rates FOR SYSTEM_TIME AS OF s.ts t ON s.k = t.k"
	where := " WHERE s.n > 0" + pick(p, "", " AND s.v > 0", " AND s.k <> 1")
	queries := []func() string{
		func() string {
			return "SELECT s.k AS id, SUM(t.v) AS x, COUNT(*) AS y $EXTRA FROM sales s " + lookup("s.pt", "s.k") + where + " GROUP BY s.k"
		},
		func() string {
			return "SELECT s.n AS id, s.k AS x, t.v AS y FROM sales s " + byKey("s.pt", "s.k") + where
		},
		func() string { return "SELECT s.n AS id, s.k AS x, t.v AS y FROM sales s LEFT " + temporal + where },
		func() string {
			return "SELECT s.k AS id, SUM(t.v) AS x, MAX(s.n) AS y $EXTRA FROM sales s " + temporal + where + " GROUP BY s.k"
		},
		func() string {
			return "SELECT s.n * 1000 + COALESCE(r.n, 0) AS id, s.k AS x, r.v AS y FROM sales s LEFT JOIN refunds r ON s.k = r.k AND r.n > 0 AND r.ts BETWEEN s.ts AND s.ts + INTERVAL '5' SECOND" + where
		},
		func() string {
			return "SELECT MIN(s.n) AS id, s.k AS x, SUM(t.v) AS y FROM sales s " + lookup("s.pt", "s.k") + where + " GROUP BY s.k, TUMBLE(" + pick(p, "s.ts", "s.pt") + ", INTERVAL '4' SECOND)"
		},
		func() string {
			return "SELECT MIN(n) AS id, k AS x, SUM(v) AS y FROM (SELECT n, k, v, ts FROM sales UNION ALL SELECT * FROM refunds) s" + where + " GROUP BY k, TUMBLE(ts, INTERVAL '4' SECOND)"
		},
		func() string {
			return "SELECT s.n AS id, s.k AS x, u.v AS y FROM sales s JOIN users u ON s.k = u.k" + where
		},
		func() string {
			return "SELECT s.k AS id, s.v AS x, t.v AS y FROM users s LEFT JOIN goods FOR SYSTEM_TIME AS OF PROCTIME() t ON s.k = t.k"
		},
	}
	if place > 0 {
		from := fmt.Sprintf(" FROM v%d s ", p.IntN(place))
		queries = append(queries,
			func() string {
				return "SELECT s.id, s.x, t.v AS y" + from + "LEFT JOIN goods FOR SYSTEM_TIME AS OF PROCTIME() t ON MOD(s.id, 3) = t.k"
			},
			func() string {
				return "SELECT MOD(id, 3) AS id, SUM(x) AS x, SUM(y) AS y $EXTRA" + from + "GROUP BY MOD(id, 3)"
			},
		)
	}
	v := changingView{query: pick(p, queries...)()}
	if p.oneIn(4) {
		v.settings = "SET 'table.exec.source.idle-timeout' = '10 s';"
	}
	return v
}

func (p *changingPipeline) step() {
	switch n := p.IntN(20); {
	case n < 11:
		p.give(p.randomInput())
		return
	case n < 13 && len(p.views) < 4, len(p.views) == 0:
		p.views = append(p.views, p.randomView(len(p.views)))
		p.do("add %+v", p.views[len(p.views)-1])
		p.apply(p.h)
	case n < 16:
		p.edit(p.IntN(len(p.views)))
	case n == 16:
		p.h.sql(p.do("ALTER VIEW v%d REBUILD", p.IntN(len(p.views))))
	case n == 17:
		p.erase()
	case n == 18:
		p.give(input{table: "restart"})
		p.apply(p.h)
	default:
		p.do("checkpoint and trim")
		p.h.checkpoint()
		p.h.trim(false)
	}
	p.check()
}

// edit changes a view in the script. An append-only view changes only from now on, so its edit goes with a REBUILD.
func (p *changingPipeline) edit(place int) {
	v := &p.views[place]
	if strings.Contains(v.query, "$EXTRA") && p.oneIn(2) {
		v.extra = pick(p, ", COUNT(DISTINCT s.k) AS z", ", MIN(1) AS z", "")
		if strings.Contains(v.query, " FROM v") {
			v.extra = strings.Replace(v.extra, "s.k", "s.id", 1)
		}
		p.do("give v%d the aggregate %q", place, v.extra)
		p.apply(p.h)
		return
	}
	wasAppendOnly := p.h.reader(fmt.Sprint("v", place)).Info().AppendOnly
	*v = p.randomView(place)
	p.do("edit v%d to %+v", place, *v)
	p.apply(p.h)
	if wasAppendOnly {
		p.h.sql(p.do("ALTER VIEW v%d REBUILD", place))
	}
}

func (p *changingPipeline) erase() {
	table, k := pick(p, "sales", "refunds", "users"), p.IntN(3)
	p.h.sql(p.do("ERASE FROM %s WHERE k = %d", table, k))
	for i, in := range p.inputs {
		if in.table == table && table == "users" {
			p.inputs[i].rows = slices.DeleteFunc(in.rows, func(r inputRow) bool { return r.k == k })
			continue
		}
		// An erased event still moves the watermark. So the twin gets one in its place that every query filters out.
		for j, r := range in.rows {
			if in.table == table && r.k == k {
				in.rows[j].n = 0
			}
		}
	}
}

func (p *changingPipeline) check() {
	twin := p.open()
	for _, in := range p.inputs {
		in.give(twin)
	}
	for _, h := range []*harness{p.h, twin} {
		h.pass(0)
	}
	p.h.equal("the catalog", p.h.definitions(), twin.definitions())
	for i := range p.views {
		view := fmt.Sprint("v", i)
		p.h.equal("the rows of "+view, p.h.rows(view, 100), twin.rows(view, 100))
		p.h.equal("the fold of "+view, p.h.follow(view).rows(), twin.rows(view, 100))
		result := p.h.sql("SELECT id, x, y FROM " + view)[0]
		var want []string
		for _, values := range result.Rows {
			want = append(want, printRow(result.Columns, values))
		}
		p.h.equal("the topic of "+view, slices.Sorted(maps.Values(p.h.delivered("to_"+view).latest)), slices.Sorted(slices.Values(want)))
	}
	p.h.must(twin.Close())
}

// definitions gives the SHOW CREATE of every table, view and sink.
func (h *harness) definitions() (texts []string) {
	for kind, word := range map[Kind]string{KindTable: "TABLE", KindSink: "TABLE", KindView: "VIEW"} {
		for _, info := range h.List(kind) {
			result := h.sql("SHOW CREATE " + word + " " + info.Name)[0]
			texts = append(texts, printRow(result.Columns, result.Rows[0]))
		}
	}
	slices.Sort(texts)
	return texts
}
