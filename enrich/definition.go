package enrich

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A definition is what the data folder keeps about a table, view or sink:
// enough to start it again with every other system down.
type definition struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// ID numbers its channel in the log. A rebuild gives it a new one.
	ID uint64 `json:"id"`

	// Declared is the stored columns as written, and Schema as resolved, in the order that they are stored.
	Declared row.Schema `json:"declared,omitzero"`
	Schema   row.Schema `json:"schema,omitzero"`
	// Columns lists stored and computed columns in the order that queries see them.
	Columns []columnDefinition `json:"columns,omitempty"`
	Options options            `json:"options,omitempty"`
	// Rows is the map that holds a pushed table or a dimension.
	Rows uint64 `json:"rows,omitempty"`

	// Query is a view's, or that of the INSERT into a sink.
	Query *queryDefinition `json:"query,omitempty"`
	// Earlier lists what a sink was before, for as long as changes written for that are undelivered.
	Earlier []definition `json:"earlier,omitempty"`
}

type columnDefinition struct {
	Name string `json:"name"`
	// Expr is empty for a stored column.
	Expr string `json:"expr,omitempty"`
}

type queryDefinition struct {
	SQL string `json:"sql"`
	// Names is the column list of the statement.
	Names []string `json:"names,omitempty"`
	// Visible lists each table's columns when the query was written, so that SELECT * stays as it was.
	Visible map[string][]string `json:"visible,omitempty"`
	// State numbers the maps that Layout describes.
	State  []uint64 `json:"state,omitempty"`
	Layout []string `json:"layout,omitempty"`
}

func identifiers(names []string) []sql.Ident {
	idents := make([]sql.Ident, len(names))
	for i, name := range names {
		idents[i].Name = name
	}
	return idents
}

func namesOf(idents []sql.Ident) (names []string) {
	for _, ident := range idents {
		names = append(names, ident.Name)
	}
	return names
}

// scanMap visits all of a live map. The caller owns the live state.
func scanMap(m *store.Map, visit func(key, value []byte) bool) {
	view := m.View()
	defer view.Close()
	view.Scan(nil, visit)
}

func putJSON(m *store.Map, key string, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // the engine's own types always marshal
	}
	if entry := m.Entry([]byte(key)); string(entry.Value()) != string(encoded) {
		entry.Put(encoded)
	}
}

// saveCatalog writes the definitions that differ between two catalogs to the open transaction.
func (e *Engine) saveCatalog(before, after *catalog) {
	stored := e.store.Live.Map(idDefinitions)
	for name := range before.byName {
		if after.byName[name] == nil {
			stored.Delete([]byte(name))
		}
	}
	for _, r := range after.ordered {
		if before.byName[r.Name] != r {
			putJSON(stored, r.Name, r.definition)
		}
	}
}

// A loader makes relations of stored definitions, each after those that it reads.
type loader struct {
	engine    *Engine
	stored    map[string]definition
	relations map[string]*relation
}

func (e *Engine) loadCatalog() (c *catalog, err error) {
	l := loader{e, map[string]definition{}, map[string]*relation{failuresName: e.newFailuresTable()}}
	scanMap(e.store.Live.Map(idDefinitions), func(name, encoded []byte) bool {
		var def definition
		if err = json.Unmarshal(encoded, &def); err != nil {
			err = fmt.Errorf("reading the stored definition of %s: %w", name, err)
		}
		l.stored[def.Name] = def
		return err == nil
	})
	for name := range l.stored {
		if err == nil {
			_, err = l.load(name)
		}
	}
	if err != nil {
		return nil, err
	}
	return newCatalog(l.relations), nil
}

func (l *loader) load(name string) (r *relation, err error) {
	if r = l.relations[name]; r != nil {
		return r, nil
	}
	e := l.engine
	def, ok := l.stored[name]
	if !ok {
		return nil, fmt.Errorf("%s is not defined", name)
	}
	r = &relation{definition: def, shared: new(shared)}
	e.store.Reserve(max(def.ID, def.Rows))
	if def.Kind != KindView {
		err = l.loadTable(r)
	}
	if err == nil && def.Query != nil {
		err = l.loadQuery(r)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the stored %s %s: %w", def.Kind, name, err)
	}
	r.shared.lastChange.Store(e.journal.Extent(def.ID).LastSeq)
	e.complete(r, nil)
	l.relations[name] = r
	return r, nil
}

func (l *loader) loadTable(r *relation) error {
	e := l.engine
	var err error
	if r.link, _, err = e.connect(&r.definition); err != nil {
		// A variable may be unset this time. The table then serves what it has, and its status says why.
		e.logger.Error("cannot connect a stored table", "table", r.Name, "error", err)
		r.link = brokenLink(&r.definition, err)
	}
	if r.definition.Rows != 0 {
		r.rows = e.store.Live.Map(r.definition.Rows).Share()
		e.loadTableStatus(r)
	}
	return e.bindColumns(r)
}

func (l *loader) loadQuery(r *relation) error {
	e, def := l.engine, r.definition.Query
	parsed, err := sql.ParseQuery(def.SQL)
	if err != nil {
		return err
	}
	err = e.planQuery(r, parsed, identifiers(def.Names), r.sources(def.Visible, func(name sql.ObjectName) (*relation, error) {
		return l.load(cmp.Or(def.resolved(name.String()), name.String()))
	}))
	if err != nil {
		return err
	}
	if !slices.Equal(r.query.Layout(), def.Layout) {
		return fmt.Errorf("its state is stored as %q, but its query needs %q", def.Layout, r.query.Layout())
	}
	for _, id := range def.State {
		e.store.Reserve(id)
	}
	r.program = r.query.Build(each(def.State, e.store.Live.Map))
	return nil
}

// resolved returns the input that a name stood for when the query was written, whatever has been created since.
func (q *queryDefinition) resolved(name string) string {
	var inputs []string
	for input := range q.Visible {
		inputs = append(inputs, input)
	}
	if i := row.Match(inputs, name); i >= 0 {
		return inputs[i]
	}
	return ""
}

// each returns a function that gives the next item, converted, at every call.
func each[T, U any](items []T, convert func(T) U) func() U {
	return func() U {
		item := items[0]
		items = items[1:]
		return convert(item)
	}
}

// sources returns the catalog for planning r's query, which notes its inputs. Tables named in visible show only those columns.
func (r *relation) sources(visible map[string][]string, find func(sql.ObjectName) (*relation, error)) plan.Catalog {
	r.inputs = nil
	return func(name sql.ObjectName) (*plan.Source, error) {
		input, err := find(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(r.inputs, input) {
			r.inputs = append(r.inputs, input)
		}
		return input.sourceWith(visible[input.Name]), nil
	}
}

// planQuery plans a view or an INSERT.
func (e *Engine) planQuery(r *relation, parsed *sql.Query, names []sql.Ident, sources plan.Catalog) (err error) {
	if r.Kind == KindSink {
		r.query, err = plan.Insert(parsed, names, r.schema, sources, e.functions)
	} else if r.query, err = plan.View(parsed, names, sources, e.functions); err == nil {
		r.schema = &r.query.Schema
	}
	return err
}
