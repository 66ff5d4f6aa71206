package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	// A file is read windowBytes at a time, or up to maxRecordBytes for one record, and emitted in batches of about batchValues.
	windowBytes, maxRecordBytes, batchValues = 1 << 20, 16 << 20, 16 << 10
	// longRecordBytes is the size from which Split does not parse an unfinished record again after every read.
	longRecordBytes = 64 << 10
)

// Stream reads a whole table from a file of any size, in batches that stay valid until emit returns. Unlike a
// post, CSV may lack a header, but one that is there must name every column; a bad event's Line is always a line;
// and a last record that is cut short is an error even under SkipBad.
func (d *Decoder) Stream(source io.Reader, s Settings, emit func(*row.Batch) error) (Report, error) {
	text, err := s.Text(source)
	if err != nil {
		return Report{}, err
	}
	r := d.start(InFile, s, &row.Batch{Width: len(d.columns)})
	defer d.finish(r)
	if err := r.readWindows(text, emit); err != nil {
		return Report{}, err
	}
	return r.report, nil
}

// Piece is one event of an input that Split has cut up.
type Piece struct {
	// Text is the event as it is written, without the line break that ends it.
	Text []byte
	// Line and LastLine are where it starts and ends, from 1.
	Line, LastLine int
	// Fault is set if the event's syntax is bad. It cannot be posted with others, since it might run into them.
	Fault *problem.Error
	// Layout is the same for all the pieces of an input.
	Layout Layout
}

// Layout is what a parser has found out from the start of an input, and a post of later pieces must be told.
type Layout struct {
	// Header, if it is not nil, goes before the pieces.
	Header *Piece
	// Settings replace those that the user gave.
	Settings map[*Setting]string
}

// Split cuts what Settings.Text gives into events, so that they can be posted in batches, a line break after each. It runs
// the parser that will read those posts, but reads no values. It emits each piece without waiting for more of the source.
func (d *Decoder) Split(text io.Reader, s Settings, emit func(Piece) error) error {
	s.SkipBad, s.Sparse = true, true
	r := d.start(InPieces, s, &row.Batch{Width: len(d.columns)})
	defer d.finish(r)
	r.record, r.emitPiece = d.all.only(nil), emit
	return r.readWindows(text, func(*row.Batch) error { return nil })
}

// Piece copies Data[start:end] for Split.
func (r *Reader) Piece(start, end int) Piece {
	text := bytes.TrimSuffix(bytes.TrimSuffix(r.Data[start:end], []byte("\n")), []byte("\r"))
	return Piece{Text: bytes.Clone(text), Line: r.LineAt(start), LastLine: r.LineAt(start + len(text)), Layout: r.Layout}
}

func (r *Reader) readWindows(text io.Reader, emit func(*row.Batch) error) (err error) {
	r.maxRows = batchValues/(len(r.Columns)+1) + 1
	for used := 0; !r.Final; {
		if err = r.refill(text, used); err != nil {
			return err
		}
		if used, err = r.drain(emit); err != nil {
			return err
		}
	}
	return nil
}

// refill drops the window's first used bytes and reads more.
func (r *Reader) refill(source io.Reader, used int) error {
	line, rest := r.LineAt(used), r.Data[used:]
	if len(rest) >= maxRecordBytes {
		return &problem.Error{Code: problem.TooLarge, Line: line, Detail: fmt.Sprintf(
			"the record is longer than the limit of %d MiB; look for a quote that is never closed", maxRecordBytes>>20)}
	}
	size := min(max(windowBytes, 2*len(rest)), maxRecordBytes)
	r.Data, r.counted = slices.Grow(append(r.Data[:0], rest...), size-len(rest)), 0
	clear(r.slots)
	// Not io.ReadFull, which hides the difference between the end and a source that is cut short.
	for len(r.Data) < size && !r.Final {
		n, err := source.Read(r.Data[len(r.Data):size])
		r.Data, r.Final = r.Data[:len(r.Data)+n], errors.Is(err, io.EOF)
		if err != nil && !r.Final {
			return err
		}
		if r.Mode == InPieces && (len(rest) < longRecordBytes || ByteAt(r.Data, len(r.Data)-1) == '\n') {
			break // a pipe may have no more for a long time
		}
	}
	return nil
}

// drain emits the window's whole records, and returns how many bytes they took.
func (r *Reader) drain(emit func(*row.Batch) error) (at int, err error) {
	for {
		r.batch.Truncate(0)
		r.budget = maxValues
		if at, err = r.parser.Parse(at); err != nil || r.batch.Len() == 0 {
			return at, err
		}
		if err = emit(r.batch); err != nil {
			return at, err
		}
	}
}
