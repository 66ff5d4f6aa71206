// Package catalog describes the tables, views and sinks of an engine: their stored definitions, their plans, and the
// routes between them. It does no I/O and takes no lock. A Catalog never changes; an Edit makes the next one.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// MaxRelations bounds the tables, views and sinks of one engine.
const MaxRelations = 10_000

// A Catalog is one version of all definitions. It never changes.
type Catalog struct {
	ByName  map[string]*Relation
	ByID    map[uint64]*Relation
	Ordered []*Relation // each after its inputs
	Routes  map[uint64]*Route
	// AfterFailures lists the queries that read joinery_errors, which run once the others have failed all they will.
	AfterFailures []*Relation
	// Timed lists the queries that have timers.
	Timed     []*Relation
	Pipelines []*Pipeline
	awaited   awaited
	indexes   map[uint64][]*Relation
}

// A Route is where a table's changes go.
type Route struct {
	Queries []*Relation
	// Guarded lists the dimensions with a max-staleness that those queries read.
	Guarded []*Relation
	// Waits says that one of them has a lookup which may wait.
	Waits bool
	// Common has the stateless work that several of them need.
	Common plan.CommonPrefixes
}

// New orders some relations, and works out the routes between them.
func New(relations map[string]*Relation) *Catalog {
	c := &Catalog{ByName: relations, ByID: map[uint64]*Relation{}, Routes: map[uint64]*Route{}, indexes: map[uint64][]*Relation{}}
	for _, name := range slices.Sorted(maps.Keys(relations)) {
		c.add(relations[name])
	}
	c.awaited = findAwaited(c.Ordered).WithoutCycles()
	// fedBy holds, for each relation, the tables whose changes reach it.
	fedBy := map[uint64]map[uint64]bool{}
	for _, r := range c.Ordered {
		tables := map[uint64]bool{}
		fedBy[r.ID] = tables
		if r.Program == nil {
			tables[r.ID], c.Routes[r.ID] = true, &Route{}
			continue
		}
		if r.Kind == Index {
			c.addIndex(r)
		}
		if r.Program.Timeline != nil {
			c.Timed = append(c.Timed, r)
		}
		for _, id := range r.Program.Reads {
			maps.Copy(tables, fedBy[id])
		}
		if tables[FailuresMap] {
			c.AfterFailures = append(c.AfterFailures, r)
			continue
		}
		for table := range tables {
			c.Routes[table].add(r)
			c.Routes[table].Common.Add(r.Program)
		}
	}
	c.findPipelines()
	return c
}

// ErasedSince reports whether a table of an earlier catalog has been erased from, or is gone.
func (c *Catalog) ErasedSince(earlier *Catalog) bool {
	return slices.ContainsFunc(earlier.Ordered, func(r *Relation) bool {
		now := c.ByName[r.Name]
		return r.Kind.IsTable() && (now == nil || now.Erasures != r.Erasures)
	})
}

func (c *Catalog) add(r *Relation) {
	if c.ByID[r.ID] != nil {
		return
	}
	for _, input := range r.Inputs {
		c.add(input)
	}
	c.ByID[r.ID], c.Ordered = r, append(c.Ordered, r)
}

func (t *Route) add(query *Relation) {
	t.Queries, t.Waits = append(t.Queries, query), t.Waits || query.Program.Waits
	for _, input := range query.Inputs {
		if input.Kind == Dimension && input.Link.Schedule.MaxStaleness > 0 && !slices.Contains(t.Guarded, input) {
			t.Guarded = append(t.Guarded, input)
		}
	}
}

// match finds a relation by its name, in any letter case where that is unambiguous.
func match(relations map[string]*Relation, name string) *Relation {
	if r := relations[name]; r != nil {
		return r
	}
	names := slices.Collect(maps.Keys(relations))
	if i := row.Match(names, name); i >= 0 {
		return relations[names[i]]
	}
	return nil
}

func SuggestName(relations map[string]*Relation, name string) problem.Hint {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(relations)), func(name string) bool { return relations[name].IsKeyIndex() })
	return problem.Suggest(name, names)
}

// Find returns the table, view or sink that a request names.
func (c *Catalog) Find(kind Class, name string) (*Relation, error) {
	r := c.Named(name)
	if r == nil {
		ofKind := maps.Clone(c.ByName)
		maps.DeleteFunc(ofKind, func(_ string, r *Relation) bool { return r.Kind.Class() != kind })
		return nil, problem.New(problem.NotFound, "there is no %s named %s%s", kind, name, SuggestName(ofKind, name))
	}
	if r.Kind == Sink && kind == ClassTable && r.Query == nil && r.Link.Traits.Consumable {
		return nil, problem.New(problem.NotFound, "%s", NotConsumedYet(r))
	}
	if r.Kind.Class() != kind {
		return nil, problem.New(problem.NotFound, "%s is %s, not a %s", r.Name, r.Kind.Class().WithArticle(), kind)
	}
	return r, nil
}

// Named finds what a request names: by its whole name, or without its database where only one has that name.
func (c *Catalog) Named(name string) (found *Relation) {
	if r := match(c.ByName, name); r != nil {
		return r
	}
	for _, r := range c.Ordered {
		if dot := len(r.Name) - len(name) - 1; dot > 0 && r.Monitor == "" && strings.EqualFold(r.Name[dot:], "."+name) {
			if found != nil {
				return nil
			}
			found = r
		}
	}
	return found
}

// HasChannel reports whether a relation, or an earlier definition of a sink, uses a channel of the log.
func (c *Catalog) HasChannel(id uint64) bool {
	return c.ByID[id] != nil || slices.ContainsFunc(c.Ordered, func(r *Relation) bool {
		return len(r.Earlier) > 0 && slices.Contains(r.Channels(), id)
	})
}

// LooksUp reports whether any query has a lookup join or a temporal join to a table.
func (c *Catalog) LooksUp(table *Relation) bool {
	return slices.ContainsFunc(c.Ordered, func(r *Relation) bool { return r.LooksUp(table) })
}

func NotConsumedYet(table *Relation) string {
	return fmt.Sprintf("%s holds no rows, because it is consumed only once a view or an INSERT reads it; run CREATE VIEW … AS SELECT * FROM %[1]s", table.Name)
}

// Listed joins names for a message.
func Listed(names []string) string { return strings.Join(names, ", ") }

// An Edit is the next catalog while a script works on it.
type Edit struct {
	// Base is the catalog that was published when the script began.
	Base      *Catalog
	Relations map[string]*Relation
	// Dropped names what the script has dropped, even if it has created that again.
	Dropped []string
	// sought has each name that the script has asked for, whether or not there was such a relation.
	sought nameSet
}

// Edit starts the next version of a catalog.
func (c *Catalog) Edit() Edit {
	return Edit{Base: c, Relations: maps.Clone(c.ByName), sought: nameSet{}}
}

// Names lists the relations in order.
func (e *Edit) Names() []string { return slices.Sorted(maps.Keys(e.Relations)) }

// Match finds a relation by its name, in any letter case where that is unambiguous.
func (e *Edit) Match(name string) *Relation {
	e.sought.add(name)
	return match(e.Relations, name)
}

// IsPublished reports whether r's channel was in use before the script began.
func (e *Edit) IsPublished(r *Relation) bool { return e.Base.ByID[r.ID] != nil }

// IsStale reports whether the script has redefined something that a query reads.
func (e *Edit) IsStale(r *Relation) bool {
	return slices.ContainsFunc(r.Inputs, func(input *Relation) bool { return e.Relations[input.Name] != input || e.IsStale(input) })
}

// ReadersOf names the views and sinks that read a relation, directly or not.
func (e *Edit) ReadersOf(r *Relation) (names []string) {
	for name, other := range e.Relations {
		if other.Kind != Index && other.DependsOn(r.Name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Awaited finds the backlogs that the next catalog's relations must wait for. It leaves out one query, which may be nil.
func (e *Edit) Awaited(except *Relation) awaited {
	return findAwaited(slices.DeleteFunc(slices.Collect(maps.Values(e.Relations)), func(r *Relation) bool { return r == except }))
}
