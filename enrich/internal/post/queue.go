package post

import (
	"context"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// maxInFlight bounds the bytes of posts in progress.
	maxInFlight = 128 << 20
	// postOverhead is what a post counts for besides its body.
	postOverhead = 8 << 10
	// A pipeline may have this much in progress however busy the others are.
	ownInFlight = 4 << 20

	minTurnBytes, maxTurnBytes = 16 << 10, 2 << 20
)

// queueOf returns the queue of a table's pipeline, or nil.
func (ps *Poster) queueOf(table string) *commit.Queue {
	if r := ps.DB.Catalog().Named(table); r != nil {
		return ps.DB.QueueOf(r.ID)
	}
	return nil
}

// admit counts a post as in progress, until leave is called. One post alone is always let in.
func (ps *Poster) admit(p *Post) (leave func(), err error) {
	size, queue := int64(p.Size)+postOverhead, ps.queueOf(p.Table)
	if queue == nil {
		queue = new(commit.Queue)
	}
	total, own := ps.inFlight.Add(size), queue.Bytes.Add(size)
	leave = func() {
		ps.inFlight.Add(-size)
		queue.Bytes.Add(-size)
	}
	if total > maxInFlight && total > size && own > ownInFlight {
		leave()
		return nil, problem.New(problem.Overloaded, "more than %d MB of posts are waiting to be committed; send this one again shortly", maxInFlight>>20)
	}
	return leave, nil
}

// takeTurn makes a bulk post wait until its pipeline has a core free. Many decoded at once would only queue for its state,
// each with buffers of its own that have left the processor's cache by then. Small posts go ahead, and huge ones and
// those that may wait for a lookup keep no others out.
func (w *Write) takeTurn(ctx context.Context) error {
	if w.Size < minTurnBytes || w.Size > maxTurnBytes {
		return nil
	}
	c := w.poster.DB.Catalog()
	table := c.ByName[w.Table]
	if table == nil || table.Kind != catalog.Stream || c.Routes[table.ID].Waits {
		return nil
	}
	queue := w.poster.DB.QueueOf(table.ID)
	if queue == nil {
		return nil
	}
	queue.Waiting.Add(1)
	defer queue.Waiting.Add(-1)
	select {
	case queue.Turns <- struct{}{}:
		w.turn = queue
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hasQueue reports whether enough posts are waiting behind this one to keep every core busy through a sync.
func (w *Write) hasQueue() bool {
	return w.turn != nil && w.turn.Waiting.Load() >= int64(cap(w.turn.Turns))
}

func (w *Write) endTurn() {
	if w.turn != nil {
		<-w.turn.Turns
		w.turn = nil
	}
}
