package ingest

import (
	"bytes"
	"fmt"
	"strings"
)

// jsonState is the place between events, which outlasts a window.
type jsonState struct {
	place    jsonPlace
	position int // of the last event among those in arrays
}

type jsonPlace uint8

const (
	atStart jsonPlace = iota
	betweenObjects
	betweenArrays
	arrayOpened
	afterComma
	afterElement
)

func (s *jsonState) inArray() bool { return s.place >= arrayOpened }

// pass moves past c if it is the punctuation of an array of events that may come next.
func (s *jsonState) pass(c byte) bool {
	switch {
	case c == '[' && (s.place == atStart || s.place == betweenArrays):
		s.place = arrayOpened
	case c == ']' && (s.place == arrayOpened || s.place == afterElement):
		s.place = betweenArrays
	case c == ',' && s.place == afterElement:
		s.place = afterComma
	default:
		return false
	}
	return true
}

// longestToken is the most bytes by which a fault can precede the cut that causes it: a pair of \u escapes.
const longestToken = 12

// maxQuickPause is the most events that go by the general path after quickEvents has read none, so that it costs
// little on events that it never can.
const maxQuickPause = 64

func (r *run) decodeJSON(at int) (int, error) {
	data, state := r.data, &r.json
	for pause := 0; r.batch.Len() < r.maxRows; pause-- {
		start := skipSpace(data, at)
		if pause <= 0 && state.place == betweenObjects && !r.options.requireFields {
			if end := r.quickEvents(start); end > start {
				at = end
				continue
			}
			pause = min(r.batch.Len()/4, maxQuickPause)
		}
		if start == len(data) {
			if r.final && state.inArray() {
				r.expected(start, "the ] that closes the array")
				return at, r.refuse(r.jsonLine(start))
			}
			if !r.final && start > at && data[start-1] == '\r' {
				start-- // a line feed may follow
			}
			return start, nil
		}
		if state.place == afterElement || data[start] != '{' {
			if state.pass(data[start]) {
				at = start + 1
				continue
			}
			if state.place == afterElement {
				r.expected(start, "a comma or ] after the event")
				return at, r.refuse(r.jsonLine(start))
			}
		}
		end := r.event(start)
		if r.budget < 0 {
			return at, tooManyValues()
		}
		if end == failed {
			var err error
			if end, err = r.badEvent(start); err != nil || end == start {
				return start, err
			}
		}
		at = end
		if state.inArray() {
			state.place, state.position = afterElement, state.position+1
		} else if state.place == atStart {
			state.place = betweenObjects
		}
	}
	return at, nil
}

// event adds the event at data[start] to the batch.
func (r *run) event(start int) int {
	if r.data[start] != '{' {
		return r.fail(`an event must be a JSON object, such as {"id": 1}`)
	}
	values := r.addRow()
	end, known := r.object(r.record, values, start, 1)
	switch {
	case end == failed:
	case !known && !r.options.Sparse:
		r.fail("the event has none of the table's fields, which are %s", r.record.names())
	case !r.complete(r.record, values):
	case r.options.requireFields && !r.hasEveryField(start):
	case byteAt(r.data, end) == '\n' || r.endsCleanly(end):
		return end
	}
	r.dropRow()
	return failed
}

// endsCleanly reports whether what follows an event on its line can be another, so that a line is bad as a whole.
func (r *run) endsCleanly(end int) bool {
	if r.json.inArray() {
		return true
	}
	next := skipSpace(r.data, end)
	if next == len(r.data) || r.data[next] == '{' || r.data[next] == '[' || bytes.ContainsAny(r.data[end:next], "\r\n") {
		return true
	}
	r.expected(next, "a new line or another object after the event")
	return false
}

// badEvent rejects the event at data[start] and returns where to go on, which is start if more must be read first.
func (r *run) badEvent(start int) (int, error) {
	r.stack = r.stack[:0]
	// A fault in the syntax replaces one in a value, since only sound syntax shows where the event ends.
	end := r.skipValue(start, 0)
	if end != failed && r.endsCleanly(end) {
		if end == len(r.data) && !r.final {
			return start, nil
		}
		return end, r.reject(r.jsonLine(start))
	}
	if !r.final && r.fault.at+longestToken >= len(r.data) {
		return start, nil
	}
	if r.json.inArray() || r.file && r.fault.at >= len(r.data) {
		if r.fault.detail == "" {
			r.fault.detail = "the array is not valid JSON"
		}
		return start, r.refuse(r.jsonLine(start))
	}
	end = r.afterBrokenEvent(start)
	if end == len(r.data) && !r.final && r.options.SkipBad {
		return start, nil
	}
	return end, r.reject(r.jsonLine(start))
}

// jsonLine returns the Line of the event at data[start], and adds the exact place of a syntax fault to its detail.
func (r *run) jsonLine(start int) int {
	line := r.lineAt(start)
	if r.fault.syntax && r.fault.at < len(r.data) && r.fault.detail != "" {
		faultLine := line + bytes.Count(r.data[start:r.fault.at], []byte{'\n'})
		if faultLine != line || r.json.inArray() {
			r.fault.detail += fmt.Sprintf(" (on line %d)", faultLine)
		}
	}
	if r.json.inArray() && !r.file {
		return r.json.position + 1
	}
	return line
}

// afterBrokenEvent returns the end of the line of data[start] or, if the event is laid out over several lines,
// of its last, lest the objects nested in it be taken for events.
func (r *run) afterBrokenEvent(start int) int {
	line, end := r.restOfLine(start)
	line = strings.TrimSpace(line)
	if line == "" || !strings.Contains("{[,", line[len(line)-1:]) {
		return end
	}
	indent := 0
	for c := byteAt(r.data, start-1); c == ' ' || c == '\t'; c = byteAt(r.data, start-1-indent) {
		indent++
	}
	for end < len(r.data) {
		line, next := r.restOfLine(end)
		text := strings.TrimLeft(line, " \t")
		if text != "" && len(line)-len(text) <= indent && !strings.Contains(`}]"`, text[:1]) {
			break
		}
		end = next
	}
	return end
}

// hasEveryField reports whether the sound object at data[start] names every column, and sets the fault if not.
func (r *run) hasEveryField(start int) bool {
	seen := make([]bool, len(r.record.fields))
	for at, first := start+1, true; ; first = false {
		name, value, closed := r.member(at, first)
		if closed {
			break
		}
		if i, _ := r.match(r.record, view(name)); i != unknown {
			seen[i] = true
		}
		at = r.skipValue(value, 1)
	}
	for i, f := range r.record.fields {
		if !seen[i] && !f.unread {
			r.fail("it is missing, which %s forbids", r.options.spell("require_fields", "true"))
			r.inside("." + f.name)
			return false
		}
	}
	return true
}
