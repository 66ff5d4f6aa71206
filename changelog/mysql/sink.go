// Package mysql writes a changelog to a MySQL or MariaDB table: upserts and deletes by its key, or else inserts.
package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	defaultBatchRows   = 1000
	connectionIdleTime = time.Minute
)

// Target is the table that a sink writes to.
type Target struct {
	// Table is its name as a statement spells it.
	Table string
	// Connector opens sessions that are strict, in UTC and in utf8mb4.
	Connector driver.Connector
	// Explain words an error of the driver for users.
	Explain func(err error) error
}

type sink struct {
	Target
	keyed     bool
	metadata  []string
	batchRows int

	db     *sql.DB // nil until needed, and after a failure
	layout *layout
}

// New reads the 'sink.*' options and returns the sink, with no I/O.
func New(def connector.Definition, target Target) connector.Sink {
	s := &sink{Target: target, keyed: def.Schema.Keyed(), metadata: slices.Sorted(maps.Keys(def.Metadata))}
	if s.batchRows = int(def.Options.Int("sink.buffer-flush.max-rows", 0, 0, 1<<31-1)); s.batchRows == 0 {
		s.batchRows = defaultBatchRows
	}
	// Changes never wait for a batch to fill, and a failed write is retried for ever.
	def.Options.Duration("sink.buffer-flush.interval", 0)
	def.Options.Int("sink.max-retries", 0, 0, 1<<31-1)
	def.Options.Ignore("sink.buffer-flush.interval", "sink.max-retries", "sink.parallelism")
	return s
}

// CheckTarget is called when the table becomes a sink.
func (s *sink) CheckTarget() error {
	if len(s.metadata) > 0 {
		return problem.New(problem.BadSQL, "a 'jdbc' sink cannot have the METADATA column %s", s.metadata[0])
	}
	return nil
}

func (s *sink) Mode() changelog.Mode {
	if s.keyed {
		return changelog.Upsert
	}
	return changelog.Append
}

func (s *sink) Write(ctx context.Context, schema *row.Schema, changes []changelog.Change) (written int, err error) {
	if err = s.prepare(ctx, schema); err == nil {
		written, err = s.isolate(ctx, changes)
	}
	if err == nil {
		return written, nil
	}
	_ = s.Close() // the next attempt then sees whatever has been put right on the server
	switch _, worded := errors.AsType[*problem.Error](err); {
	case ctx.Err() != nil:
		return written, ctx.Err()
	case worded:
		return written, err
	case blamesRow(err) && written < len(changes):
		return written, rejection{fmt.Errorf("MySQL table %s refuses a row: %w", s.Table, err)}
	}
	return written, s.Explain(err)
}

func (s *sink) prepare(ctx context.Context, schema *row.Schema) (err error) {
	if s.db == nil {
		s.db = sql.OpenDB(s.Connector)
		s.db.SetMaxOpenConns(1)
		s.db.SetConnMaxIdleTime(connectionIdleTime)
	}
	if s.layout == nil || s.layout.schema != schema {
		s.layout, err = describe(ctx, s.db, s.Table, schema)
	}
	return err
}

// isolate commits the changes. If a row is refused, it halves them until all before that row are in.
func (s *sink) isolate(ctx context.Context, changes []changelog.Change) (int, error) {
	if len(changes) == 0 {
		return 0, nil
	}
	err := s.commit(ctx, changes)
	if err == nil {
		return len(changes), nil
	}
	half := len(changes) / 2
	if half > 0 && changes[half-1].Op == changelog.UpdateBefore {
		half++
	}
	if !blamesRow(err) || half == 0 || half == len(changes) {
		return 0, err
	}
	if written, err := s.isolate(ctx, changes[:half]); err != nil {
		return written, err
	}
	written, err := s.isolate(ctx, changes[half:])
	return half + written, err
}

// commit applies the changes in one transaction. Deletes go first, because the server
// may take a deleted key and a written one for the same, as it does 'a' and 'A'.
func (s *sink) commit(ctx context.Context, changes []changelog.Change) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	deleted, written := netEffect(s.layout.schema, changes)
	if err := s.execute(ctx, tx, &s.layout.remove, deleted); err != nil {
		return err
	}
	if err := s.execute(ctx, tx, &s.layout.write, written); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *sink) execute(ctx context.Context, tx *sql.Tx, form *template, rows [][]row.Value) error {
	for len(rows) > 0 {
		next, err := s.layout.fill(form, rows[:min(len(rows), s.batchRows)])
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, string(next.text), next.args...); err != nil {
			return err
		}
		rows = rows[next.rows:]
	}
	return nil
}

// netEffect keeps the last change of each key, in order.
func netEffect(schema *row.Schema, changes []changelog.Change) (deleted, written [][]row.Value) {
	seen := map[string]bool{}
	var key []byte
	for _, c := range slices.Backward(changes) {
		if c.Op == changelog.UpdateBefore {
			continue
		}
		if schema.Keyed() {
			if key = row.AppendKey(key[:0], c.Row, schema.Key); seen[string(key)] {
				continue
			}
			seen[string(key)] = true
		}
		if c.Op == changelog.Delete {
			deleted = append(deleted, c.Row)
		} else {
			written = append(written, c.Row)
		}
	}
	slices.Reverse(written)
	return deleted, written
}

func (s *sink) Close() error {
	db := s.db
	if s.db, s.layout = nil, nil; db == nil {
		return nil
	}
	return db.Close()
}
