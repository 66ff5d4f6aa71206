package commit

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
)

// RunAlone commits what a query does with no input, and what that does downstream.
func (db *DB) RunAlone(id uint64, run func(flow *Flow, q *catalog.Relation)) {
	var seq uint64
	defer func() { db.Journal.Await(seq) }()
	flow := db.NewFlow()
	defer flow.Close()
	db.Gate.RLock()
	defer db.Gate.RUnlock()
	c := db.Catalog()
	q := c.ByID[id]
	if q == nil || q.Program == nil {
		return
	}
	seq = db.Write(func(tx *WriteTx) {
		run(flow, q)
		flow.Expiring, flow.Phase = false, operator.Live
		if len(flow.Changed) > 0 {
			runsElsewhere := func(r *catalog.Relation) bool { return r.Program == nil || slices.Contains(c.AfterFailures, r) }
			flow.FinishWith(tx, slices.DeleteFunc(slices.Clone(c.Ordered), runsElsewhere))
		}
	})
}
