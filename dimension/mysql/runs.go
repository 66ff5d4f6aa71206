// Where a primary key starts with an integer, runs of neighbouring keys are dealt to the ranges in turn, lap after lap.
// The server can then fetch a range through that key. To fetch a hashed range, it must read the table again.

package mysql

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/row"
)

const (
	// noLead and hashed stand for a digester's lead and runBits where there is none.
	noLead = -1
	hashed = -1
	// lapBits makes the keys go round the ranges 2 to 4 times, which evens out their gaps.
	lapBits = 2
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
	if !slices.Contains(d.schema.Key, lead) || d.sources[lead].family != familyInteger || d.sources[lead].typeName == "YEAR" {
		return noLead
	}
	return lead
}

// extent is the least and the greatest value of the lead column. It is not known for no rows, or past an int64.
type extent struct {
	least, greatest int64
	known           bool
}

func (p *pass) readExtent(ctx context.Context, d *digester) (extent, error) {
	if d.lead == noLead {
		return extent{}, nil
	}
	selects := make([]string, len(p.shards))
	for i, shard := range p.shards {
		selects[i] = fmt.Sprintf("(SELECT MIN(%[1]s) AS low, MAX(%[1]s) AS high FROM %[2]s)", d.leadSQL(), shard.from)
	}
	records, err := queryText(ctx, p.conn, "SELECT MIN(low), MAX(high) FROM ("+strings.Join(selects, " UNION ALL ")+") AS extents")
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
	return max(0, bits.Len64(uint64(keys.greatest-keys.least)/uint64(d.ranges))-lapBits)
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
	laps := uint64(last-first)/uint64(d.ranges) + 1
	if laps > uint64(limit/len(ranges)) {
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
