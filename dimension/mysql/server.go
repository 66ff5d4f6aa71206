package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/semaphore"

	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/sqltext"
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

// pools is one for the process, so that a monitor and its tables count against one limit.
var pools = servers{open: map[jdbc.Endpoint]*server{}}

// servers holds the pools that are in use.
type servers struct {
	mu   sync.Mutex
	open map[jdbc.Endpoint]*server
}

// server is the pool of one endpoint.
type server struct {
	at         jdbc.Endpoint
	db         *sql.DB
	sockets    *sync.Map // the *socket under each open driver.Conn
	tables     int       // guarded by servers.mu
	collations collationCache

	scans, slowScans     *semaphore.Weighted
	lastScan, lastLookup atomic.Pointer[time.Time] // when one last succeeded
}

func (s *servers) acquire(at jdbc.Endpoint, logger *slog.Logger) (*server, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[at] == nil {
		inner, err := mysql.NewConnector(driverConfig(at, logger))
		if err != nil {
			return nil, err
		}
		sockets := new(sync.Map)
		db := sql.OpenDB(sessionConnector{inner, at.ConnectTimeout, sockets, readerSetup(at)})
		db.SetMaxOpenConns(maxConnections)
		db.SetMaxIdleConns(maxConnections)
		db.SetConnMaxLifetime(connectionLifetime)
		db.SetConnMaxIdleTime(connectionIdleTime)
		s.open[at] = &server{
			at: at, db: db, sockets: sockets,
			scans: semaphore.NewWeighted(maxScans), slowScans: semaphore.NewWeighted(maxSlowScans),
		}
	}
	s.open[at].tables++
	return s.open[at], nil
}

func (s *servers) release(used *server) error {
	s.mu.Lock()
	used.tables--
	last := used.tables == 0
	if last {
		delete(s.open, used.at)
	}
	s.mu.Unlock()
	if last {
		return used.db.Close()
	}
	return nil
}

// connect returns a connection that has just answered. If one from the pool does not, the others are
// likely dead too, so all are dropped and a new one is tried.
func (s *server) connect(ctx context.Context) (*sql.Conn, error) {
	for retried := false; ; retried = true {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		pingCtx, cancel := context.WithTimeout(ctx, s.at.ConnectTimeout)
		err = conn.PingContext(pingCtx)
		cancel()
		if err == nil {
			return conn, nil
		}
		_ = conn.Close()
		if retried || ctx.Err() != nil {
			return nil, err
		}
		s.dropIdle()
	}
}

// connectAfter is connect, but with no ping just after a success.
func (s *server) connectAfter(ctx context.Context, success *atomic.Pointer[time.Time]) (*sql.Conn, error) {
	if last := success.Load(); last != nil && time.Since(*last) < busyWindow {
		return s.db.Conn(ctx)
	}
	return s.connect(ctx)
}

func (s *server) dropIdle() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(maxConnections)
}

// sessionConnector bounds the whole handshake, where the driver bounds only the dial.
type sessionConnector struct {
	driver.Connector
	timeout time.Duration
	sockets *sync.Map
	setup   []string
}

func (c sessionConnector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	dialed := new(socket)
	conn, err := c.Connector.Connect(context.WithValue(ctx, socketKey{}, dialed))
	if err != nil {
		return nil, err
	}
	dialed.register(c.sockets, conn)
	for _, statement := range c.setup {
		_, err := conn.(driver.ExecerContext).ExecContext(ctx, statement, nil)
		if err != nil && (statement != readOnly || serverError(err).Number != errNotSupported) {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

func driverConfig(at jdbc.Endpoint, logger *slog.Logger) *mysql.Config {
	config := at.Config(logger)
	config.DialFunc = dialSocket
	return config
}

// queryText runs a query with a small result, and returns it as text with "" for NULL.
func queryText(ctx context.Context, conn *sql.Conn, query string, args ...any) ([][]string, error) {
	_, records, err := sqltext.Query(ctx, conn, query, args...)
	return records, err
}
