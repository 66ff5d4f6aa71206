package statement

import (
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

func (s *Session) drop(stmt *sql.Drop, result *Result) error {
	result.Statement, result.Name = "DROP "+string(stmt.Kind), stmt.Name.String()
	if stmt.Kind == sql.KindDatabase || stmt.Kind == sql.KindCatalog {
		return s.dropNamespace(stmt)
	}
	r, err := s.find(stmt.Name)
	switch {
	case err != nil && stmt.IfExists:
		return nil
	case err != nil:
		return err
	case r.Kind == catalog.System:
		return stmt.Name.Errorf(problem.BadSQL, "%s is a system table, and cannot be dropped", r.Name)
	case r.StatementKind() != string(stmt.Kind):
		return stmt.Name.Errorf(problem.BadSQL, "%s is not a %s; use %s", r.Name, strings.ToLower(string(stmt.Kind)), catalog.DropStatement(r))
	case r.Gone:
		return s.dropMembers(func(other *catalog.Relation) bool { return other.Name == r.Name || other.Name == r.Name+sinkSuffix }, stmt.Cascade)
	case r.Monitor != "":
		return errMonitored(stmt.Name, r)
	case r.Kind == catalog.Monitor:
		if err := s.dropMembers(func(other *catalog.Relation) bool { return other.Monitor == r.Name }, stmt.Cascade); err != nil {
			return err
		}
	}
	return s.Draft.Remove(r, stmt.Cascade)
}
