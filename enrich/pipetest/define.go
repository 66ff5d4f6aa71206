package pipetest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/fixture"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/row"
)

// define applies script files as a server does, or runs a step's own SQL.
func (r *run) define(step testfile.Step) error {
	if step.Verb == testfile.SQL {
		_, err := r.exec(step)
		return err
	}
	var scripts []enrich.Script
	paths := map[string]string{}
	for _, path := range step.Files {
		text, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("cannot read the script: %w", err)
		}
		name := filepath.Base(path)
		if other, taken := paths[name]; taken {
			return fmt.Errorf("%s and %s have the same file name, which a server would refuse", other, path)
		}
		paths[name] = path
		scripts = append(scripts, enrich.Script{SQL: string(text), Trusted: true, Dir: filepath.Dir(path), Name: name})
	}
	_, err := r.engine.Apply(r.ctx, scripts...)
	if refusal, ok := errors.AsType[*enrich.Error](err); ok && refusal.Line > 0 {
		path, known := paths[refusal.File]
		if !known {
			path = step.Files[0]
		}
		return located{fmt.Sprintf("%s:%d:%d: %s", path, refusal.Line, max(refusal.Column, 1), refusal.Detail), refusal}
	}
	return err
}

// exec runs the SQL that is written in a step, and returns its last result.
func (r *run) exec(step testfile.Step) (enrich.Result, error) {
	results, err := r.engine.Exec(r.ctx, enrich.Script{SQL: step.Text, Trusted: true, Dir: filepath.Dir(step.File)})
	if refusal, ok := errors.AsType[*enrich.Error](err); ok {
		step.Line += max(refusal.Line, 1) - 1
		placed := step.Errorf("%s", refusal.Detail)
		return enrich.Result{}, located{placed.Error(), errors.Join(placed, refusal)}
	}
	if len(results) == 0 {
		return enrich.Result{}, err
	}
	return results[len(results)-1], nil
}

// located is a refusal that is worded with its file and line.
type located struct {
	text  string
	cause error
}

func (l located) Error() string { return l.text }
func (l located) Unwrap() error { return l.cause }

// fill gives their rows to the given tables that the pipeline has just come to have. Streams come last, so that
// their events find the rows that they look up.
func (r *run) fill() error {
	if err := r.settle(0); err != nil {
		return err
	}
	for _, streams := range []bool{false, true} {
		var unfilled []testfile.Table
		for _, given := range r.unfilled {
			info, err := r.find(given.Name)
			due := err == nil && r.isStream(info) == streams
			if due {
				if err := r.fillTable(given, info); err != nil {
					return r.place(testfile.Step{Place: given.Place}, err)
				}
			}
			// A Kafka table is a sink with no INSERT until a query reads it.
			if !due || info.Kind == enrich.KindSink && len(info.Inputs) == 0 {
				unfilled = append(unfilled, given)
			}
		}
		r.unfilled = unfilled
	}
	return nil
}

func (r *run) fillTable(given testfile.Table, info enrich.Info) error {
	if info.Kind == enrich.KindView {
		return fmt.Errorf("%s is a view; only a table can be replaced", info.Name)
	}
	if err := fixture.Suits(given, info.Connector); err != nil {
		return err
	}
	standIn := r.fixtures.Table(info.Name)
	if !r.isWrittenTo(info) { // the engine asks for its rows, and this checks them in case it never does
		_, err := standIn.Rows(r.engine.StoredSchema(info.Name))
		return err
	}
	if standIn.TookBacklog() {
		return nil
	}
	table, err := r.writable(info)
	if err != nil {
		return err
	}
	rows, err := fixture.ReadGiven(given, table.schema)
	if err != nil {
		return err
	}
	var inserted [][]row.Value // by the script's own INSERT … VALUES
	if table.schema.Keyed() {
		if inserted, err = table.rows(); err != nil {
			return err
		}
	}
	return table.write(inserted, rows)
}

// checkFilled refuses a given table that the pipeline lacks, which is most likely misspelt.
func (r *run) checkFilled() error {
	for _, given := range r.unfilled {
		if _, err := r.find(given.Name); err != nil && !r.fixtures.IsMonitored(given.Name) {
			return given.Errorf("%v", err)
		}
	}
	return nil
}
