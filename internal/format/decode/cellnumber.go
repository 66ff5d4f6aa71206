package decode

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// numberCell reads a number with either decimal mark, and with or without separators between its thousands.
func (r *Reader) numberCell(f *field, text string) (row.Value, bool) {
	mark := r.Settings.DecimalMark
	groupLike := len(text) > 4 && text[len(text)-4] == '.'
	if mark == '.' || mark == 0 && !groupLike {
		if v, err := codec.Parse(f.typ, text); err == nil {
			return v, true
		}
	}
	withPoint, point := plainNumber(text, '.')
	withComma, comma := plainNumber(text, ',')
	if mark == 0 && point && comma && withPoint != withComma {
		mark = r.likelyMark(f, text)
		if mark == 0 {
			return r.failAmbiguous(text, withPoint, withComma, Decimal, "point", "comma")
		}
	}
	switch {
	case point && mark != ',':
		return r.parseCell(f, withPoint)
	case comma && mark != '.':
		return r.parseCell(f, withComma)
	case point || comma:
		r.Fail("%s is not a number under %s", codec.Quote(text), r.Spell(Decimal, map[byte]string{'.': "point", ',': "comma"}[mark]))
		return row.Null, false
	default:
		return r.parseCell(f, text)
	}
}

// likelyMark returns the decimal mark of a number such as 1.234 or 1,234, or 0 if nothing shows it.
func (r *Reader) likelyMark(f *field, text string) byte {
	switch c := r.conventions(); {
	case c.point && c.comma:
		return 0
	case c.comma:
		return ','
	case c.point, !c.Semicolons && (strings.Contains(text, ".") || f.kind.IsInteger()):
		return '.'
	default:
		return 0
	}
}

// plainNumber rewrites a number that has the given decimal mark as SQL writes it, and reports whether it is one.
func plainNumber(text string, mark byte) (string, bool) {
	sign := ""
	if inner, ok := strings.CutPrefix(text, "("); ok && strings.HasSuffix(inner, ")") {
		sign, text = "-", inner[:len(inner)-1]
	} else if rest := strings.TrimPrefix(strings.TrimPrefix(text, "-"), "−"); rest != text {
		sign, text = "-", rest
	} else if rest, ok := strings.CutSuffix(text, "-"); ok {
		sign, text = "-", rest
	} else {
		text = strings.TrimPrefix(text, "+")
	}
	exponent := ""
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		text, exponent = text[:i], text[i:]
		if !allDigits(strings.TrimLeft(exponent[1:], "+-")) {
			return "", false
		}
	}
	whole, fraction, marked := strings.Cut(text, string(mark))
	whole, ok := ungroup(whole, mark)
	if !ok || !allDigits(fraction) || whole == "" && fraction == "" {
		return "", false
	}
	if marked {
		return sign + whole + "." + fraction + exponent, true
	}
	return sign + whole + exponent, true
}

// ungroup returns the digits of 1,234,567 or 12,34,567, whichever separator is between the groups.
func ungroup(text string, mark byte) (string, bool) {
	separator, size := utf8.DecodeRuneInString(strings.TrimLeft(text, "0123456789"))
	if size == 0 {
		return text, true
	}
	if separator == rune(mark) || !strings.ContainsRune(".,'’", separator) && !unicode.IsSpace(separator) {
		return "", false
	}
	groups := strings.Split(text, string(separator))
	for i, group := range groups {
		fewest := 2
		if i == 0 {
			fewest = 1
		} else if i == len(groups)-1 || separator != ',' {
			fewest = 3
		}
		if len(group) < fewest || len(group) > 3 || !allDigits(group) {
			return "", false
		}
	}
	return strings.Join(groups, ""), text[0] != '0'
}

func allDigits(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
}
