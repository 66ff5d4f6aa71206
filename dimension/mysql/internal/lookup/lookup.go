// Package lookup asks a MySQL table for the rows of some keys, behind a PARTIAL cache or with none.
package lookup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// columnsLifetime is how long lookups go by what the server last said of the table's column types and collations.
const columnsLifetime = time.Second

// Table is a connector.Lookup. Closing it closes its Client.
type Table struct {
	*partial.Cache
	Client  *mysqlconn.Client
	Source  *table.Source
	columns atomic.Pointer[datedColumns]
}

// New does no I/O. The shared cache may be nil.
func New(client *mysqlconn.Client, source *table.Source, policy partial.Policy, shared dimension.Cache, id dimension.Identity, logger *slog.Logger) *Table {
	l := &Table{Client: client, Source: source}
	l.Cache = partial.New(partial.Source{Name: "mysql", Fetch: l.fetch}, policy, shared, id, logger)
	return l
}

type datedColumns struct {
	columns sqltype.Columns
	read    time.Time
}

// Describe implements connector.Lookup.
func (l *Table) Describe(ctx context.Context) (row.Schema, error) {
	schema, _, err := l.Source.Describe(ctx, l.Client, func(found *table.Description) error {
		if found.Shards[0].IsShard() {
			return problem.New(problem.BadSQL, "'table-name' is a pattern, and shards can only be copied whole; "+
				"set 'lookup.cache' = 'FULL', or name one table")
		}
		return nil
	})
	return schema, err
}

// Invalidate implements connector.Lookup.
func (l *Table) Invalidate(ctx context.Context) error {
	l.columns.Store(nil)
	return l.Cache.Invalidate(ctx)
}

// Changed invalidates, in every tier and index, the keys of some before and after images. Nil rows mean all.
func (l *Table) Changed(schema *row.Schema, rows *row.Batch) {
	if rows == nil {
		l.columns.Store(nil)
	}
	l.Cache.Changed(schema, rows)
}

// Close implements connector.Lookup.
func (l *Table) Close() error {
	l.Cache.Close()
	return l.Client.Close()
}

func (l *Table) fetch(ctx context.Context, by *partial.Matcher, keys [][]byte, found func(int, []row.Value) error) error {
	// The deadline also bounds the wait for a connection, which the driver's timeouts do not.
	at := l.Client.Endpoint
	limited, cancel := ctx, func() {}
	if at.SocketTimeout > 0 {
		limited, cancel = context.WithTimeout(ctx, at.ConnectTimeout+at.SocketTimeout)
	}
	defer cancel()
	err := l.query(limited, by, keys, found)
	if err == nil {
		return nil
	}
	l.columns.Store(nil)
	if errors.Is(limited.Err(), context.DeadlineExceeded) && ctx.Err() == nil {
		return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s did not answer a lookup in %s within %s; "+
			"index the joined columns, or raise socketTimeout in 'url'", at.Address, l.Source.Label, at.SocketTimeout))
	}
	return err
}

func (l *Table) query(ctx context.Context, by *partial.Matcher, keys [][]byte, found func(int, []row.Value) error) error {
	q, err := NewQuery(l.Source, by, keys, found)
	if err != nil {
		return err
	}
	if len(q.placeOf) == 0 {
		return l.confirmCharsets(ctx, by)
	}
	err = l.Client.UseForLookup(ctx, func(conn *mysqlconn.Conn) error {
		columns, err := l.sourceColumns(ctx, conn, by.Schema)
		if err == nil {
			err = q.Run(ctx, conn, columns)
		}
		return l.Source.NameDropped(ctx, conn, by.Schema, err)
	})
	return l.Client.Explain(ctx, err, problem.SourceFailed)
}

// confirmCharsets is for keys that missed with no query, since a column may have come to hold them.
// They still miss if MySQL does not answer.
func (l *Table) confirmCharsets(ctx context.Context, by *partial.Matcher) error {
	if l.recentColumns() != nil || !slices.ContainsFunc(by.Columns, func(c int) bool { return by.Schema.Columns[c].Type.Collation != nil }) {
		return nil
	}
	err := l.Client.Use(ctx, func(conn *mysqlconn.Conn) error {
		_, err := l.sourceColumns(ctx, conn, by.Schema)
		return err
	})
	if change, recollated := errors.AsType[*connector.Recollated](err); recollated {
		return change
	}
	return nil
}

func (l *Table) recentColumns() sqltype.Columns {
	if known := l.columns.Load(); known != nil && time.Since(known.read) < columnsLifetime {
		return known.columns
	}
	return nil
}

func (l *Table) sourceColumns(ctx context.Context, conn *mysqlconn.Conn, schema *row.Schema) (sqltype.Columns, error) {
	if known := l.recentColumns(); known != nil {
		return known, nil
	}
	columns, err := l.Source.Columns(ctx, conn)
	if err == nil {
		err = l.Source.CheckCollations(ctx, conn, columns, schema)
	}
	if err == nil {
		l.columns.Store(&datedColumns{columns, time.Now()})
	}
	return columns, err
}
