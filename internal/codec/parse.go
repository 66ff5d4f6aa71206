package codec

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

// maxQuotedBytes is how much of a bad value an error repeats.
const maxQuotedBytes = 60

// Quote returns the start of text in quotes, fit for an error message.
func Quote(text string) string {
	if len(text) <= maxQuotedBytes {
		return strconv.Quote(text)
	}
	end := maxQuotedBytes
	for end > maxQuotedBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return strconv.Quote(text[:end] + "…")
}

// Parse reads a scalar of type t as an event or a filter spells it. Text aliases its argument;
// for every other type, spaces around the value do not count.
func Parse(t *row.Type, text string) (row.Value, error) {
	if t.Kind.IsText() {
		if !utf8.ValidString(text) {
			return row.Null, fmt.Errorf("%s is not valid UTF-8", Quote(text))
		}
		return row.String(text), nil
	}
	text = trim(text)
	switch t.Kind {
	case row.KindBoolean:
		return parseBool(text)
	case row.KindTinyInt, row.KindSmallInt, row.KindInt, row.KindBigInt:
		return parseInteger(text, t.Kind)
	case row.KindIntervalMonths, row.KindIntervalMillis:
		return parseInteger(text, row.KindBigInt)
	case row.KindFloat, row.KindDouble:
		return parseFloat(text, t.Kind)
	case row.KindDecimal:
		return ParseDecimal(text, t.Precision, t.Scale)
	case row.KindBinary, row.KindVarbinary:
		return parseBase64(text)
	case row.KindDate, row.KindTime, row.KindTimestamp, row.KindTimestampLTZ:
		return ParseIn(t, text, AnyUnit)
	default:
		return row.Null, fmt.Errorf("%s cannot be read as %s", Quote(text), t)
	}
}

// ParseExactly is Parse for a value to look for. It refuses one that t would round, since that would find another.
func ParseExactly(t *row.Type, text string) (row.Value, error) {
	v, err := Parse(t, text)
	if err != nil {
		return v, err
	}
	rounded := false
	if n := new(numeral); t.Kind == row.KindDecimal && n.scan(trim(text)) {
		_, rounded = n.firstNonZero(int64(len(n.whole)+t.Scale) + n.exponent)
	} else if t.Kind == row.KindTime || t.Kind.IsTimestamp() {
		finest, _ := Parse(&row.Type{Kind: t.Kind, Precision: 9}, text) // it has been read once
		rounded = !finest.Same(v)
	}
	if rounded {
		return row.Null, fmt.Errorf("%s has more digits after the point than %s holds", Quote(text), t)
	}
	return v, nil
}

// trim is strings.TrimSpace, quicker where there is nothing to trim.
func trim(text string) string {
	if text != "" && text[0]-'!' < '~'-' ' && text[len(text)-1]-'!' < '~'-' ' {
		return text
	}
	return strings.TrimSpace(text)
}

var booleanWords = [...]string{"false", "true", "0", "1", "no", "yes", "f", "t", "n", "y", "off", "on"}

func parseBool(text string) (row.Value, error) {
	for i, word := range booleanWords {
		if len(text) == len(word) && strings.EqualFold(text, word) {
			return row.Bool(i%2 == 1), nil
		}
	}
	return row.Null, fmt.Errorf("%s is not a BOOLEAN; write true or false", Quote(text))
}

func parseFloat(text string, kind row.Kind) (row.Value, error) {
	size := 64
	if kind == row.KindFloat {
		size = 32
	}
	f, err := strconv.ParseFloat(text, size)
	switch {
	case err != nil && math.IsInf(f, 0):
		return row.Null, fmt.Errorf("%s is out of range for %s", Quote(text), kind)
	case err != nil || strings.IndexByte(text, 'x') >= 0 || strings.IndexByte(text, 'X') >= 0 ||
		strings.IndexByte(text, '_') >= 0: // which only Go allows
		return row.Null, fmt.Errorf("%s is not a number, which %s needs", Quote(text), kind)
	}
	return row.Float(f), nil
}

func parseBase64(text string) (row.Value, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	b, err := encoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return row.Null, fmt.Errorf("%s is not base64, which is how bytes are written", Quote(text))
	}
	return row.Bytes(b), nil
}
