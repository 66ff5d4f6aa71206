package sink

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// checkKey refuses a key that the server would store as another without an error, since two keys could then
// share a row, and a delete would not find it.
func (l *layout) checkKey(values []row.Value) error {
	for _, c := range l.schema.Key {
		v, stored := values[c], l.stored[c]
		if v.IsNull() {
			return unwritableError(fmt.Sprintf("its key column %s is NULL", stored.name))
		}
		if !l.keeps(c, v) {
			return errStoredAsAnother(stored, string(codec.AppendText(nil, &l.schema.Columns[c].Type, v)))
		}
	}
	return nil
}

func errStoredAsAnother(stored *column, key string) error {
	return unwritableError(fmt.Sprintf("its key column %s is '%.100s', which a column of type %.100s would store as another value",
		stored.name, key, stored.declaration))
}

// keeps reports whether a column stores a value as it is, or else refuses it.
func (l *layout) keeps(c int, v row.Value) bool {
	t, stored := &l.schema.Columns[c].Type, l.stored[c]
	if l.isZoned(c) {
		if _, skipped, err := l.inUTC(c, v); skipped || err != nil {
			return false
		}
	}
	switch kind := t.Kind; {
	case kind.IsInteger() && stored.isInteger():
		return stored.kind != "year" || v.Int() == 0 || v.Int() > 99 // YEAR takes 24 for 2024
	case kind.IsBinary():
		return stored.kind != "binary" || len(v.Bytes()) == stored.size
	case kind.IsText():
		return stored.keepsText(v.Text(), kind == row.KindChar)
	case kind.IsFloating():
		return stored.keepsFloat(v.Float(), kind == row.KindFloat)
	case kind.IsInteger(), kind == row.KindDecimal:
		return stored.keepsNumber(string(codec.AppendText(nil, t, v)))
	case kind.IsTimestamp(), kind == row.KindTime:
		text := string(codec.AppendText(nil, t, v))
		return fractionDigits(text) <= maxFractionDigits && stored.keepsTime(text)
	}
	return true
}

func (c *column) keepsText(text string, padded bool) bool {
	switch c.kind {
	case "char":
		return padded || !strings.HasSuffix(text, " ")
	case "varchar": // spaces that do not fit are cut off
		return !strings.HasSuffix(text, " ") || utf8.RuneCountInString(text) <= c.size
	case "binary":
		return len(text) == c.size
	case "enum": // its values match under its collation, or by their number
		return c.placeOfMember(text) >= 0
	case "set": // it sorts its members, and drops a repeated one
		last := -1
		for member := range strings.SplitSeq(text, ",") {
			place := c.placeOfMember(member)
			if place <= last {
				return text == ""
			}
			last = place
		}
		return true
	case "year": // it takes '24' for 2024, and '0' for 2000
		return len(text) == 4 && strings.Trim(text, "0123456789") == "" && (text[0] != '0' || text == "0000")
	}
	if c.isInteger() && c.kind != "bit" {
		digits := strings.TrimPrefix(text, "-")
		return text == "0" || (strings.Trim(digits, "0123456789") == "" && !strings.HasPrefix(digits, "0"))
	}
	return c.keepsNumber(text) && c.keepsTime(text)
}

// placeOfMember returns where the declaration of an ENUM or a SET has a value, or -1.
func (c *column) placeOfMember(text string) int {
	return strings.Index(c.declaration, "'"+strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text)+"'")
}

func (c *column) keepsFloat(f float64, single bool) bool {
	bits := 64
	if single {
		bits = 32
	} else if c.kind == "float" && float64(float32(f)) != f {
		return false
	}
	if c.kind == "float" || c.kind == "double" {
		return c.size == 0 || fractionDigits(strconv.FormatFloat(f, 'f', -1, bits)) <= c.scale
	}
	return c.keepsNumber(strconv.FormatFloat(f, 'f', -1, bits))
}

// keepsNumber takes a number in decimal digits.
func (c *column) keepsNumber(text string) bool {
	switch {
	case c.isInteger(), c.kind == "decimal":
		return fractionDigits(text) <= c.scale
	case c.kind == "float", c.kind == "double":
		if strings.Contains(text, ".") {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		f, err := strconv.ParseFloat(text, 64)
		return err == nil && strconv.FormatFloat(f, 'f', -1, 64) == text && c.keepsFloat(f, false)
	}
	return true
}

// keepsTime takes a time or a timestamp as text.
func (c *column) keepsTime(text string) bool {
	switch day, clock, hasBoth := strings.Cut(strings.Replace(text, "T", " ", 1), " "); c.kind {
	case "date":
		return strings.Trim(clock, "0:.Z") == "" && len(day) <= len(time.DateOnly)
	case "time":
		return !hasBoth && fractionDigits(text) <= c.size
	case "datetime", "timestamp":
		return fractionDigits(text) <= c.size
	}
	return true
}

// fractionDigits counts the digits after the point, up to the last that is not 0.
func fractionDigits(text string) int {
	_, fraction, _ := strings.Cut(text, ".")
	if end := strings.IndexAny(fraction, "Z+-"); end >= 0 {
		fraction = fraction[:end]
	}
	return len(strings.TrimRight(fraction, "0"))
}
