package build

import (
	"context"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/refresh"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// PutEmpty adds a new stream or updating table to the next catalog.
func (d *Draft) PutEmpty(table *catalog.Relation) error {
	b := &build{}
	if table.Kind == catalog.Updating {
		table.Rows = d.group.NewMap().Share()
		table.RowsMap = table.Rows.ID()
		if table.Watermark != nil && table.Stored.Keyed() {
			b.versions = d.db.NewSet(d.flow.Time)
			b.versions.From(d.past.Now())
		}
	} else {
		b.rows = d.db.NewSet(d.flow.Time)
	}
	table.Complete(nil)
	return d.add(table, b)
}

// PutLoaded adds a dimension that Load has filled to the next catalog.
func (d *Draft) PutLoaded(table *catalog.Relation) error {
	table.Complete(nil)
	replaces, err := d.replacesRows(table)
	if err != nil {
		return err
	}
	b := &build{replaces: replaces}
	if err := d.add(table, b); err != nil {
		return err
	}
	return d.inheritPast(b)
}

// upsert writes rows to a keyed table that is not yet published.
func (d *Draft) upsert(b *build, rows *row.Batch) {
	d.flow.Upsert(b.relation, rows, false)
	if b.versions != nil {
		d.flow.AddVersions(b.versions)
	}
}

// Load fills a new dimension's map, which no other goroutine can see yet.
func (d *Draft) Load(table *catalog.Relation) (err error) {
	var (
		key, encoded []byte
		loader       *store.Loader
	)
	defer func() {
		loader.Finish()
		if err != nil {
			d.group.Drop(table.Rows)
			table.Rows, table.RowsMap = nil, 0
		}
	}()
	d.db.Loading.Store(table, nil)
	defer d.db.Loading.Delete(table)
	restart := func() {
		if table.Rows != nil {
			loader.Finish()
			d.group.Drop(table.Rows)
		}
		table.Rows = d.group.NewMap().Share()
		table.RowsMap, loader = table.Rows.ID(), table.Rows.Loader()
		table.Runtime.RowCount.Store(0)
	}
	restart()
	ctx, stop := context.WithCancel(d.Context)
	defer stop()
	scan := connector.Scan{Schema: table.Stored, Reason: connector.FirstLoad, Restart: restart, Held: read.HeldRows(d.db, table.ID)}
	version, err := table.Link.Dimension.Scan(ctx, scan, func(batch *row.Batch) error {
		if d.Dry { // a check reads just enough to know that it can
			stop()
			return ctx.Err()
		}
		for i := range batch.Len() {
			key, encoded = catalog.EncodeRow(table.Stored, key, encoded, batch.Row(i))
			if !table.Stored.Keyed() {
				operator.AddCount(table.Rows, key, 1)
			} else if !loader.Insert(key, encoded) {
				return refresh.ErrRepeatedKey(table, batch.Row(i))
			}
		}
		table.Runtime.RowCount.Add(int64(batch.Len()))
		return d.checkSpaceAfter(batch.Len(), table.Name)
	})
	if d.Dry && ctx.Err() != nil {
		return d.Context.Err()
	}
	if err != nil {
		return err
	}
	table.Runtime.Freshness.Scans.Add(1)
	table.Runtime.Freshness.Saved = time.Now()
	table.SetVersion(version)
	if version.RejectedCount > 0 {
		d.AfterCommit = append(d.AfterCommit, func(context.Context) { refresh.RecordLeftOut(d.db, table, version) })
	}
	// The table starts refreshing as it is published, and must not scan again before this scan knows its outcome.
	if version.Settle != nil && table.Runtime.Working.Acquire(context.Background(), 1) == nil {
		d.onEnd = append(d.onEnd, func(committed bool) {
			defer table.Runtime.Working.Release(1)
			version.Settle(committed)
		})
	}
	return nil
}

// CheckReplaceable refuses to replace a table whose rows have no other copy.
func (d *Draft) CheckReplaceable(previous *catalog.Relation, reason string) error {
	if previous == nil || !previous.HoldsOnlyCopy() {
		return nil
	}
	b := d.buildOf(previous)
	unpublishedRows := b != nil && b.rows != nil && b.rows.Len() > 0
	if previous.Runtime.RowCount.Load() == 0 && (previous.Kind != catalog.Stream || d.db.Journal.Extent(previous.ID).Bytes == 0) && !unpublishedRows {
		d.mustStayEmpty = append(d.mustStayEmpty, previous)
		return nil
	}
	return errLosesRows(previous, reason)
}

// CheckShortened refuses a retention under which a stream would at once lose events that it has now.
func (d *Draft) CheckShortened(stream, previous *catalog.Relation) error {
	retention, extent := stream.Link.Traits.Retention, d.db.Journal.Extent(previous.ID)
	expiry, former := d.db.Now()-retention.Microseconds(), d.db.Expiry(previous)
	if retention == 0 || expiry <= former || extent.Bytes == 0 || extent.Oldest >= expiry || extent.Newest < former {
		return nil
	}
	return d.needsConsent(stream, "it loses events that its earlier retention kept", "the 'retention' of %s was set to '%s' over HTTP, and the script's would delete events; "+
		"write that retention in the script or, to delete them", stream.Name, previous.Options.Get("retention"))
}

// CheckDroppable refuses to drop a view if it, or one that reads it, has a total that could not be made again.
func (d *Draft) CheckDroppable(view *catalog.Relation) error {
	for _, name := range append(d.ReadersOf(view), view.Name) {
		if q := d.Relations[name]; !q.IsLogged() {
			if err := d.CheckRetained(q); err != nil {
				return err
			}
		}
	}
	return nil
}

func errLosesRows(table *catalog.Relation, reason string) error {
	return problem.New(problem.BadSQL, "this change to %s would lose its stored rows, because %s. To keep them, define it with what SHOW CREATE TABLE gives, which has any change made over HTTP. "+
		"To delete the rows, first run %s CASCADE; in a --sql file, which runs each DROP once, add that line above this statement", table.Name, reason, catalog.DropStatement(table))
}
