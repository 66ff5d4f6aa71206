package statement

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// A parsedScript is a script's statements, and how far a session has got among them.
type parsedScript struct {
	Script     Script
	Statements []sql.Statement
	position   int
	// scopes gives the current database of each statement, and startScope that in which the script starts.
	scopes     []catalog.Scope
	startScope catalog.Scope
	// folded holds the OPTIONS hints that have become part of each CREATE TABLE.
	folded map[*sql.CreateTable][]sql.Option
	// applied holds the fingerprints of the script's last run, and prints those of this one.
	applied, prints []string
	printed         []printedSettings // at each statement
}

// prepare makes each statement stand alone: its names complete, and a statement set taken apart.
func (s *Session) prepare() {
	written, in := s.Statements, s.startScope
	s.Statements = nil
	for _, statement := range written {
		in = s.databases.follow(in, statement)
		in.QualifyStatement(statement)
		for _, single := range flatten(statement) {
			s.Statements, s.scopes = append(s.Statements, single), append(s.scopes, in)
		}
	}
	s.databases.rewind()
	s.foldOptionHints()
}

// ChangesAnything reports whether a statement can change the catalog or write rows.
func ChangesAnything(statement sql.Statement) bool {
	switch statement.(type) {
	case *sql.CreateTable, *sql.CreateView, *sql.CreateMonitor, *sql.Insert, *sql.Drop, *sql.Alter,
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

func (p *parsedScript) scope() catalog.Scope {
	if p.position < len(p.scopes) {
		return p.scopes[p.position]
	}
	return catalog.Scope{}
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
	return slices.ContainsFunc(p.Statements[p.position+1:], func(s sql.Statement) bool {
		insert, ok := s.(*sql.Insert)
		return ok && !IsValues(insert) && row.Match([]string{sink}, insert.Table.String()) == 0
	})
}

func (p *parsedScript) explains() bool {
	_, ok := p.Statements[p.position].(*sql.Explain)
	return ok
}
