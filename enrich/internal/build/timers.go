package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// An edited query discards what it gives before it takes over, because the published one has given that. So the two must
// have fired their timers up to the same time, or a window that ends in between would be lost or given twice.
// One with a new channel takes over at the snapshot that Begin makes, and one that continues in the old channel at the commit.

// catchUpLast takes the published queries and the builds to the same point, unless the posts go on meanwhile.
// It returns how many rows the builds have taken in.
func (d *Draft) catchUpLast() (rows int, err error) {
	now := d.db.Now()
	timed := slices.DeleteFunc(slices.Clone(d.builds), func(b *build) bool { return !b.continues || !b.relation.Program.Ticks })
	if len(timed) > 0 {
		if err := d.hold.FireTimersAt(now); err != nil {
			return 0, err
		}
	}
	if rows, err = d.catchUp(d.db.Sync()); err != nil || d.resumed || len(timed) == 0 {
		return rows, err
	}
	flow, failures := d.flow, d.flow.Failures
	defer func() { flow.Phase, flow.Failures = operator.Live, failures }()
	flow.At(now)
	flow.Phase = operator.Ticking
	for _, b := range timed {
		flow.Failures = b.failures
		d.pinLookups(b.relation, func() { flow.ApplyQuery(b.relation, func(*row.Batch) {}) })
		flow.Clear()
	}
	return rows, d.Refusal
}
