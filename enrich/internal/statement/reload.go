package statement

import (
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Reload is Apply, and also reconnects each table whose variables now have other values, as when a secret's file has changed.
func (x *Executor) Reload(ctx context.Context, scripts ...Script) (done Preview, err error) {
	if done, err = x.Apply(ctx, scripts...); err != nil {
		return done, err
	}
	err = x.DB.UseUntilClosed(ctx, func(ctx context.Context) error {
		s, err := x.redefine(ctx, (*Session).reconnectChanged)
		if err == nil {
			done.Effects = append(done.Effects, s.Draft.Effects()...)
			s.Draft.RunAfterCommit()
		}
		return err
	})
	return done, err
}

// reconnectChanged defines again, as an ALTER that sets nothing would, each table and monitor whose options have new values.
func (s *Session) reconnectChanged() (changed bool, _ error) {
	s.Statements, s.position = []sql.Statement{&sql.Alter{}}, 0
	for _, name := range s.Draft.Names() { // a monitor's name sorts before those of its tables, which it may redefine
		previous := s.Draft.Relations[name]
		if previous == nil || previous.Gone || !link.HasNewValues(previous) {
			continue
		}
		if err := s.reconnect(previous); err != nil {
			return false, problem.From(err, problem.BadSQL).Within("%s cannot take the new value of a variable: ", name).At(0, 0)
		}
		s.Draft.Note(name, "it reconnects with the new value of a variable")
		changed = true
	}
	return changed, nil
}

func (s *Session) reconnect(previous *catalog.Relation) error {
	c := tableChange{Relation: &catalog.Relation{Definition: previous.AsWritten()}, previous: previous, result: &Result{}}
	if previous.Kind == catalog.Monitor {
		return s.defineMonitor(c)
	}
	err := s.defineTable(c)
	if err != nil || !slices.Contains([]catalog.Kind{catalog.Dimension, catalog.Remote}, c.Kind) {
		return err
	}
	// A wrong password must not take the place of one that works. A sink or a source loses nothing while it retries.
	if c.Kind == catalog.Dimension {
		_, err = c.Link.Dimension.Describe(s.Draft.Context)
	} else {
		_, err = c.Link.Lookup.Describe(s.Draft.Context)
	}
	if err != nil {
		return c.Link.SafeError(err, problem.SourceFailed)
	}
	return nil
}
