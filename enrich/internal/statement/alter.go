package statement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
)

func (s *Session) alter(stmt *sql.Alter, result *Result) error {
	result.Statement, result.Name = "ALTER "+string(stmt.Kind), stmt.Name.String()
	previous, err := s.find(stmt.Name)
	switch {
	case err != nil && stmt.IfExists:
		return nil
	case err != nil:
		return err
	case previous.Kind == catalog.View:
		return stmt.Name.Errorf(problem.BadSQL, "%s is a view; change it with CREATE OR REPLACE VIEW", previous.Name)
	case previous.StatementKind() != string(stmt.Kind) || previous.Kind == catalog.System:
		return stmt.Name.Errorf(problem.BadSQL, "%s is not a %s that can be altered", previous.Name, strings.ToLower(string(stmt.Kind)))
	case previous.Monitor != "":
		return errMonitored(stmt.Name, previous)
	}
	def := previous.AsWritten()
	if def.Options, err = s.alteredOptions(previous.Options, stmt); err != nil {
		return err
	}
	if len(stmt.Add) > 0 || slices.ContainsFunc(stmt.Modify, func(c sql.ColumnDef) bool { return c.Expr == nil }) {
		def.Declared = catalog.Declaration(previous.Schema)
	}
	if err := cmp.Or(def.AddColumns(stmt.Add), def.ModifyColumns(stmt.Modify, false)); err != nil {
		return err
	}
	change := tableChange{Relation: &catalog.Relation{Definition: def}, previous: previous, options: stmt.Set, computed: slices.Concat(stmt.Add, stmt.Modify), result: result}
	if previous.Kind == catalog.Monitor {
		return s.defineMonitor(change)
	}
	return s.defineTable(change)
}

func (s *Session) alteredOptions(current catalog.Options, stmt *sql.Alter) (catalog.Options, error) {
	altered, keepsRights := s.setAndReset(s.Script, current, stmt)
	if keepsRights {
		return altered, nil
	}
	// Otherwise SQL sent over HTTP could have any variable of a trusted script sent to a server of its choice.
	for _, opt := range altered {
		if variable := secret.Private(opt.Value); variable != "" {
			return nil, problem.New(problem.BadSQL, "option '%s' uses ${%s}, so the address of %s can be changed only in a --sql file", opt.Key, variable, stmt.Name)
		}
	}
	return altered, nil
}

// setAndReset applies an ALTER to options. They lose the right to their variables if an untrusted script changes the address.
func (s *Session) setAndReset(script Script, current catalog.Options, stmt *sql.Alter) (altered catalog.Options, keepsRights bool) {
	altered = slices.DeleteFunc(current.With(script.Trusted, script.Dir, stmt.Set), func(opt catalog.Option) bool {
		return slices.ContainsFunc(stmt.Reset, func(reset sql.Option) bool { return reset.Key == opt.Key })
	})
	return altered, script.Trusted || altered.SameIn(current, s.Executor.Links.AddressOptions()...)
}

func (s *Session) drop(stmt *sql.Drop, result *Result) error {
	result.Statement, result.Name = "DROP "+string(stmt.Kind), stmt.Name.String()
	if stmt.Kind == sql.KindDatabase || stmt.Kind == sql.KindCatalog {
		return s.dropNamespace(stmt)
	}
	r, err := s.findObject(stmt.Kind, stmt.Name)
	switch {
	case err != nil && stmt.IfExists:
		return nil
	case err != nil:
		return err
	case r.Kind == catalog.System:
		return stmt.Name.Errorf(problem.BadSQL, "%s is a system table, and cannot be dropped", r.Name)
	case r.StatementKind() != string(stmt.Kind):
		return stmt.Name.Errorf(problem.BadSQL, "%s is not %s; use %s", r.Name, catalog.Class(strings.ToLower(string(stmt.Kind))).WithArticle(), catalog.DropStatement(r))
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
