package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A batch is emitted on reaching either limit.
const (
	batchRows  = 1024
	batchBytes = 1 << 20
)

// Scan reads with a single statement, which sees a single version and needs no order from the key.
func (t *table) Scan(ctx context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	leave, err := t.awaitTurn(ctx)
	if err != nil {
		return connector.Version{}, err
	}
	defer leave()
	conn, err := t.server.connectToScan(ctx, scan.Reason)
	if err != nil {
		return connector.Version{}, t.explain(ctx, err, problem.SourceFailed)
	}
	defer func() { _ = conn.Close() }()
	var emitErr error
	version := connector.Version{AsOf: time.Now(), Tier: "mysql"}
	err = stream(ctx, conn, t.selectStatement(scan.Schema), func(rows driver.Rows) error {
		return t.copyRows(rows, scan.Schema, func(batch *row.Batch) error {
			emitErr = emit(batch)
			return emitErr
		})
	})
	switch {
	case emitErr != nil:
		return connector.Version{}, emitErr
	case err != nil:
		return connector.Version{}, t.explain(ctx, t.nameDropped(ctx, conn, scan.Schema, err), problem.SourceFailed)
	}
	t.server.lastScan.Store(new(time.Now()))
	return version, nil
}

// awaitTurn queues a scan. Turns are given in order of arrival.
func (t *table) awaitTurn(ctx context.Context) (leave func(), err error) {
	var slowness int64
	if t.slow {
		slowness = 1
		if err := t.server.slowScans.Acquire(ctx, slowness); err != nil {
			return nil, err
		}
	}
	if err := t.server.scans.Acquire(ctx, 1); err != nil {
		t.server.slowScans.Release(slowness)
		return nil, err
	}
	start := time.Now()
	return func() {
		t.slow = time.Since(start) > slowScan
		t.server.scans.Release(1)
		t.server.slowScans.Release(slowness)
	}, nil
}

// connectToScan spares the ping while scans follow one another closely, as a monitor's do.
func (s *server) connectToScan(ctx context.Context, reason connector.Reason) (*sql.Conn, error) {
	if last := s.lastScan.Load(); reason == connector.Periodic && last != nil && time.Since(*last) < busyWindow {
		return s.db.Conn(ctx)
	}
	return s.connect(ctx)
}

func (t *table) selectStatement(schema *row.Schema) string {
	names := row.Names(schema.Columns)
	for i, name := range names {
		names[i] = row.QuoteName(name)
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM " + t.from
}

// stream hands read the driver's own rows, which spares a lock and a conversion for each value. The statement is
// prepared because only the binary protocol carries a FLOAT exactly.
func stream(ctx context.Context, conn *sql.Conn, query string, read func(driver.Rows) error) error {
	var readErr error
	err := conn.Raw(func(raw any) error {
		statement, err := raw.(driver.ConnPrepareContext).PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		defer func() { _ = statement.Close() }()
		rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, nil)
		if err != nil {
			return err
		}
		if readErr = read(rows); readErr != nil {
			// Closing the rows first would read the rest of the table.
			_ = raw.(driver.Conn).Close()
			_ = rows.Close()
			return driver.ErrBadConn
		}
		return rows.Close()
	})
	if readErr != nil {
		return readErr
	}
	return err
}

func (t *table) copyRows(rows driver.Rows, schema *row.Schema, emit func(*row.Batch) error) error {
	decoder, err := t.newDecoder(rows, schema)
	if err != nil {
		return err
	}
	cells := make([]driver.Value, len(schema.Columns))
	batch := &row.Batch{Width: len(cells)}
	for {
		// The driver gives io.EOF only for the server's end marker; a cut connection is another error.
		if err := rows.Next(cells); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := decoder.decode(batch.Add(1), cells); err != nil {
			return err
		}
		if batch.Len() == batchRows || len(decoder.memory) >= batchBytes {
			if err := emit(batch); err != nil {
				return err
			}
			batch.Reset(len(cells))
			decoder.memory = decoder.memory[:0]
		}
	}
	if batch.Len() == 0 {
		return nil
	}
	return emit(batch)
}

// nameDropped improves the error for a column that has gone.
func (t *table) nameDropped(ctx context.Context, conn *sql.Conn, schema *row.Schema, cause error) error {
	if serverError(cause).Number != errUnknownColumn {
		return cause
	}
	found, err := t.sourceColumns(ctx, conn)
	if err != nil {
		return cause
	}
	for _, column := range schema.Columns {
		if row.Match(sourceNames(found), column.Name) < 0 {
			return problem.New(problem.SourceFailed, "%s no longer has the column %s; restore it, or drop the table and create it again without it",
				t.label, row.QuoteName(column.Name))
		}
	}
	return cause
}
