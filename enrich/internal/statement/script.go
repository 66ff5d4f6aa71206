package statement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A parsedScript is the statements of one or more scripts, and how far a session has got among them.
type parsedScript struct {
	scripts []Script
	// Script is the one that the current statement is in.
	Script     Script
	Statements []sql.Statement
	position   int
	steps      map[sql.Statement]*step
	// startScope is the database in which each script starts.
	startScope catalog.Scope
	// folded holds the OPTIONS hints that have become part of each CREATE TABLE.
	folded map[*sql.CreateTable][]sql.Option
}

// A step is what a session knows about a statement besides its syntax.
type step struct {
	file  int // an index of scripts
	scope catalog.Scope
	// The rest is set only in named scripts.
	part
	novelty
}

// parse reads the scripts, as far as the first fault.
func (p *parsedScript) parse() error {
	for file, script := range p.scripts {
		statements, err := sql.Parse(script.SQL)
		if err != nil {
			return inFile(script.Name, err)
		}
		p.add(file, statements)
	}
	return nil
}

// parseEach reads the scripts past their faults, which it returns.
func (p *parsedScript) parseEach() (problems []*problem.Error) {
	for file, script := range p.scripts {
		statements, faults := sql.ParseEach(script.SQL)
		p.add(file, statements)
		for _, fault := range faults {
			problems = append(problems, fault.In(script.Name))
		}
	}
	return problems
}

func (p *parsedScript) add(file int, statements []sql.Statement) {
	if p.steps == nil {
		p.steps = map[sql.Statement]*step{}
	}
	for _, statement := range statements {
		p.Statements, p.steps[statement] = append(p.Statements, statement), &step{file: file}
	}
}

// prepare makes each statement stand alone: its names complete, and a statement set taken apart.
func (s *Session) prepare() error {
	files := make([][]sql.Statement, len(s.scripts))
	for _, statement := range s.Statements {
		file := s.stepOf(statement).file
		files[file] = append(files[file], statement)
	}
	s.Statements, s.steps, s.folded = nil, map[sql.Statement]*step{}, map[*sql.CreateTable][]sql.Option{}
	var refusal error
	for file, written := range files {
		first, in := len(s.Statements), s.startScope
		for _, statement := range written {
			in = s.databases.follow(in, statement)
			in.QualifyStatement(statement)
			for _, single := range flatten(statement) {
				s.Statements, s.steps[single] = append(s.Statements, single), &step{file: file, scope: in}
			}
		}
		s.foldOptionHints(s.Statements[first:])
		if err := s.Executor.Policy.AdmitStatements(s.scripts[file], s.Statements[first:]); err != nil && refusal == nil {
			refusal = inFile(s.scripts[file].Name, err)
		}
	}
	s.databases.rewind()
	if s.isDeclarative() {
		s.findSpent()
		s.findDefinitions()
		s.Statements = slices.DeleteFunc(s.Statements, s.isLeftOut)
		refusal = cmp.Or(refusal, s.dropUndescribedIndexes())
	}
	return refusal
}

// isDeclarative reports whether the scripts describe their objects, as opposed to listing things to do.
func (p *parsedScript) isDeclarative() bool { return p.Script.Name != "" }

// ChangesAnything reports whether a statement can change the catalog or write rows.
func ChangesAnything(statement sql.Statement) bool {
	switch statement.(type) {
	case *sql.CreateTable, *sql.CreateView, *sql.CreateIndex, *sql.CreateMonitor, *sql.Insert, *sql.Drop, *sql.Alter,
		*sql.Rebuild, *sql.Erase, *sql.StatementSet, *sql.CreateNamespace:
		return true
	}
	return false
}

// IsValues reports whether an INSERT writes its rows once, as opposed to running a query from now on.
func IsValues(s *sql.Insert) bool {
	_, written := s.Query.Body.(*sql.Values)
	return written
}

// stepOf returns an empty step for a statement that no script has.
func (p *parsedScript) stepOf(statement sql.Statement) *step {
	if known := p.steps[statement]; known != nil {
		return known
	}
	return &step{}
}

func (p *parsedScript) step() *step {
	if p.position < len(p.Statements) {
		return p.stepOf(p.Statements[p.position])
	}
	return &step{}
}

func (p *parsedScript) scope() catalog.Scope { return p.step().scope }

// endsFile reports whether the current statement is the last of its script.
func (p *parsedScript) endsFile() bool {
	return p.position == len(p.Statements)-1 || p.stepOf(p.Statements[p.position+1]).file != p.step().file
}

// insertsLater reports whether the current statement, or one after it, writes to a table.
func (p *parsedScript) insertsLater(name string) bool {
	return slices.ContainsFunc(p.Statements[p.position:], func(s sql.Statement) bool {
		if create, ok := s.(*sql.CreateTable); ok {
			return create.Query != nil && strings.EqualFold(create.Name.String(), name)
		}
		insert, ok := s.(*sql.Insert)
		return ok && strings.EqualFold(insert.Table.String(), name)
	})
}

func (p *parsedScript) replacesInsertLater(sink string) bool {
	return slices.ContainsFunc(p.Statements[min(p.position+1, len(p.Statements)):], func(s sql.Statement) bool {
		insert, ok := s.(*sql.Insert)
		return ok && !IsValues(insert) && row.Match([]string{sink}, insert.Table.String()) == 0
	})
}

func (p *parsedScript) explains() bool {
	_, ok := p.Statements[p.position].(*sql.Explain)
	return ok
}
