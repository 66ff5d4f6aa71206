// Package format says what a format is: a way to write rows as bytes, and to read them back. Each format is a package
// below this one, and package registry lists them. Package decode does the work that all text formats share.
package format

import (
	"cmp"
	"path"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Format describes one format. One that has a NewParser can be read from posts, sockets, Kafka records, the post command
// and, if it has Extensions, files. One that has none is for Kafka alone, and its Input makes the decoders.
type Format struct {
	// Name is the value of the option 'format'. The format's own options start with it and a dot.
	Name string
	// MediaTypes are the Content-Types of its posts, the usual one first. One with a * is a pattern for the subtype.
	MediaTypes []string
	// Extensions are those of its files, such as ".csv".
	Extensions []string
	// Settings lists those that its tables take, besides the ones that all formats have.
	Settings []*decode.Setting
	// OneColumn says that it holds only one column.
	OneColumn bool
	// Changelog says that a record can retract a row. Such a format cannot be a key's, or upsert-kafka's.
	Changelog bool
	// Metadata gives, by its METADATA key, the gjson path to each fact in a record's envelope.
	Metadata map[string]string

	NewParser func(*decode.Reader) decode.Parser
	// Input, which may be nil, reads the format's own options for a table that is read.
	Input func(Options) Input
	// Output reads the format's own options for a table that is written.
	Output func(Options) Output
}

// Decoder appends the rows of one Kafka record, which is nil if null, with weight 1 or -1. They alias the record.
// After an error the batch may hold some of them. A Decoder is not safe for concurrent use.
type Decoder func(record []byte, into *row.Batch) error

// Input is a format with a table's options for reading. ReadInput fills in the first two fields.
type Input struct {
	*Format
	// Reading is for a decode.Decoder.
	Reading decode.Settings

	// NewDecoder fails if the format cannot hold the columns, and leaves their NOT NULL for the caller to check.
	// By default it is a TextDecoder.
	NewDecoder func(columns []row.Column) (Decoder, error)
	// NewChangeDecoder takes its place in a Changelog. If the rows are keyed, key lists the key's columns that are
	// among the given ones, and nothing else is read of a row that is retracted.
	NewChangeDecoder func(columns []row.Column, keyed bool, key []int) (ChangeDecoder, error)
	// NewKeyDecoder is set if a Changelog has its own way to write a JSON key.
	NewKeyDecoder func(columns []row.Column) Decoder
}

// TextDecoder reads records with the parser that s names.
func TextDecoder(columns []row.Column, s decode.Settings) Decoder {
	var schema row.Schema
	for _, column := range columns {
		schema.Columns = append(schema.Columns, row.Column{Name: column.Name, Type: column.Type.Nullable()})
	}
	return decode.NewDecoder(&schema).Messages(s)
}

// Encoder appends one change, as a Kafka record or as a line without its break. Before is the old row of an UpdateAfter
// in a format that PairsUpdates, and otherwise nil. An Encoder is not safe for concurrent use.
type Encoder func(dst []byte, op changelog.Op, before, values []row.Value) ([]byte, error)

// Output is a format with a table's options for writing. ReadOutput fills in the first two fields.
type Output struct {
	*Format
	// Charset is that of a file, or nil for UTF-8.
	Charset encoding.Encoding

	// NewEncoder fails if the format cannot hold one of the columns.
	NewEncoder func(columns []row.Column) (Encoder, error)
	// Header, if it is set, returns the first line of a file.
	Header func(columns []row.Column) ([]byte, error)
	// PairsUpdates says that an UpdateBefore is no record of its own, but part of the next.
	PairsUpdates bool
	// WritesNull says that a row whose one column is NULL is a null record.
	WritesNull bool
}

// Extension returns a file name's extension in lower case, looking past a .gz.
func Extension(name string) string { return path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")) }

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
