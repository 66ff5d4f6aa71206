package sql

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/problem"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenWord
	tokenQuotedName
	tokenString
	tokenBytes
	tokenNumber
	tokenSymbol
)

type token struct {
	Pos
	kind tokenKind
	// opensQuery marks a "(" that holds a query rather than an expression or a join.
	opensQuery bool
	offset     int    // in bytes
	raw        string // as written
	value      string // a word in upper case, or what quotes hold
}

// keyword returns a word in upper case or a symbol, and "" for anything else.
func (t *token) keyword() string {
	if t.kind == tokenWord || t.kind == tokenSymbol {
		return t.value
	}
	return ""
}

const (
	byteOrderMark = "\uFEFF"
	hintOpen      = "/*+"
	hintClose     = "*/"
	// patternSymbols are those of MATCH_RECOGNIZE. As tokens, they let the statements after one be checked.
	patternSymbols = "{}?|^"
)

var longSymbols = []string{hintOpen, "<>", "!=", "<=", ">=", "=>", "||"}

type lexer struct {
	text   string
	offset int
	pos    Pos
	inHint bool
	// afterSemicolon and inSetting say that the last token ended a statement, and that this one is a SET or RESET.
	afterSemicolon, inSetting bool
}

// lex splits text into tokens, the last of which is a tokenEnd. An error comes
// with the tokens before it, so that an earlier syntax error can be reported first.
func lex(text string) ([]token, *problem.Error) {
	l := lexer{text: text, pos: Pos{1, 1}, afterSemicolon: true}
	if strings.HasPrefix(text, byteOrderMark) {
		l.offset = len(byteOrderMark)
	}
	const bytesPerToken = 4 // a guess, to save on growing the slice
	tokens := make([]token, 0, min(len(text)/bytesPerToken, MaxTokens)+1)
	for {
		t, err := l.next()
		if len(tokens) == MaxTokens && t.kind != tokenEnd {
			err = t.Errorf(problem.BadSQL, "the script has over %d words and symbols; split it up", MaxTokens)
		}
		if err != nil || t.kind == tokenEnd {
			return append(tokens, token{Pos: t.Pos, offset: t.offset}), err
		}
		tokens = append(tokens, t)
		word := t.keyword()
		l.inSetting = word != ";" && (l.inSetting || l.afterSemicolon && (word == "SET" || word == "RESET"))
		l.afterSemicolon = word == ";"
	}
}

func (l *lexer) rest() string { return l.text[l.offset:] }

// advance moves on by n bytes. A line ends at LF, CRLF or a lone CR.
func (l *lexer) advance(n int) {
	for end := l.offset + n; l.offset < end; {
		r, size := utf8.DecodeRuneInString(l.rest())
		l.offset += size
		l.pos.Column++
		if r == '\n' || r == '\r' && !strings.HasPrefix(l.rest(), "\n") {
			l.pos = Pos{l.pos.Line + 1, 1}
		}
	}
}

func (l *lexer) skipSpace() *problem.Error {
	for {
		l.advance(span(l.rest(), func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }))
		switch rest := l.rest(); {
		case strings.HasPrefix(rest, "--"), strings.HasPrefix(rest, "//"):
			l.advance(span(rest, func(r rune) bool { return r != '\n' && r != '\r' }))
		case strings.HasPrefix(rest, "/*") && !strings.HasPrefix(rest, hintOpen):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				return l.pos.Errorf(problem.BadSQL, "this comment never ends; close it with */")
			}
			l.advance(length + len("/**/"))
		default:
			return nil
		}
	}
}

func (l *lexer) next() (token, *problem.Error) {
	err := l.skipSpace()
	t := token{Pos: l.pos, offset: l.offset}
	rest := l.rest()
	if err != nil || rest == "" {
		return t, err
	}
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case first == '\'':
		err = t.scanQuoted(tokenString, rest, 0)
	case l.inSetting && !strings.ContainsRune(`=;"`, first): // Flink's SQL client takes SET key=value
		t.kind, t.raw = tokenString, rest[:span(rest, func(r rune) bool { return !unicode.IsSpace(r) && r != '=' && r != ';' })]
		t.value = t.raw
	case first == '`':
		err = t.scanQuoted(tokenQuotedName, rest, 0)
	case hasPrefixFold(rest, "x'"):
		err = t.scanBytes(rest)
	case hasPrefixFold(rest, "u&'"):
		err = t.scanUnicode(rest)
	case hasPrefixFold(rest, "e'"):
		err = t.scanEscaped(rest)
	case (first == '_' || first == 'n' || first == 'N') && charsetPrefix.MatchString(rest):
		err = t.scanQuoted(tokenString, rest, strings.IndexByte(rest, '\''))
	case isDigit(first) || first == '.' && len(rest) > 1 && isDigit(rune(rest[1])):
		err = t.scanNumber(rest)
	case isWordPart(first):
		t.kind, t.raw = tokenWord, rest[:span(rest, isWordPart)]
		t.value = strings.Map(upperASCII, t.raw)
	default:
		err = l.scanSymbol(&t)
	}
	if err == nil && !utf8.ValidString(t.raw) {
		err = notUTF8(t.Pos)
	}
	l.advance(len(t.raw))
	return t, err
}

func (l *lexer) scanSymbol(t *token) *problem.Error {
	rest := l.rest()
	for _, symbol := range longSymbols {
		if strings.HasPrefix(rest, symbol) {
			t.raw = symbol
			l.inHint = l.inHint || symbol == hintOpen
		}
	}
	switch {
	case t.raw != "":
	case l.inHint && strings.HasPrefix(rest, hintClose):
		t.raw, l.inHint = hintClose, false
	case strings.IndexByte("()[],;.+-*/%=<>:"+patternSymbols, rest[0]) >= 0:
		t.raw = rest[:1]
	default:
		return strayCharacter(t.Pos, rest)
	}
	t.kind, t.value = tokenSymbol, t.raw
	return nil
}

func strayCharacter(pos Pos, rest string) *problem.Error {
	switch r, size := utf8.DecodeRuneInString(rest); {
	case r == utf8.RuneError && size == 1, r == 0:
		return notUTF8(pos)
	case r == '"':
		return pos.Errorf(problem.BadSQL, "double quotes mean nothing in Flink SQL; write text in 'single quotes' and names in `backticks`")
	case strings.ContainsRune("‘’“”", r):
		return pos.Errorf(problem.BadSQL, "%c is a typographic quote; write text in plain 'single quotes'", r)
	case r == '#':
		return pos.Errorf(problem.BadSQL, `unexpected character "#"; a comment starts with --`)
	default:
		return pos.Errorf(problem.BadSQL, "unexpected character %q", string(r))
	}
}

func notUTF8(pos Pos) *problem.Error {
	return pos.Errorf(problem.BadSQL, "the script is not UTF-8 text; save it as UTF-8")
}

// scanQuoted reads from the quote at rest[open] to its partner. A doubled quote stands for itself.
func (t *token) scanQuoted(kind tokenKind, rest string, open int) *problem.Error {
	quote := rest[open : open+1]
	for end := open + 1; ; end++ {
		length := strings.Index(rest[end:], quote)
		if length < 0 {
			return t.Errorf(problem.BadSQL, "the %s that opens here is never closed; to put one inside quotes, double it", quote)
		}
		end += length + 1
		if !strings.HasPrefix(rest[end:], quote) {
			t.kind, t.raw = kind, rest[:end]
			t.value = strings.ReplaceAll(rest[open+1:end-1], quote+quote, quote)
			break
		}
	}
	if kind == tokenQuotedName && t.value == "" {
		return t.Errorf(problem.BadSQL, "a name cannot be empty")
	}
	return nil
}

func (t *token) scanBytes(rest string) *problem.Error {
	if err := t.scanQuoted(tokenBytes, rest, len("x")); err != nil {
		return err
	}
	decoded, err := hex.DecodeString(t.value)
	if err != nil {
		return t.Errorf(problem.BadSQL, "a binary literal holds pairs of hex digits, as in x'0A1B'")
	}
	t.value = string(decoded)
	return nil
}

func (t *token) scanUnicode(rest string) *problem.Error {
	if err := t.scanQuoted(tokenString, rest, len("u&")); err != nil {
		return err
	}
	var units []uint16 // UTF-16, because two escapes may be a surrogate pair
	for text := t.value; text != ""; {
		r, size := unescapeRune(text)
		switch {
		case size == 0:
			return t.Errorf(problem.BadSQL, `in a U& literal, a backslash starts \XXXX, \+XXXXXX or \\`)
		case utf16.IsSurrogate(r):
			units = append(units, uint16(r))
		default:
			units = utf16.AppendRune(units, r)
		}
		text = text[size:]
	}
	t.value = string(utf16.Decode(units))
	return nil
}

// unescapeRune reads the first character of a U& literal. Its size is 0 for a bad escape.
func unescapeRune(text string) (r rune, size int) {
	start, end := 1, len(`\XXXX`)
	switch {
	case text[0] != '\\':
		return utf8.DecodeRuneInString(text)
	case strings.HasPrefix(text, `\\`):
		return '\\', 2
	case strings.HasPrefix(text, `\+`):
		start, end = 2, len(`\+XXXXXX`)
	}
	if len(text) < end {
		return 0, 0
	}
	code, err := strconv.ParseUint(text[start:end], 16, 32)
	if err != nil || code > unicode.MaxRune {
		return 0, 0
	}
	return rune(code), end
}

func (t *token) scanNumber(rest string) *problem.Error {
	end := span(rest, isDigit)
	if strings.HasPrefix(rest[end:], ".") {
		end += 1 + span(rest[end+1:], isDigit)
	}
	for _, marker := range []string{"e+", "e-", "e"} {
		if !hasPrefixFold(rest[end:], marker) {
			continue
		}
		if digits := span(rest[end+len(marker):], isDigit); digits > 0 {
			end += len(marker) + digits
			break
		}
	}
	if span(rest[end:], isWordPart) > 0 {
		return t.Errorf(problem.BadSQL, "letters follow this number; put a name that starts with a digit in `backticks`, and text in 'single quotes'")
	}
	t.kind, t.raw, t.value = tokenNumber, rest[:end], rest[:end]
	return nil
}

// span returns the length in bytes of the longest prefix whose characters all match.
func span(text string, match func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, match))
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func isWordPart(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// upperASCII keeps a name such as "ın" from turning into a keyword.
func upperASCII(r rune) rune {
	if r >= utf8.RuneSelf {
		return r
	}
	return unicode.ToUpper(r)
}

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
