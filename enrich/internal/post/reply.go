package post

import (
	"slices"

	"github.com/joinery/joinery/internal/change"
)

// collectLate adds the events that each query has found late in this transaction to the outcome.
func (w *Write) collectLate() {
	for _, c := range w.Changed {
		q := c.Relation
		if q.Program == nil || q.Program.Timeline == nil || q.Program.Timeline.LateEvents == 0 {
			continue
		}
		i := slices.IndexFunc(w.Outcome.Late, func(late Late) bool { return late.View == q.Name })
		if i < 0 {
			i, w.Outcome.Late = len(w.Outcome.Late), append(w.Outcome.Late, Late{View: q.Name})
		}
		w.Outcome.Late[i].Events += q.Program.Timeline.LateEvents
	}
}

// CollectReturned adds the returned view's changes in transaction seq to the outcome. If the flow will be reset before
// the reply is rendered, they must be copies.
func (w *Write) CollectReturned(seq uint64, copies bool) {
	if c, index := w.ChangesOf(w.Returned.ID), 0; c != nil {
		c.Set.Blocks(func(b change.Block, _ int64, _ bool) bool {
			w.Outcome.Truncated = len(w.ReturnedChanges.Changes) >= max(minReturned, 2*w.Events.Len())
			if w.Outcome.Truncated {
				return false
			}
			if copies {
				b = slices.Clone(b)
			}
			index = w.ReturnedChanges.Decode(b, seq, index)
			return true
		})
	}
}

// render returns the reply, which it makes at the first call.
func (w *Write) render() []byte {
	if w.Reply == nil || w.reply != nil {
		return w.reply
	}
	if w.Returned != nil {
		reader := w.Returned.Output
		w.Outcome.Schema, w.Outcome.Changes = reader.Schema, w.ReturnedChanges.Changes
		reader.Present(&w.Context, w.Outcome.Changes)
	}
	w.reply = w.Reply(&w.Outcome)
	return w.reply
}
