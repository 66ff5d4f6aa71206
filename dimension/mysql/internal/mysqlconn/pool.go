// Package mysqlconn connects to MySQL and MariaDB. It holds the pool that the tables of one server share, the
// settings of a session, and the translation of the driver's errors into words for users.
package mysqlconn

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/row"
)

const (
	maxConnections = 8
	// Scans leave connections free for describing and listing, and slow scans leave some for quick ones.
	maxScans     = 6
	maxSlowScans = 4
	slowScan     = time.Second
	// busyWindow is how soon after a periodic scan or a lookup the next may start without a ping.
	busyWindow         = 100 * time.Millisecond
	connectionLifetime = 5 * time.Minute
	connectionIdleTime = time.Minute
)

// pool holds the connections to one endpoint, and what has been learnt through them.
type pool struct {
	Endpoint jdbc.Endpoint
	db       *sql.DB
	sessions *Connector

	scans, slowScans     *semaphore.Weighted
	lastScan, lastLookup atomic.Pointer[time.Time] // when one last succeeded

	learning   sync.Mutex
	collations map[string]*row.Collation
}

func newPool(at jdbc.Endpoint, logger *slog.Logger) (*pool, error) {
	sessions, err := NewConnector(at.Config(logger), at.ConnectTimeout, readerSetup(at)...)
	if err != nil {
		return nil, err
	}
	p := &pool{
		Endpoint: at, db: sql.OpenDB(sessions), sessions: sessions, collations: map[string]*row.Collation{},
		scans: semaphore.NewWeighted(maxScans), slowScans: semaphore.NewWeighted(maxSlowScans),
	}
	p.db.SetMaxOpenConns(maxConnections)
	p.db.SetMaxIdleConns(maxConnections)
	p.db.SetConnMaxLifetime(connectionLifetime)
	p.db.SetConnMaxIdleTime(connectionIdleTime)
	return p, nil
}

func (p *pool) Close() error { return p.db.Close() }

// Client is one table's use of a pool. All the tables of an engine that have equal endpoints share that pool.
type Client struct {
	*pool
	// label is what errors call the thing that is read.
	label   string
	release func() error
	// slow says that the last scan held its connection for long.
	slow bool
}

// Open does no I/O.
func Open(def connector.Definition, at jdbc.Endpoint, label string) (*Client, error) {
	shared, release, err := connector.Share(def.Pools, at, func() (*pool, error) { return newPool(at, cmp.Or(def.Logger, slog.Default())) })
	return &Client{pool: shared, label: label, release: release}, err
}

// Close closes the pool too if this was its last client.
func (c *Client) Close() error { return c.release() }

// Use lends a connection that has just answered a ping.
func (c *Client) Use(ctx context.Context, use func(*Conn) error) error {
	return c.lend(ctx, c.connect, use)
}

// UseForLookup is Use, but with no ping just after another lookup succeeded.
func (c *Client) UseForLookup(ctx context.Context, use func(*Conn) error) error {
	return c.useAfter(ctx, &c.lastLookup, true, use)
}

// UseForScan is Use within the limits on concurrent scans, which start in order of arrival. It spares the ping
// while periodic scans follow one another closely, as a monitor's do. A client's scans must not overlap.
func (c *Client) UseForScan(ctx context.Context, reason connector.Reason, use func(*Conn) error) error {
	if c.slow {
		if err := c.slowScans.Acquire(ctx, 1); err != nil {
			return err
		}
		defer c.slowScans.Release(1)
	}
	if err := c.scans.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.scans.Release(1)
	start := time.Now()
	err := c.useAfter(ctx, &c.lastScan, reason == connector.Periodic, use)
	c.slow = time.Since(start) > slowScan
	return err
}

func (p *pool) useAfter(ctx context.Context, success *atomic.Pointer[time.Time], maySkipPing bool, use func(*Conn) error) error {
	connect := p.connect
	if last := success.Load(); maySkipPing && last != nil && time.Since(*last) < busyWindow {
		connect = p.db.Conn
	}
	if err := p.lend(ctx, connect, use); err != nil {
		success.Store(nil)
		return err
	}
	success.Store(new(time.Now()))
	return nil
}

func (p *pool) lend(ctx context.Context, connect func(context.Context) (*sql.Conn, error), use func(*Conn) error) error {
	raw, err := connect(ctx)
	if err != nil {
		return err
	}
	conn := &Conn{conn: raw, pool: p}
	defer conn.giveBack(ctx)
	return use(conn)
}

// connect returns a connection that has just answered. If one from the pool does not, the others are
// likely dead too, so all are dropped and a new one is tried.
func (p *pool) connect(ctx context.Context) (*sql.Conn, error) {
	for retried := false; ; retried = true {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		pingCtx, cancel := context.WithTimeout(ctx, p.Endpoint.ConnectTimeout)
		err = conn.PingContext(pingCtx)
		cancel()
		if err == nil {
			return conn, nil
		}
		_ = conn.Close()
		if retried || ctx.Err() != nil {
			return nil, err
		}
		p.DropIdle()
	}
}

// DropIdle closes the connections that are not in use, so that the next ones log in afresh.
func (p *pool) DropIdle() {
	p.db.SetMaxIdleConns(0)
	p.db.SetMaxIdleConns(maxConnections)
}
