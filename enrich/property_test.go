package enrich

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// TestRandomPipelines checks, after each random step, that every view's rows, a subscriber's fold, a one-off
// SELECT and an upsert topic all equal a naive evaluation.
func TestRandomPipelines(t *testing.T) {
	checkProperty(t, 60, func(t *trial) {
		p := newPipeline(t)
		// With few kinds in one pipeline, most joins find a column to compare.
		for range 3 {
			p.palette = append(p.palette, naiveKind(t.IntN(len(naiveKinds))))
		}
		p.run(1, 40, p.check)
	})
}

// A pipeline is an engine and a naive model of it. Every table and view has the columns c0, c1 and c2.
type pipeline struct {
	*trial
	h *harness
	// palette holds the kinds that tables' columns have. If it is empty, all are INTs.
	palette []naiveKind
	tables  map[string][]*naiveRow
	// past holds the tables after each step. It is empty once a lack of space has cost them their history.
	past       []map[string][]*naiveRow
	lostPast   bool
	tableKinds map[string][3]naiveKind
	views      []naiveView
	aliases    int
	kinds      map[string]naiveKind // by a column's name with its alias
	settings   string               // put before each view
	// generate, if set, makes each view's query in place of the naive model.
	generate func(view string) naiveQuery
}

func newPipeline(t *trial) *pipeline {
	memory := pick(t, int64(64<<20), 1<<20, 16<<10)
	t.do("open with %d bytes of memory", memory)
	return &pipeline{
		trial: t, h: newHarness(t, func(h *harness) { h.config.Memory = memory }, withAbandonedPosts(uint64(memory))),
		tables: map[string][]*naiveRow{}, tableKinds: map[string][3]naiveKind{}, kinds: map[string]naiveKind{},
	}
}

// run creates the tables and some views, and then takes random steps. It calls check after each view and step.
func (p *pipeline) run(views, steps int, check func()) {
	for _, name := range pipelineTables {
		p.try(func() { p.createTable(name) })
	}
	for _, step := range slices.Concat(slices.Repeat([]func(){p.createView}, views), slices.Repeat([]func(){p.step}, steps)) {
		p.try(func() {
			step()
			if len(p.views) > 0 {
				check()
			}
		})
	}
}

type naiveView struct {
	name   string
	query  naiveQuery
	hasKey bool // and so a topic
}

var pipelineTables = []string{"events", "pushed", "dim", "bag", "fixed"}

func isKeyed(table string) bool { return table != "events" && table != "bag" }

func (p *pipeline) createTable(name string) {
	refresh, isDimension := map[string]string{"dim": "manual", "bag": "manual", "fixed": "never"}[name]
	var kinds [3]naiveKind
	var columns, collated []string
	for i := range kinds {
		if len(p.palette) > 0 {
			kinds[i] = pick(p, p.palette[i], p.palette[0], p.palette[i])
		}
		if !isDimension {
			kinds[i] = kinds[i].computed()
		} else if kinds[i] == collatedKind {
			collated = append(collated, fmt.Sprint("c", i))
		}
		columns = append(columns, fmt.Sprintf("c%d %s", i, naiveKinds[kinds[i]].declared))
	}
	p.tableKinds[name] = kinds
	if isKeyed(name) {
		columns[0] += " PRIMARY KEY"
	}
	options := ""
	if isDimension {
		p.changeSource(name)
		options = fmt.Sprintf(" WITH ('connector' = 'memory', 'refresh-interval' = '%s', 'collated' = '%s')", refresh, strings.Join(collated, " "))
	}
	p.h.sql(p.do("CREATE TABLE %s (%s)%s;", name, strings.Join(columns, ", "), options))
}

func (p *pipeline) randomRow(table string) *naiveRow {
	values := make(naiveRow, 3)
	for i, kind := range p.tableKinds[table] {
		choices := naiveKinds[kind].values
		if kind == intKind && i < 2 {
			choices = choices[:5-i]
		}
		values[i] = pick(p, choices...)
		if p.oneIn(7) && (i > 0 || !isKeyed(table)) {
			values[i] = nil
		}
	}
	return &values
}

func asJSON(rows []*naiveRow) string {
	var text strings.Builder
	for _, r := range rows {
		fmt.Fprintf(&text, `{"c0": %s, "c1": %s, "c2": %s}`+"\n", jsonOf((*r)[0]), jsonOf((*r)[1]), jsonOf((*r)[2]))
	}
	return text.String()
}

// upsert keeps the identity of a row that does not change, as lookups on it are then not made again.
func (p *pipeline) upsert(table string, rows []*naiveRow, r *naiveRow, remove bool) []*naiveRow {
	collated := p.tableKinds[table][0] == collatedKind
	i := slices.IndexFunc(rows, func(other *naiveRow) bool { return compareNaive((*other)[0], (*r)[0], collated) == 0 })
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
		if isKeyed(name) {
			rows = p.upsert(name, rows, p.randomRow(name), p.oneIn(4))
		} else if len(rows) > 0 && p.oneIn(3) {
			rows = pick(p, rows[1:], append(slices.Clip(rows), rows[0]))
		} else {
			rows = append(rows, p.randomRow(name))
		}
	}
	p.tables[name] = rows
	p.h.setSource(name, asJSON(rows))
	p.do("source %s\n%s", name, asJSON(rows))
}

func (p *pipeline) step() {
	switch n := p.IntN(20); {
	case n < 5:
		var rows []*naiveRow
		for range 1 + p.IntN(3) {
			rows = append(rows, p.randomRow("events"))
		}
		p.tables["events"] = append(p.tables["events"], rows...)
		p.post(Post{Table: "events", Each: p.oneIn(4)}, rows)
	case n < 10:
		p.push()
	case n < 14:
		name := pick(p, "dim", "bag")
		p.changeSource(name)
		_, err := p.h.Refresh(p.Context(), name, false)
		p.h.must(err)
	case n < 17:
		p.createView()
	case n == 17:
		p.do("restart")
		p.h.restart()
	case n == 18:
		kept := pick(p, 0, 50, 100)
		p.do("crash, keeping %d%% of what was not synced", kept)
		p.h.crash(kept, uint64(p.IntN(100)))
	default:
		p.do("checkpoint and trim")
		p.h.checkpoint()
		tight := p.oneIn(4)
		p.h.trim(tight)
		p.lostPast = p.lostPast || tight
	}
	p.past = append(p.past, maps.Clone(p.tables))
	if p.lostPast {
		p.past = nil
	}
}

// push writes distinct keys, since the model looks rows up only between steps.
func (p *pipeline) push() {
	post := Post{Table: "pushed", Delete: p.oneIn(4), Each: p.oneIn(4)}
	var rows []*naiveRow
	for range 1 + p.IntN(3) {
		rows = p.upsert(post.Table, rows, p.randomRow(post.Table), false)
	}
	for _, r := range rows {
		p.tables[post.Table] = p.upsert(post.Table, p.tables[post.Table], r, post.Delete)
	}
	p.post(post, rows)
}

func (p *pipeline) post(post Post, rows []*naiveRow) {
	p.do("post %s delete=%v each=%v\n%s", post.Table, post.Delete, post.Each, asJSON(rows))
	p.h.must(p.h.post(post, asJSON(rows)))
}

// askForCurrentRows returns the statement without which a new query is refused once history has been trimmed away.
func (p *pipeline) askForCurrentRows(kind, name string) string {
	if !p.lostPast {
		return ""
	}
	return fmt.Sprintf(" ALTER %s %s REBUILD WITH CURRENT ROWS;", kind, name)
}

func (p *pipeline) createView() {
	v := naiveView{name: fmt.Sprint("v", len(p.views))}
	if p.generate != nil {
		v.query = p.generate(v.name)
	} else {
		v.query = p.query(1 + p.IntN(3))
	}
	p.h.sql(p.do("%s CREATE VIEW %s AS %s;%s", p.settings, v.name, v.query.sql, p.askForCurrentRows("VIEW", v.name)))
	if schema := p.h.reader(v.name).Schema(); len(schema.Key) > 0 {
		v.hasKey = true
		var key []string
		for _, c := range schema.Key {
			key = append(key, schema.Columns[c].Name)
		}
		kinds := v.query.kinds
		p.h.sql(p.do("CREATE TABLE to_%s (c0 %s, c1 %s, c2 %s, PRIMARY KEY (%s)) WITH ('connector' = 'topic'); INSERT INTO to_%[1]s SELECT * FROM %[1]s;",
			v.name, naiveKinds[kinds[0]].widest, naiveKinds[kinds[1]].widest, naiveKinds[kinds[2]].widest, strings.Join(key, ", ")))
	}
	p.views = append(p.views, v)
}

func printNaive(rows []naiveRow) (lines []string) {
	for _, r := range rows {
		lines = append(lines, printValue(r[0])+" | "+printValue(r[1])+" | "+printValue(r[2]))
	}
	slices.Sort(lines)
	return lines
}

func (p *pipeline) check() {
	h := p.h
	for _, v := range p.views {
		want := printNaive(v.query.rows())
		h.equal("the rows of "+v.name, h.rows(v.name, max(pick(p, 1000, 7, 1), len(want)/20)), want)
		h.equal("the fold of "+v.name, h.follow(v.name).rows(), want)
		if v.hasKey {
			h.equal("the topic of "+v.name, slices.Sorted(maps.Values(h.delivered("to_"+v.name).latest)), want)
		}
	}
	v := pick(p, p.views...)
	var got []string
	result := h.sql("SELECT * FROM " + v.name)[0]
	for _, values := range result.Rows {
		got = append(got, printRow(result.Columns, values))
	}
	slices.Sort(got)
	h.equal("a SELECT from "+v.name, got, printNaive(v.query.rows()))
}
