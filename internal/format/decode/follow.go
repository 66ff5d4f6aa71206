package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	// maxLineBytes bounds a line that Follow reads, and maxRejectedBytes how much of a bad one it reports.
	maxLineBytes, maxRejectedBytes = 1 << 20, 1 << 10
	// maxLinesAtOnce is the most lines in one of Follow's emits.
	maxLinesAtOnce = 1024
)

// Follow reads a live source until it ends, and emits the lines that have arrived without waiting for more.
// Each line stands alone: a bad one is rejected, CSV goes by position, and a quoted cell cannot span lines.
// What is emitted stays valid until emit returns.
func (d *Decoder) Follow(source io.Reader, s Settings, emit func(*row.Batch, []connector.Rejection) error) error {
	text, err := s.Text(source)
	if err != nil {
		return err
	}
	s.SkipBad = false
	f := &follower{Reader: d.start(InLine, s, &row.Batch{Width: len(d.columns)}), emit: emit}
	defer d.finish(f.Reader)
	return f.follow(text)
}

type follower struct {
	*Reader
	emit     func(*row.Batch, []connector.Rejection) error
	rejected []connector.Rejection
	// skipping says that the rest of an over-long line is still to come.
	skipping bool
}

func (f *follower) follow(source io.Reader) error {
	buffer, held := make([]byte, maxLineBytes+1), 0
	for {
		n, readErr := source.Read(buffer[held:])
		rest, err := f.takeLines(buffer[:held+n], held)
		if err != nil {
			return err
		}
		switch {
		case f.skipping:
			rest = nil
		case len(rest) > maxLineBytes:
			f.rejectLine(rest, fmt.Sprintf("the line is longer than the limit of %d MiB", maxLineBytes>>20))
			rest, f.skipping = nil, true
		case errors.Is(readErr, io.EOF):
			f.takeLine(rest)
		case readErr != nil && len(rest) > 0:
			f.rejectLine(rest, "the connection broke in the middle of the line")
		}
		if err = f.flush(); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
		held = copy(buffer, rest)
	}
}

// takeLines reads the whole lines in data, whose first searched bytes hold no line break, and returns the rest.
func (f *follower) takeLines(data []byte, searched int) ([]byte, error) {
	for ; ; searched = 0 {
		end := bytes.IndexAny(data[searched:], "\r\n")
		if end < 0 {
			return data, nil
		}
		end += searched
		if !f.skipping {
			f.takeLine(data[:end])
		}
		data, f.skipping = data[end+1:], false
		if f.batch.Len()+len(f.rejected) >= maxLinesAtOnce {
			if err := f.flush(); err != nil {
				return nil, err
			}
		}
	}
}

func (f *follower) takeLine(line []byte) {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	if Blank(view(line)) {
		return
	}
	if err := f.readWhole(line); err != nil {
		f.rejectLine(line, problem.From(err, problem.BadEvent).Detail)
	}
}

func (f *follower) rejectLine(line []byte, detail string) {
	f.rejected = append(f.rejected, connector.Rejection{Detail: detail, Input: Excerpt(line)})
}

// Excerpt returns the start of a bad line or record, for a connector.Rejection.
func Excerpt(input []byte) string {
	return strings.ToValidUTF8(string(input[:min(len(input), maxRejectedBytes)]), "\uFFFD")
}

func (f *follower) flush() error {
	clear(f.slots) // they point into a buffer that is about to be reused
	if f.batch.Len() == 0 && len(f.rejected) == 0 {
		return nil
	}
	err := f.emit(f.batch, f.rejected)
	f.batch.Truncate(0)
	f.rejected = f.rejected[:0]
	return err
}
