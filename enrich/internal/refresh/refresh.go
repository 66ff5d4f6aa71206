// Package refresh keeps dimensions current. It scans a table's source, compares the scan with the table as it streams,
// and commits the difference as one transaction.
package refresh

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// heldFrom is the size from which a scan that deletes most of a table is held.
	heldFrom = 1000
	// ageSaveInterval is how stale the stored age of an unchanged table may get.
	ageSaveInterval = time.Minute
)

// A Refresher scans dimensions, on their schedules and on request.
type Refresher struct {
	DB        *commit.DB
	Recollate link.Recollator
}

// Refresh scans a dimension now, and returns the transaction from which its rows are current.
// Unless forced, a scan that would delete most of a large table is held.
func (r *Refresher) Refresh(ctx context.Context, name string, force bool) (seq uint64, err error) {
	for err = commit.ErrRedefined; errors.Is(err, commit.ErrRedefined); {
		err = r.DB.Use(func() (err error) {
			seq, err = r.refreshByName(ctx, name, force)
			return err
		})
	}
	return seq, err
}

func (r *Refresher) refreshByName(ctx context.Context, name string, force bool) (uint64, error) {
	table, err := r.DB.Catalog().Find(catalog.ClassTable, name)
	switch {
	case err != nil:
		return 0, err
	case table.Kind == catalog.Remote:
		if err := table.Link.Lookup.Invalidate(ctx); err != nil {
			return 0, table.Link.SourceProblem(table.Name, err, true)
		}
		return r.DB.Journal.Synced(), nil
	case table.Kind != catalog.Dimension:
		return 0, problem.New(problem.BadRequest, "%s has no source to scan: it is not a dimension", table.Name)
	case table.Link.Schedule.Never:
		return 0, problem.New(problem.BadRequest, "%s has 'refresh-interval' = 'never', and views rely on it never changing; use 'manual' to refresh by hand", table.Name)
	}
	return r.scanNow(ctx, table, connector.Manual, force)
}

// Run scans a dimension on its schedule until its link is stopped, and then closes that.
func (r *Refresher) Run(table *catalog.Relation) {
	l := table.Link
	// Tables that start together should not scan together.
	for wait := l.Schedule.Interval/2 + rand.N(l.Schedule.Interval/2+1); awaitScan(l, wait); {
		start := time.Now()
		_, err := r.scanNow(l.Context, table, connector.Periodic, false)
		wait = max(l.Schedule.Interval, restAfter(time.Since(start), table.Runtime.Freshness.Version.Load(), err))
		if err != nil {
			_ = retry.Sleep(l.Context, link.FirstRetry) // a source that keeps waking must not make this spin
		}
	}
	if table.Runtime.Working.Acquire(context.Background(), 1) == nil {
		defer table.Runtime.Working.Release(1)
		link.Close(l)
	}
}

// restAfter returns how long to spare the source after a scan, which left the table at a version.
func restAfter(spent time.Duration, version *connector.Version, err error) time.Duration {
	// A failure may have waited out a timeout, which says nothing about the cost of a scan.
	if err != nil && problem.From(err, "").Code != problem.RefreshHeld || err == nil && version.Copied {
		return 0
	}
	return link.RestFactor * spent
}

// awaitScan reports whether a periodic scan came due before the link was stopped.
func awaitScan(l *catalog.Link, wait time.Duration) bool {
	var due <-chan time.Time
	if l.Schedule.Interval > 0 {
		due = time.After(wait)
	}
	select {
	case <-due:
	case <-l.Schedule.Wake:
	case <-l.Context.Done():
	}
	return l.Context.Err() == nil
}

// scanNow scans a table and reports the outcome. It returns errRedefined if it has followed a change of collation.
func (r *Refresher) scanNow(ctx context.Context, table *catalog.Relation, reason connector.Reason, force bool) (uint64, error) {
	if err := link.AwaitLookedUp(ctx, r.DB, table, link.BacklogPatience); err != nil {
		return 0, err
	}
	seq, err := r.scanInTurn(ctx, table, reason, force)
	change, recollated := errors.AsType[*connector.Recollated](err)
	if !recollated {
		return seq, err
	}
	refreshAgain, err := r.Recollate(table, change)
	if err != nil {
		return 0, r.reportScan(table, err)
	}
	if reason == connector.Periodic { // a caller who waits tries again
		refreshAgain()
	}
	return 0, commit.ErrRedefined
}

// scanInTurn waits for any other scan of the table to end, and then scans it.
func (r *Refresher) scanInTurn(ctx context.Context, table *catalog.Relation, reason connector.Reason, force bool) (uint64, error) {
	l, s := table.Link, table.Runtime
	if err := s.Working.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.Working.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.Context, cancel)()
	if l.Context.Err() != nil {
		return 0, commit.ErrRedefined
	}
	seq, err := r.scanAndCommit(ctx, table, reason, force)
	switch _, recollated := errors.AsType[*connector.Recollated](err); {
	case err != nil && l.Context.Err() != nil:
		return 0, commit.ErrRedefined
	case err != nil && ctx.Err() != nil:
		return 0, ctx.Err()
	case recollated:
		return 0, err
	}
	return seq, r.reportScan(table, err)
}

// reportScan counts a scan, and returns its error as it may be shown.
func (r *Refresher) reportScan(table *catalog.Relation, err error) error {
	if err != nil {
		err = table.Link.SourceProblem(table.Name, err, true)
		table.Runtime.Freshness.Failures.Add(1)
	}
	table.Runtime.Freshness.Scans.Add(1)
	link.Report(table, "refresh", err)
	return err
}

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
		return r.commitScan(ctx, flow, table, version)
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
	seq, err = r.commitScan(ctx, flow, table, version)
	if err == nil && version.RejectedCount > 0 {
		RecordLeftOut(r.DB, table, version)
	}
	return seq, err
}

func (r *Refresher) commitScan(ctx context.Context, flow *commit.Flow, table *catalog.Relation, version connector.Version) (uint64, error) {
	fresh, changes := &table.Runtime.Freshness, flow.ChangesOf(table.ID).Set
	if known := fresh.Version.Load(); version.Tier == "" && known != nil {
		version.Tier = known.Tier
	}
	// A first position is worth a write, since it spares the next start a full scan.
	if changes.Len() == 0 && time.Since(fresh.Saved) < ageSaveInterval && (version.Position == nil || table.ScanPosition() != nil) {
		table.SetVersion(version)
		return r.DB.Journal.Synced(), nil
	}
	if err := r.checkSpace(changes); err != nil && changes.Len() > 0 {
		return 0, err
	}
	seq, err := flow.CommitNet(ctx, table, func(*commit.WriteTx) { table.SetVersion(version) })
	if err == nil {
		fresh.Saved = time.Now()
	}
	return seq, err
}

// checkSpace lets a full folder take a scan that makes its table smaller.
func (r *Refresher) checkSpace(changes *change.Set) error {
	if !r.DB.IsFull() {
		return nil
	}
	growth := 0
	changes.Each(func(op changelog.Op, encoded []byte) {
		if op.Retracts() {
			growth -= len(encoded)
		} else {
			growth += len(encoded)
		}
	})
	if growth < 0 {
		return r.DB.CheckSpaceToFree()
	}
	return r.DB.CheckSpace()
}

// RecordLeftOut counts the rows that a committed scan could not read, and lists them in joinery_errors.
func RecordLeftOut(db *commit.DB, table *catalog.Relation, version connector.Version) {
	table.Runtime.FailedRows.Add(int64(version.RejectedCount))
	db.RecordRejections(table, version.Rejected...)
}
