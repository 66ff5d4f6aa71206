package cdc

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// Past either limit, a table's keys are dropped and it counts as changed throughout.
const (
	maxPendingKeys = 50_000
	maxLoggedKey   = 1024
)

// fingerprint sums up the columns of a row that can be read from the log.
type fingerprint uint64

const (
	unknownRow fingerprint = iota
	noRow
)

// pendingKey is the last transaction's change to one key.
type pendingKey struct {
	layout        *logLayout
	before, after fingerprint
	start         binlog.Position
	seen          time.Time
	// due and attempts are guarded by the tracker's lock.
	due      time.Time
	attempts int
	// invisible says that its row was last read as it was before the change. The table cannot report itself as
	// current until that row has been read again.
	invisible atomic.Bool
}

// tracker is the binlog.Handler that collects the keys which committed transactions have touched.
type tracker struct {
	client *mysqlconn.Client
	table  *table.Source
	// forCache says that its keys are dropped from a cache, and not read into a copy.
	forCache bool
	schema   *row.Schema
	wake     chan<- struct{}
	stream   *binlog.Stream
	// ancestry is read with the layouts, and is kept when those are discarded.
	ancestry atomic.Pointer[ancestry]

	mu      sync.Mutex
	key     []int // the columns of a key; none if every change is a loss
	layouts map[tableName]*logLayout
	// shardDatabases are read with the layouts, and are kept when those are discarded.
	shardDatabases []string
	// alterations counts the statements that may have made the layouts wrong.
	alterations int
	pending     map[string]*pendingKey
	loss        loss
	alarm       *time.Timer

	// These are of the open transaction.
	staged     map[string]*pendingKey
	stagedLoss bool

	values  []row.Value
	encoded []byte
}

// loss is the latest change whose keys are not known. Its time is zero once everything has been read again.
type loss struct {
	at    time.Time
	count int
}

func newTracker(client *mysqlconn.Client, t *table.Source, schema *row.Schema, key []int, stream *binlog.Stream, wake chan<- struct{}) *tracker {
	k := &tracker{
		client: client, table: t, schema: schema, key: key, stream: stream, wake: wake,
		values: make([]row.Value, len(schema.Columns)), pending: map[string]*pendingKey{}, staged: map[string]*pendingKey{},
	}
	k.ancestry.Store(newAncestry())
	k.alarm = time.AfterFunc(0, func() { retry.Wake(wake) })
	return k
}

func (k *tracker) Wants(database, name string) bool {
	return k.isOwn(database, name) || k.ancestry.Load().watches(database, name)
}

// isOwn ignores letter case, as the server may.
func (k *tracker) isOwn(database, name string) bool {
	t := k.table
	return t.Matches(database, name) || strings.EqualFold(database, t.Database) && strings.EqualFold(name, t.Name)
}

func (k *tracker) Rows(rows *binlog.Rows) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stagedLoss = k.stagedLoss || k.ancestry.Load().cascades(rows, k.isOwn)
	if !k.isOwn(rows.Database, rows.Table) {
		return
	}
	layout := k.layouts[tableName{rows.Database, rows.Table}]
	if !k.table.MayBeSharded() {
		layout = k.layouts[tableName{k.table.Database, k.table.Name}]
	}
	places := layout.ordinals(rows)
	k.stagedLoss = k.stagedLoss || places == nil || len(k.key) == 0
	for i := 0; i < len(rows.Changes) && !k.stagedLoss; i++ {
		k.stagedLoss = !k.stage(layout, places, rows.Changes[i]) || len(k.staged)+len(k.pending) > maxPendingKeys
	}
}

// stage reports whether the change's keys could be read.
func (k *tracker) stage(layout *logLayout, places []int, change binlog.Change) bool {
	oldKey, before, oldRead := k.readImage(layout, places, change.Before)
	newKey, after, newRead := k.readImage(layout, places, change.After)
	if !oldRead || !newRead {
		return false
	}
	gone := noRow
	if layout.versioned {
		// An image may be of a past version, and a delete is an update of a hidden column. So only the keys tell anything.
		before, after = unknownRow, unknownRow
		gone = unknownRow
	}
	if before == after && before != unknownRow && len(layout.readable) == len(layout.columns) {
		return true // only columns that are not read have changed
	}
	note := func(key string, before, after fingerprint) {
		if earlier := k.staged[key]; earlier != nil {
			before = earlier.before
		}
		k.staged[key] = &pendingKey{layout: layout, before: before, after: after}
	}
	if change.Before != nil {
		note(oldKey, before, gone)
	}
	if change.After != nil {
		note(newKey, noRow, after)
	}
	return true
}

func (k *tracker) readImage(layout *logLayout, places []int, image []any) (key string, sum fingerprint, read bool) {
	if image == nil {
		return "", noRow, true
	}
	keyIsReadable := !slices.ContainsFunc(k.key, func(i int) bool { return !layout.columns[i].readable })
	if keyIsReadable && layout.read(k.values, image, places, layout.readable) {
		sum, k.encoded = layout.fingerprint(k.encoded, k.values)
	} else if !layout.read(k.values, image, places, k.key) {
		return "", unknownRow, false
	}
	k.encoded = row.AppendKey(k.encoded[:0], k.values, k.key)
	// No row can be fetched by a NULL, and none is cached under one.
	hasNull := slices.ContainsFunc(k.key, func(i int) bool { return k.values[i].IsNull() })
	return string(k.encoded), sum, len(k.encoded) <= maxLoggedKey && (!hasNull || k.forCache)
}

func (l *logLayout) fingerprint(scratch []byte, values []row.Value) (fingerprint, []byte) {
	scratch = row.AppendKey(scratch[:0], values, l.readable)
	return max(fingerprint(xxhash.Sum64(scratch)), noRow+1), scratch
}

func (k *tracker) Statement(statement *binlog.Statement) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.isNamedIn(statement) || k.ancestry.Load().isNamedIn(statement):
		k.layouts = nil
		k.alterations++
	case !statement.WritesRows():
		return false
	}
	k.stagedLoss = true
	return true
}

func (k *tracker) isNamedIn(statement *binlog.Statement) bool {
	t := k.table
	if !t.SpansDatabases() && !statement.Reaches(t.Database) {
		return false
	}
	return statement.Names(t.Name) || statement.DropsDatabase() ||
		t.MayBeSharded() && slices.ContainsFunc(statement.Words(), t.PatternMatches)
}

func (k *tracker) Commit(start binlog.Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	if k.stagedLoss {
		k.lose(now)
	} else {
		for key, change := range k.staged {
			change.start, change.seen = start, now
			k.pending[key] = change
		}
	}
	k.staged, k.stagedLoss = map[string]*pendingKey{}, false
	retry.Wake(k.wake)
}

func (k *tracker) Gap() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.layouts = nil
	k.alterations++
	k.lose(time.Now())
	retry.Wake(k.wake)
}

// lose drops the pending keys, since reading everything covers them.
func (k *tracker) lose(at time.Time) {
	k.loss.at = dimension.Later(at, k.loss.at)
	k.loss.count++
	k.pending = map[string]*pendingKey{}
}

// markAllChanged records that any row may have changed at the given time. It is for a table that has no stored
// position, or whose changes may be missing from the log.
func (k *tracker) markAllChanged(at time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lose(at)
}

// rekey changes the columns of a key, and so loses the keys that are known.
func (k *tracker) rekey(key []int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.key, k.stagedLoss = key, k.stagedLoss || len(k.staged) > 0
	k.lose(time.Now())
	retry.Wake(k.wake)
}

// loadLayouts discards what it has read if the table was altered meanwhile. That counts as a loss, so it is called again.
func (k *tracker) loadLayouts(ctx context.Context) error {
	k.mu.Lock()
	alterations := k.alterations
	k.mu.Unlock()
	layouts := map[tableName]*logLayout{}
	var databases []string
	var ancestors *ancestry
	err := withShards(ctx, k.client, k.table, func(conn *mysqlconn.Conn, shards []*table.Source) (err error) {
		for _, shard := range shards {
			databases = append(databases, shard.Database)
			if layouts[tableName{shard.Database, shard.Name}], err = readLogLayout(ctx, conn, shard, k.schema); err != nil {
				return err
			}
		}
		ancestors, err = readAncestry(ctx, conn, shards)
		return err
	})
	if err != nil {
		return err
	}
	before := k.ancestry.Swap(ancestors)
	if !reflect.DeepEqual(before, ancestors) {
		k.stream.Reroute()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.shardDatabases = slices.Compact(databases)
	if alterations == k.alterations {
		k.layouts = layouts
	}
	return nil
}

// databases lists those that the table and its ancestors are in.
func (k *tracker) databases() []string {
	databases := k.ancestry.Load().databases()
	if !k.table.SpansDatabases() {
		return append(databases, k.table.Database)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return append(databases, k.shardDatabases...)
}
