// Package ingest reads events from JSON, CSV and lines of text.
package ingest

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	// maxValues bounds what one call of Decode makes: events times columns, plus the parts of nested values.
	maxValues = 8 << 20
	// maxDepth bounds the nesting of JSON.
	maxDepth = 128
	// maxRejected and maxIgnored bound the lists of a Report, and maxNameBytes each name in them.
	maxRejected, maxIgnored, maxNameBytes = 1000, 100, 200
	// maxCells bounds the cells of a CSV row.
	maxCells = 16_384
	// Stream reads windowBytes at a time, or up to maxRecordBytes for one record, and emits about batchValues.
	windowBytes, maxRecordBytes, batchValues = 1 << 20, 16 << 20, 16 << 10
	// maxKeptScratch is the most items that a scratch slice may hold and still be kept for the next call.
	maxKeptScratch = 64 << 10
)

// Report lists what was left out of a body.
type Report struct {
	// Rejected lists the first 1,000 of the RejectedCount events that Options.SkipBad left out.
	Rejected      []Rejection
	RejectedCount int
	// Ignored names the first 100 distinct fields that match no column.
	Ignored []string
}

// Rejection is a bad event.
type Rejection struct {
	// Line is where the event starts or, in a posted array, its position; both count from 1.
	Line int
	// Field is the path of the bad value, if the fault is in one. As in SQL, items[2].sku is in the second item.
	Field  string
	Detail string
}

// Decoder reads the events of one schema. It is safe for concurrent use.
type Decoder struct {
	all, keys *record
	slots     int
	runs      sync.Pool
}

// NewDecoder prepares to read rows of schema, which must not change afterwards.
func NewDecoder(schema *row.Schema) *Decoder {
	d := &Decoder{}
	d.all = d.compileRecord(schema.Columns, "")
	d.all.require(schema.Key)
	d.keys = d.all.only(schema.Key)
	d.runs.New = func() any { return &run{slots: make([]slot, d.slots)} }
	return d
}

// Decode appends the events in body to a batch, with weight 1. Their values alias body, which it does not change.
// On an error, which is a *problem.Error, the batch is left as it was.
func (d *Decoder) Decode(body []byte, o Options, into *row.Batch) (Report, error) {
	body, transcoded, err := toUTF8(body, &o)
	if err != nil {
		return Report{}, err
	}
	if into.Len() == 0 {
		into.Reset(len(d.all.fields))
	}
	r, before := d.start(o, into), into.Len()
	defer d.finish(r)
	r.data, r.final, r.transcoded = body, true, transcoded
	if _, err = r.decode(0); err != nil {
		into.Truncate(before)
		return Report{}, err
	}
	return r.report, nil
}

// Stream reads a whole table from a file of any size, in batches that stay valid until emit returns. Unlike a
// post, CSV may lack a header, but one that is there must name every column; a bad event's Line is always a line;
// and a last record that is cut short is an error even under SkipBad.
func (d *Decoder) Stream(source io.Reader, o Options, emit func(*row.Batch) error) (Report, error) {
	source, transcoded, err := utf8Reader(source, &o)
	if err != nil {
		return Report{}, err
	}
	r := d.start(o, &row.Batch{Width: len(d.all.fields)})
	defer d.finish(r)
	r.file, r.transcoded, r.maxRows = true, transcoded, batchValues/(len(d.all.fields)+1)+1
	for at := 0; !r.final; {
		if err = r.refill(source, at); err != nil {
			return Report{}, err
		}
		if at, err = r.drain(emit); err != nil {
			return Report{}, err
		}
	}
	return r.report, nil
}

// run is the state of one call. It sees its input through a window, which for Decode is the whole body.
type run struct {
	options    Options
	record     *record
	batch      *row.Batch
	report     Report
	file       bool
	transcoded bool
	maxRows    int
	budget     int // how many more values may be made

	data  []byte
	final bool // nothing follows data
	// lines is how many line breaks come before data[counted].
	lines, counted int

	fault fault
	json  jsonState
	csv   csvState
	// cutEmojis says that some string so far has had an unfinished emoji.
	cutEmojis bool

	slots   []slot
	stack   []row.Value
	scratch []byte
	arena   row.Arena
}

func (d *Decoder) start(o Options, into *row.Batch) *run {
	r := d.runs.Get().(*run)
	r.options, r.record, r.batch, r.maxRows, r.budget = o, d.all, into, math.MaxInt, maxValues
	if o.KeysOnly {
		r.record = d.keys
	}
	return r
}

// finish keeps a run's memory for the next call, but nothing that points into its input.
func (d *Decoder) finish(r *run) {
	if max(cap(r.stack), cap(r.scratch)) > maxKeptScratch {
		return
	}
	clear(r.slots)
	clear(r.stack[:cap(r.stack)])
	*r = run{slots: r.slots, stack: r.stack[:0], scratch: r.scratch, arena: r.arena}
	d.runs.Put(r)
}

// decode reads records from data[at:] until the batch is full or no whole one is left, and returns where it stopped.
func (r *run) decode(at int) (int, error) {
	switch r.options.Format {
	case CSV:
		return r.decodeCSV(at)
	case Lines:
		return r.decodeLines(at)
	default:
		return r.decodeJSON(at)
	}
}

// refill drops the window's first used bytes and reads more.
func (r *run) refill(source io.Reader, used int) error {
	line, rest := r.lineAt(used), r.data[used:]
	if len(rest) >= maxRecordBytes {
		return &problem.Error{Code: problem.TooLarge, Line: line, Detail: fmt.Sprintf(
			"the record is longer than the limit of %d MiB; look for a quote that is never closed", maxRecordBytes>>20)}
	}
	size := min(max(windowBytes, 2*len(rest)), maxRecordBytes)
	r.data, r.counted = slices.Grow(append(r.data[:0], rest...), size-len(rest)), 0
	// Not io.ReadFull, which hides the difference between the end and a source that is cut short.
	for len(r.data) < size && !r.final {
		n, err := source.Read(r.data[len(r.data):size])
		r.data, r.final = r.data[:len(r.data)+n], errors.Is(err, io.EOF)
		if err != nil && !r.final {
			return err
		}
	}
	if r.transcoded {
		spoilReplacements(r.data)
	}
	clear(r.slots)
	r.csv.surveyed = false
	return nil
}

// drain emits the window's whole records, and returns how many bytes they took.
func (r *run) drain(emit func(*row.Batch) error) (at int, err error) {
	for {
		r.batch.Truncate(0)
		r.budget = maxValues
		if at, err = r.decode(at); err != nil || r.batch.Len() == 0 {
			return at, err
		}
		if err = emit(r.batch); err != nil {
			return at, err
		}
	}
}

// lineAt returns the line of data[at], which must not be before the last place asked about.
func (r *run) lineAt(at int) int {
	for ; r.counted < at; r.counted++ {
		if c := r.data[r.counted]; c == '\n' || c == '\r' && byteAt(r.data, r.counted+1) != '\n' {
			r.lines++
		}
	}
	return r.lines + 1
}

// addRow appends a row of NULLs to the batch.
func (r *run) addRow() []row.Value {
	values := r.batch.Add(1)
	clear(values)
	r.budget -= len(values)
	return values
}

func (r *run) dropRow() { r.batch.Truncate(r.batch.Len() - 1) }

func tooManyValues() error {
	return problem.New(problem.TooLarge,
		"the events hold more than %d values, counting every column; send them in smaller requests", maxValues)
}

// fault is why the current event is bad.
type fault struct {
	detail string
	path   string // as in .items[2].sku
	syntax bool
	at     int // of a syntax fault
	// ambiguous marks a cell that has two readings.
	ambiguous bool
	// encoding marks text that is not in the input's encoding.
	encoding bool
}

// failed is what the functions that return a position give after setting run.fault.
const failed = -1

func (r *run) fail(format string, args ...any) int {
	r.fault = fault{}
	if r.report.RejectedCount < maxRejected || r.file {
		r.fault.detail = fmt.Sprintf(format, args...)
	}
	return failed
}

// inside adds an outer step to the fault's path.
func (r *run) inside(step string) int {
	r.fault.path = step + r.fault.path
	return failed
}

// reject reports the fault under SkipBad, and otherwise returns it.
func (r *run) reject(line int) error {
	if !r.options.SkipBad {
		return r.refuse(line)
	}
	r.report.RejectedCount++
	if r.report.RejectedCount <= maxRejected {
		e := r.refuse(line)
		r.report.Rejected = append(r.report.Rejected, Rejection{e.Line, e.Field, e.Detail})
	}
	r.budget--
	if r.file {
		r.budget = max(r.budget, maxValues/2) // a file is not refused for the number of its bad rows
	}
	return nil
}

func (r *run) refuse(line int) *problem.Error {
	e := &problem.Error{Code: problem.BadEvent, Line: line, Detail: r.fault.detail}
	e.Field = strings.TrimPrefix(r.fault.path, ".")
	if e.Field != "" {
		e.Detail = "field " + e.Field + ": " + e.Detail
	}
	return e
}

// ignore notes a field that matches no column.
func (r *run) ignore(prefix, name string) {
	if len(r.report.Ignored) == maxIgnored {
		return
	}
	name = clip(name)
	for _, known := range r.report.Ignored {
		if rest, ok := strings.CutPrefix(known, prefix); ok && rest == name {
			return
		}
	}
	r.report.Ignored = append(r.report.Ignored, strings.Clone(prefix+name))
}

func clip(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
}

// byteAt returns data[i], or 0 past the end.
func byteAt(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// view returns b as text, without a copy.
func view(b []byte) string { return row.Bytes(b).Text() }
