// If the primary key starts with an integer, its values are cut into runs of equal length, and run n belongs to range
// n modulo the number of ranges. The server can then fetch a range through its primary key. Any other key is hashed
// to find its range, and the server must read the whole table again to fetch one.

package checksum

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/row"
)

const (
	// noLead and hashed stand for a digester's lead and runBits where there is none.
	noLead = -1
	hashed = -1
	// spreadBits gives each range 2 to 4 runs, which evens out gaps in the keys.
	spreadBits = 2
	// Runs are given up if a range has over maxCrowding times its share of the rows.
	maxCrowding = 8
	// A fetch names at most maxRuns, past which servers stop planning by the key, and at most one for each rowsPerRun.
	maxRuns    = 4096
	rowsPerRun = 16
)

// findLead returns the column of the schema's key that is an integer and starts the primary key.
func (d *digester) findLead(primary []string) int {
	if len(primary) == 0 {
		return noLead
	}
	lead := row.Match(row.Names(d.schema.Columns), primary[0])
	if !slices.Contains(d.schema.Key, lead) || d.sources[lead].Family != sqltype.Integer || d.sources[lead].TypeName == "YEAR" {
		return noLead
	}
	return lead
}

// extent is the least and the greatest value of the lead column. It is not known for no rows, or past an int64.
type extent struct {
	least, greatest int64
	known           bool
}

func (c *Comparer) readExtent(ctx context.Context) (extent, error) {
	if c.lead == noLead {
		return extent{}, nil
	}
	selects := make([]string, len(c.shards))
	for i, shard := range c.shards {
		selects[i] = fmt.Sprintf("(SELECT MIN(%[1]s) AS low, MAX(%[1]s) AS high FROM %[2]s)", c.leadSQL(), shard.From)
	}
	records, err := c.conn.Query(ctx, "SELECT MIN(low), MAX(high) FROM ("+strings.Join(selects, " UNION ALL ")+") AS extents")
	if len(records) == 0 {
		return extent{}, err
	}
	least, lowErr := strconv.ParseInt(records[0][0], 10, 64)
	greatest, highErr := strconv.ParseInt(records[0][1], 10, 64)
	return extent{least, greatest, lowErr == nil && highErr == nil}, err
}

// runBitsFor chooses the length of a run, as a power of two.
func (d *digester) runBitsFor(keys extent) int {
	if !keys.known {
		return hashed
	}
	return max(0, bits.Len64(uint64(keys.greatest-keys.least)/uint64(d.ranges))-spreadBits)
}

// isCrowded reports whether the keys bunch up so that one change would fetch too many rows.
func (d *digester) isCrowded(sums []rangeSum) bool {
	limit := maxCrowding * uint64(totalRows(sums)/len(sums)+1)
	return d.runBits != hashed && slices.ContainsFunc(sums, func(sum rangeSum) bool { return sum.rows > limit })
}

func (d *digester) leadSQL() string { return row.QuoteName(d.schema.Columns[d.lead].Name) }

// runSQL numbers a row's run. The server shifts the 64 bits of a negative key as if it were unsigned.
func (d *digester) runSQL() string { return fmt.Sprintf("(%s >> %d)", d.leadSQL(), d.runBits) }

// runOf mirrors runSQL. A key that the engine holds as something else is put in the wrong range, which the fetch notices.
func (d *digester) runOf(values []row.Value) uint64 {
	if d.schema.Columns[d.lead].Type.Kind.IsInteger() {
		return uint64(values[d.lead].Int()) >> d.runBits
	}
	d.text = d.spell(d.text[:0], d.lead, values[d.lead])
	if key, err := strconv.ParseInt(string(d.text), 10, 64); err == nil {
		return uint64(key) >> d.runBits
	}
	key, _ := strconv.ParseUint(string(d.text), 10, 64)
	return key >> d.runBits
}

// runsSQL gives a condition on the primary key that the rows of these ranges meet, or "" if it would name over limit runs.
func (d *digester) runsSQL(ranges []int, keys extent, limit int) string {
	if !keys.known {
		return ""
	}
	first, last := keys.least>>d.runBits, keys.greatest>>d.runBits
	runsPerRange := uint64(last-first)/uint64(d.ranges) + 1
	if runsPerRange > uint64(limit/len(ranges)) {
		return ""
	}
	var runs []string
	for _, at := range ranges {
		for ahead := (uint64(at) - uint64(first)) % uint64(d.ranges); ahead <= uint64(last-first); ahead += uint64(d.ranges) {
			start := (first + int64(ahead)) << d.runBits
			runs = append(runs, fmt.Sprintf("%s BETWEEN %d AND %d", d.leadSQL(), start, start|(1<<d.runBits-1)))
		}
	}
	if len(runs) == 0 {
		return "FALSE"
	}
	return "(" + strings.Join(runs, " OR ") + ")"
}
