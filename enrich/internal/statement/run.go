package statement

import (
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// RunToEnd executes scripts and then waits until their sources have ended, or until ctx does. It calls report with each
// statement's result, in order, except that a SELECT over a source is run and reported last.
func (x *Executor) RunToEnd(ctx context.Context, report func(Result), scripts ...Script) error {
	s, _, err := x.executeAs(ctx, scripts, func(s *Session) { s.batch = true })
	if err != nil {
		return err
	}
	for i, result := range s.Results {
		if !slices.ContainsFunc(s.postponed, func(p postponedSelect) bool { return p.result == i }) {
			report(result)
		}
	}
	if err := consume.AwaitSources(ctx, x.DB); err != nil {
		return err
	}
	if err := x.DB.FireTimers(ctx, operator.Finishing); err != nil {
		return err
	}
	for _, p := range s.postponed {
		result, err := s.selectLater(ctx, p.statement)
		if err != nil {
			return err
		}
		report(result)
	}
	return nil
}

type postponedSelect struct {
	statement *sql.QueryStatement
	result    int
}

// postpone reports whether a SELECT of a script that is run to its end must wait for a source.
func (s *Session) postpone(stmt *sql.QueryStatement, query *catalog.Relation) (bool, error) {
	waits := false
	for _, table := range s.Draft.Relations {
		if table.Link == nil || table.Link.Source == nil || !query.DependsOn(table.Name) {
			continue
		}
		waits = true
		if table.IsEndless() {
			return false, stmt.Errorf(problem.BadSQL, "this SELECT would never end, because %s does not; INSERT it INTO a 'print' sink to see its changes", table.Name)
		}
	}
	if waits {
		s.postponed = append(s.postponed, postponedSelect{stmt, len(s.Results) - 1})
	}
	return waits, nil
}

// selectLater runs one of the script's SELECTs on the published catalog, under the settings that held for it.
func (s *Session) selectLater(ctx context.Context, stmt *sql.QueryStatement) (Result, error) {
	step := s.steps[stmt]
	script := s.scripts[step.file]
	later := s.Executor.newSession(Script{Trusted: script.Trusted})
	later.startScope = step.scope
	for _, earlier := range s.Statements[:slices.Index(s.Statements, sql.Statement(stmt))] {
		switch earlier.(type) {
		case *sql.Set, *sql.Reset:
			if s.steps[earlier].file == step.file {
				later.Statements = append(later.Statements, earlier)
			}
		}
	}
	later.Statements = append(later.Statements, stmt)
	if err := later.exec(ctx); err != nil {
		return Result{}, inFile(script.Name, err)
	}
	result := later.Results[len(later.Results)-1]
	result.File = script.Name
	return result, nil
}
