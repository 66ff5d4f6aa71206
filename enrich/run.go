package enrich

import (
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Run executes a script and then waits until its sources have ended and its sinks have everything. With a source
// that never ends, that is until ctx does. It calls report with each statement's result, in order, except that a
// SELECT over a source is run and reported last, once the source has ended.
func (e *Engine) Run(ctx context.Context, script Script, report func(Result)) error {
	d := &draft{engine: e, script: script, batch: true}
	if err := d.exec(ctx); err != nil {
		return err
	}
	for i, result := range d.results {
		if !slices.ContainsFunc(d.postponed, func(p postponedSelect) bool { return p.result == i }) {
			report(result)
		}
	}
	if err := e.awaitSources(ctx); err != nil {
		return err
	}
	e.fireTimers(operator.Finishing)
	for _, p := range d.postponed {
		result, err := d.selectLater(ctx, p.statement)
		if err != nil {
			return err
		}
		report(result)
	}
	return e.awaitSinks(ctx, runPatience)
}

type postponedSelect struct {
	statement *sql.QueryStatement
	result    int
}

// postpone reports whether a SELECT of a script that is run to its end must wait for a source.
func (d *draft) postpone(s *sql.QueryStatement, query *relation) (bool, error) {
	waits := false
	for _, table := range d.relations {
		if table.link == nil || table.link.Source == nil || !query.dependsOn(table.Name) {
			continue
		}
		waits = true
		if table.isEndless() {
			return false, s.Errorf(problem.BadSQL, "this SELECT would never end, because %s does not; INSERT it INTO a 'print' sink to see its changes", table.Name)
		}
	}
	if waits {
		d.postponed = append(d.postponed, postponedSelect{s, len(d.results) - 1})
	}
	return waits, nil
}

// selectLater runs one of the script's SELECTs on the published catalog, under the settings that held for it.
func (d *draft) selectLater(ctx context.Context, s *sql.QueryStatement) (Result, error) {
	position := slices.Index(d.statements, sql.Statement(s))
	later := &draft{engine: d.engine, script: Script{Trusted: d.script.Trusted}, startScope: d.scopes[position]}
	for _, earlier := range d.statements[:position] {
		switch earlier.(type) {
		case *sql.Set, *sql.Reset:
			later.statements = append(later.statements, earlier)
		}
	}
	later.statements = append(later.statements, s)
	if err := later.exec(ctx); err != nil {
		return Result{}, err
	}
	return later.results[len(later.results)-1], nil
}
