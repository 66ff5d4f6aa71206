package sql

import (
	"regexp"
	"strconv"
	"unicode/utf16"

	"github.com/joinery/joinery/internal/problem"
)

// charsetPrefix starts a literal that names its character set, which changes nothing here.
var charsetPrefix = regexp.MustCompile(`^(?i:N|_UTF8|_UTF16|_LATIN1)'`)

var (
	escapedLiteral = regexp.MustCompile(`(?s)^[eE]'((?:[^'\\]|\\.|'')*)'`)
	literalEscape  = regexp.MustCompile(`(?s)''|(?:\\u[[:xdigit:]]{4})+|\\(?:U[[:xdigit:]]{8}|x[[:xdigit:]]{1,2}|[0-7]{1,3}|.)`)
	simpleEscapes  = map[string]string{`''`: "'", `\'`: "'", `\\`: `\`, `\b`: "\b", `\f`: "\f", `\n`: "\n", `\r`: "\r", `\t`: "\t"}
)

// scanEscaped reads E'…', in which a backslash escapes as in C. One that starts no escape stays.
func (t *token) scanEscaped(rest string) *problem.Error {
	match := escapedLiteral.FindStringSubmatch(rest)
	if match == nil {
		return t.Errorf(problem.BadSQL, "the ' that opens here is never closed")
	}
	t.kind, t.raw, t.value = tokenString, match[0], literalEscape.ReplaceAllStringFunc(match[1], unescape)
	return nil
}

func unescape(escape string) string {
	if plain, ok := simpleEscapes[escape]; ok {
		return plain
	}
	digits, base := escape[1:], 8
	switch escape[1] {
	case 'u':
		var units []uint16
		for rest := escape; len(rest) >= len(`\u0000`); rest = rest[len(`\u0000`):] {
			unit, _ := strconv.ParseUint(rest[2:len(`\u0000`)], 16, 16)
			units = append(units, uint16(unit))
		}
		if units != nil {
			return string(utf16.Decode(units))
		}
	case 'x', 'U':
		digits, base = escape[2:], 16
	}
	if code, err := strconv.ParseInt(digits, base, 32); err == nil {
		return string(rune(code))
	}
	return escape
}
