package enrich

import (
	"context"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// load fills a new dimension's map, which no other goroutine can see yet.
func (d *draft) load(table *relation) error {
	var (
		key, encoded []byte
		loader       *store.Loader
	)
	defer func() { loader.Finish() }()
	d.engine.loading.Store(table, nil)
	defer d.engine.loading.Delete(table)
	restart := func() {
		if table.rows != nil {
			loader.Finish()
			d.group.Drop(table.rows)
		}
		table.rows = d.group.NewMap().Share()
		table.RowsMap, loader = table.rows.ID(), table.rows.Loader()
		table.shared.rowCount.Store(0)
	}
	restart()
	ctx, stop := context.WithCancel(d.ctx)
	defer stop()
	scan := connector.Scan{Schema: table.schema, Reason: connector.FirstLoad, Restart: restart, Held: d.engine.held(table.ID)}
	version, err := table.link.Dimension.Scan(ctx, scan, func(batch *row.Batch) error {
		if d.dry { // a check reads just enough to know that it can
			stop()
			return ctx.Err()
		}
		for i := range batch.Len() {
			key, encoded = encodeRow(table.schema, key, encoded, batch.Row(i))
			if !table.schema.Keyed() {
				operator.AddCount(table.rows, key, 1)
			} else if !loader.Insert(key, encoded) {
				return errRepeatedKey(table, batch.Row(i))
			}
		}
		table.shared.rowCount.Add(int64(batch.Len()))
		return d.engine.space.refusal(d.engine)
	})
	if d.dry && ctx.Err() != nil {
		return d.ctx.Err()
	}
	if err != nil {
		return err
	}
	table.shared.freshness.scans.Add(1)
	table.shared.freshness.saved = time.Now()
	table.setVersion(version)
	if version.RejectedCount > 0 {
		d.afterCommit = append(d.afterCommit, func(context.Context) { d.engine.recordLeftOut(table, version) })
	}
	// The table starts refreshing as it is published, and must not scan again before this one is settled.
	if version.Settle != nil && table.shared.working.take(context.Background()) == nil {
		d.settles = append(d.settles, func(committed bool) {
			defer table.shared.working.release()
			version.Settle(committed)
		})
	}
	return nil
}
