package enrich

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// seeds returns how many seeded rounds a test runs. JOINERY_TEST_ROUNDS multiplies them, for a soak.
func seeds(quick int) int {
	factor, _ := strconv.Atoi(os.Getenv("JOINERY_TEST_ROUNDS"))
	return quick * max(factor, 1)
}

// TestRandomPipelines checks, after each random step, that every view's rows, a subscriber's fold, a one-off
// SELECT and an upsert topic all equal a naive evaluation.
func TestRandomPipelines(t *testing.T) {
	for seed := range seeds(60) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, rand.New(rand.NewPCG(uint64(seed), 1)))
			p.createTables()
			for range 40 {
				p.step()
				p.check()
			}
		})
	}
}

func newPipeline(t *testing.T, random *rand.Rand) *pipeline {
	p := &pipeline{Rand: random, tables: map[string][]*naiveRow{}}
	p.h = newHarness(t, func(h *harness) { h.config.Memory = pick(p.Rand, int64(16<<10), 1<<20, 64<<20) })
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(strings.Join(p.history, "\n"))
		}
	})
	return p
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// A pipeline is an engine and a naive model of it. Every table has the INT columns c0, c1 and c2.
type pipeline struct {
	*rand.Rand
	h        *harness
	tables   map[string][]*naiveRow
	views    []naiveView
	aliases  int
	history  []string
	settings string // put before each view
	// generate, if set, makes each view's query in place of the naive model.
	generate func(view string) naiveQuery
}

type naiveView struct {
	name   string
	query  naiveQuery
	hasKey bool // and so a topic
}

func (p *pipeline) do(format string, args ...any) string {
	p.history = append(p.history, fmt.Sprintf(format, args...))
	return p.history[len(p.history)-1]
}

func (p *pipeline) createTables() {
	for _, name := range []string{"dim", "bag", "fixed"} {
		p.changeSource(name)
	}
	p.h.sql(p.do(`
		CREATE TABLE events (c0 INT, c1 INT, c2 INT);
		CREATE TABLE pushed (c0 INT PRIMARY KEY, c1 INT, c2 INT);
		CREATE TABLE dim (c0 INT PRIMARY KEY, c1 INT, c2 INT) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE TABLE bag (c0 INT, c1 INT, c2 INT) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE TABLE fixed (c0 INT PRIMARY KEY, c1 INT, c2 INT) WITH ('connector' = 'memory', 'refresh-interval' = 'never');`))
}

func (p *pipeline) randomRow(keyed bool) *naiveRow {
	values := naiveRow{p.IntN(5), pick[any](p.Rand, nil, 0, 1, 2, 3), pick[any](p.Rand, nil, -200, 0, 1, 2, 7, 300)}
	if !keyed && p.IntN(8) == 0 {
		values[0] = nil
	}
	return &values
}

func asJSON(rows []*naiveRow) string {
	var text strings.Builder
	for _, r := range rows {
		fmt.Fprintf(&text, `{"c0": %v, "c1": %v, "c2": %v}`+"\n", (*r)[0], (*r)[1], (*r)[2])
	}
	return strings.ReplaceAll(text.String(), "<nil>", "null")
}

// upsert keeps the identity of a row that does not change, as lookups on it are then not made again.
func upsert(rows []*naiveRow, r *naiveRow, remove bool) []*naiveRow {
	i := slices.IndexFunc(rows, func(other *naiveRow) bool { return (*other)[0] == (*r)[0] })
	if i >= 0 && !remove && slices.Equal(*rows[i], *r) {
		return rows
	}
	rows = slices.Clone(rows)
	if i >= 0 {
		rows = slices.Delete(rows, i, i+1)
	}
	if remove {
		return rows
	}
	return append(rows, r)
}

func (p *pipeline) changeSource(name string) {
	rows := p.tables[name]
	for range 1 + p.IntN(4) {
		if name != "bag" {
			rows = upsert(rows, p.randomRow(true), p.IntN(4) == 0)
		} else if len(rows) > 0 && p.IntN(3) == 0 {
			rows = pick(p.Rand, rows[1:], append(rows, rows[0]))
		} else {
			rows = append(rows, p.randomRow(false))
		}
	}
	p.tables[name] = rows
	p.h.setSource(name, asJSON(rows))
	p.do("source %s\n%s", name, asJSON(rows))
}

func (p *pipeline) step() {
	switch n := p.IntN(20); {
	case n < 3 || len(p.views) == 0:
		p.createView()
	case n < 8:
		rows := []*naiveRow{p.randomRow(false), p.randomRow(false), p.randomRow(false)}[:1+p.IntN(3)]
		p.tables["events"] = append(p.tables["events"], rows...)
		p.post(Post{Table: "events", Each: p.IntN(4) == 0}, rows)
	case n < 13:
		p.push()
	case n < 17:
		name := pick(p.Rand, "dim", "bag")
		p.changeSource(name)
		_, err := p.h.Refresh(context.Background(), name, false)
		p.h.must(err)
	case n == 17:
		p.do("crash")
		p.h.crash(pick(p.Rand, 0, 50, 100), p.Uint64())
	case n == 18:
		p.do("restart")
		p.h.restart()
	default:
		p.do("checkpoint and trim")
		p.h.checkpoint()
		p.h.trim(p.IntN(2) == 0)
	}
}

// push writes distinct keys, since the model looks rows up only between steps.
func (p *pipeline) push() {
	post := Post{Table: "pushed", Delete: p.IntN(4) == 0, Each: p.IntN(4) == 0}
	var rows []*naiveRow
	for range 1 + p.IntN(3) {
		rows = upsert(rows, p.randomRow(true), false)
	}
	for _, r := range rows {
		p.tables["pushed"] = upsert(p.tables["pushed"], r, post.Delete)
	}
	p.post(post, rows)
}

func (p *pipeline) post(post Post, rows []*naiveRow) {
	p.do("post %s delete=%v each=%v\n%s", post.Table, post.Delete, post.Each, asJSON(rows))
	p.h.must(p.h.post(post, asJSON(rows)))
}

func (p *pipeline) createView() {
	v := naiveView{name: fmt.Sprint("v", len(p.views))}
	if p.generate != nil {
		v.query = p.generate(v.name)
	} else {
		v.query = p.query(1 + p.IntN(3))
	}
	p.h.sql(p.do("%s CREATE VIEW %s AS %s;", p.settings, v.name, v.query.sql))
	if schema := p.h.reader(v.name).Schema(); len(schema.Key) > 0 {
		v.hasKey = true
		var key []string
		for _, c := range schema.Key {
			key = append(key, schema.Columns[c].Name)
		}
		p.h.sql(p.do("CREATE TABLE to_%[1]s (c0 BIGINT, c1 BIGINT, c2 BIGINT, PRIMARY KEY (%[2]s)) WITH ('connector' = 'topic'); INSERT INTO to_%[1]s SELECT * FROM %[1]s;", v.name, listed(key)))
	}
	p.views = append(p.views, v)
}

func printNaive(rows []naiveRow) (lines []string) {
	for _, r := range rows {
		lines = append(lines, strings.ReplaceAll(fmt.Sprintf("%v | %v | %v", r...), "<nil>", "NULL"))
	}
	slices.Sort(lines)
	return lines
}

func (p *pipeline) check() {
	h := p.h
	for _, v := range p.views {
		want := printNaive(v.query.rows())
		h.equal("the rows of "+v.name, h.rows(v.name, max(pick(p.Rand, 1, 7, 1000), len(want)/20)), want)
		h.equal("the fold of "+v.name, h.follow(v.name).rows(), want)
		if v.hasKey {
			h.equal("the topic of "+v.name, slices.Sorted(maps.Values(h.delivered("to_"+v.name).latest)), want)
		}
	}
	v := pick(p.Rand, p.views...)
	var got []string
	result := h.sql("SELECT * FROM " + v.name)[0]
	for _, values := range result.Rows {
		got = append(got, printRow(result.Columns, values))
	}
	slices.Sort(got)
	h.equal("a SELECT from "+v.name, got, printNaive(v.query.rows()))
}
