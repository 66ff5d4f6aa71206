package statement

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/internal/problem"
)

// Preview is what scripts would do, or have done.
type Preview struct {
	// Results has one entry for each statement that would run without a fault. In a check, a SELECT has columns but no rows.
	// A statement of a named script that has nothing to do has no entry, or one with only a warning.
	Results []Result
	// Effects says, by name, what would become of each table, view and sink that the script touches.
	Effects []build.Effect
	// Problems lists the first fault of every statement that has one, in order.
	Problems []*problem.Error
}

// Check works out what Apply would do, without loading or writing anything. It does ask sources for their columns.
func (x *Executor) Check(ctx context.Context, scripts ...Script) (preview Preview) {
	err := checkNames(scripts)
	if err == nil {
		err = x.DB.UseUntilClosed(ctx, func(ctx context.Context) error {
			preview = bestAttempt(ctx, func(in *inference) attempt { return x.check(ctx, scripts, in) }).Preview
			return nil
		})
	}
	if err != nil {
		preview.Problems = append(preview.Problems, problem.From(err, problem.Unavailable))
	}
	fileOf := func(p *problem.Error) int {
		return slices.IndexFunc(scripts, func(script Script) bool { return script.Name == p.File })
	}
	slices.SortStableFunc(preview.Problems, func(a, b *problem.Error) int { return cmp.Or(fileOf(a)-fileOf(b), a.Line-b.Line) })
	return preview
}

// Plan runs a script as Check does, stopping at the first fault, and hands the session to use.
func (x *Executor) Plan(ctx context.Context, script Script, use func(*Session) error) error {
	return x.runDry(ctx, []Script{script}, func(s *Session) error {
		if err := s.parse(); err != nil {
			return err
		}
		if _, err := s.runStatements(); err != nil {
			return err
		}
		return use(s)
	})
}

// runDry gives work a new session whose draft loads and runs nothing. It does so again if a busy pipeline was in the way.
func (x *Executor) runDry(ctx context.Context, scripts []Script, work func(*Session) error) error {
	for tries := (build.Tries{}); ; {
		s := x.newSession(scripts...)
		s.tries = tries
		if err := s.begin(ctx, build.Reading); err != nil {
			return err
		}
		s.Draft.Dry = true
		err := s.Draft.Run(func() error {
			defer s.Draft.End()
			return work(s)
		})
		if !errors.Is(err, build.ErrStartAgain) {
			return err
		}
		tries = s.Draft.Tries
	}
}

// check is one attempt of a Check. It goes on past each statement that fails.
func (x *Executor) check(ctx context.Context, scripts []Script, in *inference) (done attempt) {
	err := x.runDry(ctx, scripts, func(s *Session) error {
		done = s.checkStatements(in)
		return nil
	})
	if err != nil {
		return attempt{err: err, Preview: Preview{Problems: []*problem.Error{problem.From(err, problem.Overloaded)}}}
	}
	return done
}

func (s *Session) checkStatements(in *inference) (done attempt) {
	s.inference = in
	problems := s.parseEach()
	unparsed, failed := len(problems) > 0, []string(nil)
	report := func(err error) {
		if done.err == nil {
			done.err, done.reached = err, s.position
		}
		problems = append(problems, problem.From(in.explain(err), problem.BadSQL))
	}
	if err := s.prepare(); err != nil {
		report(err)
	}
	for position, statement := range s.Statements {
		err := s.Draft.Attempt(func() error { return s.runAt(position) })
		if err == nil {
			continue
		}
		// A statement that fails only for want of what an earlier one should have created is not a fault of its own.
		follows := s.missing != "" && slices.ContainsFunc(failed, func(name string) bool { return strings.EqualFold(name, s.missing) })
		if !follows && !declaresFunction(problems, err) && (s.missing == "" || !unparsed) {
			report(s.placeAt(statement, problem.From(err, problem.BadSQL)))
		}
		last := len(s.Results) - 1
		failed, s.missing, s.Results = append(failed, s.Results[last].Name), "", s.Results[:last]
	}
	if err := s.finish(); err != nil {
		report(err)
	}
	if unparsed {
		s.leftBehind = nil // the statements that define those may be the ones at fault
	}
	done.Preview = s.outcome()
	done.Problems = problems
	return done
}

// declaresFunction reports whether a fault is the want of a function whose CREATE FUNCTION has been refused.
func declaresFunction(refused []*problem.Error, err error) bool {
	reason := problem.From(err, "").Reason
	return reason.Kind == problem.UnknownFunction && slices.ContainsFunc(refused, func(other *problem.Error) bool {
		return other.Reason.Kind == problem.FunctionDeclaration && strings.EqualFold(other.Reason.Name, reason.Name)
	})
}
