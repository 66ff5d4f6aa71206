package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// rederive gives the changes of an updating view by replaying it in turn, since the log does not keep them.
// Whatever it then lacks of the view's real rows, such as totals of events that have expired, comes last.
func (r *replay) rederive(view *catalog.Relation) history.Steps {
	return func(yield func(history.Step) bool) {
		db := r.d.db
		scratch, flow, given := db.NewGroup(), db.NewFlow(), r.past.NewTally()
		defer scratch.Discard()
		defer flow.Close()
		defer given.Close()
		batch, more := &row.Batch{Width: len(view.Stored.Columns)}, true
		flow.Netter.Begin(view.Query.Schema.Key)
		// A run holds the gate, so its changes are passed on only after it.
		passOn := func() (stop bool) {
			changes := flow.NewSet()
			defer flow.Recycle(changes)
			flow.Netter.Finish(changes)
			flow.Netter.Begin(view.Query.Schema.Key)
			changes.Blocks(func(b change.Block, _ int64, _ bool) bool {
				commit.EmitBlock(b, batch, func(rows *row.Batch) {
					given.Add(rows, -1)
					more = more && yield(history.Step{Of: view, Seq: flow.Origin, Time: flow.Time, Rows: rows, Partial: flow.Partial, Undated: flow.Partial})
				})
				return more
			})
			return !more
		}
		r.d.runReplay(replay{flow: flow, query: withOwnState(view, scratch), emit: flow.Netter.AddBatch, afterRun: passOn, wantsChanges: true})
		flow.Netter.Discard()
		if more {
			given.Remainder(view, r.now)(yield)
		}
	}
}
