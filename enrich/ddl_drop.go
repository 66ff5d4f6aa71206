package enrich

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// statementKind is the word by which SQL refers to the relation.
func (r *relation) statementKind() string {
	if r.Kind == KindSink {
		return string(sql.KindTable)
	}
	return strings.ToUpper(string(r.Kind))
}

func dropStatement(r *relation) string { return "DROP " + r.statementKind() + " " + r.Name }

// readersOf names the views and sinks that read a relation, directly or not.
func (d *draft) readersOf(r *relation) (names []string) {
	for name, other := range d.relations {
		if other.dependsOn(r.Name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (d *draft) drop(s *sql.Drop, result *Result) error {
	result.Statement, result.Name = "DROP "+string(s.Kind), s.Name.String()
	if s.Kind == sql.KindDatabase || s.Kind == sql.KindCatalog {
		return d.dropNamespace(s)
	}
	r, err := d.find(s.Name)
	switch {
	case err != nil && s.IfExists:
		return nil
	case err != nil:
		return err
	case r.ID == idFailures:
		return s.Name.Errorf(problem.BadSQL, "%s is a system table, and cannot be dropped", r.Name)
	case r.statementKind() != string(s.Kind):
		return s.Name.Errorf(problem.BadSQL, "%s is not a %s; use %s", r.Name, strings.ToLower(string(s.Kind)), dropStatement(r))
	case r.Gone:
		return d.dropMembers(func(other *relation) bool { return other.Name == r.Name || other.Name == r.Name+sinkSuffix }, s.Cascade)
	case r.Monitor != "":
		return errMonitored(s.Name, r)
	case r.Kind == kindMonitor:
		if err := d.dropMembers(func(other *relation) bool { return other.Monitor == r.Name }, s.Cascade); err != nil {
			return err
		}
	}
	return d.remove(r, s.Cascade)
}

// remove drops a relation and, if cascade is set, the views and INSERTs that read it.
func (d *draft) remove(r *relation, cascade bool) error {
	readers := d.readersOf(r)
	if len(readers) > 0 && !cascade {
		return problem.New(problem.BadSQL, "%s is read by %s; drop that first, or add CASCADE", r.Name, listed(readers))
	}
	for _, name := range append(readers, r.Name) {
		dropped := d.relations[name]
		d.abandon(dropped)
		d.dropped = append(d.dropped, name)
		delete(d.inserted, name)
		if name == r.Name || dropped.Kind != KindSink {
			delete(d.relations, name)
			continue
		}
		// A sink loses its INSERT, but still delivers what it was given.
		idle := *dropped
		idle.Statement, idle.query, idle.program, idle.inputs = nil, nil, nil, nil
		d.reopen(&idle)
		d.engine.complete(&idle, nil)
		d.relations[name] = &idle
	}
	return nil
}
