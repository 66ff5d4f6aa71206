package statement

import (
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/problem"
)

// Reload is Apply, and in the same transaction reconnects each table whose variables now have other values.
func (x *Executor) Reload(ctx context.Context, scripts ...Script) (Preview, error) {
	return x.execute(ctx, scripts, (*Session).reconnectChanged)
}

// reconnectChanged defines again, as an ALTER that sets nothing would, each table and monitor whose options have new values.
func (s *Session) reconnectChanged() (changed bool, _ error) {
	s.position = len(s.Statements)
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
	if _, err := c.Link.Describe(s.Draft.Context); err != nil {
		return c.Link.SafeError(err, problem.SourceFailed)
	}
	return nil
}
