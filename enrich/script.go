package enrich

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Exec runs a script, whole or not at all, and returns a result for each statement that it ran.
func (e *Engine) Exec(ctx context.Context, script Script) ([]Result, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.users.Done()
	ctx, cancel := e.scoped(ctx)
	defer cancel()
	statements, err := sql.Parse(script.SQL)
	if err != nil {
		return nil, err
	}
	d := &draft{engine: e, ctx: ctx, script: script, statements: flatten(statements)}
	if err := d.apply(); err != nil {
		return nil, err
	}
	for _, after := range d.afterCommit {
		after()
	}
	return d.results, nil
}

func flatten(statements []sql.Statement) (flat []sql.Statement) {
	for _, statement := range statements {
		if set, ok := statement.(*sql.StatementSet); ok {
			for _, insert := range set.Inserts {
				flat = append(flat, insert)
			}
		} else {
			flat = append(flat, statement)
		}
	}
	return flat
}

func changesAnything(statement sql.Statement) bool {
	switch statement.(type) {
	case *sql.CreateTable, *sql.CreateView, *sql.CreateMonitor, *sql.Insert, *sql.Drop, *sql.Alter:
		return true
	}
	return false
}

func (d *draft) apply() error {
	writes := slices.ContainsFunc(d.statements, changesAnything)
	if writes {
		if err := d.engine.defining.take(d.ctx); err != nil {
			return err
		}
		defer d.engine.defining.release()
	}
	d.begin()
	defer d.end()
	unchanged := d.script.Name != "" && slices.Equal(d.applied, d.fingerprints())
	for i, statement := range d.statements {
		if d.position = i; unchanged || d.alreadyApplied(statement) {
			continue
		}
		d.results = append(d.results, Result{})
		if err := d.run(statement, &d.results[len(d.results)-1]); err != nil {
			return placed(statement.Position(), err)
		}
	}
	if !writes || unchanged {
		return nil
	}
	if err := d.replanStale(); err != nil {
		return err
	}
	return d.publish()
}

// placed gives a refusal a position in the script, unless it has one.
func placed(at sql.Pos, err error) error {
	known := problem.From(err, "")
	if known.Code == "" || known.Column > 0 {
		return err
	}
	located := at.Errorf(known.Code, "%s", known.Detail)
	located.Field = known.Field
	return located
}

func (d *draft) run(statement sql.Statement, result *Result) error {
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
		result.Statement = "RESET"
		return nil
	case *sql.Use:
		return unsupported(s.Pos, "USE")
	default:
		return unsupported(s.Position(), "CREATE MONITOR")
	}
}

func unsupported(at sql.Pos, feature string) error {
	return at.Errorf(problem.Unsupported, "%s is not supported", feature)
}

// A named script is remembered as a fingerprint of each statement, so that the next run does only what is new.

func (d *draft) fingerprint(statement sql.Statement) string {
	text := statement.Canonical()
	if _, hasPaths := statement.(*sql.CreateTable); hasPaths {
		text += "\x00" + d.script.Dir
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (d *draft) fingerprints() []string {
	prints := make([]string, len(d.statements))
	for i, statement := range d.statements {
		prints[i] = d.fingerprint(statement)
	}
	return prints
}

// loadApplied is called by the committer.
func (d *draft) loadApplied() {
	if stored := d.engine.store.Live.Map(idScripts).Get([]byte(d.script.Name)); stored != nil {
		if err := json.Unmarshal(stored, &d.applied); err != nil {
			panic(err) // putJSON wrote it
		}
	}
}

// alreadyApplied reports whether the last run of this script had the statement, and its effect still stands.
func (d *draft) alreadyApplied(statement sql.Statement) bool {
	i := slices.Index(d.applied, d.fingerprint(statement))
	if i < 0 || !changesAnything(statement) {
		return false
	}
	d.applied = slices.Delete(d.applied, i, i+1)
	target := func(name sql.ObjectName) *relation { return match(d.relations, name.String()) }
	switch s := statement.(type) {
	case *sql.CreateTable:
		return target(s.Name) != nil
	case *sql.CreateView:
		return target(s.Name) != nil
	case *sql.Alter:
		return target(s.Name) == nil || !d.created[target(s.Name).Name]
	case *sql.Insert:
		r := target(s.Table)
		if isValues(s) {
			return r != nil && d.base.byName[r.Name] != nil && d.base.byName[r.Name].shared == r.shared
		}
		return r != nil && r.query != nil
	}
	return true
}
