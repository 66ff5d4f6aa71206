package commit

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
)

// FireTimers runs the queries whose timers have come due with no event.
func (db *DB) FireTimers(phase operator.Phase) {
	for _, id := range db.ticking(phase) {
		db.RunAlone(id, func(flow *Flow, q *catalog.Relation) { flow.fire(q, phase) })
	}
}

// FireTimersAt takes every query to one processing time, at which a script can hand its work to another.
// The caller must hold the gate for writing, so that they all stay there.
func (db *DB) FireTimersAt(time int64) {
	for _, id := range db.ticking(operator.Ticking) {
		flow := db.NewFlow()
		flow.At(time)
		db.Write(func(tx *WriteTx) {
			defer flow.Close()
			flow.runAlone(tx, id, func(flow *Flow, q *catalog.Relation) { flow.fire(q, operator.Ticking) })
		})
	}
}

// HasTimers reports whether any query's timers can come due with no event.
func (db *DB) HasTimers() bool { return len(db.ticking(operator.Ticking)) > 0 }

func (db *DB) ticking(phase operator.Phase) (ids []uint64) {
	c := db.Catalog()
	for _, q := range c.Timed {
		if (q.Program.Ticks && c.Blocker(q) == nil) || phase == operator.Finishing {
			ids = append(ids, q.ID)
		}
	}
	return ids
}

func (flow *Flow) fire(q *catalog.Relation, phase operator.Phase) {
	flow.Phase = phase
	if q.Program.Timeline != nil && q.Program.Timeline.Due(&flow.ApplyContext) {
		flow.RunQuery(q)
	}
}
