package statement

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/consume"
)

// definePosted defines a stream or a keyed table, whose rows are posted or come from a source.
func (s *Session) definePosted(c tableChange) error {
	schema, reason := c.Declared, "it was a sink"
	c.Kind = catalog.Stream
	if schema.Keyed() || c.Link.Traits.Retracts {
		c.Kind = catalog.Updating
	}
	if c.previous != nil && c.previous.HoldsOnlyCopy() {
		switch extended, misfit := catalog.Extend(c.previous.Schema, c.Declared); {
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
	if c.Runtime != nil {
		return s.Draft.Put(c.Relation, c.previous)
	}
	if err := s.Draft.CheckReplaceable(c.previous, reason); err != nil {
		return err
	}
	c.ID, c.Runtime = s.db.NewID(), catalog.NewRuntime()
	return s.Draft.PutEmpty(c.Relation)
}
