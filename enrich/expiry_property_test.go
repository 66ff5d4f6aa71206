package enrich

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// With a TTL there is no answer to work out from scratch, so these check what must hold of any answer: rows equal
// the fold, keys stay unique, sinks of every kind agree, and time alone changes nothing but a view's own rows.
func TestRandomPipelinesWithATTLStayConsistent(t *testing.T) {
	checkProperty(t, 24, func(t *trial) {
		p := newExpiringPipeline(t)
		if t.oneIn(2) {
			g := &twinGenerator{pipeline: p.pipeline}
			p.nextQuery = func(view string) naiveQuery { return naiveQuery{sql: g.view(view).flink} }
		}
		p.run(1, 40, func() {
			p.addSinks()
			p.checkConsistent()
			p.wait(time.Duration(p.IntN(50)) * time.Minute)
		})
	})
}

type expiringPipeline struct {
	*pipeline
	nextQuery func(view string) naiveQuery
	// ttls holds the setting of each view.
	ttls map[string]string
	// sinks says, of each view that has sinks, whether those include the ones with a key.
	sinks map[string]bool
}

func newExpiringPipeline(t *trial) *expiringPipeline {
	p := &expiringPipeline{pipeline: newPipeline(t), ttls: map[string]string{}, sinks: map[string]bool{}}
	withFiles(p.h)
	p.h.restart()
	p.nextQuery = func(string) naiveQuery { return p.query(1 + p.IntN(3)) }
	p.generate = func(view string) naiveQuery {
		p.ttls[view] = pick(p, "0 s", "1 h", "1 h", "2 h")
		p.settings = fmt.Sprintf("SET 'table.exec.state.ttl' = '%s';", p.ttls[view])
		if len(p.views) > 0 && p.IntN(4) == 0 {
			v := pick(p, p.views...)
			return naiveQuery{sql: "SELECT * FROM " + v.name, joins: v.query.joins}
		}
		return p.nextQuery(view)
	}
	return p
}

// addSinks gives the latest view a sink of each kind, fed by the view or else by its query.
func (p *expiringPipeline) addSinks() {
	v := p.views[len(p.views)-1]
	if _, done := p.sinks[v.name]; done {
		return
	}
	info := p.h.reader(v.name).Info()
	query := pick(p, "SELECT * FROM "+v.name, v.query.sql)
	create := func(suffix, key, options string) {
		p.h.sql(p.do("%s CREATE TABLE %s (c0 BIGINT, c1 BIGINT, c2 BIGINT%s) WITH (%s); INSERT INTO %[2]s %[5]s;%s",
			p.settings, v.name+suffix, key, options, query, p.askForCurrentRows("TABLE", v.name+suffix)))
	}
	create("_all", "", "'connector' = 'topic', 'mode' = 'retract'")
	p.sinks[v.name] = !info.AppendOnly
	if info.AppendOnly {
		return
	}
	key := ", PRIMARY KEY (c0) NOT ENFORCED"
	query = fmt.Sprintf("SELECT COALESCE(c0, -1), c1, c2 FROM (%s)", query)
	create("_keyed", key, "'connector' = 'topic', 'mode' = 'retract'")
	create("_file", key, "'connector' = 'file'")
	create("_upsert", key, "'connector' = 'topic'")
}

func (p *expiringPipeline) checkConsistent() {
	h := p.h
	for _, v := range p.views {
		rows := h.rows(v.name, pick(p, 7, 1000))
		h.equal("the fold of "+v.name, h.follow(v.name).rows(), rows)
		if schema := h.reader(v.name).Schema(); schema.Keyed() {
			p.checkUnique(v.name, rows, schema.Key)
		}
		p.fold(v.name + "_all")
		if p.sinks[v.name] {
			p.checkUnique(v.name+"_keyed", p.fold(v.name+"_keyed"), []int{0})
			p.checkUnique(v.name+"_file", h.rowsOfSink(v.name+"_file"), []int{0})
			h.equal("the file of "+v.name, h.rowsOfSink(v.name+"_file"), p.fold(v.name+"_keyed"))
		}
	}
}

func (p *expiringPipeline) checkUnique(name string, rows []string, key []int) {
	seen := map[string]bool{}
	for _, text := range rows {
		values, id := strings.Split(text, " | "), ""
		for _, c := range key {
			id += values[c] + "|"
		}
		if seen[id] {
			p.h.t.Fatalf("%s has two rows under the key %s: %q", name, id, rows)
		}
		seen[id] = true
	}
}

// records returns all that a topic has been sent. It does not wait for the files, which rest between their writes.
func (p *expiringPipeline) records(sink string) []string {
	h := p.h
	h.eventually(sink+" has caught up", func() bool { return h.hasCaughtUp(sink) })
	topic := h.topic(sink)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(topic.records)
}

// fold adds up a topic's changes, none of which may retract a row that it was not sent.
func (p *expiringPipeline) fold(sink string) []string {
	f := follower{held: map[string]int{}}
	for _, record := range p.records(sink) {
		text := record[len("+I "):]
		if record[0] == '+' {
			f.held[text]++
		} else if f.held[text] > 0 {
			f.held[text]--
		} else {
			p.h.t.Fatalf("%s was sent %s, which it does not hold", sink, record)
		}
	}
	return f.rows()
}

// wait lets time pass, which may only delete rows, and only from views that have a TTL of their own.
func (p *expiringPipeline) wait(d time.Duration) {
	h, before := p.h, map[string][]string{}
	sent := func(sink string) []string {
		if h.isRewritten(sink) {
			return h.rowsOfSink(sink)
		}
		return p.records(sink)
	}
	for _, sink := range h.List(KindSink) {
		before[sink.Name] = sent(sink.Name)
	}
	for _, v := range p.views {
		h.follow(v.name).seen = nil
	}
	p.do("wait %s", d)
	h.pass(d)
	for _, sink := range slices.Sorted(maps.Keys(before)) {
		h.equal("what "+sink+" was sent", sent(sink), before[sink])
	}
	for _, v := range p.views {
		for _, change := range h.follow(v.name).seen {
			if !strings.HasPrefix(change, "-D") || p.ttls[v.name] == "0 s" || strings.HasPrefix(v.query.sql, "SELECT * FROM v") {
				h.t.Fatalf("time alone gave %s the change %s", v.name, change)
			}
		}
	}
}

// A memoryFile is a sink that is rewritten. It keeps its rows as a topic's records.
type memoryFile struct{ *memorySink }

func withFiles(h *harness) {
	h.config.Connectors["file"] = connector.Factory{
		Declare: declaring(connector.Traits{Sink: true, SinkMode: changelog.Retract, Rewrites: true}),
		Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Sink: memoryFile{&memorySink{h: h, topic: h.topic(def.Name)}}}, nil
		},
	}
}

func (f memoryFile) Rewrite(_ context.Context, schema *row.Schema, rows func(func([]changelog.Change) error) error) error {
	var lines []string
	err := rows(func(changes []changelog.Change) error {
		for _, c := range changes {
			lines = append(lines, printRow(schema.Columns, c.Row))
		}
		return nil
	})
	f.h.mu.Lock()
	defer f.h.mu.Unlock()
	f.topic.records = lines
	return err
}

// fileRows waits until a memoryFile is up to date, and returns its rows sorted.
func (h *harness) fileRows(name string) []string {
	h.t.Helper()
	return slices.Sorted(slices.Values(h.delivered(name).records))
}

// rowsOfSink returns, sorted, the rows that a rewritten sink would be given now.
func (h *harness) rowsOfSink(name string) (rows []string) {
	h.t.Helper()
	reader := h.sinkReader(name)
	_, err := reader.Snapshot(context.Background(), func(part *changelog.Part) error {
		for _, c := range part.Changes {
			rows = append(rows, printRow(reader.Schema().Columns, c.Row))
		}
		return nil
	})
	h.must(err)
	slices.Sort(rows)
	return rows
}
