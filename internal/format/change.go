package format

import (
	"cmp"

	"github.com/joinery/joinery/row"
)

// ChangeDecoder is the Decoder of a changelog format, which also gives the rest of the change. A tombstone has no rows.
type ChangeDecoder func(record []byte, into *row.Batch) (Change, error)

// Change is what a changelog's record says besides its rows.
type Change struct {
	// Truncate says that the source table was emptied.
	Truncate bool
	// NeedsKey says that the record deletes a row which only its key names. Its one row is all NULL.
	NeedsKey bool
	// Unchanged lists the columns that the last row leaves NULL because they keep the value that they had.
	Unchanged []int
	// Table names the source table, if the record does.
	Table string
	Order Order
	// Parts is set if the record changes several rows of its source table, each of which is read or is bad on its own.
	Parts []Part
}

// Part is the change of one row among several.
type Part struct {
	// Rows is how many of the record's rows it gave, which is none if it has a Fault.
	Rows  int
	Fault error
	// Input is the row as the record has it.
	Input string
}

// Order places a change among those of its source table, whichever partitions they went to.
type Order struct {
	// Marks are times and log positions, the most telling first. One that the record lacks is zero.
	Marks [6]int64 `json:"marks"`
	// Batch, unless it is zero, is shared by records that were sent together, in any order.
	Batch int64 `json:"batch,omitempty"`
}

// Compare goes by the first mark that both have and that differs. It is zero if there is none.
func (o Order) Compare(other Order) int {
	for i, mark := range o.Marks {
		if mark != 0 && other.Marks[i] != 0 && mark != other.Marks[i] {
			return cmp.Compare(mark, other.Marks[i])
		}
	}
	return 0
}
