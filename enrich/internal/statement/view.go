package statement

import (
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (s *Session) createView(stmt *sql.CreateView, result *Result) error {
	name := stmt.Name.String()
	result.Statement, result.Name = "CREATE VIEW", name
	previous, err := s.redefinable(stmt.Name, catalog.ClassView, stmt.OrReplace, stmt.IfNotExists)
	if err != nil || (previous != nil && stmt.IfNotExists) {
		return err
	}
	view := &catalog.Relation{Definition: catalog.Definition{Name: name, Kind: catalog.View, Comment: stmt.Comment}}
	if previous != nil {
		view.Name = previous.Name
	}
	if err := s.DefineQuery(view, previous, stmt.Query, stmt.Columns, s.newQuery(stmt.QuerySource, stmt.Columns)); err != nil {
		return err
	}
	for _, column := range view.Stored.Columns {
		if column.Type.Kind == row.KindNull {
			return stmt.Query.Errorf(problem.BadSQL, "column %s is a NULL of no type; write CAST(NULL AS type)", column.Name)
		}
	}
	s.created[view.Name], result.Columns = true, view.Stored.Columns
	return nil
}

// newQuery records a query with the settings that hold for the current statement.
func (s *Session) newQuery(text string, names []sql.Ident) *catalog.QueryDefinition {
	return &catalog.QueryDefinition{SQL: text, Names: catalog.NamesOf(names), Scope: s.scope(), TTL: s.ttl, Idle: s.idle, Zone: s.zone}
}

// DefineQuery plans a view or a sink's INSERT, gives it state, and puts it in the next catalog.
func (s *Session) DefineQuery(r, previous *catalog.Relation, parsed *sql.Query, names []sql.Ident, def *catalog.QueryDefinition) error {
	if s.planning[r.Name] {
		return parsed.Errorf(problem.BadSQL, "%s would read itself", r.Name)
	}
	s.planning[r.Name] = true
	defer delete(s.planning, r.Name)
	err := s.Executor.PlanQuery(r, parsed, names, def, r.Sources(def.Visible, def.Scope.Finding(s.Input)))
	if err != nil {
		return err
	}
	if r.Kind == catalog.Sink {
		if err := r.CheckFilled(names, parsed.Pos); err != nil {
			return err
		}
	}
	if r.DependsOn(r.Name) {
		return parsed.Errorf(problem.BadSQL, "%s would read itself", r.Name)
	}
	if r.Kind == catalog.Sink && r.Updates().Possible && r.Link.Traits.SinkMode == changelog.Append {
		return parsed.Errorf(problem.BadSQL, "the sink %s takes only inserts, but this query can update its rows because of %s; %s", r.Name, r.Updates().Cause, r.Link.Traits.UpdateAdvice)
	}
	def.Layout = r.Query.Layout()
	if def.Visible == nil {
		def.Visible = catalog.VisibleColumns(r.Inputs)
	}
	r.Statement = def
	return s.Draft.PutQuery(r, previous)
}
