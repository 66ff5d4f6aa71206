package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
)

// FireTimers runs the queries whose timers have come due with no event.
func (db *DB) FireTimers(ctx context.Context, phase operator.Phase) (err error) {
	for _, q := range db.Ticking(phase) {
		err = errors.Join(err, db.FireTimersOf(ctx, q.ID, phase))
	}
	return err
}

// FireTimersOf is FireTimers for one query.
func (db *DB) FireTimersOf(ctx context.Context, id uint64, phase operator.Phase) error {
	return db.RunAlone(ctx, id, func(flow *Flow, q *catalog.Relation) {
		if phase == operator.Finishing { // it may have a whole batch's results to give
			flow.Unlimit()
		}
		flow.fire(q, phase)
	})
}

// FireTimersAt takes the hold's queries to one processing time, at which a script can hand their work to others.
// They stay there for as long as no other transaction can begin.
func (h *Hold) FireTimersAt(time int64) error {
	flow := h.db.NewFlow()
	defer flow.Close()
	flow.At(time)
	for _, p := range h.written {
		for _, q := range ticking(h.Catalog, p.Members, operator.Ticking) {
			flow.Clear()
			flow.Limit(0)
			_, err := flow.Transact(context.Background(), h, func(tx *Tx) {
				flow.runAlone(tx, q.ID, func(flow *Flow, q *catalog.Relation) { flow.fire(q, operator.Ticking) })
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Ticking lists the queries whose timers can come due in a phase.
func (db *DB) Ticking(phase operator.Phase) []*catalog.Relation {
	c := db.Catalog()
	return ticking(c, c.Timed, phase)
}

func ticking(c *catalog.Catalog, among []*catalog.Relation, phase operator.Phase) (queries []*catalog.Relation) {
	for _, q := range among {
		if q.Program != nil && ((q.Program.Ticks && c.Blocker(q) == nil) || phase == operator.Finishing) {
			queries = append(queries, q)
		}
	}
	return queries
}

func (p *pipeline) ticks() bool {
	return slices.ContainsFunc(p.Members, func(r *catalog.Relation) bool { return r.Program != nil && r.Program.Ticks })
}

func (flow *Flow) fire(q *catalog.Relation, phase operator.Phase) {
	flow.Phase = phase
	if timeline := q.Program.Running().Timeline; timeline != nil && timeline.Due(&flow.ApplyContext) {
		flow.RunQuery(q)
	}
}
