package statement

import (
	"context"
	"fmt"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// FollowVariables defines again each table that a variable has changed since the last start. One that cannot take the
// change stays unconnected, and its status says why.
func (x *Executor) FollowVariables(ctx context.Context) {
	for _, r := range x.DB.Catalog().Ordered {
		if r.Link == nil || !r.Link.Outdated {
			continue
		}
		if err := x.DB.Use(func() error { return x.redefineOutdated(ctx, r.Name) }); err != nil {
			cause := problem.From(err, problem.BadSQL)
			err = fmt.Errorf("a variable in its options has changed, but the change cannot be applied: %s; "+
				"restore the variable, or define the table again", cause.Detail)
			r.Link.Failure.Store(&err)
			r.Runtime.SetError(err)
			x.DB.Logger.Error("cannot follow a changed variable", "table", r.Name, "error", err)
		} else {
			x.DB.Logger.Info("followed a changed variable", "table", r.Name)
		}
	}
}

func (x *Executor) redefineOutdated(ctx context.Context, name string) error {
	s, err := x.redefine(ctx, func(s *Session) (bool, error) {
		previous := s.Draft.Relations[name]
		if previous == nil || !previous.Link.Outdated {
			return false, nil
		}
		s.Statements = []sql.Statement{&sql.Alter{}} // it acts as an ALTER that sets nothing
		next := &catalog.Relation{Definition: previous.AsWritten()}
		return true, s.defineTable(tableChange{Relation: next, previous: previous, result: &Result{}, atStart: true})
	})
	if err == nil {
		s.Draft.RunAfterCommit()
	}
	return err
}
