package pipetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/fixture"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/internal/problem"
)

// caseTimeout is in real time. It keeps a case that is stuck from holding up a build.
const caseTimeout = 5 * time.Minute

// A run is one case on its engine.
type run struct {
	testfile.Case
	ctx       context.Context
	engine    *enrich.Manual
	fixtures  *fixture.Set
	variables *variables
	// now is the engine's clock, in microseconds.
	now atomic.Int64
	// unfilled lists the given tables that the pipeline does not have yet.
	unfilled []testfile.Table
	// since is where the changes start that an expectation sees.
	since    mark
	failures failedRows
}

func runCase(ctx context.Context, config enrich.Config, c testfile.Case) (err error) {
	ctx, stop := context.WithTimeoutCause(ctx, caseTimeout, fmt.Errorf("the case did not finish within %s", caseTimeout))
	defer stop()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &run{Case: c, ctx: ctx, fixtures: fixture.NewSet(c.Tables, abort), variables: &variables{values: c.Variables}, unfilled: c.Tables}
	r.now.Store(c.Clock.UnixMicro())
	config = r.fixtures.Replace(config)
	config.Dir, config.Now, config.Logger, config.OnFatal = "", r.clock, slog.New(slog.DiscardHandler), abort
	if r.engine, err = enrich.OpenManual(config, r.variables.substitute); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.engine.Close()) }()
	if err := r.steps(); err != nil {
		return errors.Join(slices.Concat([]error{err, r.failures.err()}, r.notes())...)
	}
	return cmp.Or(r.checkFilled(), r.failures.err())
}

func (r *run) clock() time.Time { return time.UnixMicro(r.now.Load()).UTC() }

func (r *run) steps() error {
	if err := r.act(r.Script); err != nil {
		return r.place(r.Script, err)
	}
	definesMore := func(s testfile.Step) bool { return s.Verb == testfile.SQL || s.Verb == testfile.Apply }
	if !slices.ContainsFunc(slices.Concat(r.Shared, r.Steps), definesMore) {
		if err := r.checkFilled(); err != nil {
			return err
		}
	}
	for _, step := range r.Shared {
		if err := r.act(step); err != nil {
			return r.place(step, err)
		}
	}
	var refusal error
	for i, step := range r.Steps {
		if i == 0 || r.Steps[i-1].Verb.Expects() && !step.Verb.Expects() {
			r.markChanges()
		}
		var err error
		switch {
		case step.Verb == testfile.ExpectError:
			err = expectError(step, refusal)
		case step.Verb.Expects():
			err = r.expect(step)
		default:
			err, refusal = r.act(step), nil
			if _, refused := errors.AsType[*enrich.Error](err); refused && i+1 < len(r.Steps) && r.Steps[i+1].Verb == testfile.ExpectError {
				err, refusal = nil, err
			}
		}
		if err != nil || r.ctx.Err() != nil {
			return r.place(step, err)
		}
	}
	return nil
}

// act carries out a step, and waits for all that follows from it.
func (r *run) act(step testfile.Step) (err error) {
	switch step.Verb {
	case testfile.Post, testfile.Update, testfile.Delete:
		err = r.write(step)
	case testfile.End:
		err = r.end(step)
	case testfile.Wait:
		err = r.wait(step.Duration)
	case testfile.WaitUntil:
		err = r.wait(step.Time.Sub(r.clock()))
	default:
		if err = r.define(step); err == nil {
			err = r.fill()
		}
	}
	if err == nil {
		err = r.settle(0)
	}
	if err == nil {
		err = r.noteFailedRows(step.Place)
	}
	return err
}

// place gives an error the line of its step, unless it has a line of its own.
func (r *run) place(step testfile.Step, err error) error {
	err = cmp.Or(context.Cause(r.ctx), err)
	if _, placed := errors.AsType[*testfile.Error](err); placed {
		return err
	}
	return step.Errorf("%v", err)
}

// find describes the table, view or sink that a test names.
func (r *run) find(name string) (enrich.Info, error) {
	var names []string
	for _, kind := range []enrich.Kind{enrich.KindTable, enrich.KindView, enrich.KindSink} {
		if info, err := r.engine.Info(kind, name); err == nil {
			return info, nil
		}
		for _, info := range r.engine.List(kind) {
			names = append(names, info.Name)
		}
	}
	return enrich.Info{}, fmt.Errorf("the pipeline has no table, view or sink named %s%s", name,
		problem.Suggest(name, names).Or("; it has "+strings.Join(names, ", ")))
}

// notes lists what may explain a failure.
func (r *run) notes() (notes []error) {
	for _, query := range slices.Concat(r.engine.List(enrich.KindView), r.engine.List(enrich.KindSink)) {
		if n := query.Status.LateRows; n > 0 {
			notes = append(notes, fmt.Errorf("note: rows that came too late for %s: %d", query.Name, n))
		}
		if query.Status.FutureRows > 0 {
			notes = append(notes, fmt.Errorf("note: events that were ahead of the clock did not move the watermark of %s; "+
				"the clock started at %s, which \"clock\" changes", query.Name, r.Clock.Format(time.DateTime)))
		}
	}
	return append(notes, r.variables.note())
}
