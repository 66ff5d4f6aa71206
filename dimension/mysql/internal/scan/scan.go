// Package scan copies a MySQL table whole, and refreshes the copy in the cheapest way that it can: by polling a
// column, by comparing checksums, or by reading every row again.
package scan

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Table is a connector.Dimension. Closing it closes its Client.
type Table struct {
	Client  *mysqlconn.Client
	Source  *table.Source
	Refresh connector.Schedule
	Polling *Polling // nil without a 'refresh-column'
	// AnySize lifts the limit on the rows of a table that is copied.
	AnySize bool
	// Monitored says that a monitor follows the changes to the table's columns.
	Monitored bool

	// clustered says that the rows were last found stored in the order of the schema's key.
	clustered bool
	history   history
}

// Schedule implements connector.Dimension.
func (t *Table) Schedule() connector.Schedule { return t.Refresh }

// Close implements connector.Dimension.
func (t *Table) Close() error { return t.Client.Close() }

// Describe implements connector.Dimension.
func (t *Table) Describe(ctx context.Context) (row.Schema, error) {
	schema, found, err := t.Source.Describe(ctx, t.Client, func(found *table.Description) error {
		if found.Rows > table.MaxUnaskedRows && !t.AnySize {
			return t.Source.TooLarge()
		}
		return nil
	})
	if err != nil {
		return row.Schema{}, err
	}
	t.clustered = found.InnoDB && isClustered(found.Shards[0], &schema, found.Key)
	if t.Polling != nil {
		_, err = t.Polling.source(found.Shards[0], found.Columns, &schema, problem.BadSQL)
	}
	return schema, err
}

// Scan reads one version: all of it, or only what may differ from the rows that the engine holds.
func (t *Table) Scan(ctx context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	var emitErr error
	p := &pass{Table: t, Scan: scan}
	p.emit = func(batch *row.Batch) error {
		emitErr = emit(batch)
		return emitErr
	}
	err := t.Client.UseForScan(ctx, scan.Reason, func(conn *mysqlconn.Conn) error {
		p.conn, p.version = conn, connector.Version{AsOf: time.Now(), Tier: "mysql"}
		return t.Source.NameDropped(ctx, conn, scan.Schema, p.run(ctx))
	})
	if err != nil {
		return connector.Version{}, cmp.Or(emitErr, t.Client.Explain(ctx, err, problem.SourceFailed))
	}
	return p.version, nil
}

// A pass is one scan in progress.
type pass struct {
	*Table
	connector.Scan
	conn    *mysqlconn.Conn
	emit    func(*row.Batch) error
	shards  []*table.Source
	columns sqltype.Columns // nil until sourceColumns is called
	version connector.Version
}

func (p *pass) run(ctx context.Context) (err error) {
	if p.Source.MayBeSharded() {
		// Listing after the snapshot begins cannot miss a shard that has rows in it.
		if err := p.conn.BeginSnapshot(ctx); err != nil {
			return err
		}
	}
	if p.shards, err = p.Source.Shards(ctx, p.conn); err != nil {
		return err
	}
	if p.shards[0].IsShard() {
		if err := table.CheckShapes(ctx, p.conn, p.shards, p.Schema, problem.SourceFailed); err != nil {
			return err
		}
	}
	if err := p.checkCollations(ctx); err != nil {
		return err
	}
	if p.Polling != nil {
		return p.pollOrReconcile(ctx)
	}
	return p.reconcile(ctx)
}

// sourceColumns asks the server for the columns, at most once in a pass.
func (p *pass) sourceColumns(ctx context.Context) (_ sqltype.Columns, err error) {
	if p.columns == nil {
		p.columns, err = p.shards[0].Columns(ctx, p.conn)
	}
	return p.columns, err
}

// keyOrder is the clause for a whole table. The engine takes ascending keys fastest, and the server might
// otherwise read a secondary index.
func (p *pass) keyOrder(*table.Source) string {
	if !p.clustered {
		return ""
	}
	names := make([]string, len(p.Schema.Key))
	for i, column := range p.Schema.Key {
		names[i] = row.QuoteName(p.Schema.Columns[column].Name)
	}
	return " ORDER BY " + strings.Join(names, ", ")
}

// readAll emits every row.
func (p *pass) readAll(ctx context.Context) error {
	rows := 0
	read := func(emit func(*row.Batch) error) error { return p.read(ctx, p.keyOrder, emit) }
	err := readAhead(read, func(batch *row.Batch) error {
		rows += batch.Len()
		return p.emit(batch)
	})
	if err == nil {
		p.history.rows, p.history.counted = rows, true
	}
	return err
}

// readAhead lets read decode the next batch while emit takes the last.
func readAhead(read func(emit func(*row.Batch) error) error, emit func(*row.Batch) error) error {
	batches, stopped := make(chan *row.Batch), make(chan struct{})
	var readErr, emitErr error
	go func() {
		defer close(batches)
		readErr = read(func(batch *row.Batch) error {
			select {
			case batches <- batch:
				return nil
			case <-stopped:
				return emitErr
			}
		})
	}()
	for batch := range batches {
		if emitErr == nil {
			if emitErr = emit(batch); emitErr != nil {
				close(stopped)
			}
		}
	}
	return cmp.Or(emitErr, readErr)
}

// read selects from each shard, with the clause that tail gives for it.
func (p *pass) read(ctx context.Context, tail func(shard *table.Source) string, emit func(*row.Batch) error) error {
	for _, shard := range p.shards {
		err := p.conn.Stream(ctx, shard.Select(p.Schema)+tail(shard), func(rows driver.Rows) error {
			return shard.CopyRows(rows, p.Schema, emit)
		})
		if err == nil && !shard.IsShard() && !p.Monitored { // it may be a query or a view
			err = p.conn.CheckUncut(ctx, shard.Label)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isClustered reports whether a table of InnoDB, whose primary key has these names, stores its rows in the order of the schema's key.
func isClustered(t *table.Source, schema *row.Schema, names []string) bool {
	return !t.IsShard() && schema.Keyed() && slices.EqualFunc(schema.Key, names,
		func(i int, name string) bool { return strings.EqualFold(schema.Columns[i].Name, name) })
}

// checkCollations spares a monitor's tables the query, since its listing covers them all.
func (p *pass) checkCollations(ctx context.Context) error {
	if p.Monitored || !slices.ContainsFunc(p.Schema.Columns, p.Source.ReadsText) {
		return nil
	}
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return err
	}
	return p.Source.CheckCollations(ctx, p.conn, found, p.Schema)
}
