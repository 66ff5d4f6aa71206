package statement

import (
	"context"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Preview is what a script would do.
type Preview struct {
	// Results has one entry for each statement that would run without a fault. A SELECT has columns but no rows.
	Results []Result
	// Effects says, by name, what would become of each table, view and sink that the script touches.
	Effects []build.Effect
	// Problems lists the first fault of every statement that has one, in order.
	Problems []*problem.Error
}

// Check works out what Apply would do, without loading or writing anything. It does ask sources for their columns.
func (x *Executor) Check(ctx context.Context, scripts ...Script) (all Preview) {
	err := x.DB.UseUntilClosed(ctx, func(ctx context.Context) error {
		for _, script := range scripts {
			one := x.check(ctx, script)
			all = Preview{append(all.Results, one.Results...), append(all.Effects, one.Effects...), append(all.Problems, one.Problems...)}
		}
		return nil
	})
	if err != nil {
		all.Problems = append(all.Problems, problem.From(err, problem.Unavailable))
	}
	return all
}

func (x *Executor) check(ctx context.Context, script Script) Preview {
	s := x.newSession(script)
	var problems []*problem.Error
	s.Statements, problems = sql.ParseEach(script.SQL)
	s.begin(ctx)
	defer s.Draft.End()
	s.Draft.Dry = true
	preview := s.preview(problems)
	slices.SortStableFunc(preview.Problems, func(a, b *problem.Error) int { return a.Line - b.Line })
	return preview
}

// Plan runs a script as Check does, stopping at the first fault, and hands the session to use.
func (x *Executor) Plan(ctx context.Context, script Script, use func(*Session) error) (err error) {
	s := x.newSession(script)
	if s.Statements, err = sql.Parse(script.SQL); err != nil {
		return err
	}
	s.begin(ctx)
	defer s.Draft.End()
	s.Draft.Dry = true
	if _, err := s.runStatements(); err != nil {
		return err
	}
	if err := s.replanStale(); err != nil {
		return err
	}
	return use(s)
}

func (s *Session) preview(problems []*problem.Error) Preview {
	s.prepare()
	if len(problems) == 0 && s.isUnchanged() {
		return Preview{Effects: s.missingObjects()}
	}
	unparsed, failed := len(problems) > 0, []string(nil)
	for i, statement := range s.Statements {
		s.position = i
		if s.alreadyApplied(i) {
			continue
		}
		s.Results = append(s.Results, Result{})
		result := &s.Results[len(s.Results)-1]
		err := s.Draft.Attempt(func() error { return s.run(statement, result) })
		if err == nil {
			continue
		}
		// A statement that fails only for want of what an earlier one should have created is not a fault of its own.
		follows := s.missing != "" && slices.ContainsFunc(failed, func(name string) bool { return strings.EqualFold(name, s.missing) })
		if !follows && !declaresFunction(problems, err) && (s.missing == "" || !unparsed) {
			problems = append(problems, problem.From(Placed(statement.Position(), err), problem.BadSQL))
		}
		failed, s.missing, s.Results = append(failed, result.Name), "", s.Results[:len(s.Results)-1]
	}
	if err := s.replanStale(); err != nil {
		problems = append(problems, problem.From(err, problem.BadSQL))
	}
	return Preview{s.Results, append(s.Draft.Effects(), s.written...), problems}
}

// declaresFunction reports whether a fault is the want of a function whose CREATE FUNCTION has been refused.
func declaresFunction(refused []*problem.Error, err error) bool {
	reason := problem.From(err, "").Reason
	return reason.Kind == problem.UnknownFunction && slices.ContainsFunc(refused, func(other *problem.Error) bool {
		return other.Reason.Kind == problem.FunctionDeclaration && strings.EqualFold(other.Reason.Name, reason.Name)
	})
}

// missingObjects lists what an unchanged script has created, but is gone.
func (s *Session) missingObjects() (effects []build.Effect) {
	for _, statement := range s.Statements {
		var effect build.Effect
		switch stmt := statement.(type) {
		case *sql.CreateTable:
			effect = build.Effect{Kind: catalog.ClassTable, Name: stmt.Name.String()}
		case *sql.CreateView:
			effect = build.Effect{Kind: catalog.ClassView, Name: stmt.Name.String()}
		case *sql.Drop:
			effects = slices.DeleteFunc(effects, func(e build.Effect) bool { return strings.EqualFold(e.Name, stmt.Name.String()) })
		}
		if effect.Name != "" && s.Draft.Match(effect.Name) == nil {
			effect.Change = "was dropped, and stays so while the script is unchanged"
			effects = append(effects, effect)
		}
	}
	return effects
}
