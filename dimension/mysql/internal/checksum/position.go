package checksum

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
)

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
