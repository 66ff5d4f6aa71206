package api

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A message is what a router has encoded for one route. Its bytes count until every inbox has let go of it.
type message struct {
	all  *routers
	data []byte
	at   position // where it leaves a subscriber
	pins atomic.Int32
}

// The memory of a message besides its data, and of its place in one inbox.
const (
	messageOverhead = 64
	queuedOverhead  = 16
)

// newMessage returns a pinned copy of data.
func (all *routers) newMessage(data []byte, at position) *message {
	m := &message{all: all, data: bytes.Clone(data), at: at}
	m.pins.Store(1)
	all.bytes.Add(int64(messageOverhead + queuedOverhead + len(data)))
	return m
}

func (m *message) pin() {
	m.pins.Add(1)
	m.all.bytes.Add(queuedOverhead)
}

func (m *message) unpin() {
	freed := queuedOverhead
	if m.pins.Add(-1) == 0 {
		freed += messageOverhead + len(m.data)
	}
	m.all.bytes.Add(-int64(freed))
}

// An inbox is the messages that a router has for one subscriber. If they grow too many, it is detached: it drops them
// and takes no more, until the subscriber is back to read the log from where it was.
type inbox struct {
	router *router
	route  *route
	filled chan struct{} // has a token once there is something new to look at

	mu       sync.Mutex
	attached bool
	base     position // it was given every message after here
	queue    []*message
	bytes    int
}

func (b *inbox) attach(base position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attached, b.base = true, base
}

func (b *inbox) isAttached() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.attached
}

func (b *inbox) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop()
}

// drop detaches the inbox. The caller holds its lock.
func (b *inbox) drop() {
	for _, m := range b.queue {
		m.unpin()
	}
	b.attached, b.queue, b.bytes = false, nil, 0
	b.wake()
}

func (b *inbox) wake() {
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

func (b *inbox) put(m *message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes > b.router.all.limits.feedBytes {
		b.drop()
	}
	if b.attached {
		m.pin()
		b.queue, b.bytes = append(b.queue, m), b.bytes+len(m.data)
		b.wake()
	}
}

func (b *inbox) changed() <-chan struct{} { return b.filled }
func (b *inbox) leave()                   { b.router.leave(b) }

// reaches first attaches the inbox again if need be, so that a subscriber that catches up has a fixed place to reach.
func (b *inbox) reaches(at position) bool {
	if !b.isAttached() {
		b.router.mu.Lock()
		b.attach(after(b.router.head.seq))
		b.router.mu.Unlock()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return at.whole() && !at.before(b.base)
}

func (b *inbox) next(at position) (delivery, error) {
	r := b.router
	if isClosed(r.all.ending) {
		select { // the subscriber is not caught up until the router has read the last commit
		case <-r.stopped:
		case <-b.filled:
		}
	}
	// Both are taken first, so that every message up to then is in the queue.
	stopped, through := isClosed(r.stopped), after(r.through.Load())
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.attached || at.before(b.base) {
		return delivery{}, errBehind
	}
	for len(b.queue) > 0 && !at.before(b.queue[0].at) {
		b.take().unpin()
	}
	switch {
	case len(b.queue) > 0:
		ready := b.takeWrite()
		ready.caughtUp = len(b.queue) == 0 && !stopped && !isClosed(r.all.ending)
		return ready, nil
	case stopped:
		return delivery{at: at}, r.err
	case at.before(through):
		at = through
	}
	return delivery{at: at, caughtUp: !isClosed(r.all.ending)}, nil
}

func (b *inbox) take() *message {
	m := b.queue[0]
	b.queue[0] = nil
	b.queue, b.bytes = b.queue[1:], b.bytes-len(m.data)
	if len(b.queue) == 0 {
		b.queue = nil // a burst must not leave a long array behind
	}
	return m
}

// takeWrite takes about a block's worth of messages.
func (b *inbox) takeWrite() (ready delivery) {
	var taken []*message
	for size := 0; len(b.queue) > 0 && size < blockBytes; {
		m := b.take()
		taken, size = append(taken, m), size+len(m.data)
		ready.data, ready.at = append(ready.data, m.data), m.at
	}
	ready.release = func() {
		for _, m := range taken {
			m.unpin()
		}
	}
	return ready
}

// A router that lacks room looks again every roomPoll, and stops waiting after roomPatience.
const (
	roomPoll     = time.Millisecond
	roomPatience = 250 * time.Millisecond
)

// makeRoom reports whether there is room for another message. A large transaction is routed faster than it can be
// sent, and a short wait costs far less than having each subscriber read it from the log. If the wait is in vain, those
// that are furthest behind are left to do that.
func (all *routers) makeRoom() bool {
	if !all.isFull() {
		all.jammed.Store(false)
		return true
	}
	if all.jammed.Load() {
		return false
	}
	enough := all.limits.inboxesBytes / 4 * 3
	for began := time.Now(); all.bytes.Load() > enough && time.Since(began) < roomPatience; {
		time.Sleep(roomPoll)
	}
	if all.isFull() {
		all.shed()
	}
	all.jammed.Store(all.isFull())
	return !all.isFull()
}

func (all *routers) isFull() bool {
	return all.bytes.Load() > all.limits.inboxesBytes || all.bytes.IsOverdrawn()
}

// shed detaches the fullest inboxes, until half of the memory is free.
func (all *routers) shed() {
	type backlog struct {
		box   *inbox
		bytes int
	}
	var backlogs []backlog
	all.mu.Lock()
	for box := range all.inboxes {
		box.mu.Lock()
		backlogs = append(backlogs, backlog{box, box.bytes})
		box.mu.Unlock()
	}
	all.mu.Unlock()
	slices.SortFunc(backlogs, func(a, b backlog) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, fullest := range backlogs {
		if fullest.bytes == 0 || all.bytes.Load() <= all.limits.inboxesBytes/2 {
			return
		}
		fullest.box.detach()
	}
}
