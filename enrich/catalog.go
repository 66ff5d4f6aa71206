package enrich

import (
	"maps"
	"slices"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxRelations bounds the tables, views and sinks of one engine.
const maxRelations = 10_000

// A catalog is one version of all definitions. It never changes.
type catalog struct {
	byName  map[string]*relation
	byID    map[uint64]*relation
	ordered []*relation // each after its inputs
	routes  map[uint64]*route
	// afterFailures lists the queries that read joinery_errors, which run once the others have failed all they will.
	afterFailures []*relation
	// timed lists the queries that have timers.
	timed   []*relation
	awaited awaited
}

// A route is where a table's changes go.
type route struct {
	queries []*relation
	// guarded lists the dimensions with a max-staleness that those queries read.
	guarded []*relation
	// waits says that one of them has a lookup which may wait.
	waits bool
}

func newCatalog(relations map[string]*relation) *catalog {
	c := &catalog{byName: relations, byID: map[uint64]*relation{}, routes: map[uint64]*route{}}
	for _, name := range slices.Sorted(maps.Keys(relations)) {
		c.add(relations[name])
	}
	c.awaited = findAwaited(c.ordered).withoutCycles()
	// fedBy holds, for each relation, the tables whose changes reach it.
	fedBy := map[uint64]map[uint64]bool{}
	for _, r := range c.ordered {
		tables := map[uint64]bool{}
		fedBy[r.ID] = tables
		if r.program == nil {
			tables[r.ID], c.routes[r.ID] = true, &route{}
			continue
		}
		if r.program.Timeline != nil {
			c.timed = append(c.timed, r)
		}
		for _, id := range r.program.Reads {
			maps.Copy(tables, fedBy[id])
		}
		if tables[idFailures] {
			c.afterFailures = append(c.afterFailures, r)
			continue
		}
		for table := range tables {
			c.routes[table].add(r)
		}
	}
	return c
}

func (c *catalog) add(r *relation) {
	if c.byID[r.ID] != nil {
		return
	}
	for _, input := range r.inputs {
		c.add(input)
	}
	c.byID[r.ID], c.ordered = r, append(c.ordered, r)
}

func (t *route) add(query *relation) {
	t.queries, t.waits = append(t.queries, query), t.waits || query.program.Waits
	for _, input := range query.inputs {
		if input.isDimension() && input.link.schedule.MaxStaleness > 0 && !slices.Contains(t.guarded, input) {
			t.guarded = append(t.guarded, input)
		}
	}
}

// match finds a relation by its name, in any letter case where that is unambiguous.
func match(relations map[string]*relation, name string) *relation {
	if r := relations[name]; r != nil {
		return r
	}
	names := slices.Collect(maps.Keys(relations))
	if i := row.Match(names, name); i >= 0 {
		return relations[names[i]]
	}
	return nil
}

func suggestName(relations map[string]*relation, name string) problem.Hint {
	return problem.Suggest(name, slices.Sorted(maps.Keys(relations)))
}

func (c *catalog) find(kind Kind, name string) (*relation, error) {
	r := c.named(name)
	if r == nil {
		ofKind := maps.Clone(c.byName)
		maps.DeleteFunc(ofKind, func(_ string, r *relation) bool { return r.Kind != kind })
		return nil, problem.New(problem.NotFound, "there is no %s named %s%s", kind, name, suggestName(ofKind, name))
	}
	if r.Kind == KindSink && kind == KindTable && r.query == nil && r.link.traits.Consumable {
		return nil, problem.New(problem.NotFound, "%s", notConsumedYet(r))
	}
	if r.Kind != kind {
		return nil, problem.New(problem.NotFound, "%s is a %s, not a %s", r.Name, r.Kind, kind)
	}
	return r, nil
}

// activate moves readers and background work from one catalog to the next.
func (e *Engine) activate(before, after *catalog) {
	for _, old := range before.ordered {
		next := after.byID[old.ID]
		if next == nil || next.reader != old.reader {
			old.reader.retire()
		}
		if old.link != nil && (next == nil || next.link != old.link) {
			old.link.stop()
		}
	}
	for _, r := range after.ordered {
		r.reader.current.Store(r)
		if r.Kind == KindSink && before.byID[r.ID] != r {
			e.journal.Wake(r.ID)
		}
		if r.link != nil && !r.link.started {
			e.start(r)
		}
	}
}
