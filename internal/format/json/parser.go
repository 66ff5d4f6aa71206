package json

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/joinery/joinery/internal/format/decode"
)

// parser finds the events among objects and arrays of objects. Their values are read by the decode.Reader.
type parser struct {
	*decode.Reader
	place    place
	position int // of the last event among those in arrays
}

// NewParser returns a parser of JSON.
func NewParser(r *decode.Reader) decode.Parser { return &parser{Reader: r} }

// place is where the parser is between two events.
type place uint8

const (
	atStart place = iota
	betweenObjects
	betweenArrays
	arrayOpened
	afterComma
	afterElement
)

func (p *parser) inArray() bool { return p.place >= arrayOpened }

// pass moves past c if it is the punctuation of an array of events that may come next.
func (p *parser) pass(c byte) bool {
	switch {
	case c == '[' && (p.place == atStart || p.place == betweenArrays):
		p.place = arrayOpened
	case c == ']' && (p.place == arrayOpened || p.place == afterElement):
		p.place = betweenArrays
	case c == ',' && p.place == afterElement:
		p.place = afterComma
	default:
		return false
	}
	return true
}

// maxQuickPause is the most events that go by the general path after QuickEvents has read none. Trying it so seldom
// costs little on input that it can never read.
const maxQuickPause = 64

func (p *parser) Parse(at int) (int, error) {
	if !p.Windowed() {
		p.place, p.position = atStart, 0
	}
	data := p.Data
	mayBeQuick := !p.Settings.RequireFields && p.Mode != decode.InPieces
	for pause := 0; !p.Full(); pause-- {
		start := decode.SkipSpace(data, at)
		if pause <= 0 && p.place == betweenObjects && mayBeQuick {
			if end := p.QuickEvents(start); end > start {
				at = end
				continue
			}
			pause = min(p.Rows()/4, maxQuickPause)
		}
		switch {
		case start == len(data):
			return p.endWindow(at)
		case data[start] != '{' && p.pass(data[start]):
			at = start + 1
			continue
		case p.place == afterElement:
			p.Expected(start, "a comma or ] after the event")
			return at, p.Refuse(p.faultLine(start))
		}
		end, err := p.event(start)
		if err != nil || end == start {
			return start, err
		}
		at = end
		if p.inArray() {
			p.place, p.position = afterElement, p.position+1
		} else if p.place == atStart {
			p.place = betweenObjects
		}
	}
	return at, nil
}

// endWindow passes the white space from Data[at] to the window's end.
func (p *parser) endWindow(at int) (int, error) {
	end := len(p.Data)
	if p.Final && p.inArray() {
		p.Expected(end, "the ] that closes the array")
		return at, p.Refuse(p.faultLine(end))
	}
	if !p.Final && end > at && p.Data[end-1] == '\r' {
		end-- // a line feed may follow
	}
	return end, nil
}

// event takes or rejects the event at Data[start], and returns where to go on, which is start if more must be read first.
func (p *parser) event(start int) (int, error) {
	end := p.JSONEvent(start)
	if end != decode.Failed && (decode.ByteAt(p.Data, end) == '\n' || p.endsCleanly(end)) {
		return end, p.KeepRow(start, end)
	}
	if err := p.DropRow(); err != nil {
		return start, err
	}
	return p.badEvent(start)
}

// endsCleanly reports whether what follows an event on its line can be another, so that a line is bad as a whole.
func (p *parser) endsCleanly(end int) bool {
	if p.inArray() {
		return true
	}
	next := decode.SkipSpace(p.Data, end)
	if next == len(p.Data) || p.Data[next] == '{' || p.Data[next] == '[' || bytes.ContainsAny(p.Data[end:next], "\r\n") {
		return true
	}
	p.Expected(next, "a new line or another object after the event")
	return false
}

func (p *parser) badEvent(start int) (int, error) {
	// A fault in the syntax replaces one in a value, since only sound syntax shows where the event ends.
	end := p.SkipJSON(start)
	if end != decode.Failed && p.endsCleanly(end) {
		if end == len(p.Data) && !p.Final {
			return start, nil
		}
		return end, p.Reject(p.faultLine(start), start, end)
	}
	rest := p.Data[p.Fault.At:]
	if !p.Final && len(rest) <= decode.LongestToken && !bytes.Contains(rest, []byte{'\n'}) {
		return start, nil // the window may have cut a token
	}
	if p.inArray() || p.Mode == decode.InFile && len(rest) == 0 {
		return start, p.Refuse(p.faultLine(start))
	}
	end, sure := p.afterBrokenEvent(start)
	if !sure && !p.Final && p.Settings.SkipBad {
		return start, nil
	}
	return end, p.Reject(p.faultLine(start), start, end)
}

// faultLine returns the Line of the event at Data[start], and adds the exact place of a syntax fault to its detail.
func (p *parser) faultLine(start int) int {
	line := p.LineAt(start)
	if p.Fault.Syntax && p.Fault.At < len(p.Data) && p.Fault.Detail != "" {
		syntaxLine := line + bytes.Count(p.Data[start:p.Fault.At], []byte{'\n'})
		if syntaxLine != line || p.inArray() {
			p.Fault.Detail += fmt.Sprintf(" (on line %d)", syntaxLine)
		}
	}
	if p.inArray() && !p.Windowed() {
		return p.position + 1
	}
	return line
}

// afterBrokenEvent returns the end of the line of Data[start] or, if the event is laid out over several lines,
// of its last, so that the objects nested in it are not taken for events. It is not sure if the event may go on past Data.
func (p *parser) afterBrokenEvent(start int) (end int, sure bool) {
	line, end := p.RestOfLine(start)
	line = strings.TrimSpace(line)
	if line == "" || !strings.Contains("{[,", line[len(line)-1:]) {
		return end, p.Data[end-1] == '\n'
	}
	indent := 0
	for c := decode.ByteAt(p.Data, start-1); c == ' ' || c == '\t'; c = decode.ByteAt(p.Data, start-1-indent) {
		indent++
	}
	for end < len(p.Data) {
		line, next := p.RestOfLine(end)
		text := strings.TrimLeft(line, " \t")
		if text != "" && len(line)-len(text) <= indent && !strings.Contains(`}]"`, text[:1]) {
			break
		}
		end = next
	}
	return end, end < len(p.Data)
}
