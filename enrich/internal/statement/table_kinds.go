package statement

import (
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/consume"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A sourceError is a connector's own error, not yet made safe to show.
type sourceError struct{ error }

func (e *sourceError) Unwrap() error { return e.error }

// defineDimension loads a new dimension. One that is redefined keeps its rows if they fit, and is refreshed afterwards.
func (s *Session) defineDimension(c tableChange) error {
	previous := c.previous
	if err := s.Draft.CheckReplaceable(previous, "it would read them from another system instead"); err != nil {
		return err
	}
	wasDimension := previous != nil && previous.Kind == catalog.Dimension
	sameSource := wasDimension && catalog.SameRows(c.Relation, previous)
	c.Kind = catalog.Dimension
	schema, err := s.describeSource(c, c.Link.Dimension.Describe)
	if err != nil {
		return &sourceError{err}
	}
	if wasDimension && s.Draft.IsPublished(previous) {
		extended, misfit := catalog.Extend(previous.Schema, schema)
		differs := !sameSource || len(extended.Columns) > len(previous.Schema.Columns)
		// Views rely on a table that is never refreshed keeping its rows.
		if misfit == "" && s.keepsRowsUnder(previous, extended) && (!differs || !c.Link.Schedule.Never) {
			return s.redefineDimension(c, extended)
		}
	}
	c.ID, c.Runtime = s.db.NewID(), catalog.NewRuntime()
	if err := s.setSchema(c, schema); err != nil {
		return err
	}
	err = s.Draft.Load(c.Relation)
	if change, stale := errors.AsType[*connector.Recollated](err); stale && c.described == nil { // as a stored schema may be
		c.described = &change.Schema
		return s.defineDimension(c)
	} else if err != nil {
		return &sourceError{err}
	}
	return s.Draft.PutLoaded(c.Relation)
}

// describeSource asks a table's source for the schema, unless the stored one stands.
func (s *Session) describeSource(c tableChange, describe func(context.Context) (row.Schema, error)) (row.Schema, error) {
	if c.described != nil {
		return *c.described, nil
	}
	wasRead := c.previous != nil && (c.previous.Kind == catalog.Dimension || c.previous.Kind == catalog.Remote)
	sameColumns := wasRead && (len(c.Declared.Columns) == 0 || catalog.SameDeclaration(c.Declared, c.previous.Declared))
	sameColumns = sameColumns && c.Link.Traits.ColumnFilter == c.previous.Link.Traits.ColumnFilter
	if sameColumns && catalog.SameRows(c.Relation, c.previous) {
		return c.previous.Schema, nil
	}
	schema, err := describe(s.Draft.Context)
	if err != nil && sameColumns && (s.isDeclarative() || c.atStart) && problem.From(err, "").Code == problem.SourceFailed {
		return c.previous.Schema, nil // a stored pipeline starts with its source down
	}
	return schema, err
}

func (s *Session) redefineDimension(c tableChange, schema row.Schema) error {
	c.inherit()
	if err := s.setSchema(c, schema); err != nil {
		return err
	}
	if name, result := c.Name, len(s.Results)-1; !c.Link.Schedule.Never {
		s.Draft.AfterCommit = append(s.Draft.AfterCommit, func(ctx context.Context) {
			if _, err := s.Executor.Refresh(ctx, name, false); err != nil && result >= 0 {
				s.Results[result].advise("the change is made, but the refresh after it failed: " + err.Error())
			}
		})
	}
	return s.Draft.Put(c.Relation, c.previous)
}

// defineLookedUp defines a table whose rows stay in another system.
func (s *Session) defineLookedUp(c tableChange) error {
	if err := s.Draft.CheckReplaceable(c.previous, "it would read them from another system instead"); err != nil {
		return err
	}
	schema, err := s.describeSource(c, c.Link.Lookup.Describe)
	if err != nil {
		return &sourceError{err}
	}
	c.Kind, c.ID, c.Runtime = catalog.Remote, s.db.NewID(), catalog.NewRuntime()
	if c.previous != nil && c.previous.Kind == catalog.Remote {
		if extended, misfit := catalog.Extend(c.previous.Schema, schema); misfit == "" {
			c.inherit()
			schema = extended
		}
	}
	if err := s.setSchema(c, schema); err != nil {
		return err
	}
	return s.Draft.PutRemote(c.Relation)
}

// definePosted defines a stream or a keyed table, whose rows are posted or come from a source.
func (s *Session) definePosted(c tableChange) error {
	schema, reason := c.Declared, "it was a sink"
	c.Kind = catalog.Stream
	if schema.Keyed() || c.Link.Traits.Retracts {
		c.Kind = catalog.Updating
	}
	if c.previous != nil && c.previous.HoldsOnlyCopy() {
		switch extended, misfit := s.Draft.Widen(c.previous, c.Declared); {
		case misfit != "":
			reason = misfit
		case c.Kind != c.previous.Kind:
			reason = "only one of its old and new formats can retract rows"
		default:
			c.inherit()
			schema = extended
		}
	}
	if c.Consumed {
		s.Draft.AfterCommit = append(s.Draft.AfterCommit, func(ctx context.Context) { consume.AwaitFirstTry(ctx, c.Link) })
	}
	if err := s.setSchema(c, schema); err != nil {
		return err
	}
	// A start must not delete events merely by undoing what was set over HTTP.
	isSetOverHTTP := func(option catalog.Option) bool { return option.Key == "retention" && !option.Trusted }
	if c.Runtime != nil && s.isDeclarative() && s.Script.Trusted && slices.ContainsFunc(c.previous.Options, isSetOverHTTP) {
		if err := s.Draft.CheckShortened(c.Relation, c.previous); err != nil {
			return err
		}
	}
	if c.Runtime != nil {
		return s.Draft.PutWidened(c.Relation, c.previous)
	}
	if err := s.Draft.CheckReplaceable(c.previous, reason); err != nil {
		return err
	}
	c.ID, c.Runtime = s.db.NewID(), catalog.NewRuntime()
	return s.Draft.PutEmpty(c.Relation)
}

// defineSink defines a table that is written to. If its records would change form, it gets a new
// channel, and what the old one still holds is delivered first, as it was meant.
func (s *Session) defineSink(c tableChange) error {
	db, previous := s.db, c.previous
	if previous != nil && previous.Kind != catalog.Sink {
		if readers := s.Draft.ReadersOf(previous); len(readers) > 0 {
			return problem.New(problem.BadSQL, "%s cannot be written to while %s reads it%s", c.Name, catalog.Listed(readers), c.Link.SecondTableHint())
		}
		previous = nil
	}
	if err := s.Draft.CheckReplaceable(c.previous, "it would become a sink"); err != nil {
		return err
	}
	if len(c.Declared.Columns) == 0 && c.Link.Traits.InfersColumns {
		return s.defineDescribedSink(c)
	}
	c.Kind = catalog.Sink
	if err := s.setSchema(c, c.Declared); err != nil {
		return err
	}
	c.ID, c.Runtime = db.NewID(), catalog.NewRuntime()
	if previous != nil {
		c.Runtime, c.Earlier = previous.Runtime, s.Draft.Undelivered(previous)
		if catalog.SameSchema(previous.Stored, c.Stored) && catalog.SameDestination(previous, c.Relation) && catalog.SameKeys(previous, c.Relation) {
			c.ID, c.Earlier = previous.ID, previous.Earlier
		}
	}
	if err := s.checkTarget(c.Relation, previous); err != nil {
		return err
	}
	if previous != nil && previous.Query != nil && !c.insertFollows && !s.replacesInsertLater(c.Name) {
		return s.replan(c.Relation, previous)
	}
	return s.Draft.Put(c.Relation, nil)
}

// checkTarget lets a sink refuse its definition. previous is nil for a new one.
func (s *Session) checkTarget(sink, previous *catalog.Relation) error {
	target, ok := sink.Link.Sink.(connector.TargetChecker)
	if !ok {
		return nil
	}
	running := previous != nil && previous.ID == sink.ID
	sink.Checkpointed = !running || previous.Checkpointed
	return target.CheckTarget(s.Draft.Context, connector.TargetCheck{Schema: sink.Stored, Running: running && s.Draft.IsPublished(previous), Dry: s.Draft.Dry})
}

// defineDescribedSink defines a sink with the columns and key that its destination has.
func (s *Session) defineDescribedSink(c tableChange) error {
	if previous := c.previous; previous != nil && previous.Kind == catalog.Sink && catalog.SameDestination(previous, c.Relation) {
		c.Declared = previous.Declared
	} else if c.Link.Dimension == nil {
		return s.setSchema(c, c.Declared)
	} else if schema, err := c.Link.Dimension.Describe(s.Draft.Context); err != nil {
		return &sourceError{err}
	} else {
		c.Declared = catalog.Declaration(schema)
	}
	c.Columns = append(catalog.StoredDefinitions(c.Declared.Columns), c.Columns...)
	return s.defineTable(c)
}
