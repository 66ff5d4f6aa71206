package enrich

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Exec runs a script, whole or not at all, and returns a result for each statement that it ran.
func (e *Engine) Exec(ctx context.Context, script Script) (results []Result, err error) {
	err = e.followingCollations(func() error {
		d := &draft{engine: e, script: script}
		err := d.exec(ctx)
		if err == nil {
			results = d.results
		} else if met, ok := errors.AsType[*recollation](d.refusal); ok {
			return met
		}
		return err
	})
	return results, err
}

func (d *draft) exec(ctx context.Context) error {
	return d.retryAfterBacklogs(ctx, func() error { return d.execOnce(ctx) }) // which parses the script again
}

func (d *draft) execOnce(ctx context.Context) error {
	e := d.engine
	if err := e.enter(); err != nil {
		return err
	}
	defer e.users.Done()
	var cancel func()
	d.ctx, cancel = e.scoped(ctx)
	defer cancel()
	if d.statements == nil {
		var err error
		if d.statements, err = sql.Parse(d.script.SQL); err != nil {
			return err
		}
	}
	if err := d.transactOnce(slices.ContainsFunc(d.statements, changesAnything), d.runStatements); err != nil {
		return err
	}
	d.runAfterCommit()
	return nil
}

func (d *draft) runAfterCommit() {
	for _, after := range d.afterCommit {
		after(d.ctx)
	}
}

// prepare makes each statement stand alone: its names complete, and a statement set taken apart.
func (d *draft) prepare() {
	written, in := d.statements, d.startScope
	d.statements = nil
	for _, statement := range written {
		in = d.databases.follow(in, statement)
		in.qualifyStatement(statement)
		for _, single := range flatten(statement) {
			d.statements, d.scopes = append(d.statements, single), append(d.scopes, in)
		}
	}
	d.databases.rewind()
	d.foldOptionHints()
}

func changesAnything(statement sql.Statement) bool {
	switch statement.(type) {
	case *sql.CreateTable, *sql.CreateView, *sql.CreateMonitor, *sql.Insert, *sql.Drop, *sql.Alter,
		*sql.StatementSet, *sql.CreateNamespace:
		return true
	}
	return false
}

// transact begins the draft, lets work change it, and publishes it if work says that there is anything to.
func (d *draft) transact(writes bool, work func() (changed bool, err error)) error {
	return d.retryAfterBacklogs(d.ctx, func() error { return d.transactOnce(writes, work) })
}

func (d *draft) transactOnce(writes bool, work func() (changed bool, err error)) error {
	if writes {
		if err := d.engine.defining.take(d.ctx); err != nil {
			return err
		}
		defer d.engine.defining.release()
	}
	d.begin()
	defer d.end()
	if changed, err := work(); err != nil || !changed || !writes {
		return err
	}
	if err := d.replanStale(); err != nil {
		return err
	}
	if err := d.loadBeforePublishing(); err != nil {
		return err
	}
	return d.publish()
}

func (d *draft) runStatements() (bool, error) {
	d.prepare()
	if d.engine.config.Replica != nil {
		if err := d.checkReplicaStatements(); err != nil {
			return false, err
		}
	}
	if d.isUnchanged() {
		return false, d.checkReplicable()
	}
	for i, statement := range d.statements {
		d.position = i
		if d.alreadyApplied(i) {
			continue
		}
		d.results = append(d.results, Result{})
		if err := cmp.Or(d.run(statement, &d.results[len(d.results)-1]), d.refusal); err != nil {
			return false, placed(statement.Position(), err)
		}
	}
	return true, d.checkReplicable()
}

// placed gives a refusal a position in the script, unless it has one.
func placed(at sql.Pos, err error) error {
	known := problem.From(err, "")
	if known.Code == "" || known.Column > 0 {
		return err
	}
	return known.At(at.Line, at.Column)
}

func (d *draft) run(statement sql.Statement, result *Result) error {
	defer func() { d.ran = append(d.ran, ranStatement{result.Name, statement.Position()}) }()
	warnings, err := d.checkHints(statement)
	if err == nil {
		err = d.dispatch(statement, result)
	}
	result.Warnings = append(result.Warnings, warnings...)
	return err
}

func (d *draft) dispatch(statement sql.Statement, result *Result) error {
	switch s := statement.(type) {
	case *sql.CreateTable:
		return d.createTable(s, result)
	case *sql.CreateView:
		return d.createView(s, result)
	case *sql.Insert:
		return d.insert(s, result)
	case *sql.Alter:
		return d.alter(s, result)
	case *sql.Drop:
		return d.drop(s, result)
	case *sql.QueryStatement:
		return d.selectOnce(s, result)
	case *sql.Show:
		return d.show(s, result)
	case *sql.ShowCreate:
		return d.showCreate(s, result)
	case *sql.Describe:
		return d.describe(s, result)
	case *sql.Explain:
		return d.explain(s, result)
	case *sql.Set:
		return d.set(s, result)
	case *sql.Reset:
		return d.reset(s, result)
	case *sql.CreateMonitor:
		return d.createMonitor(s, result)
	case *sql.CreateNamespace:
		return d.createNamespace(s, result)
	case *sql.Use:
		return d.use(s, result)
	default:
		return unsupported(s.Position(), "this statement")
	}
}

func unsupported(at sql.Pos, feature string) error {
	return at.Errorf(problem.Unsupported, "%s is not supported", feature)
}
