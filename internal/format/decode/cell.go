package decode

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// nullWords stand for NULL in a column that is not text.
var nullWords = []string{"", "null", `\N`, "na", "n/a", "#n/a", "none", "nil"}

// localBooleans are what spreadsheets in other languages write.
var localBooleans = map[string]bool{
	"wahr": true, "falsch": false, "ja": true, "nein": false, "vrai": true, "faux": false, "oui": true, "non": false,
	"verdadero": true, "verdadeiro": true, "vero": true, "falso": false, "waar": true, "onwaar": false,
}

func isNullWord(text string) bool {
	return len(text) <= len("null") && (text == "" || text[0]-'0' > 9) &&
		slices.ContainsFunc(nullWords, func(word string) bool { return strings.EqualFold(word, text) })
}

// SetCell reads text into one column of a row, and sets the Fault if it cannot.
func (r *Reader) SetCell(values []row.Value, column int, text string) (ok bool) {
	f := &r.record.fields[column]
	if f.unread {
		return true
	}
	// Plain integers are the commonest cells, and need none of the checks for other spellings.
	if f.max != 0 && r.Settings.Null == nil {
		if n, plain := codec.SmallInteger(text); plain && n <= f.max && n >= ^f.max {
			values[column] = row.Int(n)
			return true
		}
	}
	values[column], ok = r.cell(f, text)
	if ok || r.takesAsNull() {
		return true
	}
	r.inside("." + f.name)
	return false
}

// MayBeCell reports whether text looks like a value of a column, however ambiguous.
func (r *Reader) MayBeCell(column int, text string) bool {
	f := &r.record.fields[column]
	if f.kind.IsText() || f.kind.IsNested() {
		return true
	}
	_, ok := r.cell(f, text)
	return ok || r.Fault.ambiguous
}

// cell reads a value as people and spreadsheets write it, and sets the fault if it cannot.
func (r *Reader) cell(f *field, text string) (row.Value, bool) {
	if null := r.Settings.Null; null != nil && text == *null {
		return row.Null, true
	}
	if !utf8.ValidString(text) {
		text = mendEmojis(text)
		if !utf8.ValidString(text) {
			r.FailEncoding()
			return row.Null, false
		}
	}
	if f.kind.IsText() {
		return row.String(text), true
	}
	switch text = strings.TrimSpace(text); {
	case text == "" || !f.kind.IsBinary() && isNullWord(text):
		return row.Null, true
	case f.kind.IsNested():
		return r.nestedCell(f, text)
	case f.kind.IsNumeric():
		return r.numberCell(f, text)
	case f.kind == row.KindDate || f.kind.IsTimestamp():
		return r.dateCell(f, text)
	case f.kind.IsBinary():
		text = strings.TrimPrefix(text, "'") // which keeps a spreadsheet from running base64 that starts with +
	case f.kind == row.KindTime:
		text = twentyFourHours(text)
	case f.kind == row.KindBoolean:
		if truth, ok := localBooleans[strings.ToLower(text)]; ok {
			return row.Bool(truth), true
		}
	}
	return r.parseCell(f, text)
}

func (r *Reader) parseCell(f *field, text string) (row.Value, bool) {
	v, end := r.parse(f, text, 0)
	return v, end != Failed
}

// nestedCell reads JSON or, as Flink writes them, the parts of an ARRAY or ROW with a delimiter between.
func (r *Reader) nestedCell(f *field, text string) (row.Value, bool) {
	if text[0] == '[' || text[0] == '{' || f.key != nil {
		v, end := r.embeddedJSON(f, row.String(text).Bytes(), 0, 0)
		return v, end != Failed
	}
	base, count := len(r.stack), 0
	defer func() { r.stack = r.stack[:base] }()
	for part := range strings.SplitSeq(text, cmp.Or(r.Settings.ArrayDelimiter, ";")) {
		inner, step := f.elem, subscript(count+1)
		count++
		if f.record != nil {
			if count > len(f.record.fields) {
				break
			}
			inner = &f.record.fields[count-1]
			step = "." + inner.name
		}
		if v, ok := r.cell(inner, part); !ok && !r.takesAsNull() || !r.push(inner, v) {
			r.inside(step)
			return row.Null, false
		}
	}
	if f.record != nil && count != len(f.record.fields) {
		r.Fail("%s does not have one part for each field of %s", codec.Quote(text), f.typ)
		return row.Null, false
	}
	return r.popList(base), true
}

// Conventions records how an input's unambiguous cells are written. Where they all agree, that settles the others.
type Conventions struct {
	// Semicolons says that they part the cells, as is usual where numbers have a decimal comma.
	Semicolons bool

	point, comma         bool
	dayFirst, monthFirst bool
}

func (r *Reader) conventions() Conventions {
	if r.Survey == nil {
		return Conventions{}
	}
	return r.Survey()
}

// Observe takes note of one cell.
func (c *Conventions) Observe(kind row.Kind, text string) {
	switch {
	case kind.IsNumeric() && strings.ContainsAny(text, ".,"):
		_, point := plainNumber(text, '.')
		_, comma := plainNumber(text, ',')
		c.point = c.point || point && !comma
		c.comma = c.comma || comma && !point
	case kind == row.KindDate || kind.IsTimestamp():
		if d, ok := splitDate(text); ok && d.unordered {
			c.dayFirst = c.dayFirst || d.day > 12 && d.month <= 12
			c.monthFirst = c.monthFirst || d.month > 12 && d.day <= 12
		}
	}
}

func (r *Reader) failAmbiguous(text, one, other string, setting *Setting, oneValue, otherValue string) (row.Value, bool) {
	r.Fail("%s may mean %s or %s; say which with %s or %s", codec.Quote(text), one, other,
		r.Spell(setting, oneValue), r.Spell(setting, otherValue))
	r.Fault.ambiguous = true
	return row.Null, false
}
