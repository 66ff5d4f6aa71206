package refresh

import (
	"context"
	"errors"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/problem"
)

func (r *Refresher) scanAndCommit(ctx context.Context, table *catalog.Relation, reason connector.Reason, force bool) (seq uint64, err error) {
	flow, started := r.DB.NewFlow(), r.DB.Clock()
	defer flow.Close()
	d := newDiff(r.DB, table, flow.OutputOf(table))
	defer d.close()
	table.Runtime.Freshness.Scanning.Store(true)
	defer table.Runtime.Freshness.Scanning.Store(false)
	scan := connector.Scan{Schema: table.Stored, Reason: reason, Forced: force, Restart: d.restart, Position: table.ScanPosition(), Delete: d.remove, Held: read.HeldRows(r.DB, table.ID)}
	version, err := table.Link.Dimension.Scan(ctx, scan, d.add)
	if errors.Is(err, connector.ErrUnchanged) {
		d.restart()
		if version.AsOf.IsZero() {
			version.AsOf = started
		}
		if version.Position == nil {
			version.Position = scan.Position
		}
		return r.commitScan(flow, table, version)
	}
	if err != nil {
		return 0, err
	}
	if version.Settle != nil {
		defer func() { version.Settle(err == nil) }()
	}
	if err := d.finish(ctx, version); err != nil {
		return 0, err
	}
	if known := table.Runtime.Freshness.Version.Load(); known != nil && version.ForcedAt.After(known.AsOf) {
		force = true
	}
	if size := table.Runtime.RowCount.Load(); !force && size >= heldFrom && d.deleted > size/2 {
		return 0, problem.New(problem.RefreshHeld, "the scan of %s would delete %d of its %d rows, so it is held; if that is right, refresh with force=true", table.Name, d.deleted, size)
	}
	seq, err = r.commitScan(flow, table, version)
	if err == nil && version.RejectedCount > 0 {
		RecordLeftOut(r.DB, table, version)
	}
	return seq, err
}

func (r *Refresher) commitScan(flow *commit.Flow, table *catalog.Relation, version connector.Version) (uint64, error) {
	fresh, changes := &table.Runtime.Freshness, flow.ChangesOf(table.ID).Set
	if known := fresh.Version.Load(); version.Tier == "" && known != nil {
		version.Tier = known.Tier
	}
	// A first position is worth a write, since it spares the next start a full scan.
	if changes.Len() == 0 && time.Since(fresh.Saved) < ageSaveInterval && (version.Position == nil || table.ScanPosition() != nil) {
		table.SetVersion(version)
		return r.DB.Journal.Synced(), nil
	}
	if err := r.DB.CheckSpace(); err != nil && changes.Len() > 0 {
		return 0, err
	}
	seq, err := flow.CommitNet(table, func(*commit.WriteTx) { table.SetVersion(version) })
	fresh.Saved = time.Now()
	return seq, err
}

// RecordLeftOut counts the rows that a committed scan could not read, and lists them in joinery_errors.
func RecordLeftOut(db *commit.DB, table *catalog.Relation, version connector.Version) {
	table.Runtime.FailedRows.Add(int64(version.RejectedCount))
	db.RecordRejections(table, version.Rejected...)
}
