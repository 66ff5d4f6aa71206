// Package change holds the changes of one table or view in one transaction:
// how they are encoded for the log, and how they are reduced to their net effect.
package change

import (
	"encoding/binary"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

// Block is a run of changes, each an Op, a uvarint length and a row. It is the payload of a log record.
type Block []byte

// Part is a changelog.Part that is still encoded.
type Part struct {
	Seq     uint64
	Changes Block
	More    bool
}

// EncodedStream is a stream whose parts can be had without decoding them, which is quicker to write as JSON.
type EncodedStream interface {
	// Encoded returns a function to call in place of the stream's Next, or nil if this stream has to decode.
	Encoded() func() (part Part, found bool, err error)
}

// headSize is the Op and the length of a change whose row is short.
const headSize = 2

// widenLength makes room for the length of a long row, which starts at b[start] and ends with b.
func widenLength(b Block, start int) Block {
	size := len(b) - start
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(size))
	b = append(b, length[:n-1]...)
	copy(b[start+n-1:], b[start:start+size])
	copy(b[start-1:], length[:n])
	return b
}

// Next returns the first change and the rest of the block.
func (b Block) Next() (op changelog.Op, encoded []byte, rest Block) {
	size, start := int(b[1]), 2
	if size >= 0x80 {
		length, n := binary.Uvarint(b[1:])
		size, start = int(length), 1+n
	}
	return changelog.Op(b[0]), b[start : start+size], b[start+size:]
}

// Weight returns what a change adds to the count of its row.
func Weight(op changelog.Op) int64 {
	if op.Retracts() {
		return -1
	}
	return 1
}

// Erased is the Op of a placeholder, which stands in a stream's block for an event that was erased. It is no change.
const Erased changelog.Op = 0x7f

// Fill decodes changes into a batch until it has about limit rows, never splitting an update, and returns the rest.
// It stops before a placeholder.
func (b Block) Fill(into *row.Batch, limit int) Block {
	for op := changelog.Insert; len(b) > 0 && changelog.Op(b[0]) != Erased && (into.Len() < limit || op == changelog.UpdateBefore); {
		var encoded []byte
		op, encoded, b = b.Next()
		row.DecodeRow(into.Add(Weight(op)), encoded)
	}
	return b
}

// Decoder turns blocks into changes, which alias the blocks and stay valid until Reset.
type Decoder struct {
	Changes []changelog.Change
	values  []row.Value
	width   int
}

// Reset starts afresh with rows of the given width.
func (d *Decoder) Reset(width int) {
	d.Changes, d.values = d.Changes[:0], d.values[:0]
	d.width = width
}

// NewDecoder returns one with room for so many changes.
func NewDecoder(width, changes int) *Decoder {
	return &Decoder{Changes: make([]changelog.Change, 0, changes), values: make([]row.Value, 0, changes*width), width: width}
}

// Decode appends a block's changes, numbering them from index, and returns the next index.
func (d *Decoder) Decode(b Block, seq uint64, index int) int {
	changes, values, width := d.Changes, d.values, d.width
	for ; len(b) > 0; index++ {
		if cap(values)-len(values) < width { // earlier changes keep the array that they alias
			values = make([]row.Value, 0, max(16*width, 2*cap(values)))
		}
		op, encoded, rest := b.Next()
		if op == Erased {
			b = rest
			continue
		}
		decoded := values[len(values) : len(values)+width : len(values)+width]
		row.DecodeRow(decoded, encoded)
		values, b = values[:len(values)+width], rest
		changes = append(changes, changelog.Change{Op: op, Row: decoded, Seq: seq, Index: index})
	}
	d.Changes, d.values = changes, values
	return index
}
