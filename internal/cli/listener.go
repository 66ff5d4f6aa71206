package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/internal/fdlimit"
)

const (
	// connectionBytes is the part of --memory that allows one connection besides those of subscribers.
	connectionBytes = 64 << 10
	// leastConnections is how many of those there may be, however small --memory is.
	leastConnections = 1024
	// excessLifetime is how long a connection past the limit has to ask and be refused.
	excessLifetime = time.Second
	// idleGrace is how long a connection must have been idle to be closed for a new one. One in steady use is left alone.
	idleGrace = time.Second
	// sweepPause is the least time between two searches for idle connections, and the most that Accept waits for room.
	sweepPause = 50 * time.Millisecond
)

// A limitedListener keeps connections from taking the file descriptors that storage needs. At its limit it closes those
// that are idle. A few more are then accepted only to be refused, and the rest wait in the system's queue.
type limitedListener struct {
	*net.TCPListener
	limit, maxExcess int
	cause            string // what the limit follows from
	freed            chan struct{}
	swept            time.Time

	mu       sync.Mutex
	admitted map[*limitedConn]struct{}
	excess   int
}

type limitedConn struct {
	*net.TCPConn
	listener  *limitedListener
	isExcess  bool
	idleSince atomic.Int64 // in Unix milliseconds, or 0 during a request
	closed    atomic.Bool
}

func limitConnections(listener *net.TCPListener, memory int64, files fdlimit.Shares) *limitedListener {
	l := &limitedListener{
		TCPListener: listener, limit: files.Connections, maxExcess: files.Excess,
		cause: fmt.Sprintf("its limit of %d open files; close some, or raise ulimit -n", files.Limit),
		freed: make(chan struct{}, 1), admitted: map[*limitedConn]struct{}{},
	}
	if affordable := api.MaxSubscribers + max(int(memory/connectionBytes), leastConnections); affordable < l.limit {
		l.limit, l.cause = affordable, "--memory; close some, or raise it"
	}
	return l
}

// install has a server report to the listener, and refuse the requests of excess connections.
func (l *limitedListener) install(server *http.Server, origins []string) {
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		var since int64
		if state == http.StateNew || state == http.StateIdle {
			since = time.Now().UnixMilli()
		}
		limitedOf(conn).idleSince.Store(since)
	}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if limitedOf(conn).isExcess {
			return context.WithValue(ctx, excessKey{}, true)
		}
		return ctx
	}
	next := server.Handler
	refusal := unavailable{origins, "overloaded", fmt.Sprintf("the server has its limit of %d connections, which follows from %s", l.limit, l.cause)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(excessKey{}) == nil {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		refusal.ServeHTTP(w, r)
	})
}

type excessKey struct{}

func limitedOf(conn net.Conn) *limitedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*limitedConn)
}

// Accept is for one goroutine at a time.
func (l *limitedListener) Accept() (net.Conn, error) {
	for l.isOverrun() {
		select {
		case <-l.freed:
		case <-time.After(sweepPause):
		}
	}
	accepted, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	conn := &limitedConn{TCPConn: accepted, listener: l}
	if !l.admit(conn) {
		time.AfterFunc(excessLifetime, func() { _ = conn.Close() })
	}
	return conn, nil
}

// isOverrun reports whether there is no descriptor even for a refusal. That passes within excessLifetime.
func (l *limitedListener) isOverrun() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.admitted) >= l.limit && l.excess >= l.maxExcess
}

// admit counts a new connection, and reports whether it is within the limit.
func (l *limitedListener) admit(conn *limitedConn) bool {
	for _, idle := range l.idleAtLimit() {
		_ = idle.Close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	conn.isExcess = len(l.admitted) >= l.limit
	if conn.isExcess {
		l.excess++
	} else {
		l.admitted[conn] = struct{}{}
	}
	return !conn.isExcess
}

// idleAtLimit returns the connections to close, if the listener is at its limit.
func (l *limitedListener) idleAtLimit() (idle []*limitedConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.admitted) < l.limit || time.Since(l.swept) < sweepPause {
		return nil
	}
	l.swept = time.Now()
	before := l.swept.Add(-idleGrace).UnixMilli()
	for conn := range l.admitted {
		if since := conn.idleSince.Load(); since != 0 && since < before {
			idle = append(idle, conn)
		}
	}
	return idle
}

func (c *limitedConn) Close() error {
	err := c.TCPConn.Close()
	if c.closed.Swap(true) {
		return err
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.admitted, c)
	if c.isExcess {
		l.excess--
	}
	select {
	case l.freed <- struct{}{}:
	default:
	}
	return err
}
