package api

// A router serves all the filtered subscribers of one table or view. It reads each change once, finds by its values the
// filters that it may meet, and puts the messages in their subscribers' inboxes. So a change costs nothing for the
// subscribers that it does not concern, and wakes none of them.
//
// Invariant: an inbox has been given every message after its base, through the router's last whole transaction.

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
)

// routers holds the router of each changelog that has filtered subscribers.
type routers struct {
	limits limits
	// ending is closed once the routers are to send what is committed, and stop.
	ending  <-chan struct{}
	running *gate

	bytes     *admission.Share // of the messages that are queued or being sent
	jammed    atomic.Bool      // stalled writes alone hold those over their limit
	encodings atomic.Int64
	tests     atomic.Int64 // changes tried against a filter

	mu      sync.Mutex
	byLog   map[enrich.Changelog]*router
	inboxes map[*inbox]struct{}
}

type router struct {
	all         *routers
	log         enrich.Changelog
	subscribers int           // guarded by all.mu
	abandoned   chan struct{} // closed when the last subscriber has left
	stopped     chan struct{} // closed once err is set
	err         error
	through     atomic.Uint64 // the last transaction that is routed whole

	mu     sync.Mutex
	head   position
	routes map[shape]*route
	index  filterIndex
	open   []*route // those that have been sent part of head's transaction
	picked []changelog.Change
}

// A route is the subscribers of one shape, for whom a message is encoded once.
type route struct {
	encoder *encoder
	inboxes []*inbox
	entry   indexEntry
	isOpen  bool
}

// join returns an inbox for the messages of e's shape, from about now on.
func (all *routers) join(log localLog, e *encoder) *inbox {
	box := &inbox{filled: make(chan struct{}, 1)}
	r := all.enrol(log, box)
	r.mu.Lock()
	defer r.mu.Unlock()
	to := r.routes[e.shape]
	if to == nil {
		to = &route{encoder: e.fork()}
		r.routes[e.shape] = to
		r.index.add(to, e.filter)
	}
	box.route, to.inboxes = to, append(to.inboxes, box)
	box.attach(after(r.head.seq))
	return box
}

func (r *router) leave(box *inbox) {
	defer r.all.withdraw(box)
	box.detach() // first, since the router may hold its lock while it waits for this memory
	r.mu.Lock()
	defer r.mu.Unlock()
	from := box.route
	from.inboxes = slices.DeleteFunc(from.inboxes, func(other *inbox) bool { return other == box })
	if len(from.inboxes) == 0 {
		delete(r.routes, from.encoder.shape)
		r.index.remove(from)
	}
}

// enrol gives an inbox its router, which it starts if there is none.
func (all *routers) enrol(log localLog, box *inbox) *router {
	all.mu.Lock()
	defer all.mu.Unlock()
	r := all.byLog[log]
	if r == nil {
		r = &router{
			all: all, log: log, head: after(log.Head()), routes: map[shape]*route{},
			abandoned: make(chan struct{}), stopped: make(chan struct{}),
		}
		r.through.Store(r.head.seq)
		all.byLog[log] = r
		all.running.extend()
		go r.run(r.head.seq)
	}
	r.subscribers++
	box.router, all.inboxes[box] = r, struct{}{}
	return r
}

func (all *routers) withdraw(box *inbox) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.inboxes, box)
	r := box.router
	r.subscribers--
	if r.subscribers == 0 {
		all.forget(r)
		close(r.abandoned)
	}
}

func (r *router) run(seq uint64) {
	defer r.all.running.leave()
	r.err = r.follow(seq)
	r.all.mu.Lock()
	r.all.forget(r)
	r.all.mu.Unlock()
	close(r.stopped)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, to := range r.routes {
		for _, box := range to.inboxes {
			box.wake()
		}
	}
}

// forget makes the next subscriber start a new router. The caller holds the lock.
func (all *routers) forget(r *router) {
	if all.byLog[r.log] == r {
		delete(all.byLog, r.log)
	}
}

// follow routes the changes after transaction seq, and returns the error with which its subscribers are to end.
func (r *router) follow(seq uint64) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	stream := r.log.Changes(seq)
	defer stream.Close()
	// Reading on passes the transactions that changed other tables, which moves the cursors of quiet subscribers.
	poll := time.NewTicker(r.all.limits.heartbeat)
	defer poll.Stop()
	for {
		// Both are taken before the read, so that it covers all that was committed until then.
		changed, ending := r.log.Changed(), isClosed(r.all.ending)
		if err := r.catchUp(stream); err != nil {
			return err
		}
		if ending {
			return errEnded
		}
		select {
		case <-changed:
		case <-poll.C:
		case <-r.all.ending:
		case <-r.abandoned:
			return errEnded
		}
	}
}

func (r *router) catchUp(stream enrich.Stream) error {
	for !isClosed(r.abandoned) {
		part, err := stream.Next()
		if err != nil {
			return err
		}
		if part == nil {
			r.through.Store(stream.Seq())
			return nil
		}
		r.route(part)
		if !part.More {
			r.through.Store(part.Seq)
		}
	}
	return errEnded
}

func (r *router) route(part *changelog.Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.head = r.head.past(part.Seq, len(part.Changes), part.More)
	for to, candidates := range r.index.match(part.Changes) {
		r.picked = r.picked[:0]
		for _, i := range candidates {
			r.picked = append(r.picked, part.Changes[i])
		}
		r.all.tests.Add(int64(len(candidates)))
		if kept := to.encoder.appendNarrowed(r.picked[:0], r.picked); len(kept) > 0 {
			r.deliver(to, changelog.Part{Seq: part.Seq, Changes: kept, More: part.More})
		}
	}
	if part.More {
		return
	}
	for _, to := range r.open {
		if to.isOpen {
			r.deliver(to, changelog.Part{Seq: part.Seq})
		}
	}
	r.open = nil
}

// deliver encodes a part that has been narrowed, and queues it for a route's subscribers.
func (r *router) deliver(to *route, part changelog.Part) {
	if part.More && !to.isOpen {
		r.open = append(r.open, to)
	}
	to.isOpen = part.More
	if !slices.ContainsFunc(to.inboxes, (*inbox).isAttached) {
		return
	}
	if !r.all.makeRoom() {
		for _, box := range to.inboxes {
			box.detach()
		}
		return
	}
	out := newBuffer()
	defer out.free()
	out.bytes = to.encoder.append(out.bytes, part, false)
	r.all.encodings.Add(1)
	m := r.all.newMessage(out.bytes, r.head)
	defer m.unpin()
	for _, box := range to.inboxes {
		box.put(m)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
