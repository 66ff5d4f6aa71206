package statement

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Recollate defines a table again with its source's new collations, and plans its queries again. A rebuild may take
// longer than any caller would wait, so only Close cuts it short. The function returned refreshes the table.
func (x *Executor) Recollate(table *catalog.Relation, change *connector.Recollated) (refresh func(), err error) {
	redefine := func(s *Session) (bool, error) {
		previous := s.Draft.Relations[table.Name]
		if previous == nil || previous.Link != table.Link {
			return false, nil
		}
		def := previous.AsWritten()
		return true, s.defineTable(tableChange{Relation: &catalog.Relation{Definition: def}, previous: previous, described: &change.Schema, result: &Result{}})
	}
	var s *Session
	err = x.DB.Use(func() (err error) {
		s, err = x.redefine(x.DB.Context(), redefine)
		return err
	})
	if err == nil && s.Draft.Published {
		x.DB.Logger.Info("following a change of collation", "table", table.Name, "detail", table.Link.Secrets.Hide(change.Detail))
	}
	cause, explained := errors.AsType[*problem.Error](err)
	if explained && (cause.Code == problem.BadSQL || cause.Code == problem.Unsupported) {
		reason, _, _ := strings.Cut(cause.Detail, "; ") // its advice is for the writer of a statement
		err = problem.New(problem.SourceFailed, "%s, under which %s; change the collation back, or drop that query", change.Detail, reason)
	}
	return func() { s.Draft.RunAfterCommit() }, err
}

// keepsRowsUnder reports whether a dimension's rows can stay while it takes the collations of a schema. They cannot
// if a join takes the key to be unique under a collation, since they may not be so under the new one.
func (s *Session) keepsRowsUnder(table *catalog.Relation, schema row.Schema) bool {
	if table.Monitor != "" {
		return catalog.SameCollations(table.Schema, schema)
	}
	for _, c := range table.Schema.Key {
		old := table.Schema.Columns[c].Type.Collation
		if catalog.CollationName(old) == catalog.CollationName(schema.Columns[c].Type.Collation) {
			continue
		}
		for _, r := range s.Draft.Relations {
			if r.Query != nil && r.DependsOn(table.Name) && (old == nil || r.Query.MatchesUnder(old)) {
				return false
			}
		}
	}
	return true
}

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
