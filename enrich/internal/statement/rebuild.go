package statement

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// rebuild runs the retained events through a view, or a sink's INSERT, again.
func (s *Session) rebuild(stmt *sql.Rebuild, result *Result) error {
	result.Statement, result.Name = "ALTER "+string(stmt.Kind), stmt.Name.String()
	previous, err := s.find(stmt.Name)
	switch {
	case err != nil && stmt.IfExists:
		return nil
	case err != nil:
		return err
	case previous.Statement == nil:
		return stmt.Name.Errorf(problem.BadSQL, "%s has no query to rebuild; REBUILD is for a view, or a sink that has an INSERT", previous.Name)
	case previous.StatementKind() != string(stmt.Kind):
		return stmt.Name.Errorf(problem.BadSQL, "%s is a %s; use ALTER %s %[1]s REBUILD", previous.Name, previous.Kind, previous.StatementKind())
	}
	next, def := *previous, *previous.Statement
	def.Stopped = ""
	return s.Draft.Rebuild(next.Name, &def, stmt.CurrentRows, func() error { return s.define(&next, previous, def) })
}

// asksForCurrentRows reports whether a statement that is still to come rebuilds a query with current rows.
// One that a named script has run before does not count, since it will not run again.
func (s *Session) asksForCurrentRows(name string) bool {
	return slices.ContainsFunc(s.Statements[min(s.position+1, len(s.Statements)):], func(statement sql.Statement) bool {
		rebuild, ok := statement.(*sql.Rebuild)
		step := s.steps[statement]
		return ok && rebuild.CurrentRows && (step == nil || !step.spent) && strings.EqualFold(rebuild.Name.String(), name)
	})
}
