// Cheap refresh. Keys are dealt to ranges in runs, or else hashed, which works for a key of any type, order or spread.
// In one snapshot the server sums up each range, and those that differ from the engine's are fetched.
//
// The engine's sums come from the last committed Position or else from the rows that it holds,
// so a first load computes none, and a version that is not committed leaves nothing behind.

package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

const (
	// checksumFrom is the number of rows from which checksums save more than they cost.
	checksumFrom = 10_000
	// The whole table is read if over one range in wholeShare differs.
	wholeShare = 4
	// After checksums save nothing maxFutile times in a row, plainScans periodic scans go without.
	maxFutile  = 2
	plainScans = 8
	// silencePerRow is allowed beyond socketTimeout, as the server sends nothing until it has hashed every row.
	silencePerRow = 50 * time.Microsecond
)

// scanHistory only chooses between ways to scan, all of which give the same rows once reconciled.
type scanHistory struct {
	rows            int
	counted         bool
	futile, resting int
}

// reconcile makes the engine's rows equal to the source's.
func (p *pass) reconcile(ctx context.Context) error {
	d, err := p.newDigester(ctx)
	if err != nil {
		return err
	}
	if d == nil {
		return p.readAll(ctx)
	}
	history := &p.table.history
	held := d.resume(p.Position)
	if rows := totalRows(held); held == nil || rangesFor(rows) > 2*len(held) || d.isCrowded(held) {
		if held, err = p.sumHeld(ctx, d, max(rows, history.rows)); err != nil {
			return err
		}
	}
	defer p.table.server.allowSilence(p.conn, time.Duration(totalRows(held))*silencePerRow)()
	if err := p.beginSnapshot(ctx); err != nil {
		return err
	}
	c := bothSums{digester: d, held: held, extended: map[int]bool{}}
	if c.source, err = p.sumSource(ctx, d); err != nil {
		return err
	}
	if err = p.fetchDifferences(ctx, &c); errors.Is(err, errMisplaced) {
		p.Restart()
		history.resting = plainScans
		return p.readAll(ctx)
	}
	history.rows = max(totalRows(held), totalRows(c.source)) // this version may not be committed
	history.futile++
	if p.version.Partial {
		history.futile = 0
	} else if history.futile >= maxFutile {
		history.futile, history.resting = 0, plainScans
	}
	return err
}

// newDigester returns nil if the table is better read whole.
func (p *pass) newDigester(ctx context.Context) (*digester, error) {
	t, history := p.table, &p.table.history
	if p.Reason == connector.FirstLoad || p.Held == nil || len(p.Schema.Key) == 0 || t.name == "" {
		return nil, nil
	}
	if history.resting > 0 && p.Reason == connector.Periodic {
		history.resting--
		return nil, nil
	}
	if !history.counted {
		history.rows = 0
		if err := p.Held(ctx, func(batch *row.Batch) error { history.rows += batch.Len(); return nil }); err != nil {
			return nil, err
		}
		history.counted = true
	}
	if history.rows < checksumFrom {
		return nil, nil
	}
	if stored, err := storageOf(ctx, p.conn, p.shards); err != nil || !stored.innoDB {
		return nil, err
	}
	if works, err := hashWorks(ctx, p.conn); err != nil || !works {
		return nil, err
	}
	found, err := p.sourceColumns(ctx)
	if err != nil {
		return nil, err
	}
	d, names := &digester{table: t, schema: p.Schema}, sourceNames(found)
	for _, column := range p.Schema.Columns {
		source := sourceColumn{family: familyText}
		if t.metadata[column.Name] == "" {
			at := row.Match(names, column.Name)
			if at < 0 || !found[at].readableAs(column.Type) {
				return nil, nil // reading the rows names the fault
			}
			source = found[at]
		}
		d.sources = append(d.sources, source)
	}
	primary, err := p.shards[0].primaryKey(ctx, p.conn)
	d.lead, t.clustered = d.findLead(primary), p.shards[0] == t && isKeyedBy(p.Schema, primary)
	return d, err
}

// sumHeld starts afresh from the engine's rows, of which there are about so many.
func (p *pass) sumHeld(ctx context.Context, d *digester, rows int) ([]rangeSum, error) {
	keys, err := p.readExtent(ctx, d)
	if err != nil {
		return nil, err
	}
	d.salt, d.ranges = rand.Uint64(), rangesFor(rows)
	d.runBits = d.runBitsFor(keys)
	sums, err := p.sumEachHeld(ctx, d)
	if err != nil || !d.isCrowded(sums) {
		return sums, err
	}
	d.runBits = hashed
	return p.sumEachHeld(ctx, d)
}

func (p *pass) sumEachHeld(ctx context.Context, d *digester) ([]rangeSum, error) {
	sums := make([]rangeSum, d.ranges)
	return sums, p.Held(ctx, func(batch *row.Batch) error {
		for i := range batch.Len() {
			values := batch.Row(i)
			sum := &sums[d.rangeOf(values)]
			*sum = rangeSum{sum.rows + 1, sum.content ^ d.hash(values), sum.keys ^ d.keyHash(values)}
		}
		return nil
	})
}

func (p *pass) sumSource(ctx context.Context, d *digester) ([]rangeSum, error) {
	selects := make([]string, len(p.shards))
	for i, shard := range p.shards {
		selects[i] = fmt.Sprintf("(SELECT %s AS joinery_range, COUNT(*) AS n, BIT_XOR(%s) AS content FROM %s GROUP BY 1)",
			d.rangeSQL(shard), d.hashSQL(shard), shard.from)
	}
	// The count and the range share a number, which saves a quarter of the bytes.
	query := fmt.Sprintf("SELECT CAST(SUM(n) * %d + joinery_range AS SIGNED), CAST(BIT_XOR(content) AS SIGNED) "+
		"FROM (%s) AS sums GROUP BY joinery_range", d.ranges, strings.Join(selects, " UNION ALL "))
	sums := make([]rangeSum, d.ranges)
	return sums, stream(ctx, p.conn, query, func(rows driver.Rows) error {
		for cells := make([]driver.Value, 2); ; {
			if err := rows.Next(cells); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			packed, isPacked := cells[0].(int64)
			content, isContent := cells[1].(int64)
			if !isPacked || !isContent {
				return fmt.Errorf("the server gave the checksum %v", cells)
			}
			ranges := uint64(d.ranges)
			sums[uint64(packed)%ranges] = rangeSum{rows: uint64(packed) / ranges, content: uint64(content)}
		}
	})
}

// errMisplaced says that the server puts some key in another range than Joinery does, as it does a zero date.
var errMisplaced = errors.New("the ranges disagree")

// bothSums holds both sides' sums. Fetching fills in the keys of the source's.
type bothSums struct {
	*digester
	held, source []rangeSum
	// extended marks the ranges whose fetch began with exactly the keys held, as it does after appends.
	extended map[int]bool
}

func (c *bothSums) differs(at int) bool {
	return c.held[at].rows != c.source[at].rows || c.held[at].content != c.source[at].content
}

func (p *pass) fetchDifferences(ctx context.Context, c *bothSums) error {
	var differing []int
	for at := range c.source {
		if c.differs(at) {
			differing = append(differing, at)
		}
	}
	whole := len(differing) > c.ranges/wholeShare
	fetched := make([]uint64, c.ranges)
	var keys []uint64
	tally := func(batch *row.Batch) error {
		for i := range batch.Len() {
			at, key := c.rangeOf(batch.Row(i)), c.keyHash(batch.Row(i))
			if !whole && fetched[at] == c.held[at].rows && c.source[at].keys == c.held[at].keys {
				c.extended[at] = true
			}
			fetched[at]++
			c.source[at].keys ^= key
			if !whole && c.source[at].rows == c.held[at].rows+1 && len(keys) < maxInsertCandidates {
				keys = append(keys, key)
			}
		}
		return p.emit(batch)
	}
	if len(differing) > 0 {
		where, err := p.selection(ctx, c, differing, whole)
		if err == nil {
			err = p.read(ctx, where, tally)
		}
		if err != nil {
			return err
		}
	}
	for at := range c.source {
		wanted := c.source[at].rows
		if !whole && !c.differs(at) {
			wanted, c.source[at].keys = 0, c.held[at].keys
		}
		if fetched[at] != wanted {
			return errMisplaced
		}
	}
	p.version.Position = c.encode(c.source)
	if !whole {
		p.version.Partial, p.version.Gone = true, c.gone(keys)
	}
	return nil
}

// selection returns what gives each shard's clause for the rows of some ranges.
func (p *pass) selection(ctx context.Context, c *bothSums, ranges []int, whole bool) (func(shard *table) string, error) {
	if whole {
		return p.keyOrder, nil
	}
	numbers := make([]string, len(ranges))
	for i, at := range ranges {
		numbers[i] = strconv.Itoa(at)
	}
	condition := " IN (" + strings.Join(numbers, ",") + ")"
	if c.runBits != hashed {
		keys, err := p.readExtent(ctx, c.digester)
		if err != nil {
			return nil, err
		}
		// The runs come last, so that a server which reads the table anyway tries them on few rows.
		if runs := c.runsSQL(ranges, keys, min(maxRuns, totalRows(c.source)/len(p.shards)/rowsPerRun)); runs != "" {
			condition += " AND " + runs
		}
	}
	return func(shard *table) string { return " WHERE " + c.rangeSQL(shard) + condition }, nil
}

// maxInsertCandidates bounds the keys that are kept to tell a lone insert from a mix that has deletes.
const maxInsertCandidates = 1 << 16

// gone returns nil if every range has the keys that it had, perhaps extended or with one of the candidates.
func (c *bothSums) gone(candidates []uint64) func([]row.Value) bool {
	explained := map[uint64]bool{0: true}
	for _, key := range candidates {
		explained[key] = true
	}
	for at, now := range c.source {
		if before := c.held[at]; now.rows < before.rows || !c.extended[at] && !explained[now.keys^before.keys] {
			return func(values []row.Value) bool { return c.differs(c.rangeOf(values)) }
		}
	}
	return nil
}
