package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// The options of a table that is polled.
const (
	ColumnOption    = "refresh-column"
	OverlapOption   = "refresh-overlap"
	ReconcileOption = "reconcile-interval"
)

const (
	defaultOverlap           = time.Minute
	defaultReconcileInterval = 10 * time.Minute
	mysqlTimeLayout          = "2006-01-02 15:04:05.000000"
)

// Polling is how a table is refreshed by a column that rises whenever a row is written.
type Polling struct {
	column string
	// overlap is how long after taking its stamp a transaction may commit, and still be found by a poll.
	overlap           time.Duration
	reconcileInterval time.Duration
}

// ReadPolling returns nil for a table that is not polled.
func ReadPolling(options *connector.Options) *Polling {
	p := &Polling{
		column:            table.Unquote(options.String(ColumnOption, "")),
		overlap:           options.Duration(OverlapOption, defaultOverlap),
		reconcileInterval: options.Duration(ReconcileOption, defaultReconcileInterval),
	}
	if p.column != "" {
		return p
	}
	for _, key := range options.Given(OverlapOption, ReconcileOption) {
		options.Fail(key, "applies only together with '%s'; set that, or remove this", ColumnOption)
	}
	return nil
}

// Identity holds what decides which rows a copy may lack. A server that asked for less must not inherit such a copy.
func (p *Polling) Identity() string {
	return fmt.Sprintf("%q %d %d", p.column, p.overlap, p.reconcileInterval)
}

// source finds the column, and checks that t can be polled by it.
func (p *Polling) source(t *table.Source, found sqltype.Columns, schema *row.Schema, code problem.Code) (sqltype.Column, error) {
	switch column, ok := found.Find(p.column); {
	case !ok:
		return sqltype.Column{}, problem.New(code, "'%s' is %s, which is not a column of %s%s",
			ColumnOption, row.QuoteName(p.column), t.Label, problem.Suggest(p.column, found.Names()))
	case column.Family != sqltype.Integer && column.Family != sqltype.Datetime && column.Family != sqltype.Timestamp:
		return sqltype.Column{}, problem.New(code, "'%s' is %s, of type %s; name a TIMESTAMP, DATETIME or integer column",
			ColumnOption, row.QuoteName(p.column), column.TypeName)
	case !schema.Keyed():
		return sqltype.Column{}, problem.New(code, "'%s' needs a key to tell which row has changed; declare a PRIMARY KEY", ColumnOption)
	default:
		return column, nil
	}
}

// pollMark is the Position of a polled table. Its times are the server's.
type pollMark struct {
	// Column is the name, type and zone that the mark is good for.
	Column string `json:"column"`
	// Shards is a hash of the shards' names, or 0 for one table.
	Shards uint64 `json:"shards,omitempty"`
	// From is the least value that the next poll reads: a version, or microseconds.
	From       int64     `json:"from"`
	Reconciled time.Time `json:"reconciled"`
	// Next is one past the highest version at NextAt. It becomes From once the overlap has passed.
	Next   int64     `json:"next"`
	NextAt time.Time `json:"nextAt"`
}

// pollOrReconcile takes the new mark before it reads any row, so a write in between is read twice, not never.
func (p *pass) pollOrReconcile(ctx context.Context) error {
	polling := p.Polling
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return err
	}
	column, err := polling.source(p.shards[0], found, p.Schema, problem.SourceFailed)
	if err != nil {
		return err
	}
	var last pollMark
	name := column.Name + " " + column.TypeName + p.Source.ZoneName()
	if json.Unmarshal(p.Position, &last) != nil || last.Column != name {
		last = pollMark{}
	}
	mark, now, err := p.advance(ctx, column, last)
	if err != nil {
		return err
	}
	mark.Shards = p.hashShards()
	if mark.Shards != last.Shards && last.Column != "" && column.Family == sqltype.Integer {
		next, err := p.nextVersion(ctx, column) // a new shard may be behind the others
		if err != nil {
			return err
		}
		mark.From, mark.Next = min(mark.From, next), min(mark.Next, next)
	}
	mayPoll := p.Reason == connector.Periodic && mark.Shards == last.Shards
	if age := now.Sub(last.Reconciled); mayPoll && age >= 0 && age < polling.reconcileInterval {
		p.version.Partial = true
		err = p.poll(ctx, " WHERE "+row.QuoteName(column.Name)+" >= "+markLiteral(column, last.From))
	} else {
		// A poll changes rows without updating checksums, so a mark stores none.
		mark.Reconciled = now
		err = p.reconcile(ctx)
	}
	if err != nil {
		return err
	}
	mark.Column = name
	p.version.Position, err = json.Marshal(mark)
	return err
}

func (p *pass) hashShards() uint64 {
	if !p.shards[0].IsShard() {
		return 0
	}
	hash := xxhash.New()
	for _, shard := range p.shards {
		_, _ = hash.WriteString(shard.From + ",")
	}
	return hash.Sum64()
}

func markLiteral(column sqltype.Column, from int64) string {
	if column.Family == sqltype.Integer {
		return strconv.FormatInt(from, 10)
	}
	return "'" + time.UnixMicro(from).UTC().Format(mysqlTimeLayout) + "'"
}

// advance returns the mark for the poll after this one.
func (p *pass) advance(ctx context.Context, column sqltype.Column, last pollMark) (mark pollMark, now time.Time, err error) {
	now, local, err := p.serverClock(ctx)
	if err != nil {
		return mark, now, err
	}
	mark, overlap := last, p.Polling.overlap
	if column.Family != sqltype.Integer {
		// A DATETIME may be written in UTC, in the server's zone or in the table's, and the earliest covers all.
		stamp := now
		if column.Family == sqltype.Datetime {
			_, offset := now.In(cmp.Or(p.Source.Zone, time.UTC)).Zone()
			stamp = now.Add(min(0, local.Sub(now), time.Duration(offset)*time.Second))
		}
		// The column drops the fraction that it has no digits for.
		mark.From = stamp.Add(-overlap).Truncate(time.Second).UnixMicro()
		return mark, now, nil
	}
	if now.Sub(last.NextAt).Abs() < overlap {
		return mark, now, nil
	}
	mark.Next, err = p.nextVersion(ctx, column)
	mark.From, mark.NextAt = min(last.Next, mark.Next), now
	if last.Column == "" {
		mark.From = mark.Next
	}
	return mark, now, err
}

// serverClock returns the server's time in UTC, and on the wall of its own zone.
func (p *pass) serverClock(ctx context.Context) (utc, local time.Time, err error) {
	records, err := p.conn.Query(ctx, "SELECT NOW(6), IFNULL(CONVERT_TZ(NOW(6), '+00:00', @@global.time_zone), NOW(6))")
	if err != nil {
		return utc, local, err
	}
	if utc, err = time.Parse(time.DateTime, records[0][0]); err == nil {
		local, err = time.Parse(time.DateTime, records[0][1])
	}
	return utc, local, err
}

// nextVersion is one past the highest version of the shard that is furthest behind.
func (p *pass) nextVersion(ctx context.Context, column sqltype.Column) (int64, error) {
	next := int64(math.MaxInt64)
	for _, shard := range p.shards {
		records, err := p.conn.Query(ctx, fmt.Sprintf("SELECT LEAST(IFNULL(MAX(%s), -1), %d) + 1 FROM %s",
			row.QuoteName(column.Name), math.MaxInt64-1, shard.From))
		if err != nil {
			return 0, err
		}
		version, err := strconv.ParseInt(records[0][0], 10, 64)
		if err != nil {
			return 0, err
		}
		next = min(next, version)
	}
	return next, nil
}
