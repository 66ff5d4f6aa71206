package enrich

import (
	"context"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// tickInterval is how late a timer may fire that no event brings on.
const tickInterval = 100 * time.Millisecond

func (e *Engine) keepTime(ctx context.Context) {
	for pause(ctx, tickInterval) {
		e.fireTimers(operator.Ticking)
	}
}

// fireTimers runs the queries whose timers have come due with no event.
func (e *Engine) fireTimers(phase operator.Phase) {
	c := e.catalog.Load()
	for _, q := range c.timed {
		if (q.program.Ticks && c.blocker(q) == nil) || phase == operator.Finishing {
			e.runAlone(q.ID, func(t *txn, q *relation) {
				t.Phase = phase
				if q.program.Timeline != nil && q.program.Timeline.Due(&t.Tx) {
					t.run(q)
				}
			})
		}
	}
}
