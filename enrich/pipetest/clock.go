package pipetest

import (
	"fmt"
	"time"

	"github.com/joinery/joinery/enrich"
)

// A wait passes in ticks, so that what comes due during it happens in order, and at about its time.
const shortestTick, mostTicks = 100 * time.Millisecond, 1000

func (r *run) wait(left time.Duration) error {
	if left < 0 {
		return fmt.Errorf("the clock cannot go back from %s; \"clock\" sets where it starts", r.clock().Format(time.DateTime))
	}
	for tick := max(shortestTick, (left / mostTicks).Round(time.Millisecond)); left > 0 && r.ctx.Err() == nil; left -= tick {
		tick = min(tick, left)
		r.now.Add(tick.Microseconds())
		if err := r.settle(tick); err != nil {
			return err
		}
	}
	return r.ctx.Err()
}

// settle tells the sources how long they have been silent, and lets the engine do all that is due.
func (r *run) settle(silence time.Duration) error {
	for _, table := range r.engine.List(enrich.KindTable) {
		if r.fixtures.IsSource(table) {
			if err := r.fixtures.Table(table.Name).Listen(r.ctx, silence); err != nil {
				return err
			}
		}
	}
	return r.engine.Tick(r.ctx)
}
