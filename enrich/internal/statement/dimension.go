package statement

import (
	"context"
	"errors"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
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
	if err != nil && sameColumns && (s.Script.Name != "" || c.atStart) && problem.From(err, "").Code == problem.SourceFailed {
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
				s.Results[result].Warnings = append(s.Results[result].Warnings, "the change is made, but the refresh after it failed: "+err.Error())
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
	return s.Draft.Put(c.Relation, nil)
}
