package enrich

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// restFactor keeps a slow scan from loading its source all the time.
	restFactor = 4
	// heldFrom is the size from which a scan that deletes most of a table is held.
	heldFrom = 1000
	// ageSaveInterval is how stale the stored age of an unchanged table may get.
	ageSaveInterval = time.Minute
)

// Refresh scans a dimension now, and returns the transaction from which its rows are current.
// Unless forced, a scan that would delete most of a large table is held.
func (e *Engine) Refresh(ctx context.Context, name string, force bool) (uint64, error) {
	if err := e.enter(); err != nil {
		return 0, err
	}
	defer e.users.Done()
	for {
		table, err := e.catalog.Load().find(KindTable, name)
		if err != nil {
			return 0, err
		}
		if table.isLookedUp() {
			if err := table.link.Lookup.Invalidate(ctx); err != nil {
				return 0, table.link.sourceProblem(table.Name, err, true)
			}
			return e.journal.Synced(), nil
		}
		if !table.isDimension() {
			return 0, problem.New(problem.BadRequest, "%s has no source to scan: it is not a dimension", table.Name)
		}
		if table.link.schedule.Never {
			return 0, problem.New(problem.BadRequest, "%s has 'refresh-interval' = 'never', and views rely on it never changing; use 'manual' to refresh by hand", table.Name)
		}
		seq, err := e.refresh(ctx, table, connector.Manual, force)
		if !errors.Is(err, errRedefined) {
			return seq, err
		}
		if err := e.enter(); err != nil {
			return 0, err
		}
		e.users.Done()
	}
}

var errRedefined = errors.New("the table was redefined during the scan")

func (e *Engine) refreshPeriodically(table *relation) {
	l := table.link
	// Tables that start together should not scan together.
	for wait := l.schedule.Interval/2 + rand.N(l.schedule.Interval/2+1); l.awaitScan(wait); {
		start := time.Now()
		_, err := e.refresh(l.ctx, table, connector.Periodic, false)
		wait = max(l.schedule.Interval, restAfter(time.Since(start), table.shared.freshness.version.Load(), err))
		if err != nil {
			pause(l.ctx, firstRetry) // a source that keeps waking must not make this spin
		}
	}
	if table.shared.working.take(context.Background()) == nil {
		defer table.shared.working.release()
		l.close(e)
	}
}

// restAfter returns how long to spare the source after a scan, which left the table at a version.
func restAfter(spent time.Duration, version *connector.Version, err error) time.Duration {
	// A failure may have waited out a timeout, which says nothing about the cost of a scan.
	if err != nil && problem.From(err, "").Code != problem.RefreshHeld || err == nil && version.Copied {
		return 0
	}
	return restFactor * spent
}

// awaitScan reports whether a periodic scan came due before the link was stopped.
func (l *link) awaitScan(wait time.Duration) bool {
	var due <-chan time.Time
	if l.schedule.Interval > 0 {
		due = time.After(wait)
	}
	select {
	case <-due:
	case <-l.schedule.Wake:
	case <-l.ctx.Done():
	}
	return l.ctx.Err() == nil
}

// refresh scans a table and reports the outcome. It returns errRedefined if it has followed a change of collation.
func (e *Engine) refresh(ctx context.Context, table *relation, reason connector.Reason, force bool) (uint64, error) {
	if err := e.awaitLookedUp(ctx, table, backlogPatience); err != nil {
		return 0, err
	}
	seq, err := e.scanInTurn(ctx, table, reason, force)
	change, recollated := errors.AsType[*connector.Recollated](err)
	if !recollated {
		return seq, err
	}
	refreshAgain, err := e.recollate(table, change)
	if err != nil {
		return 0, e.reportScan(table, err)
	}
	if reason == connector.Periodic { // a caller who waits tries again
		refreshAgain()
	}
	return 0, errRedefined
}

func (e *Engine) scanInTurn(ctx context.Context, table *relation, reason connector.Reason, force bool) (uint64, error) {
	l, s := table.link, table.shared
	if err := s.working.take(ctx); err != nil {
		return 0, err
	}
	defer s.working.release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	if l.ctx.Err() != nil {
		return 0, errRedefined
	}
	seq, err := e.scanAndCommit(ctx, table, reason, force)
	switch _, recollated := errors.AsType[*connector.Recollated](err); {
	case err != nil && l.ctx.Err() != nil:
		return 0, errRedefined
	case err != nil && ctx.Err() != nil:
		return 0, ctx.Err()
	case recollated:
		return 0, err
	}
	return seq, e.reportScan(table, err)
}

// reportScan counts a scan, and returns its error as it may be shown.
func (e *Engine) reportScan(table *relation, err error) error {
	if err != nil {
		err = table.link.sourceProblem(table.Name, err, true)
		table.shared.freshness.failures.Add(1)
	}
	table.shared.freshness.scans.Add(1)
	e.report(table, "refresh", err)
	return err
}

// sourceProblem makes a source's error safe to show. Once a table exists, any fault is the source's.
func (l *link) sourceProblem(table string, err error, exists bool) *problem.Error {
	cause := l.secrets.problem(err, problem.SourceFailed)
	switch {
	case cause.Code == problem.RefreshHeld || cause.Code == problem.DiskFull:
		return cause
	case exists || cause.Code == problem.BadEvent:
		cause.Code = problem.SourceFailed
	}
	cause.Detail = "reading " + table + ": " + cause.Detail
	return cause
}

// report sets a relation's last error, and logs it when it changes.
func (e *Engine) report(r *relation, work string, err error) {
	previous := r.shared.lastError.Load()
	switch wasFailing := previous != nil && *previous != ""; {
	case err != nil && (!wasFailing || *previous != err.Error()):
		e.logger.Warn(work+" failed", string(r.Kind), r.Name, "error", err)
	case err == nil && wasFailing:
		e.logger.Info(work+" works again", string(r.Kind), r.Name)
	case err == nil:
		return
	}
	r.shared.setError(err)
}

func (e *Engine) scanAndCommit(ctx context.Context, table *relation, reason connector.Reason, force bool) (seq uint64, err error) {
	t, started := e.newTxn(), e.config.Now()
	defer t.release()
	d := newDiff(e, table, t.output(table))
	defer d.close()
	table.shared.freshness.scanning.Store(true)
	defer table.shared.freshness.scanning.Store(false)
	scan := connector.Scan{Schema: table.schema, Reason: reason, Forced: force, Restart: d.restart, Position: table.position(), Delete: d.remove, Held: e.held(table.ID)}
	version, err := table.link.Dimension.Scan(ctx, scan, d.add)
	if errors.Is(err, connector.ErrUnchanged) {
		d.restart()
		if version.AsOf.IsZero() {
			version.AsOf = started
		}
		if version.Position == nil {
			version.Position = scan.Position
		}
		return e.commitScan(t, table, version)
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
	if known := table.shared.freshness.version.Load(); known != nil && version.ForcedAt.After(known.AsOf) {
		force = true
	}
	if size := table.shared.rowCount.Load(); !force && size >= heldFrom && d.deleted > size/2 {
		return 0, problem.New(problem.RefreshHeld, "the scan of %s would delete %d of its %d rows, so it is held; if that is right, refresh with force=true", table.Name, d.deleted, size)
	}
	seq, err = e.commitScan(t, table, version)
	if err == nil && version.RejectedCount > 0 {
		e.recordLeftOut(table, version)
	}
	return seq, err
}

func (e *Engine) commitScan(t *txn, table *relation, version connector.Version) (uint64, error) {
	fresh, changes := &table.shared.freshness, t.find(table.ID).set
	if known := fresh.version.Load(); version.Tier == "" && known != nil {
		version.Tier = known.Tier
	}
	// A first position is worth a write, since it spares the next start a full scan.
	if changes.Len() == 0 && time.Since(fresh.saved) < ageSaveInterval && (version.Position == nil || table.position() != nil) {
		table.setVersion(version)
		return e.journal.Synced(), nil
	}
	if err := e.space.refusal(e); err != nil && changes.Len() > 0 {
		return 0, err
	}
	var err error
	e.gate.Lock()
	seq := e.commit(func() {
		c := e.catalog.Load()
		if now := c.byID[table.ID]; now == nil || now.link != table.link {
			err = errRedefined
			return
		}
		table.setVersion(version)
		t.applyNet(table, changes)
		t.saveTableStatus(table)
		t.finish(c, table)
	})
	e.gate.Unlock()
	fresh.saved = time.Now()
	e.journal.Await(seq)
	return seq, err
}
