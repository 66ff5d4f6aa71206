package eventfile

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// JSON reads objects that follow one another, or the elements of arrays.
type JSON struct {
	Text  *Text
	place place
}

type place uint8

const (
	outsideArrays place = iota
	amongObjects
	arrayOpened
	afterComma
	afterElement
)

// Next returns the next event, or io.EOF. Outside an array a broken one is returned too, for the server to judge.
func (j *JSON) Next() (Record, error) {
	t := j.Text
	for t.begin(isSpace) {
		switch c := t.peek(); {
		case c == '[' && j.place == outsideArrays:
			j.place = arrayOpened
		case c == ']' && (j.place == arrayOpened || j.place == afterElement):
			j.place = outsideArrays
		case c == ',' && j.place == afterElement:
			j.place = afterComma
		case j.place == afterElement:
			return Record{}, &Fault{t.line, "a comma or ] must follow an event in an array"}
		case j.place >= arrayOpened:
			j.place = afterElement
			return t.element()
		default:
			j.place = amongObjects
			t.takeObject()
			return t.finishEvent()
		}
		t.skip()
	}
	if j.place >= arrayOpened && errors.Is(t.err, io.EOF) {
		return Record{}, &Fault{t.line, "the file ends before the ] that closes its array"}
	}
	return Record{}, t.err
}

func isSpace(c int) bool { return c == ' ' || c == '\t' || isBreak(c) }

// nesting follows brackets and strings. A line break ends a string, since a sound one holds none.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) pass(c byte) {
	switch {
	case isBreak(int(c)):
		n.inString, n.escaped = false, false
	case n.escaped:
		n.escaped = false
	case c == '"':
		n.inString = !n.inString
	case n.inString:
		n.escaped = c == '\\'
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}

func (n *nesting) closed() bool { return n.depth <= 0 && !n.inString }

func (t *Text) element() (Record, error) {
	var n nesting
	for c := t.peek(); c != end && (!n.closed() || c != ',' && c != ']' && !isSpace(c)); c = t.peek() {
		t.take()
		n.pass(t.last)
		if n.closed() && t.last == '}' {
			break
		}
	}
	var syntax *json.SyntaxError
	switch {
	case t.err != nil && !errors.Is(t.err, io.EOF):
	case len(t.record) == 0:
		return Record{}, &Fault{t.line, "an event must follow a comma in an array"}
	case !json.Valid(t.record) && errors.As(json.Unmarshal(t.record, new(json.RawMessage)), &syntax):
		return Record{}, &Fault{t.start + Breaks(t.record[:max(syntax.Offset-1, 0)]), "the array is not valid JSON: " + syntax.Error()}
	}
	return t.finishEvent()
}

// takeObject takes an event and any junk on its last line. One that is never closed ends before
// the first unindented object that cannot be a part of it.
func (t *Text) takeObject() {
	var n nesting
	var visible byte
	for c := t.peek(); c != end; c = t.peek() {
		if n.depth <= 0 && isBreak(c) ||
			c == '{' && len(t.record) > 0 && (n.closed() && visible == '}' || isBreak(int(t.last)) && !strings.ContainsRune("[,:", rune(visible))) {
			return
		}
		t.take()
		n.pass(t.last)
		if !isSpace(c) {
			visible = t.last
		}
	}
}

// finishEvent makes null of an array that stands in an event's place. Both are bad events,
// but at the start of a batch the array would pass for a list of them.
func (t *Text) finishEvent() (Record, error) {
	if len(t.record) > 0 && t.record[0] == '[' {
		t.record = append(t.record[:0], "null"...)
	}
	return t.finish()
}
