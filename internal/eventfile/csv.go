package eventfile

import (
	"bufio"
	"bytes"
)

// Dialect is what decides where a CSV row ends. It must agree with the server's reading.
type Dialect struct {
	Delimiters    []string // several, while it is not known which is in use
	Quote, Escape byte     // 0 for none
	Comments      bool
}

// NextRow returns the next CSV row that is neither blank nor a comment, or io.EOF.
func (t *Text) NextRow(d Dialect) (Record, error) {
	for t.begin(isBreak) {
		if d.Comments && t.peek() == '#' {
			t.takeLine()
		} else if t.takeRow(d) > 0 {
			return t.finish()
		}
	}
	return Record{}, t.err
}

// Filled counts the cells of a row that are not blank.
func (d Dialect) Filled(row []byte) int {
	return (&Text{in: bufio.NewReader(bytes.NewReader(row))}).takeRow(d)
}

func (t *Text) takeRow(d Dialect) (filled int) {
	for more := true; more; {
		for t.peek() == ' ' && d.Delimiters[0] != " " {
			t.take()
		}
		start, content := len(t.record), false
		if d.Quote != 0 && t.peek() == int(d.Quote) {
			t.takeQuoted(d)
			content = string(t.record[start:]) != string([]byte{d.Quote, d.Quote})
		}
		var bare []byte
		bare, more = t.takeBare(d)
		if content || len(bytes.Trim(bare, " \t\x1A")) > 0 {
			filled++
		}
	}
	return filled
}

func (t *Text) takeQuoted(d Dialect) {
	for t.take(); t.peek() != end; {
		t.take()
		closing := t.last == d.Quote
		if closing && t.peek() != int(d.Quote) {
			return
		}
		if (closing || d.Escape != 0 && t.last == d.Escape) && t.peek() != end {
			t.take()
		}
	}
}

// takeBare takes the rest of a cell, in which a quote is plain text, and reports whether a delimiter ended it.
func (t *Text) takeBare(d Dialect) (cell []byte, more bool) {
	start := len(t.record)
	for c := t.peek(); c != end && !isBreak(c); c = t.peek() {
		t.take()
		if d.Escape != 0 && d.Escape != d.Quote && t.last == d.Escape && t.peek() != end {
			t.take()
			continue
		}
		for _, delimiter := range d.Delimiters {
			if t.last == delimiter[len(delimiter)-1] && bytes.HasSuffix(t.record[start:], []byte(delimiter)) {
				return t.record[start : len(t.record)-len(delimiter)], true
			}
		}
	}
	return t.record[start:], false
}
