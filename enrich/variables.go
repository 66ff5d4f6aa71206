package enrich

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Options are expanded at every start, so a variable can change a table although no statement does. Such a table
// starts as it was stored, unconnected, and is then defined again just as if the new value had been written out.

var errOutdated = errors.New("a variable in its options has changed, and the change is yet to be applied")

// reconnect gives a stored table its link. If that fails, the link stands in for it, with the stored traits.
func (e *Engine) reconnect(def *definition) (*link, error) {
	current := *def
	l, _, err := e.connect(&current)
	if err != nil {
		current.Traits = cmp.Or(def.Traits, e.declareBlindly(def))
		return brokenLink(&current, err), err
	}
	if def.Traits != nil && def.Options.useVariables() && !def.Traits.sameTable(&l.traits) {
		l.close(e)
		l = brokenLink(def, errOutdated)
		l.outdated = true
		return l, nil
	}
	def.Traits = current.Traits
	return l, nil
}

// declareBlindly finds the traits of a table that has none stored, and cannot be opened. Where a variable is unset
// its identities are not the true ones, so they are not stored.
func (e *Engine) declareBlindly(def *definition) *traits {
	values, hidden, _ := def.Options.expand()
	return new(e.declare(def, values, hidden, e.optionsOf(def, values)))
}

// connectEarlier returns a link to where an earlier definition of a sink wrote, whatever its variables say now.
func (e *Engine) connectEarlier(earlier definition) *link {
	l, _ := e.reconnect(&earlier)
	if !l.outdated {
		return l
	}
	for _, key := range slices.Sorted(maps.Keys(earlier.Traits.WayBack)) {
		earlier.Options = earlier.Options.withValue(key, earlier.Traits.WayBack[key])
	}
	l, _ = e.reconnect(&earlier)
	if l.outdated {
		e.logger.Warn("dropping changes for a sink's former destination, which its variables no longer name", "sink", earlier.Name)
		l.Sink = discarding{l.Sink}
	}
	return l
}

type discarding struct{ connector.Sink }

func (discarding) Write(_ context.Context, _ *row.Schema, changes []changelog.Change) (int, error) {
	return len(changes), nil
}

// FollowVariables defines again each table that a variable has changed since the last start. One that cannot take the
// change stays unconnected, and its status says why. Open calls this itself, unless Config.ScriptsFollow is set.
func (e *Engine) FollowVariables(ctx context.Context) {
	if e.enter() != nil {
		return
	}
	defer e.users.Done()
	for _, r := range e.catalog.Load().ordered {
		if r.link == nil || !r.link.outdated {
			continue
		}
		if err := e.redefine(ctx, r.Name); err != nil {
			cause := problem.From(err, problem.BadSQL)
			err = fmt.Errorf("a variable in its options has changed, but the change cannot be applied: %s; "+
				"restore the variable, or define the table again", cause.Detail)
			r.link.failure.Store(&err)
			r.shared.setError(err)
			e.logger.Error("cannot follow a changed variable", "table", r.Name, "error", err)
		} else {
			e.logger.Info("followed a changed variable", "table", r.Name)
		}
	}
}

func (e *Engine) redefine(ctx context.Context, name string) error {
	d := &draft{engine: e, ctx: ctx, statements: []sql.Statement{&sql.Alter{}}} // it acts as an ALTER that sets nothing
	err := d.transact(true, func() (bool, error) {
		previous := d.relations[name]
		if previous == nil || !previous.link.outdated {
			return false, nil
		}
		next := &relation{definition: previous.asWritten()}
		return true, d.defineTable(tableChange{relation: next, previous: previous, result: &Result{}, atStart: true})
	})
	if err == nil {
		d.runAfterCommit()
	}
	return err
}
