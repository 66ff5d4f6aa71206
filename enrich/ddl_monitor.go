package enrich

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (d *draft) createMonitor(s *sql.CreateMonitor, result *Result) error {
	result.Statement, result.Name = "CREATE MONITOR", s.Name.String()
	previous, err := d.redefinable(s.Name, kindMonitor, false, s.IfNotExists)
	if err != nil || (previous != nil && s.IfNotExists) {
		return err
	}
	def := definition{Name: s.Name.String(), Options: options{}.with(d.script, s.Options)}
	if previous != nil {
		def.Name = previous.Name
	}
	d.created[def.Name] = true
	return d.defineMonitor(tableChange{relation: &relation{definition: def}, previous: previous, options: s.Options, result: result})
}

func (d *draft) defineMonitor(c tableChange) (err error) {
	e := d.engine
	c.Kind, c.ID, c.shared, c.schema = kindMonitor, e.store.NewID(), new(shared), &row.Schema{}
	if c.link, c.result.Warnings, err = e.connect(&c.definition); err != nil {
		return placeOption(err, c.options)
	}
	d.links = append(d.links, c.link)
	e.complete(c.relation, nil)
	if err := d.put(c.relation, nil); err != nil {
		return err
	}
	members, err := c.link.Monitor.List(d.ctx)
	if err != nil && c.previous != nil && d.script.Name != "" {
		return nil // a stored pipeline starts with its source down
	} else if err != nil {
		return c.link.sourceProblem(c.Name, err, false)
	}
	notes := d.syncMembers(c.relation, members)
	c.shared.notes.Store(&notes)
	c.result.Warnings = append(c.result.Warnings, notes...)
	d.afterCommit = append(d.afterCommit, func(context.Context) {
		if err := e.followMembers(c.relation, members); err != nil {
			e.report(c.relation, "listing", err)
		}
	})
	return nil
}

// dropMembers drops a monitor's sinks and then its tables, or those of one table.
func (d *draft) dropMembers(belongs func(*relation) bool, cascade bool) error {
	for _, kind := range []Kind{KindSink, KindTable} {
		for _, name := range slices.Sorted(maps.Keys(d.relations)) {
			if r := d.relations[name]; r != nil && r.Kind == kind && belongs(r) {
				if err := d.remove(r, cascade); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func errMonitored(name sql.ObjectName, r *relation) error {
	return name.Errorf(problem.BadSQL, "%s belongs to the monitor %s; change that with ALTER MONITOR", r.Name, r.Monitor)
}

func (d *draft) showMonitors(excluded func(string) bool, result *Result) {
	result.Columns = []row.Column{{Name: "name", Type: row.StringType}, {Name: "tables", Type: row.IntType}, {Name: "gone", Type: row.IntType}, {Name: "problems", Type: row.StringType}}
	result.Rows = [][]row.Value{}
	for _, name := range slices.Sorted(maps.Keys(d.relations)) {
		monitor := d.relations[name]
		if monitor.Kind != kindMonitor || excluded(name) {
			continue
		}
		counts, problems := map[bool]int64{}, []string{d.engine.status(monitor).LastError}
		if notes := monitor.shared.notes.Load(); notes != nil {
			problems = append(problems, *notes...)
		}
		for _, r := range d.relations {
			if r.Monitor == name && r.Kind == KindTable {
				counts[r.Gone]++
			}
			if r.Monitor == name && !r.Gone {
				problems = append(problems, d.engine.status(r).LastError)
			}
		}
		slices.Sort(problems)
		text := strings.TrimSpace(strings.Join(problems, "\n"))
		result.Rows = append(result.Rows, []row.Value{row.String(name), row.Int(counts[false]), row.Int(counts[true]), row.String(text)})
	}
}
