package statement

import (
	"errors"
	"maps"
	"slices"
	"strings"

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
	def := s.newQuery(stmt.QuerySource, stmt.Columns)
	if s.keepsQuery(previous, def) && previous.Comment == view.Comment {
		s.created[view.Name], result.kept = true, true
		return nil
	}
	if err := s.DefineQuery(view, previous, stmt.Query, stmt.Columns, def); err != nil {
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
	return &catalog.QueryDefinition{SQL: text, Names: catalog.NamesOf(names), Scope: s.scope(), TTL: s.ttl, Idle: s.idle, Zone: s.zone, Secrets: maps.Clone(s.secrets)}
}

// DefineQuery plans a view or a sink's INSERT, gives it state, and puts it in the next catalog.
func (s *Session) DefineQuery(r, previous *catalog.Relation, parsed *sql.Query, names []sql.Ident, def *catalog.QueryDefinition) error {
	if s.planning[r.Name] {
		return parsed.Errorf(problem.BadSQL, "%s would read itself", r.Name)
	}
	s.planning[r.Name] = true
	defer delete(s.planning, r.Name)
	if err := s.planQuery(r, parsed, names, def); err != nil {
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
	r.Statement = def
	return s.Draft.PutQuery(r, previous)
}

// planQuery plans a query, and notes in a new one which columns of its inputs it can see.
func (s *Session) planQuery(r *catalog.Relation, parsed *sql.Query, names []sql.Ident, def *catalog.QueryDefinition) error {
	plan := func(visible map[string][]string) error {
		return s.Executor.PlanQuery(r, parsed, names, def, r.Sources(visible, def.Scope.Finding(s.Input)))
	}
	if def.Visible != nil {
		return plan(def.Visible)
	}
	shown, err := s.underVisible(r.Name, def.SQL, plan)
	def.Visible = catalog.VisibleColumns(r.Inputs)
	for input := range def.Visible {
		if shown[input] != nil {
			def.Visible[input] = shown[input]
		}
	}
	return err
}

// find resolves a name that must exist.
func (s *Session) find(name sql.ObjectName) (*catalog.Relation, error) {
	if r := s.Draft.Match(name.String()); r != nil && r.Kind == catalog.Index {
		return nil, name.Errorf(problem.BadSQL, "%s is an index, not a table or view; it is on %s", r.Name, r.Indexed.On)
	} else if r != nil {
		return r, nil
	}
	s.missing = name.String()
	return nil, name.Errorf(problem.BadSQL, "there is no table or view named %s%s", name, catalog.SuggestName(s.Draft.Relations, name.String()))
}

// Input resolves a name that a query reads, bringing it up to date with what the script has replaced.
func (s *Session) Input(name sql.ObjectName) (*catalog.Relation, error) {
	r, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if r.Kind == catalog.Monitor {
		return nil, name.Errorf(problem.BadSQL, "%s is a monitor; its tables are named %s.TABLE", r.Name, r.Name)
	}
	if r.Kind == catalog.Sink && r.Link.Traits.Consumable {
		return s.startConsuming(name, r)
	}
	if r.Kind == catalog.Sink {
		return nil, name.Errorf(problem.Unsupported, "%s is a sink, which can be written to but not read; to read where it writes, CREATE TABLE another LIKE %[1]s", r.Name)
	}
	return s.upToDate(r)
}

// redefinable returns what a CREATE would replace, if that is allowed. A named script is the
// definition of what it creates, so there every CREATE may replace.
func (s *Session) redefinable(name sql.ObjectName, kind catalog.Class, orReplace, ifNotExists bool) (*catalog.Relation, error) {
	previous := s.Draft.Match(name.String())
	switch {
	case previous != nil && previous.IsKeyIndex():
		return nil, errKeyIndex(name, previous)
	case previous == nil || ifNotExists || s.step().superseded:
		return previous, nil
	case previous.Kind == catalog.System:
		return nil, name.Errorf(problem.BadSQL, "%s is a system table", catalog.FailuresName)
	case previous.Monitor != "":
		return nil, errMonitored(name, previous)
	case previous.StatementKind() != strings.ToUpper(string(kind)):
		return nil, name.Errorf(problem.BadSQL, "%s is %s already; to make it %s, first run %s", previous.Name, previous.Kind.Class().WithArticle(), kind.WithArticle(), catalog.DropStatement(previous))
	case orReplace || (s.isDeclarative() && !s.created[previous.Name]):
		return previous, nil
	case kind == catalog.ClassIndex:
		return nil, name.Errorf(problem.BadSQL, "the index %s exists already; use CREATE INDEX IF NOT EXISTS, or give this one another name", previous.Name)
	case kind == catalog.ClassView:
		return nil, name.Errorf(problem.BadSQL, "the view %s exists already; use CREATE OR REPLACE VIEW to change it", previous.Name)
	}
	return nil, name.Errorf(problem.BadSQL, "the %s %s exists already; use ALTER %[3]s to change it, or CREATE %[3]s IF NOT EXISTS", kind, previous.Name, previous.StatementKind())
}

// upToDate plans a stale query again. That waits until the query is used, or the script ends, because a
// later statement may replace it too.
func (s *Session) upToDate(r *catalog.Relation) (*catalog.Relation, error) {
	if !s.Draft.IsStale(r) {
		return r, nil
	}
	next := *r
	return &next, s.replan(&next, r)
}

// define plans a stored query again.
func (s *Session) define(r, previous *catalog.Relation, def catalog.QueryDefinition) error {
	parsed, err := sql.ParseQuery(def.SQL)
	if err != nil {
		return err
	}
	return s.DefineQuery(r, previous, parsed, catalog.Identifiers(def.Names), &def)
}

func (s *Session) replan(r, previous *catalog.Relation) error {
	defer func(given bool) { s.Draft.ForceRebuild = given }(s.Draft.ForceRebuild)
	s.Draft.ForceRebuild = s.Draft.ForceRebuild || s.consented[r.Name]
	err := s.define(r, previous, *previous.Statement)
	if cause, ok := errors.AsType[*problem.Error](err); ok {
		unplaced := cause.Within("the %s %s would no longer work: ", r.Kind, r.Name).At(0, 0)
		unplaced.File = ""
		return s.placeAt(s.causeOfChange(previous), unplaced)
	}
	return err
}

// causeOfChange returns the last statement that redefined something which a query reads, or nil.
func (s *Session) causeOfChange(query *catalog.Relation) sql.Statement {
	for _, ran := range slices.Backward(s.ran) {
		if r := s.Draft.Match(ran.name); r != nil && r != s.Draft.Base.ByName[r.Name] && query.DependsOn(r.Name) {
			return ran.statement
		}
	}
	return nil
}

// replanStale leaves the key indexes to indexChangedKeys.
func (s *Session) replanStale() error {
	for _, name := range s.Draft.Names() {
		r := s.Draft.Relations[name]
		if r.IsKeyIndex() {
			continue
		}
		if _, err := s.upToDate(r); err != nil {
			return err
		}
	}
	return nil
}
