package binlog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/retry"
)

// Stream reads a log from the oldest position that any follower needs, and connects again whenever it must.
type Stream struct {
	locate func(context.Context) (Server, error)
	ctx    context.Context
	stop   context.CancelFunc
	worker sync.WaitGroup

	mu        sync.Mutex
	followers map[*Follower]bool
	routes    map[tableName]*route
	// rerouted says that a follower may have come to want a table after the open transaction wrote to it.
	rerouted bool
	// at is the end of the last transaction that was handed out, and end where the log ended on connecting.
	at, end Position
	// unobservedUntil is the last time at which the log may have changed with no route noting it.
	unobservedUntil time.Time
	// disconnect ends the current attempt. It is nil until the first follower comes.
	disconnect context.CancelFunc
	// live says that the current connection is delivering. err is why the last one is not.
	live bool
	err  error
	// moved, if not nil, is closed when at, live or err changes.
	moved chan struct{}
}

type tableName struct{ database, table string }

type route struct {
	followers []*Follower
	resolved  bool
	changed   time.Time
}

// Follower is a Handler's place in a Stream.
type Follower struct {
	stream  *Stream
	handler Handler
	// from is where it joins: it is given nothing while the stream is before that.
	from Position
	// unaffected holds the ids of the prepared XA transactions that were seen whole and did not concern it.
	unaffected map[string]bool
}

func (f *Follower) gap() {
	clear(f.unaffected)
	f.handler.Gap()
}

// NewStream does no I/O until it has a follower. It calls locate before each connection.
func NewStream(locate func(context.Context) (Server, error)) *Stream {
	s := &Stream{locate: locate, followers: map[*Follower]bool{}, routes: map[tableName]*route{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the connection.
func (s *Stream) Close() {
	s.stop()
	s.worker.Wait()
}

// Reconnect is for when the log is no longer the one that the connection was made to.
func (s *Stream) Reconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.disconnect != nil {
		s.restart()
	}
}

// Reroute is for when a handler has come to want other tables.
func (s *Stream) Reroute() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.followers {
		clear(f.unaffected)
	}
	s.forgetFollowers()
}

// Follow gives handler every transaction after from, or with the zero Position, after wherever the stream is.
func (s *Stream) Follow(from Position, handler Handler) *Follower {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &Follower{stream: s, handler: handler, from: from, unaffected: map[string]bool{}}
	if from == (Position{}) {
		f.from = s.at
	}
	if s.disconnect == nil {
		s.disconnect = func() {}
		s.worker.Go(s.run)
	} else if s.err != nil || s.at != (Position{}) && from != (Position{}) {
		s.restart() // even for a later position, since only a new connection checks that the log has it
	}
	s.followers[f] = true
	s.forgetFollowers()
	return f
}

// Close stops the calls of the follower's handler.
func (f *Follower) Close() {
	s := f.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.followers, f)
	s.forgetFollowers()
}

// Await waits until the follower has had everything up to end, and returns its position.
// If the timeout passes first, it returns that position with ErrBehind.
func (f *Follower) Await(ctx context.Context, timeout time.Duration, end Position) (Position, error) {
	s, timedOut := f.stream, time.After(timeout)
	for {
		s.mu.Lock()
		if s.moved == nil {
			s.moved = make(chan struct{})
		}
		at, moved, err := f.position(), s.moved, s.err
		arrived := s.live && at == s.at && !at.Before(end)
		s.mu.Unlock()
		if arrived || err != nil {
			return at, err
		}
		select {
		case <-moved:
		case <-timedOut:
			return at, ErrBehind
		case <-ctx.Done():
			return at, ctx.Err()
		}
	}
}

// LastChange returns the last time at which the log may have had a change to the follower's table.
func (f *Follower) LastChange() time.Time {
	s := f.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.unobservedUntil
	for name, r := range s.routes {
		if r.changed.After(last) && f.handler.Wants(name.database, name.table) {
			last = r.changed
		}
	}
	return last
}

func (f *Follower) position() Position {
	if at := f.stream.at; at != (Position{}) && !at.Before(f.from) {
		return at
	}
	return f.from
}

// restart drops the connection, so that the next begins at the oldest position.
func (s *Stream) restart() {
	s.disconnect()
	s.park(nil)
}

// park leaves each follower with a position of its own, and the stream with none.
func (s *Stream) park(err error) {
	for f := range s.followers {
		f.from = f.position()
	}
	s.at, s.live, s.err = Position{}, false, err
	s.notifyWaiters()
}

func (s *Stream) notifyWaiters() {
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

func (s *Stream) forgetFollowers() {
	s.rerouted = true
	for _, r := range s.routes {
		r.followers, r.resolved = nil, false
	}
}

func (s *Stream) route(database, table []byte) *route {
	r := s.routes[tableName{string(database), string(table)}]
	if r == nil {
		if len(s.routes) == maxRoutes {
			clear(s.routes)
			s.unobservedUntil = time.Now()
		}
		r = &route{}
		s.routes[tableName{string(database), string(table)}] = r
	}
	if !r.resolved {
		r.resolved = true
		for f := range s.followers {
			if f.handler.Wants(string(database), string(table)) {
				r.followers = append(r.followers, f)
			}
		}
	}
	return r
}

func (s *Stream) run() {
	backoff := retry.Backoff{First: firstPause, Max: lastPause}
	for s.ctx.Err() == nil {
		ctx, disconnect := context.WithCancel(s.ctx)
		s.mu.Lock()
		s.disconnect = disconnect
		s.mu.Unlock()
		began := time.Now()
		err := s.attempt(ctx, backoff.Next())
		s.mu.Lock()
		if errors.Is(err, errUnreadable) && ctx.Err() == nil {
			s.skipUnreadable(err)
		} else if ctx.Err() == nil {
			s.park(err)
		}
		s.mu.Unlock()
		if ctx.Err() != nil || time.Since(began) > silenceLimit {
			backoff.Reset()
		}
		disconnect()
	}
}

func (s *Stream) attempt(ctx context.Context, pause time.Duration) error {
	if err := retry.Sleep(ctx, pause); err != nil {
		return err
	}
	server, err := s.locate(ctx)
	if err != nil {
		return err
	}
	start, err := s.begin(ctx, server.End)
	if err != nil {
		return err
	}
	c := &session{stream: s, ctx: ctx, touched: map[*Follower]bool{}, mariaDB: server.MariaDB}
	return c.read(server, start)
}

// begin chooses where a connection starts. A follower whose position is not in this log goes to its end.
func (s *Stream) begin(ctx context.Context, end Position) (Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return Position{}, ctx.Err()
	}
	s.at, s.end, s.unobservedUntil = end, end, time.Now()
	for f := range s.followers {
		if f.from.Server != end.Server || end.Before(f.from) {
			f.from = end
			f.gap()
		} else if f.from.Before(s.at) {
			s.at = f.from
		}
	}
	return s.at, nil
}

// skipUnreadable takes away the position of those who are at a place that was purged or cannot be parsed.
// That is an error only where it is the log's end, since skipping gets no further.
func (s *Stream) skipUnreadable(err error) {
	bad := s.at
	if bad.Before(s.end) || s.live {
		err = nil
	}
	s.park(err)
	for f := range s.followers {
		if !bad.Before(f.from) {
			f.from = Position{}
		}
	}
}
