package post

import (
	"context"
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/catalog"
)

const minTurnBytes, maxTurnBytes = 16 << 10, 2 << 20

// turns lets a few bulk posts work at a time.
type turns struct {
	working chan struct{} // holds a token for each
	waiting atomic.Int64
}

// hasQueue reports whether enough posts are waiting to keep every core busy through a sync.
func (t *turns) hasQueue() bool { return t.waiting.Load() >= int64(cap(t.working)) }

// takeTurn makes a bulk post wait until a core is free. Many decoded at once would only queue for the committer,
// each with buffers of its own that have left the processor's cache by then. Small posts go ahead, and huge ones and
// those that may wait for a lookup keep no others out.
func (w *Write) takeTurn(ctx context.Context) error {
	if w.Size < minTurnBytes || w.Size > maxTurnBytes {
		return nil
	}
	c, t := w.Db.Catalog(), &w.poster.turns
	if table := c.ByName[w.Table]; table == nil || table.Kind != catalog.Stream || c.Routes[table.ID].Waits {
		return nil
	}
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	select {
	case t.working <- struct{}{}:
		w.hasTurn = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Write) endTurn() {
	if w.hasTurn {
		w.hasTurn = false
		<-w.poster.turns.working
	}
}
