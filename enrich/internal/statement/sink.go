package statement

import (
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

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
