package commit

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// Forgetting is not retracting. A query that loses rows to a TTL gives them in a run of their own, before any
// changes. Its subscribers are sent them as deletions, its sink is sent nothing, and the queries that
// read it are given them in such a run in turn.

// RunForgetting makes a query's Forgetting run, if it has cause to, and returns the rows that it forgets, or nil.
func (flow *Flow) RunForgetting(q *catalog.Relation) (forgotten *change.Set) {
	if !flow.Expiring && !slices.ContainsFunc(q.Program.Forgetful, flow.HasChanges) {
		return nil
	}
	fail := flow.Fail
	flow.Forgetting, flow.Fail = true, nil // a row that has failed stays on record
	defer func() { flow.Forgetting, flow.Fail = false, fail }()
	flow.ApplyQuery(q, EachRow(func(values []row.Value, weight int64) {
		if forgotten == nil {
			forgotten = flow.NewSet()
		}
		AddCopies(forgotten, changelog.Delete)(values, -weight)
	}))
	return forgotten
}

// addForgotten notes what a query has forgotten. For a view, it nets those rows into what is logged.
func (flow *Flow) addForgotten(c *Changes, forgotten *change.Set) {
	c.Forgotten = forgotten
	if c.Relation.Kind == catalog.Sink {
		return
	}
	c.own, c.Set = c.Set, flow.NewSet()
	flow.Netter.Begin(c.Relation.Query.Schema.Key)
	flow.Netter.AddSet(c.Forgotten, len(c.Relation.Stored.Columns))
	flow.Netter.AddSet(c.own, len(c.Relation.Stored.Columns))
	flow.Netter.Finish(c.Set)
}
