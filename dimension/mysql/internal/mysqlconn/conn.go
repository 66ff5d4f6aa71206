package mysqlconn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/joinery/joinery/dimension/mysql/internal/collation"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Conn is a connection that a Client has lent.
type Conn struct {
	conn       *sql.Conn
	pool       *pool
	inSnapshot bool
}

// BeginSnapshot makes all later statements of this loan see one version. A single statement needs none.
func (c *Conn) BeginSnapshot(ctx context.Context) error {
	if c.inSnapshot {
		return nil
	}
	c.inSnapshot = true
	_, err := c.conn.ExecContext(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
	return err
}

func (c *Conn) giveBack(ctx context.Context) {
	if c.inSnapshot {
		if _, err := c.conn.ExecContext(ctx, "ROLLBACK"); err != nil {
			c.Discard() // back in the pool, it would go on showing this version
		}
	}
	_ = c.conn.Close()
}

// Discard closes the connection, so that it does not go back to the pool.
func (c *Conn) Discard() { _ = c.conn.Raw(func(any) error { return driver.ErrBadConn }) }

// Query runs a query with a small result, and returns it as text with "" for NULL.
func (c *Conn) Query(ctx context.Context, query string, args ...any) ([][]string, error) {
	_, records, err := Query(ctx, c.conn, query, args...)
	return records, err
}

// Query returns the names of a result's columns, and its rows as text with "" for NULL.
func Query(ctx context.Context, conn *sql.Conn, query string, args ...any) (names []string, records [][]string, err error) {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = rows.Close() }()
	names, err = rows.Columns()
	if err != nil {
		return nil, nil, err
	}
	cells, targets := make([]sql.RawBytes, len(names)), make([]any, len(names))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, nil, err
		}
		record := make([]string, len(cells))
		for i, cell := range cells {
			record[i] = string(cell)
		}
		records = append(records, record)
	}
	return names, records, rows.Err()
}

// ResultColumns returns the columns of a query's result, without their collations.
func (c *Conn) ResultColumns(ctx context.Context, query string) (columns sqltype.Columns, err error) {
	err = c.conn.Raw(func(raw any) error {
		rows, err := raw.(driver.QueryerContext).QueryContext(ctx, query, nil)
		if err != nil {
			return err
		}
		columns = sqltype.OfResult(rows)
		return rows.Close()
	})
	return columns, err
}

// Stream hands read the driver's own rows, which spares a lock and a conversion for each value. The statement is
// prepared because only the binary protocol carries a FLOAT exactly.
func (c *Conn) Stream(ctx context.Context, query string, read func(driver.Rows) error) error {
	var readErr error
	err := c.conn.Raw(func(raw any) error {
		statement, err := raw.(driver.ConnPrepareContext).PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		defer func() { _ = statement.Close() }()
		rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, nil)
		if err != nil {
			return err
		}
		readErr = read(rows)
		return finishRows(raw, rows, readErr)
	})
	return cmp.Or(readErr, err)
}

// StreamText is Stream in one round trip, for a result with no FLOAT or DOUBLE.
func (c *Conn) StreamText(ctx context.Context, query string, read func(driver.Rows) error) error {
	var readErr error
	err := c.conn.Raw(func(raw any) error {
		rows, err := raw.(driver.QueryerContext).QueryContext(ctx, query, nil)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(sqltype.OfResult(rows), sqltype.Column.IsFloating) {
			readErr = errors.New("a column has just become a FLOAT or DOUBLE; try again")
		} else {
			readErr = read(rows)
		}
		return finishRows(raw, rows, readErr)
	})
	return cmp.Or(readErr, err)
}

func finishRows(raw any, rows driver.Rows, readErr error) error {
	if readErr == nil {
		return rows.Close()
	}
	// Closing the rows first would read the rest of the table.
	_ = raw.(driver.Conn).Close()
	_ = rows.Close()
	return driver.ErrBadConn
}

// CheckUncut fails if the last statement built a value too long for the server, which only warns of that.
func (c *Conn) CheckUncut(ctx context.Context, label string) error {
	const cutByGroupConcat, overPacket = "1260", "1301"
	warnings, err := c.Query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if code, message := warning[1], warning[2]; code == cutByGroupConcat || code == overPacket {
			return problem.New(problem.SourceFailed, "MySQL cut a value of %s short: %s; raise max_allowed_packet there, or select less",
				label, message)
		}
	}
	return err
}

// Collation returns one of the server's collations. It asks the server only the first time.
func (c *Conn) Collation(ctx context.Context, name string) (*row.Collation, error) {
	c.pool.learning.Lock()
	defer c.pool.learning.Unlock()
	if known := c.pool.collations[name]; known != nil {
		return known, nil
	}
	learnt, err := collation.Learn(ctx, c, name)
	if BlamesStatement(err) {
		learnt = &row.Collation{Name: name, Refusal: "the server would not give its weights (" + ServerError(err).Message + ")"}
	} else if err != nil {
		return nil, err
	}
	c.pool.collations[name] = learnt
	return learnt, nil
}
