package kafka

import (
	"errors"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/kafkatable"
)

const (
	// maxWriters bounds the sinks that talk to a cluster at once, and maxInFlight the batches that they have
	// on the way. Together they bound the connections.
	maxWriters  = 16
	maxInFlight = 16
	// minLinkLife keeps sinks that the broker goes on refusing from reconnecting all the others at every retry.
	minLinkLife = 2 * time.Second
)

var pools = registry{open: map[kafkatable.Identity]*pool{}}

// registry holds the pools that have sinks.
type registry struct {
	mu   sync.Mutex
	open map[kafkatable.Identity]*pool
}

// pool is what the sinks to one cluster share: a link, with its connections and metadata.
// After a failure the link is replaced, and it is closed once those who had borrowed it are done.
type pool struct {
	id              kafkatable.Identity
	sinks           int // guarded by the registry
	turns, requests *semaphore.Weighted

	mu      sync.Mutex
	current *link // nil until needed
}

func (r *registry) join(c *kafkatable.Cluster) (*pool, error) {
	id, err := c.Identify()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[id] == nil {
		r.open[id] = &pool{id: id, turns: semaphore.NewWeighted(maxWriters), requests: semaphore.NewWeighted(maxInFlight)}
	}
	r.open[id].sinks++
	return r.open[id], nil
}

func (r *registry) leave(p *pool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.sinks--; p.sinks > 0 {
		return
	}
	delete(r.open, p.id)
	if p.current != nil {
		p.current.close()
	}
}

func (p *pool) borrow(c *kafkatable.Cluster) (_ *link, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		if p.current, err = connect(c); err != nil {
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
	if l.users--; l.users == 0 && p.current != l {
		l.close()
	}
}

// isSuspect reports whether err may come of the link's connections or of its metadata being stale.
func (l *link) isSuspect(err error) bool {
	if code, answered := errors.AsType[kafkago.Error](err); answered && !code.Temporary() {
		return !isRefusal(err) && time.Since(l.made) > minLinkLife
	}
	return err != nil
}
