// Package recovery keeps the catalog in the data folder. At each start it plans every stored definition again, and
// gives each query its stored state.
package recovery

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A loader makes relations of stored definitions, each after those that it reads.
type loader struct {
	db      *commit.DB
	tx      *commit.WriteTx
	links   *link.Opener
	planner catalog.Planner

	stored     map[string]catalog.Definition
	relations  map[string]*catalog.Relation
	collations map[string]*row.Collation
}

// Load makes the stored catalog the DB's. It opens each table's link, but starts nothing.
func Load(db *commit.DB, links *link.Opener, planner catalog.Planner) (err error) {
	db.Write(func(tx *commit.WriteTx) {
		l := loader{
			db: db, tx: tx, links: links, planner: planner, stored: map[string]catalog.Definition{},
			relations: map[string]*catalog.Relation{catalog.FailuresName: newFailuresTable(tx)}, collations: map[string]*row.Collation{},
		}
		if err = l.loadAll(); err != nil {
			return
		}
		c := catalog.New(l.relations)
		for _, r := range c.Ordered {
			tx.LoadExpiryStatus(r)
		}
		tx.Restore(c)
	})
	return err
}

func (l *loader) loadAll() (err error) {
	definitions := l.tx.View(catalog.DefinitionsMap)
	defer definitions.Close()
	definitions.Scan(nil, func(name, encoded []byte) bool {
		var def catalog.Definition
		if err = json.Unmarshal(encoded, &def); err == nil {
			err = l.loadCollations(&def)
		}
		if err != nil {
			err = fmt.Errorf("reading the stored definition of %s: %w", name, err)
		}
		l.stored[def.Name] = def
		l.reserve(&def)
		return err == nil
	})
	for name := range l.stored {
		if err == nil {
			_, err = l.load(name)
		}
	}
	return err
}

func (l *loader) load(name string) (r *catalog.Relation, err error) {
	r = l.relations[name]
	if r != nil {
		return r, nil
	}
	def, ok := l.stored[name]
	if !ok {
		return nil, fmt.Errorf("%s is not defined", name)
	}
	r = &catalog.Relation{Definition: def, Runtime: catalog.NewRuntime()}
	if def.Kind != catalog.View && def.Kind != catalog.Index {
		err = l.loadTable(r)
	}
	if err == nil && def.Statement != nil {
		err = l.loadQuery(r)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the stored %s %s: %w", def.Kind, name, err)
	}
	r.Runtime.LastChange.Store(l.db.Journal.Extent(def.ID).LastSeq)
	r.Complete(nil)
	l.relations[name] = r
	return r, nil
}

func (l *loader) loadTable(r *catalog.Relation) error {
	var err error
	if r.Gone {
		r.Link = l.links.GoneLink(&r.Definition)
	} else if r.Link, err = l.links.Reconnect(&r.Definition); err != nil {
		// A variable may be unset this time. The table then serves what it has, and its status says why.
		l.db.Logger.Error("cannot connect a stored table", "table", r.Name, "error", err)
		r.Runtime.SetError(err)
	}
	if r.RowsMap != 0 {
		r.Rows = l.tx.Map(r.RowsMap).Share()
		l.tx.LoadTableStatus(r)
	}
	return l.bindStoredColumns(r)
}

// loadQuery stops a query that can no longer be planned. One that lacks a function fails the start instead, since
// the program need only be given that function again.
func (l *loader) loadQuery(r *catalog.Relation) error {
	def := r.Statement
	find := func(name sql.ObjectName) (*catalog.Relation, error) {
		input, err := l.load(cmp.Or(def.Resolved(name.String()), name.String()))
		if err == nil && input.Unplanned {
			err = input.CheckRunning()
		}
		return input, err
	}
	parsed, err := sql.ParseQuery(def.SQL)
	if err == nil {
		err = l.planStoredQuery(r, parsed, catalog.Identifiers(def.Names), def, r.Sources(def.Visible, def.Scope.Finding(find)))
	}
	if err != nil && problem.From(err, "").Reason.Kind != problem.UnknownFunction {
		err = l.stopUnplanned(r, err)
	}
	if err == nil {
		l.loadState(r)
	}
	return err
}

func (l *loader) loadCollations(def *catalog.Definition) error {
	for i, key := range def.Collations {
		if key != "" && l.collations[key] == nil {
			l.collations[key] = new(row.Collation)
			if err := json.Unmarshal(l.tx.Map(catalog.CollationsMap).Get([]byte(key)), l.collations[key]); err != nil {
				return err
			}
		}
		def.Schema.Columns[i].Type.Collation = l.collations[key]
	}
	def.Collations = nil
	return nil
}

func newFailuresTable(tx *commit.WriteTx) *catalog.Relation {
	def := catalog.Definition{Name: catalog.FailuresName, Kind: catalog.System, ID: catalog.FailuresMap, RowsMap: catalog.FailuresMap}
	def.Schema.Columns = []row.Column{
		{Name: "view_name", Type: row.StringType}, {Name: "detail", Type: row.StringType}, {Name: "input", Type: row.StringType},
		{Name: "failed_at", Type: row.Type{Kind: row.KindTimestampLTZ, Precision: 3}},
	}
	r := &catalog.Relation{Definition: def, Stored: &def.Schema, Runtime: catalog.NewRuntime(), Link: &catalog.Link{Connector: "system"}}
	for i := range def.Schema.Columns {
		r.Source.Columns = append(r.Source.Columns, catalog.StoredColumn(r.Stored, i))
	}
	r.Rows = tx.Map(catalog.FailuresMap).Share()
	tx.LoadTableStatus(r)
	r.Complete(nil)
	r.Source.Counts = nil // it changes while streams are looking up
	return r
}
