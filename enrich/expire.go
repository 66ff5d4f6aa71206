package enrich

import (
	"context"
	"slices"
)

// expireState lets go of operator state that has outlived its TTL, in short transactions.
func (e *Engine) expireState(ctx context.Context) {
	for _, q := range e.catalog.Load().ordered {
		for more := q.program != nil && q.program.Expires; more && ctx.Err() == nil; {
			var seq uint64
			seq, more = e.expireSome(q.ID)
			e.journal.Await(seq)
		}
	}
}

// expireSome reports whether there is more to do. To the views downstream, what it retracts is an ordinary change.
func (e *Engine) expireSome(id uint64) (seq uint64, more bool) {
	t := e.newTxn()
	defer t.release()
	e.gate.RLock()
	defer e.gate.RUnlock()
	c := e.catalog.Load()
	q := c.byID[id]
	if q == nil || q.program == nil {
		return 0, false
	}
	others := slices.DeleteFunc(slices.Clone(c.ordered), func(r *relation) bool { return r.program == nil || slices.Contains(c.afterFailures, r) })
	seq = e.commit(func() {
		t.Expiring, t.Backlog = true, false
		t.run(q)
		t.Expiring = false
		t.finishWith(c, others)
	})
	return seq, t.Backlog
}
