package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/internal/retry"
)

// watchInterval is the pause between two looks at the topics of a pool's sinks.
const watchInterval = 2 * time.Second

// watched is what a pool knows of a sink's topic.
type watched struct {
	id      string
	missing bool
}

// watch has the pool wake a sink if its topic is no longer the one with the given id.
func (p *pool) watch(s *sink, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched[s] = watched{id: id}
}

func (p *pool) unwatch(s *sink) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watched, s)
}

// watchTopics looks at all the topics in one request, again and again until ctx ends.
func (p *pool) watchTopics(ctx context.Context) {
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ticks:
			p.wakeSinks(p.describeWatched(ctx))
		case <-ctx.Done():
			return
		}
	}
}

// describeWatched returns nothing during an outage, which a sink reports once it has something to write.
func (p *pool) describeWatched(ctx context.Context) map[string]topicInfo {
	var names []string
	var anySink *sink
	p.mu.Lock()
	for s := range p.watched {
		names, anySink = append(names, s.topic), s
	}
	p.mu.Unlock()
	if anySink == nil {
		return nil
	}
	l, err := p.borrow(&anySink.cluster)
	if err != nil {
		return nil
	}
	slices.Sort(names)
	topics, err := l.describe(ctx, slices.Compact(names)...)
	p.giveBack(l, l.isSuspect(err))
	return topics
}

// wakeSinks waits for a second look at a missing topic, so that whoever deleted it has time to create it as they want it.
func (p *pool) wakeSinks(topics map[string]topicInfo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s, last := range p.watched {
		topic, described := topics[s.topic]
		if !described {
			continue
		}
		p.watched[s] = watched{id: last.id, missing: topic.isMissing()}
		if (topic.isMissing() && last.missing) || (topic.err == nil && topic.id != last.id) {
			retry.Wake(s.wake)
		}
	}
}

// Wake implements connector.Waker.
func (s *sink) Wake() <-chan struct{} { return s.wake }
