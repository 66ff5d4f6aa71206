package mysqlconn

import (
	"bufio"
	"context"
	"database/sql/driver"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/joinery/joinery/internal/jdbc"
)

// readOnly is refused by servers that only speak MySQL's protocol, such as TiDB.
const readOnly = "SET SESSION TRANSACTION READ ONLY"

// readerSetup makes every server answer alike, whatever its global settings. One statement under
// REPEATABLE READ sees one version. The long write timeout lets the engine pause in the middle of a scan.
func readerSetup(at jdbc.Endpoint) []string {
	settings := "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, net_write_timeout = 600, lock_wait_timeout = 3, " +
		"sql_select_limit = 18446744073709551615, sql_big_selects = 1, group_concat_max_len = 1073741824, " +
		"sql_quote_show_create = 1, sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')"
	// Only MariaDB reads a comment that starts with M, and only MySQL the other. MariaDB keeps too few warnings for CheckUncut.
	settings += " /*M!100101 , max_error_count = 1024 */"
	if !strings.Contains(at.Variables, "max_execution_time=") {
		settings += " /*!50708 , max_execution_time = 0 */"
	}
	if !strings.Contains(at.Variables, "max_statement_time=") {
		settings += " /*M!100101 , max_statement_time = 0 */"
	}
	return []string{settings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", readOnly}
}

// Connector bounds the whole handshake, where the driver bounds only the dial.
type Connector struct {
	driver.Connector
	timeout time.Duration
	sockets sync.Map // the *socket under each open driver.Conn
	setup   []string
}

// Connect implements driver.Connector.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	dialed := new(socket)
	conn, err := c.Connector.Connect(context.WithValue(ctx, socketKey{}, dialed))
	if err != nil {
		return nil, err
	}
	c.sockets.Store(conn, dialed)
	dialed.forget.Store(new(func() { c.sockets.Delete(conn) }))
	for _, statement := range c.setup {
		_, err := conn.(driver.ExecerContext).ExecContext(ctx, statement, nil)
		if err != nil && (statement != readOnly || Code(err) != codeNotSupported) {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// NewConnector opens sessions, each of which first runs the setup statements.
func NewConnector(config *mysql.Config, timeout time.Duration, setup ...string) (*Connector, error) {
	config.DialFunc = dialSocket
	inner, err := mysql.NewConnector(config)
	return &Connector{Connector: inner, timeout: timeout, setup: setup}, err
}

// socketBuffer spares system calls: the driver reads 4 KiB at a time.
const socketBuffer = 128 << 10

// socket is the connection under the driver.
type socket struct {
	*net.TCPConn
	reader *bufio.Reader
	// extraTimeout is added to the driver's read deadlines.
	extraTimeout atomic.Int64
	// forget takes it off its Connector's list.
	forget atomic.Pointer[func()]
}

// socketKey marks, in a context, the socket that a dial is to fill in.
type socketKey struct{}

func dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	// Keep-alives notice a host that has vanished while a slow query runs.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 3 * time.Second, Interval: 2 * time.Second, Count: 3,
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	s, wanted := ctx.Value(socketKey{}).(*socket)
	if err != nil || !wanted {
		return conn, err
	}
	s.TCPConn, s.reader = conn.(*net.TCPConn), bufio.NewReaderSize(conn, socketBuffer)
	return s, nil
}

func (s *socket) Read(b []byte) (int, error) { return s.reader.Read(b) }

func (s *socket) SetReadDeadline(deadline time.Time) error {
	if !deadline.IsZero() {
		deadline = deadline.Add(time.Duration(s.extraTimeout.Load()))
	}
	return s.TCPConn.SetReadDeadline(deadline)
}

func (s *socket) Close() error {
	if forget := s.forget.Load(); forget != nil {
		(*forget)()
	}
	return s.TCPConn.Close()
}

// AllowSilence lets the connection be silent for longer than socketTimeout, until the function that it returns is called.
func (c *Conn) AllowSilence(extra time.Duration) (restore func()) {
	restore = func() {}
	_ = c.conn.Raw(func(raw any) error { // a closed connection fails its next statement
		if found, open := c.pool.sessions.sockets.Load(raw); open {
			extraTimeout := &found.(*socket).extraTimeout
			extraTimeout.Store(int64(extra))
			restore = func() { extraTimeout.Store(0) }
		}
		return nil
	})
	return restore
}
