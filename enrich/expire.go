package enrich

import (
	"context"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// expireState lets go of operator state that has outlived its TTL, in short transactions.
func (e *Engine) expireState(ctx context.Context) {
	for _, q := range e.catalog.Load().ordered {
		for more := q.program != nil && q.program.Expires; more && ctx.Err() == nil; {
			more = false
			e.runAlone(q.ID, func(t *txn, q *relation) {
				t.Expiring, t.Backlog = true, false
				t.run(q)
				more = t.Backlog
			})
		}
	}
}

// runAlone commits what a query does with no input. To the views downstream, that is an ordinary change.
func (e *Engine) runAlone(id uint64, run func(t *txn, q *relation)) {
	var seq uint64
	defer func() { e.journal.Await(seq) }()
	t := e.newTxn()
	defer t.release()
	e.gate.RLock()
	defer e.gate.RUnlock()
	c := e.catalog.Load()
	q := c.byID[id]
	if q == nil || q.program == nil {
		return
	}
	seq = e.commit(func() {
		run(t, q)
		if t.Expiring, t.Phase = false, operator.Live; len(t.changed) > 0 {
			t.finishWith(c, slices.DeleteFunc(slices.Clone(c.ordered), func(r *relation) bool { return r.program == nil || slices.Contains(c.afterFailures, r) }))
		}
	})
}
