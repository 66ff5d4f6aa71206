package ingest

import (
	"bufio"
	"bytes"
	"cmp"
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
func (d *Decoder) Follow(source io.Reader, o Options, emit func(*row.Batch, []connector.Rejection) error) error {
	source, transcoded, err := liveUTF8Reader(source, &o)
	if err != nil {
		return err
	}
	o.SkipBad = false
	f := &follower{run: d.start(o, &row.Batch{Width: len(d.all.fields)}), emit: emit}
	defer d.finish(f.run)
	f.final, f.transcoded = true, transcoded
	f.csv.scanner = newCSVScanner(&o, cmp.Or(o.delimiter, ","))
	for i := range d.all.fields {
		f.csv.columns = append(f.csv.columns, i)
	}
	return f.follow(source)
}

// liveUTF8Reader is utf8Reader for a source whose first line may be shorter than a signature.
func liveUTF8Reader(source io.Reader, o *Options) (text io.Reader, transcoded bool, err error) {
	const utf8Mark = "\uFEFF"
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(1)
	if err == nil && start[0] >= utf8Mark[0] {
		_, err = buffered.Peek(len(utf8Mark))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	start, _ = buffered.Peek(buffered.Buffered())
	return transcode(buffered, start, o)
}

type follower struct {
	*run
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
	if blank(view(line)) {
		return
	}
	if f.transcoded {
		spoilReplacements(line)
	}
	// Nothing carries over from earlier lines, so a line reads the same however the network cuts them up.
	f.data, f.counted, f.budget, f.json = line, 0, maxValues, jsonState{}
	f.csv.habits, f.csv.surveyed = habits{}, false
	before := f.batch.Len()
	if _, err := f.decode(0); err != nil {
		f.batch.Truncate(before)
		f.rejectLine(line, problem.From(err, problem.BadEvent).Detail)
	}
}

func (f *follower) rejectLine(line []byte, detail string) {
	input := strings.ToValidUTF8(string(line[:min(len(line), maxRejectedBytes)]), "\uFFFD")
	f.rejected = append(f.rejected, connector.Rejection{Detail: detail, Input: input})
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
