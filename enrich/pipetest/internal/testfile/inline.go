package testfile

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// The rows under a command are JSON objects, or a table whose cells are parted by | or by commas. A table's rows are
// turned into objects too, so that every value is read as it would be in a post.

// An object is a row as JSON, whose Values are yet to be read.
type object struct {
	Row
	text []byte
}

var (
	jsonLine = regexp.MustCompile(`^([-+]\w)?\s*(\{.*)$`)
	// rule is a line that only draws a table, as in Markdown or in the output of joinery sql.
	rule       = regexp.MustCompile(`^[-+|: ]*--[-+|: ]*$`)
	quotedCell = regexp.MustCompile(`^"((?:[^"]|"")*)"`)
)

func (r Rows) isJSON() bool { return jsonLine.MatchString(r.lines[0].text) }

func (r Rows) objects(columns []row.Column) ([]object, error) {
	switch {
	case len(r.lines) == 0:
		return nil, nil
	case r.isJSON():
		return r.jsonObjects(columns)
	default:
		return r.tableObjects(columns)
	}
}

func (r Rows) jsonObjects(columns []row.Column) (objects []object, err error) {
	match := decode.FieldMatcher(columns)
	for _, l := range r.lines {
		parts := jsonLine.FindStringSubmatch(l.text)
		if parts == nil || parts[1] != "" && !r.hasOps {
			return nil, l.Errorf("the first row is JSON, so each line must be one JSON object")
		}
		o := object{Row{Place: l.Place}, []byte(parts[2])}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(o.text, &fields); err != nil {
			return nil, l.Errorf("this line is not one whole JSON object: %v", err)
		}
		if o.Named, err = findColumns(l.Place, slices.Sorted(maps.Keys(fields)), columns, match); err != nil {
			return nil, err
		}
		if r.hasOps {
			if o.Op, err = parseOp(l.Place, parts[1]); err != nil {
				return nil, err
			}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func findColumns(at Place, names []string, columns []row.Column, match func(string) int) (found []int, err error) {
	for _, name := range names {
		c := match(name)
		if c == decode.NoColumn {
			return nil, errUnknownColumn(at, name, columns)
		}
		if slices.Contains(found, c) {
			return nil, at.Errorf("the column %s is named twice", columns[c].Name)
		}
		found = append(found, c)
	}
	return found, nil
}

func parseOp(at Place, text string) (changelog.Op, error) {
	for op := changelog.Insert; op <= changelog.Delete; op++ {
		if strings.EqualFold(text, op.String()) {
			return op, nil
		}
	}
	return 0, at.Errorf("a change starts with +I, -U, +U or -D")
}

// withoutRules drops the line under a header, and those of a box. Dashes anywhere else are values.
func withoutRules(lines []line) (kept []line) {
	for i, l := range lines {
		underHeader := i == 1 && len(kept) == 1 && strings.Contains(l.text, "--") && strings.ContainsAny(l.text, "|+")
		if !rule.MatchString(l.text) || !underHeader && !strings.HasPrefix(l.text, "+--") {
			kept = append(kept, l)
		}
	}
	return kept
}

func (r Rows) tableObjects(columns []row.Column) (objects []object, err error) {
	lines := withoutRules(r.lines)
	if len(lines) == 0 {
		return nil, nil
	}
	header := lines[0]
	layout := layout{delimiter: "|", framed: header.text[0] == '|'}
	if !strings.Contains(header.text, "|") && strings.Contains(header.text, ",") {
		layout.delimiter = ","
	}
	headings, err := layout.split(header)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, heading := range headings {
		names = append(names, unquote(heading.text))
	}
	if r.hasOps {
		if !strings.EqualFold(names[0], "op") || len(names) == 1 {
			return nil, header.Errorf("the header of changes is op, for +I, -U, +U or -D, and then some columns")
		}
		names = names[1:]
	}
	named, err := findColumns(header.Place, names, columns, decode.FieldMatcher(columns))
	if err != nil {
		return nil, err
	}
	for _, l := range lines[1:] {
		cells, err := layout.split(l)
		if err != nil {
			return nil, err
		}
		if len(cells) != len(headings) {
			return nil, l.Errorf("the header has %d cells, but this row has %d; put a value that has a %q in double quotes", len(headings), len(cells), layout.delimiter)
		}
		o := object{Row{Place: l.Place, Named: named}, []byte("{")}
		if r.hasOps {
			if o.Op, err = parseOp(l.Place, cells[0].text); err != nil {
				return nil, err
			}
			cells = cells[1:]
		}
		for i, c := range named {
			o.text = append(codec.AppendString(o.text, columns[c].Name), ':')
			o.text = append(cells[i].appendJSON(o.text, columns[c].Type.Kind), ',')
		}
		o.text[len(o.text)-1] = '}'
		objects = append(objects, o)
	}
	return objects, nil
}

// A layout is how a table's header is written.
type layout struct {
	delimiter string
	// framed says that each line starts and ends with the delimiter.
	framed bool
}

type cell struct {
	text   string
	quoted bool
}

func (t layout) split(l line) (cells []cell, err error) {
	rest := l.text
	if t.framed {
		rest = strings.TrimSuffix(strings.TrimPrefix(rest, t.delimiter), t.delimiter)
	}
	for more := true; more; {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		quoted, start := quotedCell.FindStringSubmatch(rest), leadingJSON(rest)
		if quoted != nil {
			start = quoted[0]
		}
		var tail string
		tail, rest, more = strings.Cut(rest[len(start):], t.delimiter)
		switch text := strings.TrimSpace(start + tail); {
		case quoted != nil && text == start:
			cells = append(cells, cell{strings.ReplaceAll(quoted[1], `""`, `"`), true})
		case strings.HasPrefix(text, `"`):
			return nil, l.Errorf(`a cell that starts with " must end with one; write "" for a quote within it`)
		default:
			cells = append(cells, cell{text: text})
		}
	}
	return cells, nil
}

// leadingJSON returns the array or object that text starts with, if any. A delimiter within that ends no cell.
func leadingJSON(text string) string {
	var value json.RawMessage
	if !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") || json.NewDecoder(strings.NewReader(text)).Decode(&value) != nil {
		return ""
	}
	return string(value)
}

func (c cell) appendJSON(dst []byte, kind row.Kind) []byte {
	switch {
	case !c.quoted && (c.text == "NULL" || !kind.IsText() && (c.text == "" || strings.EqualFold(c.text, "null"))):
		return append(dst, "null"...)
	case kind.IsNested() && json.Valid([]byte(c.text)):
		return append(dst, c.text...)
	default:
		return codec.AppendString(dst, c.text)
	}
}

// Cell writes a value as a table's cell. Two values of a type are equal exactly if their cells are.
func Cell(t *row.Type, value row.Value) string {
	switch {
	case value.IsNull():
		return "NULL"
	case t.Kind.IsFloating() && value.Float() == 0: // of either sign
		return "0.0"
	case t.Kind.IsNested():
		return string(codec.AppendJSON(nil, t, value, codec.Style{}))
	case t.Kind.IsBinary() && len(value.Bytes()) > 0:
		return strings.Trim(string(codec.AppendJSON(nil, t, value, codec.Style{})), `"`)
	}
	text := string(codec.AppendText(nil, t, value))
	if text == "" || text == "NULL" || text != strings.TrimSpace(text) || strings.Contains(text, "|") || text[0] == '"' || text[0] == '#' {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
