// Package checksum refreshes a large table cheaply. Every key belongs to one of some ranges. In one snapshot the server
// sums up the rows of each range, and only the ranges whose sums differ from the engine's are fetched.
//
// The engine's sums come from the last committed Position or else from the rows that it holds,
// so a first load computes none, and a version that is not committed leaves nothing behind.
package checksum

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

const (
	// The whole table is read if over one range in wholeShare differs.
	wholeShare = 4
	// silencePerRow is allowed beyond socketTimeout, as the server sends nothing until it has hashed every row.
	silencePerRow = 50 * time.Microsecond
)

// Fetch emits the rows that where selects in each shard, or all rows if where is nil. It shows each batch to observe first.
type Fetch func(ctx context.Context, where func(shard *table.Source) string, observe func(*row.Batch)) error

// Comparer compares the rows that the engine holds with those of some shards, once.
type Comparer struct {
	digester
	scan   connector.Scan
	conn   *mysqlconn.Conn
	shards []*table.Source
	fetch  Fetch

	// held and source are the sums of both sides. Fetching fills in the keys of the source's.
	held, source []rangeSum
	// extended marks the ranges whose fetch began with exactly the keys held, as it does after appends.
	extended map[int]bool
}

// New returns nil if the shards' layout does not suit the schema. Reading the rows then names the fault.
func New(scan connector.Scan, conn *mysqlconn.Conn, shards []*table.Source, found table.Layout, fetch Fetch) *Comparer {
	d := digester{table: shards[0], schema: scan.Schema}
	for _, column := range scan.Schema.Columns {
		source, ok := found.Columns.Find(column.Name)
		if d.table.IsMetadata(column.Name) {
			source = sqltype.Column{Family: sqltype.Text}
		} else if !ok || !source.ReadableAs(column.Type) {
			return nil
		}
		d.sources = append(d.sources, source)
	}
	d.lead = d.findLead(found.Key)
	return &Comparer{digester: d, scan: scan, conn: conn, shards: shards, fetch: fetch, extended: map[int]bool{}}
}

// Reconcile fetches the ranges that differ, and completes version. It returns the number of rows on the larger side,
// since the version may not be committed.
func (c *Comparer) Reconcile(ctx context.Context, estimatedRows int, version *connector.Version) (rows int, err error) {
	c.held = c.resume(c.scan.Position)
	if rows := totalRows(c.held); c.held == nil || rangesFor(rows) > 2*len(c.held) || c.isCrowded(c.held) {
		if c.held, err = c.sumHeld(ctx, max(rows, estimatedRows)); err != nil {
			return 0, err
		}
	}
	defer c.conn.AllowSilence(time.Duration(totalRows(c.held)) * silencePerRow)()
	if err := c.conn.BeginSnapshot(ctx); err != nil {
		return 0, err
	}
	if c.source, err = c.sumSource(ctx); err != nil {
		return 0, err
	}
	return max(totalRows(c.held), totalRows(c.source)), c.fetchDifferences(ctx, version)
}

// sumHeld starts afresh from the engine's rows, of which there are about so many.
func (c *Comparer) sumHeld(ctx context.Context, rows int) ([]rangeSum, error) {
	keys, err := c.readExtent(ctx)
	if err != nil {
		return nil, err
	}
	c.salt, c.ranges = rand.Uint64(), rangesFor(rows)
	c.runBits = c.runBitsFor(keys)
	sums, err := c.sumEachHeld(ctx)
	if err != nil || !c.isCrowded(sums) {
		return sums, err
	}
	c.runBits = hashed
	return c.sumEachHeld(ctx)
}

func (c *Comparer) sumEachHeld(ctx context.Context) ([]rangeSum, error) {
	sums := make([]rangeSum, c.ranges)
	return sums, c.scan.Held(ctx, func(batch *row.Batch) error {
		for i := range batch.Len() {
			values := batch.Row(i)
			sum := &sums[c.rangeOf(values)]
			*sum = rangeSum{sum.rows + 1, sum.content ^ c.hash(values), sum.keys ^ c.keyHash(values)}
		}
		return nil
	})
}

func (c *Comparer) sumSource(ctx context.Context) ([]rangeSum, error) {
	selects := make([]string, len(c.shards))
	for i, shard := range c.shards {
		selects[i] = fmt.Sprintf("(SELECT %s AS joinery_range, COUNT(*) AS n, BIT_XOR(%s) AS content FROM %s GROUP BY 1)",
			c.rangeSQL(shard), c.hashSQL(shard), shard.From)
	}
	// The count and the range share a number, which saves a quarter of the bytes.
	query := fmt.Sprintf("SELECT CAST(SUM(n) * %d + joinery_range AS SIGNED), CAST(BIT_XOR(content) AS SIGNED) "+
		"FROM (%s) AS sums GROUP BY joinery_range", c.ranges, strings.Join(selects, " UNION ALL "))
	sums := make([]rangeSum, c.ranges)
	return sums, c.conn.Stream(ctx, query, func(rows driver.Rows) error {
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
			ranges := uint64(c.ranges)
			sums[uint64(packed)%ranges] = rangeSum{rows: uint64(packed) / ranges, content: uint64(content)}
		}
	})
}

// ErrMisplaced says that the server puts some key in another range than Joinery does, as it does a zero date.
var ErrMisplaced = errors.New("the ranges disagree")

func (c *Comparer) differs(at int) bool {
	return c.held[at].rows != c.source[at].rows || c.held[at].content != c.source[at].content
}

func (c *Comparer) fetchDifferences(ctx context.Context, version *connector.Version) error {
	var differing []int
	for at := range c.source {
		if c.differs(at) {
			differing = append(differing, at)
		}
	}
	whole := len(differing) > c.ranges/wholeShare
	fetched := make([]uint64, c.ranges)
	var keys []uint64
	observe := func(batch *row.Batch) {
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
	}
	if len(differing) > 0 {
		where, err := c.selection(ctx, differing, whole)
		if err == nil {
			err = c.fetch(ctx, where, observe)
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
			return ErrMisplaced
		}
	}
	version.Position = c.encode(c.source)
	if !whole {
		version.Partial, version.Gone = true, c.gone(keys)
	}
	return nil
}

// selection returns what gives each shard's clause for the rows of some ranges, or nil for the whole table.
func (c *Comparer) selection(ctx context.Context, ranges []int, whole bool) (func(shard *table.Source) string, error) {
	if whole {
		return nil, nil
	}
	numbers := make([]string, len(ranges))
	for i, at := range ranges {
		numbers[i] = strconv.Itoa(at)
	}
	condition := " IN (" + strings.Join(numbers, ",") + ")"
	if c.runBits != hashed {
		keys, err := c.readExtent(ctx)
		if err != nil {
			return nil, err
		}
		// The runs come last, so that a server which reads the table anyway tries them on few rows.
		if runs := c.runsSQL(ranges, keys, min(maxRuns, totalRows(c.source)/len(c.shards)/rowsPerRun)); runs != "" {
			condition += " AND " + runs
		}
	}
	return func(shard *table.Source) string { return " WHERE " + c.rangeSQL(shard) + condition }, nil
}

// maxInsertCandidates bounds the keys that are kept to tell a lone insert from a mix that has deletes.
const maxInsertCandidates = 1 << 16

// gone returns nil if every range has the keys that it had, perhaps extended or with one of the candidates.
func (c *Comparer) gone(candidates []uint64) func([]row.Value) bool {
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

// maxRanges bounds a table's checksums, and so its Position to 1.5 MiB.
const maxRanges = 1 << 16

// rangeSum sums up the rows whose keys are in one range.
type rangeSum struct {
	rows uint64
	// content and keys are the XOR of the rows' hashes, and of their keys'. The server computes only the first.
	content, keys uint64
}

const rangeSumSize = 3 * 8

// rangesFor weighs the bytes of the checksums against those of the ranges that about 100 changes would fetch.
func rangesFor(rows int) int {
	const perRoot = 12
	return min(1<<bits.Len(uint(perRoot*math.Sqrt(float64(rows)))), maxRanges)
}

// signature differs if the same checksums could stand for other rows. Its prefix changes with the hash function.
func (d *digester) signature() []byte {
	hash := sha256.New()
	for i, column := range d.schema.Columns {
		_, _ = fmt.Fprintf(hash, "%q %s %v;", column.Name, column.Type, d.sources[i])
	}
	_, _ = fmt.Fprint(hash, d.schema.Key, d.lead, d.table.ZoneName())
	return hash.Sum([]byte("ranges3:"))
}

// encode makes the Position of a version that has these sums.
func (d *digester) encode(sums []rangeSum) []byte {
	position := binary.LittleEndian.AppendUint64(append(d.signature(), byte(d.runBits)), d.salt)
	for _, sum := range sums {
		for _, word := range [...]uint64{sum.rows, sum.content, sum.keys} {
			position = binary.LittleEndian.AppendUint64(position, word)
		}
	}
	return position
}

// resume takes up the runs, salt and sums of a Position. It returns nil if that is for other columns.
func (d *digester) resume(position []byte) []rangeSum {
	rest, fits := bytes.CutPrefix(position, d.signature())
	ranges := len(rest) / rangeSumSize
	if !fits || len(rest)%rangeSumSize != 1+8 || bits.OnesCount(uint(ranges)) != 1 {
		return nil
	}
	d.runBits, rest = int(int8(rest[0])), rest[1:]
	next := func() uint64 {
		word := binary.LittleEndian.Uint64(rest)
		rest = rest[8:]
		return word
	}
	d.salt, d.ranges = next(), ranges
	sums := make([]rangeSum, ranges)
	for i := range sums {
		sums[i] = rangeSum{next(), next(), next()}
	}
	return sums
}

func totalRows(sums []rangeSum) (rows int) {
	for _, sum := range sums {
		rows += int(sum.rows)
	}
	return rows
}
