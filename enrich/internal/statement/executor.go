// Package statement runs SQL scripts. A Session interprets one script's statements, and has a build.Draft carry them out.
package statement

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Script is SQL to run as one transaction.
type Script struct {
	SQL string
	// Trusted lets the script name any file and any environment variable. Otherwise it is held to Config.Files
	// and to variables that start with JOINERY_SECRET_.
	Trusted bool
	// Dir is where a trusted script's relative paths start.
	Dir string
	// Name, if set, makes the script a description of its objects, which can be applied again and again.
	Name string
	// ForceRebuild consents, for this once, to the loss of rows that rebuilding the script's objects would cause.
	ForceRebuild bool
}

// Result is the outcome of one statement.
type Result struct {
	// Statement is its kind, such as "CREATE VIEW" or "SELECT".
	Statement string
	Name      string
	// Columns describes Rows or, where Rows is nil, the table or view that was created.
	Columns  []row.Column
	Rows     [][]row.Value
	Warnings []string
	// File is the name of the script that the statement is in, if it has one.
	File string
	// Effects says what the statement did to the objects that were there before it, and to those downstream.
	Effects []build.Effect

	advice []string
	// kept marks a statement of a named script that had nothing to do. It is reported only if it has a note.
	kept, hasNote bool
}

// note says why a statement of a named script does less than it seems to.
func (r *Result) note(name, format string, args ...any) {
	r.Name, r.hasNote = name, true
	r.advise(fmt.Sprintf(format, args...))
}

func (r *Result) warn(warnings ...problem.Warning) {
	for _, warning := range warnings {
		r.Warnings = append(r.Warnings, warning.Text)
		if warning.Code == problem.Advice {
			r.advice = append(r.advice, warning.Text)
		}
	}
}

func (r *Result) advise(text string) { r.warn(problem.Warning{Code: problem.Advice, Text: text}) }

func noEffect(text string) problem.Warning {
	return problem.Warning{Code: problem.NoEffect, Text: text}
}

// AdviceOf returns a result's warnings, without those that say only that Joinery ignores something.
func AdviceOf(r Result) []string { return r.advice }

// An Executor runs scripts, and redefines tables when a monitor, a collation or a variable calls for it.
type Executor struct {
	DB *commit.DB
	catalog.Planner
	Links *link.Opener
	// Refresh scans a dimension now.
	Refresh func(ctx context.Context, table string, force bool) (uint64, error)
	Policy  Policy
}

// A Policy lets a program that wraps the engine restrict its scripts.
type Policy interface {
	// AdmitStatements sees a script before it runs.
	AdmitStatements(script Script, statements []sql.Statement) error
	// AdmitRelation sees each relation of the catalog that a script would leave.
	AdmitRelation(script Script, r *catalog.Relation) error
	// AdmitSelect sees each input of a one-off SELECT.
	AdmitSelect(input *catalog.Relation) error
	// Hides reports whether SHOW leaves a relation out.
	Hides(name string) bool
	// Consumes reports whether a table that could be a sink is a source, even though no query reads it.
	Consumes(table string) bool
}

// Unrestricted is the Policy of an engine that runs alone.
type Unrestricted struct{}

func (Unrestricted) AdmitStatements(Script, []sql.Statement) error { return nil }
func (Unrestricted) AdmitRelation(Script, *catalog.Relation) error { return nil }
func (Unrestricted) AdmitSelect(*catalog.Relation) error           { return nil }
func (Unrestricted) Hides(string) bool                             { return false }
func (Unrestricted) Consumes(string) bool                          { return false }

// Exec runs a script, whole or not at all, and returns a result for each statement that it ran. A named one is applied.
func (x *Executor) Exec(ctx context.Context, script Script) ([]Result, error) {
	done, err := x.execute(ctx, []Script{script}, nil)
	return done.Results, err
}

// Apply makes every object of the named scripts as they say, in one transaction, and returns the plan that it carried out.
func (x *Executor) Apply(ctx context.Context, scripts ...Script) (Preview, error) {
	if slices.ContainsFunc(scripts, func(script Script) bool { return script.Name == "" }) {
		return Preview{}, problem.New(problem.BadRequest, "a script needs a name to be applied, by which the data folder remembers it")
	}
	return x.execute(ctx, scripts, nil)
}

// execute runs scripts. then, if set, runs after their statements in the same transaction.
func (x *Executor) execute(ctx context.Context, scripts []Script, then func(*Session) (changed bool, err error)) (Preview, error) {
	_, done, err := x.executeAs(ctx, scripts, func(s *Session) { s.then = then })
	return done, err
}

// executeAs runs scripts in sessions that adjust has set up, and returns the last of those.
func (x *Executor) executeAs(ctx context.Context, scripts []Script, adjust func(*Session)) (s *Session, _ Preview, _ error) {
	if err := checkNames(scripts); err != nil {
		return nil, Preview{}, err
	}
	done := bestAttempt(ctx, func(in *inference) attempt {
		err := link.Recollator(x.Recollate).Following(func() error {
			s = x.newSession(scripts...)
			s.inference = in
			adjust(s)
			err := s.exec(ctx)
			if err != nil && s.Draft != nil && errors.As(s.Draft.Refusal, new(*link.Recollation)) {
				return s.Draft.Refusal
			}
			return err
		})
		if err != nil {
			return attempt{err: in.explain(err), reached: s.position}
		}
		return attempt{Preview: s.done}
	})
	return s, done.Preview, done.err
}

// checkNames refuses scripts that the data folder could not tell apart.
func checkNames(scripts []Script) error {
	seen := map[string]bool{}
	for _, script := range scripts {
		switch name := script.Name; {
		case (name == "") != (scripts[0].Name == ""):
			return problem.New(problem.BadRequest, "scripts with and without names cannot run together")
		case name == databasesKey:
			return problem.New(problem.BadRequest, "a script cannot be named %s", name)
		case name != "" && seen[name]:
			return problem.New(problem.BadRequest, "two scripts are named %s, by which the data folder remembers what each has run; rename one of them", name).In(name)
		}
		seen[script.Name] = true
	}
	return nil
}

// redefine makes a change that no statement has asked for, if work says that there is one.
func (x *Executor) redefine(ctx context.Context, work func(*Session) (changed bool, err error)) (*Session, error) {
	s := x.newSession()
	return s, s.retryAfterBacklogs(ctx, func() error {
		return s.transact(ctx, build.Writing, func() (bool, error) { return work(s) })
	})
}
