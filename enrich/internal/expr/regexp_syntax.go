package expr

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const lineEnds = `\n\r\x{85}\x{2028}\x{2029}`

// javaEscapes spells the escapes that Go lacks or reads differently as the inside of a class.
var javaEscapes = map[string]string{
	`\s`: `[:space:]`, `\S`: `[:^space:]`, `\h`: `\t\p{Zs}`, `\e`: `\x1b`, `\v`: `\x0b\f` + lineEnds,
	`\p{IsAlphabetic}`: `\p{L}\p{Nl}`, `\p{IsLetter}`: `\p{L}`, `\p{IsDigit}`: `\p{Nd}`, `\p{IsPunctuation}`: `\p{P}`,
	`\p{IsUppercase}`: `\p{Lu}`, `\p{IsLowercase}`: `\p{Ll}`,
}

var (
	javaToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\u[0-9a-fA-F]{4}|\\[pPx]\{\w+\}|\\k<\w+>|\\.|\[\^?\]?|&&` +
		`|\(\?(?:<?[=!]|>|<\w+>|[a-zU-]*[):])|\{\d+,?\d*\}|.`)
	posixName    = regexp.MustCompile(`^(Lower|Upper|ASCII|Alpha|Digit|Alnum|Punct|Graph|Print|Blank|Cntrl|XDigit|Space)$`)
	needsHistory = regexp.MustCompile(`^(?:\(\?(?:<?[=!]|>)|\\[1-9GZ]|\\k<\w+>)$`)
)

// regexpWriter rewrites the tokens of a Java pattern for Go's engines.
type regexpWriter struct {
	tokens     []string
	backtracks bool
	flags      regexpFlags
	groupNames []string // one for each capturing group so far
}

type regexpFlags struct{ dotAll, comments, multiline bool }

// translateRegexp also reports whether the pattern needs the engine that backtracks.
func translateRegexp(pattern string) (translated string, backtracks bool) {
	tokens := javaToken.FindAllString(pattern, -1)
	w := regexpWriter{tokens: tokens}
	translated = w.sequence(false)
	if w.backtracks {
		w = regexpWriter{tokens: tokens, backtracks: true} // some tokens are written otherwise for that engine
		translated = w.sequence(false)
	}
	return translated, w.backtracks
}

func (w *regexpWriter) next() (token string) {
	token, w.tokens = w.tokens[0], w.tokens[1:]
	return token
}

// sequence writes up to the end of the pattern, or through that of the group which it is in.
func (w *regexpWriter) sequence(inGroup bool) string {
	var atoms []string
	for repeated := false; len(w.tokens) > 0; {
		token, last := w.next(), len(atoms)-1
		switch isRepeat := strings.Contains("*+?", token) || len(token) > 1 && token[0] == '{'; {
		case token == ")" && inGroup:
			return strings.Join(atoms, "") + token
		case w.flags.comments && strings.TrimSpace(token) == "":
		case w.flags.comments && token == "#":
			for len(w.tokens) > 0 && token != "\n" {
				token = w.next()
			}
		case repeated && token == "+": // possessive
			atoms[last], repeated, w.backtracks = "(?>"+atoms[last]+")", false, true
		case isRepeat && last >= 0:
			atoms[last], repeated = atoms[last]+token, !repeated
		default:
			atoms, repeated = append(atoms, w.atom(token)), false
		}
	}
	return strings.Join(atoms, "")
}

func (w *regexpWriter) atom(token string) string {
	w.backtracks = w.backtracks || needsHistory.MatchString(token)
	switch members := classMembers(token); {
	case members != "":
		return "[" + members + "]"
	case token[0] == '(':
		return w.group(token)
	case token[0] == '[':
		return w.class(token)
	case token == "." && !w.flags.dotAll:
		return "[^" + lineEnds + "]"
	case token == "$" && w.backtracks && !w.flags.multiline, token == `\Z`:
		return `(?=(?:\r\n|[` + lineEnds + `])?\z)`
	case token == `\R`:
		return `(?:\r\n|[` + javaEscapes[`\v`] + `])`
	case strings.HasPrefix(token, `\k<`):
		return `(?:\` + strconv.Itoa(slices.Index(w.groupNames, token[3:len(token)-1])+1) + ")"
	default:
		return plainToken(token)
	}
}

func (w *regexpWriter) group(opening string) string {
	outer := w.flags
	switch {
	case needsHistory.MatchString(opening):
	case opening == "(" || strings.HasPrefix(opening, "(?<"): // the engines number named groups differently, so names go
		w.groupNames, opening = append(w.groupNames, strings.Trim(opening, "(?<>")), "("
	default:
		opening = w.setFlags(opening)
		if !strings.HasSuffix(opening, ":") {
			return opening
		}
	}
	defer func() { w.flags = outer }()
	return opening + w.sequence(true)
}

// setFlags reads (?i-s) or (?i-s:, and returns it with only the flags that the engines need.
func (w *regexpWriter) setFlags(token string) string {
	on, off, _ := strings.Cut(token, "-")
	for letter, flag := range map[string]*bool{"s": &w.flags.dotAll, "x": &w.flags.comments, "m": &w.flags.multiline} {
		*flag = (*flag || strings.Contains(on, letter)) && !strings.Contains(off, letter)
	}
	token = strings.NewReplacer("u", "", "x", "", "U", "unicode").Replace(token) // Go would take U for ungreedy
	return strings.TrimPrefix(strings.NewReplacer("-)", ")", "-:", ":").Replace(token), "(?)")
}

// class writes a class that has been opened. One with classes inside it, or &&, becomes a test of the next character.
func (w *regexpWriter) class(opening string) string {
	var operands, choices []string
	negated, members := strings.HasPrefix(opening, "[^"), strings.Repeat(`\]`, strings.Count(opening, "]"))
	for len(w.tokens) > 0 {
		switch token := w.next(); {
		case token == "]" && operands == nil && choices == nil:
			return strings.TrimSuffix(opening, "]") + members + token
		case token == "]" || token == "&&":
			if members != "" {
				choices = append(choices, "["+members+"]")
			}
			if choices != nil {
				operands = append(operands, "(?="+strings.Join(choices, "|")+")")
			}
			choices, members, w.backtracks = nil, "", true
			if token == "]" {
				return "(?:" + map[bool]string{false: "(?=", true: "(?!"}[negated] + strings.Join(operands, "") + ")(?s:.))"
			}
		case token[0] == '[':
			choices = append(choices, w.class(token))
		case classMembers(token) != "":
			members += classMembers(token)
		case token == "^":
			members += `\^`
		default:
			members += plainToken(token)
		}
	}
	return "[" + members // never closed, for the engine to refuse
}

func plainToken(token string) string {
	switch {
	case strings.HasPrefix(token, `\Q`):
		return regexp.QuoteMeta(strings.TrimSuffix(token[2:], `\E`))
	case len(token) == len(`\u0000`) && strings.HasPrefix(token, `\u`):
		return `\x{` + token[2:] + `}`
	case strings.HasPrefix(token, `\p`) || strings.HasPrefix(token, `\P`):
		return strings.Replace(token, "{Is", "{", 1)
	default:
		return token
	}
}

func classMembers(token string) string {
	if len(token) > 4 && token[0] == '\\' && token[2] == '{' && posixName.MatchString(token[3:len(token)-1]) {
		return map[byte]string{'p': "[:", 'P': "[:^"}[token[1]] + strings.ToLower(token[3:len(token)-1]) + ":]"
	}
	return javaEscapes[token]
}
