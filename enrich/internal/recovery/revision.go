package recovery

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
)

// bindStoredColumns lets a table start whose computed column compares under a collation that cannot be reproduced.
func (l *loader) bindStoredColumns(r *catalog.Relation) error {
	err := r.BindColumns(l.planner.Functions, nil)
	if err == nil || r.BindColumns(l.planner.Functions.Former(), nil) != nil {
		return err
	}
	l.db.Logger.Warn("a computed column still compares text exactly; define the table again", "table", r.Name, "error", err)
	return nil
}

// planStoredQuery moves a former query to the present functions at once if its state allows that, as most does.
func (l *loader) planStoredQuery(r *catalog.Relation, parsed *sql.Query, names []sql.Ident, def *catalog.QueryDefinition, sources plan.Catalog) error {
	if err := l.planner.PlanQuery(r, parsed, names, def, sources); err != nil || !def.Former {
		return err
	}
	revised, revisedDef := *r, *def
	revisedDef.Former = false
	plans := l.planner.PlanQuery(&revised, parsed, names, &revisedDef, sources) == nil
	// The state of a query that reads this one was made under the collations of these columns.
	if plans && revised.Query.CanContinue(r.Query) && catalog.SameSchema(r.Stored, revised.Stored) && catalog.SameCollations(*r.Stored, *revised.Stored) {
		r.Query, r.Stored, def.Former = revised.Query, revised.Stored, false
	}
	return nil
}
