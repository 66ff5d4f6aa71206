package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// maxWriters bounds the sinks that talk to a cluster at once, and maxInFlight the batches that they have
	// on the way. Together they bound the connections.
	maxWriters  = 16
	maxInFlight = 16
	// minLinkLife keeps sinks that the broker goes on refusing from reconnecting all the others at every retry.
	minLinkLife = 2 * time.Second
)

// pool is what an engine's sinks to one cluster share: a link, with its connections and metadata.
// After a failure the link is replaced, and it is closed once those who had borrowed it are done.
type pool struct {
	writers, requests *semaphore.Weighted
	// known outlasts the links, so that a new one can start from the brokers that an earlier one found.
	known        *kafkatable.KnownBrokers
	watching     sync.WaitGroup
	stopWatching context.CancelFunc

	mu      sync.Mutex
	current *link // nil until needed
	watched map[*sink]watched
}

func newPool() (*pool, error) {
	p := &pool{
		writers: semaphore.NewWeighted(maxWriters), requests: semaphore.NewWeighted(maxInFlight),
		known: new(kafkatable.KnownBrokers), watched: map[*sink]watched{},
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stopWatching = stop
	p.watching.Go(func() { p.watchTopics(ctx) })
	return p, nil
}

// Close is called once the last of its sinks has left.
func (p *pool) Close() error {
	p.stopWatching()
	p.watching.Wait()
	if p.current != nil {
		p.current.close()
	}
	return nil
}

func (p *pool) borrow(c *kafkatable.Cluster) (_ *link, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		if p.current, err = connect(*c, p.known); err != nil {
			return nil, err
		}
	}
	p.current.users++
	return p.current, nil
}

func (p *pool) giveBack(l *link, replace bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if replace && p.current == l {
		p.current = nil
	}
	l.users--
	if l.users == 0 && p.current != l {
		l.close()
	}
}

// isSuspect reports whether err may come of the link's connections or of its metadata being stale.
func (l *link) isSuspect(err error) bool {
	if isRefusal(err) || needsRenewal(err) || errors.Is(err, errNoTopic) {
		return false
	}
	if code, answered := errors.AsType[kafkago.Error](err); answered && !code.Temporary() {
		return time.Since(l.made) > minLinkLife
	}
	return err != nil
}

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
