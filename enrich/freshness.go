package enrich

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

type freshness struct {
	version         atomic.Pointer[connector.Version]
	scans, failures atomic.Int64
	scanning        atomic.Bool
	scanned         atomic.Int64 // rows read by the scan under way
	saved           time.Time    // guarded by the relation's turn
}

// sourceTag tells a position under one definition of a table from one under another.
func (r *relation) sourceTag() []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(fmt.Append(nil, r.Options, r.link.traits.RowsKey, row.Names(r.schema.Columns))))
}

func (r *relation) setVersion(version connector.Version) {
	kept := &connector.Version{AsOf: version.AsOf, Tier: version.Tier, Copied: version.Copied}
	if version.Position != nil {
		kept.Position = append(r.sourceTag(), version.Position...)
	}
	r.shared.freshness.version.Store(kept)
}

func (r *relation) position() []byte {
	if version := r.shared.freshness.version.Load(); version != nil {
		if position, current := bytes.CutPrefix(version.Position, r.sourceTag()); current {
			return position
		}
	}
	return nil
}

// held gives a connector a table's committed rows.
func (e *Engine) held(id uint64) func(context.Context, func(*row.Batch) error) error {
	return func(ctx context.Context, emit func(*row.Batch) error) error {
		table := e.catalog.Load().byID[id]
		if table == nil {
			return ErrReset
		}
		rows := collector{batch: row.Batch{Width: len(table.schema.Columns)}}
		_, err := table.reader.read(ctx, nil, func(rd *reading, b *row.Batch) {
			for range b.Weights[0] { // a table's map gives one row at a time
				rows.add(b.Row(0), 1)
				if rows.batch.Len() >= operator.BatchRows && !rd.Stopped {
					rd.fail(emit(&rows.batch))
					rows.batch.Truncate(0)
				}
			}
		})
		if err != nil || rows.batch.Len() == 0 {
			return err
		}
		return emit(&rows.batch)
	}
}

// checkFresh refuses to answer from a dimension that is older than its max-staleness.
func (e *Engine) checkFresh(dimensions []*relation) error {
	for _, table := range dimensions {
		version, limit := table.shared.freshness.version.Load(), table.link.schedule.MaxStaleness
		if age := e.config.Now().Sub(version.AsOf); age > limit {
			return problem.New(problem.LookupUnanswered, "%s was last read %s ago, which is past its 'max-staleness' of %s; posts are taken again once a refresh succeeds",
				table.Name, age.Round(time.Second), limit)
		}
	}
	return nil
}
