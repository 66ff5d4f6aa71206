package scan

import (
	"context"
	"errors"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/checksum"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

const (
	// checksumFrom is the number of rows from which checksums save more than they cost.
	checksumFrom = 10_000
	// After checksums save nothing maxFutile times in a row, plainScans periodic scans go without.
	maxFutile  = 2
	plainScans = 8
)

// history only chooses between ways to scan, all of which give the same rows once reconciled.
type history struct {
	rows    int
	counted bool
	// futile counts the scans in a row in which checksums saved nothing, and resting those still to be made without.
	futile, resting int
}

// reconcile makes the engine's rows equal to the source's.
func (p *pass) reconcile(ctx context.Context) error {
	comparer, err := p.newComparer(ctx)
	if err != nil {
		return err
	}
	if comparer == nil {
		return p.readAll(ctx)
	}
	history := &p.history
	rows, err := comparer.Reconcile(ctx, history.rows, &p.version)
	if errors.Is(err, checksum.ErrMisplaced) {
		p.Restart()
		history.resting = plainScans
		return p.readAll(ctx)
	} else if err != nil {
		return err
	}
	history.rows = rows
	history.futile++
	if p.version.Partial {
		history.futile = 0
	} else if history.futile >= maxFutile {
		history.futile, history.resting = 0, plainScans
	}
	return nil
}

// newComparer returns nil if the table is better read whole.
func (p *pass) newComparer(ctx context.Context) (*checksum.Comparer, error) {
	history := &p.history
	if p.Reason == connector.FirstLoad || p.Held == nil || len(p.Schema.Key) == 0 || p.Source.Name == "" {
		return nil, nil
	}
	if history.resting > 0 && p.Reason == connector.Periodic {
		history.resting--
		return nil, nil
	}
	if !history.counted {
		history.rows = 0
		if err := p.Held(ctx, func(batch *row.Batch) error { history.rows += batch.Len(); return nil }); err != nil {
			return nil, err
		}
		history.counted = true
	}
	if history.rows < checksumFrom {
		return nil, nil
	}
	if _, innoDB, err := table.StorageOf(ctx, p.conn, p.shards); err != nil || !innoDB {
		return nil, err
	}
	if works, err := checksum.HashWorks(ctx, p.conn); err != nil || !works {
		return nil, err
	}
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return nil, err
	}
	primary, err := p.shards[0].PrimaryKey(ctx, p.conn)
	if err != nil {
		return nil, err
	}
	p.clustered = isClustered(p.shards[0], p.Schema, primary)
	return checksum.New(p.Scan, p.conn, p.shards, table.Layout{Columns: found, Key: primary}, p.fetch), nil
}

// fetch is a checksum.Fetch.
func (p *pass) fetch(ctx context.Context, where func(*table.Source) string, observe func(*row.Batch)) error {
	if where == nil {
		where = p.keyOrder
	}
	return p.read(ctx, where, func(batch *row.Batch) error {
		observe(batch)
		return p.emit(batch)
	})
}
