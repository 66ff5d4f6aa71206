package mysql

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
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	refreshColumnOption = "refresh-column"
	overlapOption       = "refresh-overlap"
	reconcileOption     = "reconcile-interval"

	defaultOverlap           = time.Minute
	defaultReconcileInterval = 10 * time.Minute
	mysqlTimeLayout          = "2006-01-02 15:04:05.000000"
)

// polling is how a table is refreshed by a column that rises whenever a row is written.
type polling struct {
	column string
	// overlap is how long after taking its stamp a transaction may commit, and still be found by a poll.
	overlap           time.Duration
	reconcileInterval time.Duration
}

func readPolling(options *connector.Options) *polling {
	p := &polling{
		column:            unquote(options.String(refreshColumnOption, "")),
		overlap:           options.Duration(overlapOption, defaultOverlap),
		reconcileInterval: options.Duration(reconcileOption, defaultReconcileInterval),
	}
	if p.column != "" {
		return p
	}
	for _, key := range []string{overlapOption, reconcileOption} {
		if _, set := options.Lookup(key); set {
			options.Fail(key, "applies only together with '%s'; set that, or remove this", refreshColumnOption)
		}
	}
	return nil
}

// source finds the column, and checks that t can be polled by it.
func (p *polling) source(t *table, found []sourceColumn, schema *row.Schema, code problem.Code) (sourceColumn, error) {
	names := sourceNames(found)
	switch at := row.Match(names, p.column); {
	case at < 0:
		return sourceColumn{}, problem.New(code, "'%s' is %s, which is not a column of %s%s",
			refreshColumnOption, row.QuoteName(p.column), t.label, problem.Suggest(p.column, names))
	case found[at].family != familyInteger && found[at].family != familyDatetime && found[at].family != familyTimestamp:
		return sourceColumn{}, problem.New(code, "'%s' is %s, of type %s; name a TIMESTAMP, DATETIME or integer column",
			refreshColumnOption, row.QuoteName(p.column), found[at].typeName)
	case !schema.Keyed():
		return sourceColumn{}, problem.New(code, "'%s' needs a key to tell which row has changed; declare a PRIMARY KEY", refreshColumnOption)
	default:
		return found[at], nil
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
	polling := p.table.polling
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return err
	}
	column, err := polling.source(p.shards[0], found, p.Schema, problem.SourceFailed)
	if err != nil {
		return err
	}
	var last pollMark
	name := column.name + " " + column.typeName + p.table.zoneName()
	if json.Unmarshal(p.Position, &last) != nil || last.Column != name {
		last = pollMark{}
	}
	mark, now, err := p.advance(ctx, column, last)
	if err != nil {
		return err
	}
	mark.Shards = p.hashShards()
	if mark.Shards != last.Shards && last.Column != "" && column.family == familyInteger {
		next, err := p.nextVersion(ctx, column) // a new shard may be behind the others
		if err != nil {
			return err
		}
		mark.From, mark.Next = min(mark.From, next), min(mark.Next, next)
	}
	mayPoll := p.Reason == connector.Periodic && mark.Shards == last.Shards
	if age := now.Sub(last.Reconciled); mayPoll && age >= 0 && age < polling.reconcileInterval {
		p.version.Partial = true
		err = p.poll(ctx, " WHERE "+row.QuoteName(column.name)+" >= "+markLiteral(column, last.From))
	} else {
		// Polls change the rows behind the back of any stored checksums, so a mark holds none.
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
	if p.shards[0] == p.table {
		return 0
	}
	hash := xxhash.New()
	for _, shard := range p.shards {
		_, _ = hash.WriteString(shard.from + ",")
	}
	return hash.Sum64()
}

func markLiteral(column sourceColumn, from int64) string {
	if column.family == familyInteger {
		return strconv.FormatInt(from, 10)
	}
	return "'" + time.UnixMicro(from).UTC().Format(mysqlTimeLayout) + "'"
}

// advance returns the mark for the poll after this one.
func (p *pass) advance(ctx context.Context, column sourceColumn, last pollMark) (mark pollMark, now time.Time, err error) {
	now, local, err := p.serverClock(ctx)
	if err != nil {
		return mark, now, err
	}
	mark, overlap := last, p.table.polling.overlap
	if column.family != familyInteger {
		// A DATETIME may be written in UTC, in the server's zone or in the table's, and the earliest covers all.
		stamp := now
		if column.family == familyDatetime {
			_, offset := now.In(cmp.Or(p.table.zone, time.UTC)).Zone()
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
	records, err := queryText(ctx, p.conn, "SELECT NOW(6), IFNULL(CONVERT_TZ(NOW(6), '+00:00', @@global.time_zone), NOW(6))")
	if err != nil {
		return utc, local, err
	}
	if utc, err = time.Parse(time.DateTime, records[0][0]); err == nil {
		local, err = time.Parse(time.DateTime, records[0][1])
	}
	return utc, local, err
}

// nextVersion is one past the highest version of the shard that is furthest behind.
func (p *pass) nextVersion(ctx context.Context, column sourceColumn) (int64, error) {
	next := int64(math.MaxInt64)
	for _, shard := range p.shards {
		records, err := queryText(ctx, p.conn, fmt.Sprintf("SELECT LEAST(IFNULL(MAX(%s), -1), %d) + 1 FROM %s",
			row.QuoteName(column.name), math.MaxInt64-1, shard.from))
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
