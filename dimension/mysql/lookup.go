package mysql

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/partial"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// columnsLifetime is how long lookups go by what the server last said of the table's column types.
const columnsLifetime = time.Minute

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
	if at.socketTimeout > 0 {
		limited, cancel = context.WithTimeout(ctx, at.connectTimeout+at.socketTimeout)
	}
	defer cancel()
	err := l.table.fetchMatches(limited, by, keys, l.sourceColumns, found)
	if err == nil {
		return nil
	}
	l.columns.Store(nil)
	if errors.Is(limited.Err(), context.DeadlineExceeded) && ctx.Err() == nil {
		return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s did not answer a lookup in %s within %s; "+
			"index the joined columns, or raise socketTimeout in 'url'", at.address, l.table.label, at.socketTimeout))
	}
	return err
}

func (l *lookup) sourceColumns(ctx context.Context, conn *sql.Conn) ([]sourceColumn, error) {
	if known := l.columns.Load(); known != nil && time.Since(known.read) < columnsLifetime {
		return known.columns, nil
	}
	columns, err := l.table.sourceColumns(ctx, conn)
	if err == nil {
		l.columns.Store(&datedColumns{columns, time.Now()})
	}
	return columns, err
}
