package enrich

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// scanMap visits all of a live map. The caller owns the live state.
func scanMap(m *store.Map, visit func(key, value []byte) bool) {
	view := m.View()
	defer view.Close()
	view.Scan(nil, visit)
}

func mustMarshal(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // the engine's own types always marshal
	}
	return encoded
}

func putChanged(m *store.Map, key string, value []byte) {
	if entry := m.Entry([]byte(key)); string(entry.Value()) != string(value) {
		entry.Put(value)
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
			e.saveDefinition(r)
		}
	}
}

func (e *Engine) saveDefinition(r *relation) {
	putChanged(e.store.Live.Map(idDefinitions), r.Name, mustMarshal(e.storeCollations(r.definition)))
}

// A loader makes relations of stored definitions, each after those that it reads.
type loader struct {
	engine     *Engine
	stored     map[string]definition
	relations  map[string]*relation
	collations map[string]*row.Collation
}

func (e *Engine) loadCatalog() (c *catalog, err error) {
	l := loader{e, map[string]definition{}, map[string]*relation{failuresName: e.newFailuresTable()}, map[string]*row.Collation{}}
	scanMap(e.store.Live.Map(idDefinitions), func(name, encoded []byte) bool {
		var def definition
		if err = json.Unmarshal(encoded, &def); err == nil {
			err = l.loadCollations(&def)
		}
		if err != nil {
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
	r = l.relations[name]
	if r != nil {
		return r, nil
	}
	e := l.engine
	def, ok := l.stored[name]
	if !ok {
		return nil, fmt.Errorf("%s is not defined", name)
	}
	r = &relation{definition: def, shared: new(shared)}
	e.store.Reserve(max(def.ID, def.RowsMap))
	if def.Kind != KindView {
		err = l.loadTable(r)
	}
	if err == nil && def.Statement != nil {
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
	if r.Gone {
		r.link = goneLink(&r.definition)
	} else if r.link, err = e.reconnect(&r.definition); err != nil {
		// A variable may be unset this time. The table then serves what it has, and its status says why.
		e.logger.Error("cannot connect a stored table", "table", r.Name, "error", err)
		r.shared.setError(err)
	}
	if r.RowsMap != 0 {
		r.rows = e.store.Live.Map(r.RowsMap).Share()
		e.loadTableStatus(r)
	}
	return e.bindStoredColumns(r)
}

func (l *loader) loadQuery(r *relation) error {
	e, def := l.engine, r.Statement
	parsed, err := sql.ParseQuery(def.SQL)
	if err != nil {
		return err
	}
	err = e.planStoredQuery(r, parsed, identifiers(def.Names), def, r.sources(def.Visible, def.Scope.finding(func(name sql.ObjectName) (*relation, error) {
		return l.load(cmp.Or(def.resolved(name.String()), name.String()))
	})))
	if err != nil {
		return err
	}
	if err := l.fitLayout(r); err != nil {
		return err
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

// storeCollations returns a definition with its collations moved out. They are never deleted: a server has a few hundred at most.
func (e *Engine) storeCollations(def definition) definition {
	def.Schema.Columns, def.Collations = slices.Clone(def.Schema.Columns), make([]string, len(def.Schema.Columns))
	for i := range def.Schema.Columns {
		if t := &def.Schema.Columns[i].Type; t.Collation != nil {
			encoded := mustMarshal(t.Collation)
			def.Collations[i] = fmt.Sprintf("%s-%08x", t.Collation.Name, crc32.ChecksumIEEE(encoded))
			putChanged(e.store.Live.Map(idCollations), def.Collations[i], encoded)
			t.Collation = nil
		}
	}
	return def
}

func (l *loader) loadCollations(def *definition) error {
	for i, key := range def.Collations {
		if key != "" && l.collations[key] == nil {
			l.collations[key] = new(row.Collation)
			if err := json.Unmarshal(l.engine.store.Live.Map(idCollations).Get([]byte(key)), l.collations[key]); err != nil {
				return err
			}
		}
		def.Schema.Columns[i].Type.Collation = l.collations[key]
	}
	def.Collations = nil
	return nil
}
