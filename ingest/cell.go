package ingest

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

// cell reads a value as people and spreadsheets write it, and sets the fault if it cannot.
func (r *run) cell(f *field, text string) (row.Value, bool) {
	if r.options.hasNull && text == r.options.null {
		return row.Null, true
	}
	if !utf8.ValidString(text) {
		text = mendEmojis(text)
		if !utf8.ValidString(text) {
			r.failEncoding()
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

// cellOrNull is cell under NullBad.
func (r *run) cellOrNull(f *field, text string) (row.Value, bool) {
	v, ok := r.cell(f, text)
	return v, ok || r.options.NullBad && r.mayPassOver()
}

func (r *run) parseCell(f *field, text string) (row.Value, bool) {
	v, end := r.parse(f, text, 0)
	return v, end != failed
}

// nestedCell reads JSON or, as Flink writes them, the parts of an ARRAY or ROW with a delimiter between.
func (r *run) nestedCell(f *field, text string) (row.Value, bool) {
	if text[0] == '[' || text[0] == '{' || f.key != nil {
		v, end := r.embeddedJSON(f, row.String(text).Bytes(), 0, 0)
		return v, end != failed
	}
	base, count := len(r.stack), 0
	defer func() { r.stack = r.stack[:base] }()
	for part := range strings.SplitSeq(text, cmp.Or(r.options.arrayDelimiter, ";")) {
		inner, step := f.elem, subscript(count+1)
		count++
		if f.record != nil {
			if count > len(f.record.fields) {
				break
			}
			inner = &f.record.fields[count-1]
			step = "." + inner.name
		}
		if v, ok := r.cellOrNull(inner, part); !ok || !r.push(inner, v) {
			r.inside(step)
			return row.Null, false
		}
	}
	if f.record != nil && count != len(f.record.fields) {
		r.fail("%s does not have one part for each field of %s", codec.Quote(text), f.typ)
		return row.Null, false
	}
	return r.popList(base), true
}

// habits records which conventions an input's unambiguous cells follow. Where they all follow one, it settles the rest.
type habits struct {
	point, comma         bool
	dayFirst, monthFirst bool
}

// survey returns the habits of the rows read so far and of those in this window.
func (r *run) survey() *habits {
	c := &r.csv
	if c.surveyed || c.scanner == nil {
		return &c.habits
	}
	c.surveyed = true
	s, text := *c.scanner, c.window
	s.cells = nil
	for at := 0; at < len(text); {
		at = s.scan(text, at)
		if at == len(text) && !r.final || s.broken != "" || len(s.cells) < len(c.columns) {
			continue
		}
		for i, column := range c.columns {
			if column != unknown {
				c.habits.observe(r.record.fields[column].kind, strings.TrimSpace(s.cells[i]))
			}
		}
	}
	return &c.habits
}

func (h *habits) observe(kind row.Kind, text string) {
	switch {
	case kind.IsNumeric() && strings.ContainsAny(text, ".,"):
		_, point := plainNumber(text, '.')
		_, comma := plainNumber(text, ',')
		h.point, h.comma = h.point || point && !comma, h.comma || comma && !point
	case kind == row.KindDate || kind.IsTimestamp():
		if d, ok := splitDate(text); ok && d.unordered {
			h.dayFirst, h.monthFirst = h.dayFirst || d.day > 12 && d.month <= 12, h.monthFirst || d.month > 12 && d.day <= 12
		}
	}
}

func (r *run) failAmbiguous(text, one, other, setting, oneValue, otherValue string) (row.Value, bool) {
	r.fail("%s may mean %s or %s; say which with %s or %s", codec.Quote(text), one, other,
		r.options.spell(setting, oneValue), r.options.spell(setting, otherValue))
	r.fault.ambiguous = true
	return row.Null, false
}
