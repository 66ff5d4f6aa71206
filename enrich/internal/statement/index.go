package statement

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (s *Session) createIndex(stmt *sql.CreateIndex, result *Result) error {
	result.Statement, result.Name = "CREATE INDEX", stmt.Name.String()
	if other := s.Draft.Match(stmt.Name.String()); other != nil && other.Kind != catalog.Index {
		return stmt.Name.Errorf(problem.BadSQL, "%s is %s; give the index another name", other.Name, other.Kind.Class().WithArticle())
	}
	previous, err := s.redefinable(stmt.Name, catalog.ClassIndex, false, stmt.IfNotExists)
	if err != nil || (previous != nil && stmt.IfNotExists && !stmt.Unnamed) {
		return err
	}
	on, err := s.Input(stmt.On)
	if err != nil {
		return err
	}
	indexed := &catalog.IndexDefinition{On: on.Name, Columns: catalog.NamesOf(stmt.Columns)}
	if previous != nil && stmt.IfNotExists {
		if !strings.EqualFold(previous.Indexed.Query(), indexed.Query()) {
			return stmt.Name.Errorf(problem.BadSQL, "another index has the name %s, which this one would be given; give it a name of its own", previous.Name)
		}
		return nil
	}
	index := &catalog.Relation{Definition: catalog.Definition{Name: stmt.Name.String(), Kind: catalog.Index, Indexed: indexed}}
	if previous != nil {
		index.Name = previous.Name
	}
	s.created[index.Name] = true
	if previous != nil && !previous.IsStopped() && previous.Indexed.Query() == indexed.Query() {
		result.kept = true
		return nil
	}
	return s.DefineQuery(index, previous, indexQuery(stmt), nil, &catalog.QueryDefinition{SQL: indexed.Query()})
}

// indexQuery is IndexDefinition.Query with the statement's own positions, for errors.
func indexQuery(stmt *sql.CreateIndex) *sql.Query {
	body := &sql.Select{From: &sql.TableRef{Name: stmt.On}}
	for _, column := range stmt.Columns {
		body.Items = append(body.Items, sql.SelectItem{Expr: &sql.Name{Pos: column.Pos, Parts: []string{column.Name}}})
	}
	return &sql.Query{Pos: stmt.Pos, Body: body}
}

// dropUndescribedIndexes drops those that a named script used to have. Unlike a view, an index takes no rows with it.
func (s *Session) dropUndescribedIndexes() error {
	for _, script := range s.scripts {
		for _, key := range s.records.of(script.Name).Objects {
			if s.described.objects[key] != nil {
				continue
			}
			if r := s.Draft.Match(key); r != nil && r.Kind == catalog.Index {
				if err := s.Draft.Remove(r, false); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// indexStatement writes the CREATE of an index, for a script that is in a database.
func indexStatement(index *catalog.Relation, in catalog.Scope) string {
	return "CREATE INDEX " + in.Quote(index.Name) + " ON " + in.Quote(index.Indexed.On) + " (" + catalog.QuoteAll(index.Indexed.Columns) + ")"
}

// indexStatements is what follows the CREATE of a table or view in SHOW CREATE.
func (s *Session) indexStatements(r *catalog.Relation, in catalog.Scope) string {
	var text strings.Builder
	for _, index := range s.Draft.IndexesOf(r.Name) {
		if !index.IsKeyIndex() {
			text.WriteString(";\n" + indexStatement(index, in))
		}
	}
	return text.String()
}

func (s *Session) showIndexes(stmt *sql.Show, result *Result) error {
	indexes := slices.DeleteFunc(s.Draft.Names(), func(name string) bool {
		r := s.Draft.Relations[name]
		return r.Kind != catalog.Index || r.IsKeyIndex()
	})
	if len(stmt.In.Parts) > 0 {
		on, err := s.find(s.scope().Qualify(stmt.In))
		if err != nil {
			return err
		}
		indexes = slices.DeleteFunc(indexes, func(name string) bool { return s.Draft.Relations[name].Indexed.On != on.Name })
	}
	result.Columns = []row.Column{{Name: "name", Type: row.StringType}, {Name: "on", Type: row.StringType}, {Name: "columns", Type: row.StringType}}
	result.Rows = [][]row.Value{}
	for _, name := range slices.DeleteFunc(indexes, likeFilter(stmt.Like, stmt.NotLike)) {
		indexed := s.Draft.Relations[name].Indexed
		result.Rows = append(result.Rows, []row.Value{row.String(name), row.String(indexed.On), row.String(catalog.Listed(indexed.Columns))})
	}
	return nil
}

// findObject is find for a statement that acts on a kind of object, which may be an index.
func (s *Session) findObject(kind sql.ObjectKind, name sql.ObjectName) (*catalog.Relation, error) {
	r := s.Draft.Match(name.String())
	switch {
	case r != nil && r.IsKeyIndex():
		return nil, errKeyIndex(name, r)
	case r != nil && r.Kind == catalog.Index:
		return r, nil
	case r == nil && kind == sql.KindIndex:
		s.missing = name.String()
		return nil, name.Errorf(problem.BadSQL, "there is no index named %s; SHOW INDEXES lists them", name)
	}
	return s.find(name)
}
