package kafka

import (
	"context"
	"sync"
)

// A prefetch asks for a partition's next records while those that are waiting are taken, so that a backlog is read
// without a pause for each round trip. It is only a shortcut: whatever goes wrong is left for the next fetch to meet.
type prefetch struct {
	offset int64
	// reply waits for the reply, which is for all the partitions of one leader.
	reply func() answers
}

// prefetch starts one for each partition that has records waiting, and more on its broker.
func (r *reading) prefetch(ctx context.Context) {
	var wanted []*partition
	for _, p := range r.queue {
		if p.prefetched == nil && p.fetched < min(p.lastAvailable, p.end) {
			wanted = append(wanted, p)
		}
	}
	for _, led := range groupBy(wanted, func(p *partition) int32 { return p.leader }) {
		send := r.prepareFetch(led, 0)
		reply := sync.OnceValue(func() answers {
			found, _ := send(ctx)
			return found
		})
		go reply()
		for _, p := range led {
			p.prefetched = &prefetch{p.fetched, reply}
		}
	}
}

// takePrefetched gives each partition that has run out of records what was prefetched for it.
func (r *reading) takePrefetched(ctx context.Context) error {
	for _, p := range r.ordered {
		ahead := p.prefetched
		if ahead == nil || !p.needsFetch() {
			continue
		}
		p.prefetched = nil
		if answer := ahead.reply()[p.partitionID]; answer != nil && answer.ErrorCode == 0 && ahead.offset == p.fetched {
			if err := r.receive(ctx, p, answer); err != nil {
				return err
			}
			p.available = noEnd // the answer may be old, so it cannot show that the partition has nothing more
		}
	}
	return nil
}
