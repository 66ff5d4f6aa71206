package decode

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Parser finds the events of one format in one input.
type Parser interface {
	// Parse reads events from the Reader's Data[at:], until the Reader is Full or no whole event is left, and returns
	// where it stopped. For each event it calls AddRow, fills the row, and calls EndRow. Data is new whenever at is 0.
	Parse(at int) (next int, err error)
}

// Mode is the kind of input that a Reader has.
type Mode uint8

// The modes. In the last two, each Data is an input of its own, with no header.
const (
	InBody    Mode = iota // a post, for Decode
	InFile                // a whole table, for Stream
	InPieces              // a file that will be posted, for Split
	InLine                // a line from a socket, for Follow
	InMessage             // a Kafka record, for Messages
)

// Reader gives a Parser its text and takes its rows. It sees a large input through a window.
type Reader struct {
	Mode     Mode
	Settings Settings
	Columns  []row.Column
	// Data is the window, as UTF-8 that has not been checked. Final says that nothing follows it.
	Data  []byte
	Final bool
	// Fault is why the current event is bad.
	Fault Fault
	// Survey, if the parser sets it, shows how to read a cell that has two readings.
	Survey func() Conventions
	// Layout is for the parser to set in the mode InPieces.
	Layout Layout

	parser    Parser
	record    *record
	batch     *row.Batch
	report    Report
	emitPiece func(Piece) error
	maxRows   int
	budget    int // how many more values may be made
	reserved  int // the rows that reserve has made room for
	// lines is how many line breaks come before Data[counted].
	lines, counted int
	// cutEmojis says that some string so far has had an unfinished emoji.
	cutEmojis bool

	slots   []slot
	stack   []row.Value
	scratch []byte
	arena   row.Arena
}

// Fault is why an event is bad.
type Fault struct {
	Detail string
	// Syntax marks broken JSON, and At is then the place in Data.
	Syntax bool
	At     int

	path      string // as in .items[2].sku
	ambiguous bool   // a cell has two readings
	encoding  bool   // the text is not in the input's encoding
}

// Failed is what a function that returns a position gives after it has set the Fault.
const Failed = -1

// Rows is the number of rows in the batch that is being filled.
func (r *Reader) Rows() int { return r.batch.Len() }

// Full reports whether the batch must be emitted before more is read.
func (r *Reader) Full() bool { return r.batch.Len() >= r.maxRows }

// Windowed reports whether the input is a file, whose size has no limit.
func (r *Reader) Windowed() bool { return r.Mode == InFile || r.Mode == InPieces }

// AddRow starts an event, and returns its row, which is all NULL.
func (r *Reader) AddRow() []row.Value {
	values := r.batch.Add(1)
	clear(values)
	r.budget -= len(values)
	return values
}

// EndRow finishes the event in Data[start:end]. Unless it is good and has every value that is required, it is rejected
// for the Fault. The parser must stop at an error.
func (r *Reader) EndRow(good bool, start, end int) error {
	if good && (len(r.record.required) == 0 || r.complete(r.record, r.batch.Row(r.batch.Len()-1))) {
		return r.KeepRow(start, end)
	}
	if err := r.DropRow(); err != nil {
		return err
	}
	return r.Reject(r.LineAt(start), start, end)
}

// KeepRow is EndRow for a row that has been checked.
func (r *Reader) KeepRow(start, end int) error {
	if r.Mode == InPieces {
		return r.emitPiece(r.Piece(start, end))
	}
	if r.Mode == InBody && len(r.batch.Values) >= manyValues && r.batch.Len() >= r.reserved && r.budget >= 0 {
		return r.reserve(end)
	}
	return r.checkBudget()
}

// manyValues is the size of batch from which its memory is reserved.
const manyValues = 32 << 10

// reserve makes room for all of a body's rows, if the rest are like those up to an offset. A batch that grew in steps
// would need twice its memory for each.
func (r *Reader) reserve(offset int) error {
	const valueBytes, weightBytes = 16, 8
	b := r.batch
	expected := int(float64(b.Len()) * max(1.05*float64(len(r.Data))/float64(offset), 1.25))
	r.reserved = min(expected, maxValues/b.Width) + 1
	if r.Settings.Reserve != nil {
		if err := r.Settings.Reserve(int64(r.reserved) * int64(b.Width*valueBytes+weightBytes)); err != nil {
			return err
		}
	}
	b.Reserve(r.reserved)
	return nil
}

// DropRow takes back the last row.
func (r *Reader) DropRow() error {
	r.batch.Truncate(r.batch.Len() - 1)
	r.stack = r.stack[:0]
	return r.checkBudget()
}

func (r *Reader) checkBudget() error {
	if r.budget >= 0 {
		return nil
	}
	return problem.New(problem.TooLarge,
		"the events hold more than %d values, counting every column; send them in smaller requests", maxValues)
}

// Reject reports the Fault of the event in Data[start:end] under SkipBad, and otherwise returns it.
func (r *Reader) Reject(line, start, end int) error {
	switch {
	case !r.Settings.SkipBad:
		return r.Refuse(line)
	case r.Mode == InPieces:
		piece := r.Piece(start, end)
		piece.Fault = r.Refuse(line)
		r.budget = maxValues
		return r.emitPiece(piece)
	case r.Mode == InFile:
		r.budget = max(r.budget, maxValues/2) // a file is not refused for the number of its bad rows
	}
	r.budget--
	r.report.RejectedCount++
	if r.report.RejectedCount <= maxRejected {
		e := r.Refuse(line)
		r.report.Rejected = append(r.report.Rejected, Rejection{e.Line, e.Field, e.Detail})
	}
	return nil
}

// Refuse makes an error of the Fault, for one that ends the input even under SkipBad.
func (r *Reader) Refuse(line int) *problem.Error {
	e := &problem.Error{Code: problem.BadEvent, Line: line, Detail: cmp.Or(r.Fault.Detail, "the syntax is broken")}
	e.Field = strings.TrimPrefix(r.Fault.path, ".")
	if e.Field != "" {
		e.Detail = "field " + e.Field + ": " + e.Detail
	}
	return e
}

// Fail sets the Fault, and returns Failed. It does not word a fault that is past those which the Report lists.
func (r *Reader) Fail(format string, args ...any) int {
	r.Fault = Fault{}
	if r.report.RejectedCount < maxRejected || r.Windowed() {
		r.Fault.Detail = fmt.Sprintf(format, args...)
	}
	return Failed
}

// FailColumn sets a Fault that is about one column.
func (r *Reader) FailColumn(column int, format string, args ...any) {
	r.Fail(format, args...)
	r.inside("." + r.Columns[column].Name)
}

// inside adds an outer step to the fault's path.
func (r *Reader) inside(step string) int {
	r.Fault.path = step + r.Fault.path
	return Failed
}

// Spell words a setting for a fault that recommends it. Where it cannot be given, only a column of text helps.
func (r *Reader) Spell(setting *Setting, value string) string {
	return cmp.Or(r.Settings.spell(setting, value), "a STRING column")
}

// LineAt returns the line of Data[at], which must not be before the last place asked about.
func (r *Reader) LineAt(at int) int {
	for ; r.counted < at; r.counted++ {
		if c := r.Data[r.counted]; c == '\n' || c == '\r' && ByteAt(r.Data, r.counted+1) != '\n' {
			r.lines++
		}
	}
	return r.lines + 1
}

// RestOfLine returns the text from Data[at] to the line's break, and the start of the next line.
func (r *Reader) RestOfLine(at int) (line string, next int) {
	line, rest, _ := strings.Cut(view(r.Data[at:]), "\n")
	return strings.TrimSuffix(line, "\r"), len(r.Data) - len(rest)
}

// LineParser returns the Parser of a format that has one event on each line that is not empty.
// fill sets the row's values, or sets the Fault and returns false.
func (r *Reader) LineParser(fill func(line string, values []row.Value) bool) Parser {
	return lineParser{r, fill}
}

type lineParser struct {
	*Reader
	fill func(string, []row.Value) bool
}

func (p lineParser) Parse(at int) (int, error) {
	for at < len(p.Data) && !p.Full() {
		line, next := p.RestOfLine(at)
		if p.Data[next-1] != '\n' && !p.Final {
			break
		}
		if line != "" {
			if err := p.EndRow(p.fill(line, p.AddRow()), at, next); err != nil {
				return at, err
			}
		}
		at = next
	}
	return at, nil
}

// ByteAt returns data[i], or 0 outside it.
func ByteAt(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// Blank reports whether text holds only spaces, or the end-of-file mark of DOS.
func Blank(text string) bool {
	return text == "" || text[0] <= ' ' && strings.Trim(text, " \t\x1A") == ""
}

// view returns b as text, without a copy.
func view(b []byte) string { return row.Bytes(b).Text() }
