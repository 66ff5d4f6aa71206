// Package eventfile cuts a file of any size into records that can be posted in batches.
// It finds only where records end. What they mean is for the server to say, which knows the table.
package eventfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	maxRecordBytes = 16 << 20
	bufferBytes    = 64 << 10
)

// Record is the text of one event, without the line break that ends it.
type Record struct {
	Text []byte
	Line int // where it starts, from 1
}

// Fault is a flaw in the file after which nothing shows where the next record starts.
type Fault struct {
	Line   int
	Detail string
}

func (f *Fault) Error() string { return fmt.Sprintf("line %d: %s", f.Line, f.Detail) }

// Text reads a file as UTF-8, and counts its lines, which end in LF, CRLF or CR.
type Text struct {
	in         *bufio.Reader
	transcoded bool
	line       int
	last       byte
	err        error
	record     []byte
	start      int // the record's first line
}

// Open inflates gzip, and goes by a byte order mark or else by charset, which is nil for UTF-8.
func Open(source io.Reader, charset encoding.Encoding) (*Text, error) {
	in := bufio.NewReaderSize(source, bufferBytes)
	if strings.HasPrefix(signature(in), "\x1F\x8B") {
		inflated, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReaderSize(inflated, bufferBytes)
	}
	start := signature(in)
	if strings.HasPrefix(start, "PK\x03\x04") || strings.HasPrefix(start, "\xD0\xCF\x11\xE0") {
		return nil, errors.New("this is not text but a spreadsheet or a ZIP archive; save it as CSV")
	}
	charset, mark := encodingOf(start, charset)
	_, _ = in.Discard(mark) // it has been peeked at
	if charset != nil {
		in = bufio.NewReaderSize(charset.NewDecoder().Reader(in), bufferBytes)
	}
	return &Text{in: in, transcoded: charset != nil, line: 1}, nil
}

// signature returns up to four bytes, but does not wait on a pipe for more than a short first line.
func signature(in *bufio.Reader) string {
	if start, _ := in.Peek(2); len(start) < 2 || start[1] == '\n' && start[0] != 0 {
		return string(start)
	}
	if start, _ := in.Peek(3); len(start) < 3 || start[2] == '\n' && start[0] < 0x80 && start[1] != 0 {
		return string(start)
	}
	start, _ := in.Peek(4)
	return string(start)
}

func encodingOf(start string, fallback encoding.Encoding) (charset encoding.Encoding, markBytes int) {
	little, big := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	switch {
	case strings.HasPrefix(start, "\xEF\xBB\xBF"):
		return nil, 3
	case start == "\xFF\xFE\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case start == "\x00\x00\xFE\xFF":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case strings.HasPrefix(start, "\xFF\xFE"):
		return little, 2
	case strings.HasPrefix(start, "\xFE\xFF"):
		return big, 2
	case len(start) == 4 && start[0] != 0 && start[1] == 0 && start[3] == 0:
		return little, 0
	case len(start) == 4 && start[0] == 0 && start[1] != 0 && start[2] == 0:
		return big, 0
	}
	return fallback, 0
}

// Read gives the text as it is, for a caller that wants no records.
func (t *Text) Read(into []byte) (int, error) { return t.in.Read(into) }

// Head returns the start of the text, from its first visible character, and leaves it unread.
func (t *Text) Head() string {
	for size := 1; ; size = t.in.Buffered() + 1 {
		_, err := t.in.Peek(size)
		head, _ := t.in.Peek(t.in.Buffered())
		head = bytes.TrimSpace(head)
		if err != nil || len(head) > 0 && string(head) != "[" {
			if err != nil && len(head) == 0 && !errors.Is(err, bufio.ErrBufferFull) {
				t.err = err
			}
			return string(head)
		}
	}
}

// end is what peek gives at the end of the text, or after an error.
const end = -1

func (t *Text) peek() int {
	if t.err != nil {
		return end
	}
	c, err := t.in.ReadByte()
	if err != nil {
		t.err = err
		return end
	}
	_ = t.in.UnreadByte()
	return int(c)
}

// skip passes the byte that peek gave.
func (t *Text) skip() {
	c, _ := t.in.ReadByte()
	if c == '\r' || c == '\n' && t.last != '\r' {
		t.line++
	}
	t.last = c
}

// take adds the byte that peek gave to the record.
func (t *Text) take() {
	t.skip()
	t.record = append(t.record, t.last)
	if len(t.record) > maxRecordBytes {
		t.err = &Fault{t.start, fmt.Sprintf("the record is longer than the limit of %d MiB; look for a quote that is never closed", maxRecordBytes>>20)}
	}
}

func (t *Text) takeLine() {
	for c := t.peek(); c != end && !isBreak(c); c = t.peek() {
		t.take()
	}
}

// begin starts a record at the first byte that is not a gap, and reports whether there is one.
func (t *Text) begin(isGap func(int) bool) bool {
	for isGap(t.peek()) {
		t.skip()
	}
	t.record, t.start = t.record[:0], t.line
	return t.err == nil
}

func (t *Text) finish() (Record, error) {
	if t.err != nil && !errors.Is(t.err, io.EOF) {
		return Record{}, t.err
	}
	if t.transcoded {
		// A transcoder writes U+FFFD for what it cannot read. As invalid UTF-8 it is refused, and not stored damaged.
		return Record{bytes.ReplaceAll(t.record, []byte("\uFFFD"), []byte{0xFF}), t.start}, nil
	}
	return Record{bytes.Clone(t.record), t.start}, nil
}

// NextLine returns the next line that is not empty, or io.EOF.
func (t *Text) NextLine() (Record, error) {
	if !t.begin(isBreak) {
		return Record{}, t.err
	}
	t.takeLine()
	return t.finish()
}

func isBreak(c int) bool { return c == '\n' || c == '\r' }

// Breaks counts the line breaks in text.
func Breaks(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}
