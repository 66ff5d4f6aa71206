package statement

import (
	"context"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (s *Session) createMonitor(stmt *sql.CreateMonitor, result *Result) error {
	result.Statement, result.Name = "CREATE MONITOR", stmt.Name.String()
	previous, err := s.redefinable(stmt.Name, catalog.ClassMonitor, false, stmt.IfNotExists)
	if err != nil || (previous != nil && stmt.IfNotExists) {
		return err
	}
	def := catalog.Definition{Name: stmt.Name.String(), Options: catalog.Options{}.With(s.Script.Trusted, s.Script.Dir, stmt.Options)}
	if previous != nil {
		def.Name = previous.Name
	}
	s.created[def.Name] = true
	c := tableChange{Relation: &catalog.Relation{Definition: def}, previous: previous, options: stmt.Options, result: result}
	if s.isDeclarative() {
		return s.applyMonitor(c, s.step().alters)
	}
	return s.defineMonitor(c)
}

func (s *Session) defineMonitor(c tableChange) (err error) {
	db := s.db
	c.Kind, c.ID, c.Runtime, c.Stored = catalog.Monitor, db.NewID(), catalog.NewRuntime(), &row.Schema{}
	if err = s.connect(c); err != nil {
		return placeOption(err, c.options)
	}
	s.Draft.Links = append(s.Draft.Links, c.Link)
	if err := s.Draft.Put(c.Relation, nil); err != nil {
		return err
	}
	members, err := c.Link.Monitor.List(s.Draft.Context)
	if err != nil && c.previous != nil && s.isDeclarative() {
		return nil // a stored pipeline starts with its source down
	} else if err != nil {
		return c.Link.SourceProblem(c.Name, err, false)
	}
	notes := s.syncMembers(c.Relation, members)
	c.Runtime.Notes.Store(&notes)
	for _, note := range notes {
		c.result.advise(note)
	}
	s.Draft.AfterCommit = append(s.Draft.AfterCommit, func(context.Context) {
		if err := s.Executor.followMembers(c.Relation, members); err != nil {
			link.Report(c.Relation, "listing", err)
		}
	})
	return nil
}

// dropMembers drops a monitor's sinks and then its tables, or those of one table.
func (s *Session) dropMembers(belongs func(*catalog.Relation) bool, cascade bool) error {
	for _, kind := range []catalog.Class{catalog.ClassSink, catalog.ClassTable} {
		for _, name := range s.Draft.Names() {
			if r := s.Draft.Relations[name]; r != nil && r.Kind.Class() == kind && belongs(r) {
				if err := s.Draft.Remove(r, cascade); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func errMonitored(name sql.ObjectName, r *catalog.Relation) error {
	return name.Errorf(problem.BadSQL, "%s belongs to the monitor %s; change that with ALTER MONITOR", r.Name, r.Monitor)
}

func (s *Session) showMonitors(excluded func(string) bool, result *Result) {
	result.Columns = []row.Column{{Name: "name", Type: row.StringType}, {Name: "tables", Type: row.IntType}, {Name: "gone", Type: row.IntType}, {Name: "problems", Type: row.StringType}}
	result.Rows = [][]row.Value{}
	for _, name := range s.Draft.Names() {
		monitor := s.Draft.Relations[name]
		if monitor.Kind != catalog.Monitor || excluded(name) {
			continue
		}
		counts, problems := map[bool]int64{}, []string{read.StatusOf(s.db, monitor).LastError}
		if notes := monitor.Runtime.Notes.Load(); notes != nil {
			problems = append(problems, *notes...)
		}
		for _, r := range s.Draft.Relations {
			if r.Monitor == name && r.Kind.IsTable() {
				counts[r.Gone]++
			}
			if r.Monitor == name && !r.Gone {
				problems = append(problems, read.StatusOf(s.db, r).LastError)
			}
		}
		slices.Sort(problems)
		text := strings.TrimSpace(strings.Join(problems, "\n"))
		result.Rows = append(result.Rows, []row.Value{row.String(name), row.Int(counts[false]), row.Int(counts[true]), row.String(text)})
	}
}
