// Package cdc keeps a MySQL table fresh from the binlog. Table is a whole copy, and Lookup a PARTIAL cache.
//
// The log gives only keys. A Table reads their rows in a snapshot, once the log has been followed to where it ended after
// that snapshot began. So every transaction that the snapshot shows is taken whole, with the values that a scan gives.
//
// A server logs a transaction a moment before it becomes visible. A key therefore stays pending, and is read again,
// until its row is as the log left it.
package cdc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/scan"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	binlogTier = "binlog"
	// AgeInterval is how often a quiet table confirms that it is current.
	AgeInterval = time.Second
	// lagTimeout bounds the wait for the log to reach a snapshot. A table that lags more is updated with what has come.
	lagTimeout = time.Second
	// commitGrace is the time allowed for a logged transaction to become visible, where there is no key to tell by.
	commitGrace = 100 * time.Millisecond
	// visibilityTimeout is the longest that may take. A rescan that began within this time of a loss is repeated after it.
	visibilityTimeout = 12 * time.Second
	// A rescan is followed by a rest of rescanRest times its length.
	rescanRest = 4
)

// rereadPauses outlast the 10 s for which a semi-synchronous server waits for its replica by default.
var rereadPauses = []time.Duration{
	time.Millisecond, 4 * time.Millisecond, 15 * time.Millisecond, 80 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second, 10 * time.Second,
}

// Table is a connector.Dimension that follows the binlog. Closing it closes its Log and its scan.Table.
type Table struct {
	// VisibilityTimeout starts as visibilityTimeout, and may be set before the first scan.
	VisibilityTimeout time.Duration

	table      *scan.Table
	log        *Log
	definition string
	wake       chan struct{}

	// Both are nil before the first scan.
	tracker  *tracker
	follower *binlog.Follower
	// mark is that of the last version committed.
	mark      checkpoint
	restUntil time.Time
	// decided, if not nil, is closed once the engine has committed or refused the last version.
	decided chan struct{}
}

// checkpointFormat was 0 before cascades were followed. The rows of such a checkpoint may be wrong, so they are rescanned.
const checkpointFormat = 1

// checkpoint is a Table's connector.Version.Position.
type checkpoint struct {
	Format int
	// Of is a hash of the definition and columns that it holds for.
	Of              uint64
	At              binlog.Position
	AsOf, Rescanned time.Time
	// Repeat, if set, is when the last rescan must be repeated.
	Repeat time.Time `json:",omitzero"`
}

// NewTable does no I/O. The interval of t is that of the rescans.
func NewTable(t *scan.Table, log *Log, id dimension.Identity) *Table {
	f := &Table{table: t, log: log, definition: id.Definition, wake: make(chan struct{}, 1), VisibilityTimeout: visibilityTimeout}
	f.wake <- struct{}{}
	return f
}

// Schedule implements connector.Dimension.
func (f *Table) Schedule() connector.Schedule {
	return connector.Schedule{Interval: AgeInterval, Wake: f.wake, MaxStaleness: f.table.Refresh.MaxStaleness}
}

// Close implements connector.Dimension.
func (f *Table) Close() error {
	f.detach()
	return errors.Join(f.log.Close(), f.table.Close())
}

// Describe implements connector.Dimension.
func (f *Table) Describe(ctx context.Context) (row.Schema, error) {
	schema, err := f.table.Describe(ctx)
	if err != nil {
		return schema, err
	}
	return schema, f.log.checkTable(ctx, f.table.Client, f.table.Source)
}

// Scan implements connector.Dimension.
func (f *Table) Scan(ctx context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	if f.decided != nil { // the engine may scan a new table again before it has committed the first load
		select {
		case <-f.decided:
		case <-ctx.Done():
			return connector.Version{}, ctx.Err()
		}
	}
	s, err := f.checkLog(ctx, scan)
	if err == nil && scan.Reason == connector.Periodic && !f.mustRescan(scan) {
		version, err := f.catchUp(ctx, s, scan, emit)
		if !errors.Is(err, errKeysLost) {
			return version, err
		}
	}
	var at binlog.Position
	if err == nil {
		if at, err = f.log.await(ctx, f.follower, joinTimeout, s.end); errors.Is(err, binlog.ErrBehind) {
			err = nil
		}
	}
	if err != nil && scan.Reason == connector.Manual {
		// The table can still be read by hand while its log cannot. With no position, it is rescanned once that is back.
		scan.Position = nil
		version, err := f.table.Scan(ctx, scan, emit)
		version.Position = nil
		f.detach()
		return version, err
	} else if err != nil {
		return connector.Version{}, err
	}
	return f.rescan(ctx, at, scan, emit)
}

// checkLog makes sure that the log is being followed, and that the table's changes reach it.
func (f *Table) checkLog(ctx context.Context, scan connector.Scan) (logStatus, error) {
	check := func(ask func(context.Context) (logStatus, error)) (logStatus, error) {
		s, err := ask(ctx)
		if err == nil {
			err = f.attach(ctx, scan)
		}
		if err != nil {
			return s, err
		}
		return s, f.log.checkTracked(ctx, s, f.tracker)
	}
	s, err := check(f.log.recentStatus)
	if err != nil && scan.Reason != connector.Periodic {
		return check(f.log.status) // a caller who waits is not given an old failure
	}
	return s, err
}

// attach starts to follow the log, from the stored position if that is this table's.
func (f *Table) attach(ctx context.Context, scan connector.Scan) error {
	if f.tracker != nil && f.tracker.schema == scan.Schema {
		return nil
	}
	f.detach()
	key := scan.Schema.Key
	if len(storedAmong(f.table.Source, scan.Schema, key)) == 0 {
		key = nil
	}
	k := newTracker(f.table.Client, f.table.Source, scan.Schema, key, f.log.stream, f.wake)
	if err := k.loadLayouts(ctx); err != nil {
		return err
	}
	of := xxhash.Sum64String(fmt.Sprint(f.definition, row.Names(scan.Schema.Columns), scan.Schema.Key))
	if json.Unmarshal(scan.Position, &f.mark) != nil || f.mark.Of != of || f.mark.Format != checkpointFormat {
		f.mark = checkpoint{Format: checkpointFormat, Of: of}
	}
	f.tracker, f.follower = k, f.log.stream.Follow(f.mark.At, k)
	if f.mark.At == (binlog.Position{}) {
		k.markAllChanged(f.follower.LastChange())
	}
	return nil
}

func (f *Table) detach() {
	if f.tracker != nil {
		f.follower.Close()
		f.tracker.alarm.Stop()
	}
	f.tracker, f.follower = nil, nil
}

func (f *Table) mustRescan(scan connector.Scan) bool {
	interval, now := f.table.Refresh.Interval, time.Now()
	due := interval > 0 && now.Sub(f.mark.Rescanned) > interval || !f.mark.Repeat.IsZero() && now.After(f.mark.Repeat)
	return scan.Position == nil || f.mark.At == (binlog.Position{}) || due && now.After(f.restUntil)
}

// rescan reads the whole table, after taking its position. What the log brings meanwhile is read again afterwards.
func (f *Table) rescan(ctx context.Context, at binlog.Position, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	if scan.Reason == connector.Periodic {
		if err := retry.Sleep(ctx, time.Until(f.restUntil)); err != nil {
			return connector.Version{}, err
		}
	}
	k := f.tracker
	if err := k.loadLayouts(ctx); err != nil {
		return connector.Version{}, err
	}
	// A loss drops the pending keys that hold the position back. The backlog is read second, so that it shows such a loss.
	at = k.resumePoint(at, nil)
	covered := k.backlog().loss
	if err := retry.Sleep(ctx, time.Until(covered.at.Add(commitGrace))); err != nil {
		return connector.Version{}, err
	}
	began := time.Now()
	scan.Position = nil // the table's own would describe rows that the log has changed since
	version, err := f.table.Scan(ctx, scan, emit)
	if err != nil {
		return version, err
	}
	f.restUntil = time.Now().Add(rescanRest * time.Since(began))
	version.Tier = binlogTier
	mark := checkpoint{Format: checkpointFormat, Of: f.mark.Of, At: at, AsOf: version.AsOf, Rescanned: time.Now()}
	if repeat := dimension.Later(f.mark.Repeat, covered.at.Add(f.VisibilityTimeout)); began.Before(repeat) {
		mark.Repeat = repeat
	}
	return f.withCheckpoint(version, mark, func() { k.clearLoss(covered) })
}

// withCheckpoint gives a version its position, and calls committed if the engine takes it.
func (f *Table) withCheckpoint(version connector.Version, mark checkpoint, committed func()) (_ connector.Version, err error) {
	if version.Position, err = json.Marshal(mark); err != nil {
		return version, err
	}
	f.decided = make(chan struct{})
	version.Settle = func(taken bool) {
		defer close(f.decided)
		if taken {
			f.mark = mark
			committed()
		} else {
			f.restUntil = dimension.Later(f.restUntil, time.Now().Add(AgeInterval))
		}
	}
	return version, nil
}

var errKeysLost = errors.New("the changed keys are not known")

// reach waits for the log to get to the end that s gives. It returns the mark that holds once all that is
// pending has been read.
func (f *Table) reach(ctx context.Context, s logStatus) (checkpoint, backlog, error) {
	mark := f.mark
	at, err := f.log.await(ctx, f.follower, lagTimeout, s.end)
	if err == nil {
		mark.AsOf = dimension.Later(mark.AsOf, s.asOf)
	} else if !errors.Is(err, binlog.ErrBehind) {
		return mark, backlog{}, err
	}
	if at != (binlog.Position{}) {
		mark.At = at
	}
	work := f.tracker.backlog()
	if work.isLost() {
		return mark, work, errKeysLost
	}
	return mark, work, nil
}

// catchUp returns errKeysLost, having emitted nothing, if only a rescan will do.
func (f *Table) catchUp(ctx context.Context, s logStatus, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	mark, work, err := f.reach(ctx, s)
	var done map[*pendingKey]bool
	if err == nil && len(work.due) > 0 {
		mark, work, done, err = f.reread(ctx, s, scan, emit)
	}
	if err != nil {
		return connector.Version{}, err
	}
	k := f.tracker
	mark.At = k.resumePoint(mark.At, done)
	if k.backlog().isLost() {
		mark.At = f.mark.At // the loss dropped pending keys, so the position may be past changes that were never read
	}
	version := connector.Version{AsOf: mark.AsOf, Tier: binlogTier, Partial: len(work.due) > 0}
	if version.Partial {
		return f.withCheckpoint(version, mark, func() { k.acknowledge(work.due, done, rereadPauses) })
	}
	k.acknowledge(nil, nil, rereadPauses)
	f.mark = mark
	version.Position, err = json.Marshal(mark)
	return version, cmp.Or(err, connector.ErrUnchanged)
}

// reread reads the keys that are due in one snapshot, and says which were found as the log left them.
func (f *Table) reread(ctx context.Context, s logStatus, scan connector.Scan, emit func(*row.Batch) error) (
	mark checkpoint, work backlog, done map[*pendingKey]bool, err error,
) {
	var found map[string]fingerprint
	client := f.table.Client
	err = client.Use(ctx, func(conn *mysqlconn.Conn) (err error) {
		s.asOf = time.Now()
		if err = conn.BeginSnapshot(ctx); err == nil {
			err = s.readEnd(ctx, conn)
		}
		if mysqlconn.Code(err) == mysqlconn.CodePrivilegeNeeded {
			// The pool logged in before the GRANT that the status has just seen. The next scan gets a new session.
			conn.Discard()
			client.DropIdle()
		}
		if err != nil {
			return f.log.explainQuery(ctx, s, err)
		}
		if mark, work, err = f.reach(ctx, s); err != nil {
			return err
		}
		found, err = readKeys(ctx, conn, f.tracker, work, emit)
		return f.table.Source.NameDropped(ctx, conn, scan.Schema, err)
	})
	if errors.Is(err, errKeysLost) {
		return mark, work, nil, err
	} else if err != nil {
		return mark, work, nil, client.Explain(ctx, err, problem.SourceFailed)
	}
	done, values := map[*pendingKey]bool{}, make([]row.Value, len(scan.Schema.Columns))
	for key, change := range work.due {
		now, exists := found[key]
		if !exists {
			now = noRow
			scan.Delete(table.DecodeKey(values, work.key, key))
		}
		done[change] = now == change.after && now != change.before && change.seen.Before(s.asOf)
		change.invisible.Store(now == change.before && now != change.after)
	}
	return mark, work, done, nil
}
