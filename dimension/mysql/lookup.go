package mysql

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/partial"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// columnsLifetime is how long lookups go by what the server last said of the table's column types and collations.
const columnsLifetime = time.Second

// readLookup reads 'lookup.cache' and every other lookup.* option. It returns nil for a FULL table.
func (t *table) readLookup(options *connector.Options, cache dimension.Cache, id dimension.Identity, logger *slog.Logger) connector.Lookup {
	policy, lookedUp := t.readPolicy(options)
	if !lookedUp {
		return nil
	}
	l := &lookup{table: t}
	l.Cache = partial.New(partial.Source{Name: "mysql", Fetch: l.fetch}, policy, cache, id, logger)
	return l
}

// lookup is a table that is asked for keys as events arrive. Its Changed invalidates the keys of some rows.
type lookup struct {
	*partial.Cache
	table   *table
	columns atomic.Pointer[datedColumns]
}

type datedColumns struct {
	columns []sourceColumn
	read    time.Time
}

func (l *lookup) Describe(ctx context.Context) (row.Schema, error) { return l.table.Describe(ctx) }

func (l *lookup) Invalidate(ctx context.Context) error {
	l.columns.Store(nil)
	return l.Cache.Invalidate(ctx)
}

// Changed invalidates, in every tier and index, the keys of some before and after images. Nil rows mean all.
func (l *lookup) Changed(schema *row.Schema, rows *row.Batch) {
	if rows == nil {
		l.columns.Store(nil)
	}
	l.Cache.Changed(schema, rows)
}

func (l *lookup) Close() error {
	l.Cache.Close()
	return l.table.Close()
}

func (l *lookup) fetch(ctx context.Context, by *partial.Matcher, keys [][]byte, found func(int, []row.Value) error) error {
	// The deadline also bounds the wait for a connection, which the driver's timeouts do not.
	at := l.table.server.at
	limited, cancel := ctx, func() {}
	if at.SocketTimeout > 0 {
		limited, cancel = context.WithTimeout(ctx, at.ConnectTimeout+at.SocketTimeout)
	}
	defer cancel()
	asked := false
	err := l.table.fetchMatches(limited, by, keys, func(ctx context.Context, conn *sql.Conn) ([]sourceColumn, error) {
		asked = true
		return l.sourceColumns(ctx, conn, by.Schema)
	}, found)
	if err == nil && !asked {
		err = l.confirmCharsets(limited, by)
	}
	if err == nil {
		return nil
	}
	l.columns.Store(nil)
	if errors.Is(limited.Err(), context.DeadlineExceeded) && ctx.Err() == nil {
		return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s did not answer a lookup in %s within %s; "+
			"index the joined columns, or raise socketTimeout in 'url'", at.Address, l.table.label, at.SocketTimeout))
	}
	return err
}

// confirmCharsets is for keys that missed with no query, since a column may have come to hold them.
// They still miss if MySQL does not answer.
func (l *lookup) confirmCharsets(ctx context.Context, by *partial.Matcher) error {
	if l.recentColumns() != nil || !slices.ContainsFunc(by.Columns, func(c int) bool { return by.Schema.Columns[c].Type.Collation != nil }) {
		return nil
	}
	conn, err := l.table.server.connect(ctx)
	if err == nil {
		defer func() { _ = conn.Close() }()
		_, err = l.sourceColumns(ctx, conn, by.Schema)
	}
	if change, recollated := errors.AsType[*connector.Recollated](err); recollated {
		return change
	}
	return nil
}

func (l *lookup) recentColumns() []sourceColumn {
	if known := l.columns.Load(); known != nil && time.Since(known.read) < columnsLifetime {
		return known.columns
	}
	return nil
}

func (l *lookup) sourceColumns(ctx context.Context, conn *sql.Conn, schema *row.Schema) ([]sourceColumn, error) {
	if known := l.recentColumns(); known != nil {
		return known, nil
	}
	columns, err := l.table.sourceColumns(ctx, conn)
	if err == nil {
		err = l.table.checkCollations(ctx, conn, columns, schema)
	}
	if err == nil {
		l.columns.Store(&datedColumns{columns, time.Now()})
	}
	return columns, err
}
