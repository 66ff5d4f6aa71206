package mysqlconn

import (
	"context"
	"database/sql/driver"
	"strings"
	"sync"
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
