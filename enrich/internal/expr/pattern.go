package expr

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

var patternFamily = family{
	title: "Patterns",
	notes: "Regular expressions are Java's, and a malformed one gives NULL, or FALSE in `REGEXP`. They match in linear time unless they have " +
		"look-around, back-references, possessive quantifiers or nested classes. Such a one must be a constant, fails a row on which it takes over " +
		maxBacktracking.String() + ", and is treated like `RAND()`: its results are kept for retraction. " +
		"Unlike in Java, `(?i)` also folds letters outside ASCII, and `(?U)`, `(?d)` and `\\X` are refused. " +
		"In a linear pattern, `$` does not match before a final line break, `(?m)` knows only the line feed and starts a line after the last, " +
		"`\\b` goes by ASCII as it does from Java 19 on, and a repeated group keeps its last match that is not empty.",
	functions: []*function{
		def("LIKE(s STRING, pattern STRING, [escape STRING])",
			"`%` matches any text and `_` one character. The escape is a backslash by default. A MySQL text column follows its collation.",
			matchesSQL(false)).
			written("s [NOT] LIKE pattern [ESCAPE c]"),
		def("SIMILAR TO(s STRING, pattern STRING, [escape STRING])",
			"`LIKE` with the alternatives, groups, classes and repeats of a regular expression.", matchesSQL(true)).
			written("s [NOT] SIMILAR TO pattern [ESCAPE c]"),
		def("REGEXP(s STRING, regex STRING)", "Whether some part of s matches.", searching(row.BooleanType, regexpTest)),
		def("REGEXP_COUNT(s STRING, regex STRING)", "The number of matches.", searching(row.IntType, regexpCount)),
		def("REGEXP_INSTR(s STRING, regex STRING)", "Where the first match starts, or 0.", searching(row.IntType, regexpPosition)),
		def("REGEXP_SUBSTR(s STRING, regex STRING)", "The first match, or NULL.", searching(row.StringType, regexpExtract)),
		def("REGEXP_EXTRACT(s STRING, regex STRING, [group INT])", "A group of the first match; by default 0, the whole.",
			searching(row.StringType, regexpExtract)),
		def("REGEXP_EXTRACT_ALL(s STRING, regex STRING, [group INT])", "A group of every match, as an array; by default group 1.",
			searching(arrayOf(row.StringType), regexpExtractAll)),
		def("REGEXP_REPLACE(s STRING, regex STRING, with STRING)", "Replaces every match. `$1` in the replacement is plain text.",
			searching(row.StringType, regexpReplace)),
	},
}

// searching is the rule of a function whose second argument is a regular expression.
func searching(t row.Type, run func(c *Context, re *regex, args []row.Value) row.Value) rule {
	return func(k *call) (*Expr, error) {
		pattern, err := k.regexpArg(1)
		if err != nil {
			return nil, err
		}
		malformed := row.Null
		if t.Kind == row.KindBoolean {
			malformed = row.Bool(false)
		}
		return k.strict(t, fallible, func(c *Context, args []row.Value) row.Value {
			if re := pattern(c, args[1]); re != nil {
				return run(c, re, args)
			}
			return malformed
		}), nil
	}
}

func regexpTest(c *Context, re *regex, args []row.Value) row.Value {
	return row.Bool(re.matches(c, args[0].Text()))
}

func regexpCount(c *Context, re *regex, args []row.Value) row.Value {
	var count int64
	for range re.all(c, args[0].Text()) {
		count++
	}
	return row.Int(count)
}

func regexpPosition(c *Context, re *regex, args []row.Value) row.Value {
	if match := re.first(c, args[0].Text()); match != nil {
		return row.Int(unitCount(args[0].Text()[:match[0]]) + 1)
	}
	return row.Int(0)
}

func group(s string, match []int, n int64) row.Value {
	if n < 0 || n >= int64(len(match)/2) || match[2*n] < 0 {
		return row.Null
	}
	return row.String(s[match[2*n]:match[2*n+1]])
}

func regexpExtract(c *Context, re *regex, args []row.Value) row.Value {
	return group(args[0].Text(), re.first(c, args[0].Text()), optional(args, 2, row.Int(0)).Int())
}

func regexpExtractAll(c *Context, re *regex, args []row.Value) row.Value {
	s, n := args[0].Text(), optional(args, 2, row.Int(1)).Int()
	if n < 0 || n > int64(re.groups) {
		return row.Null
	}
	out := c.Arena.Buffer()
	for match := range re.all(c, s) {
		out = row.AppendValue(out, group(s, match, n))
	}
	return c.keep(out)
}

func regexpReplace(c *Context, re *regex, args []row.Value) row.Value {
	s, out, done := args[0].Text(), c.Arena.Buffer(), 0
	for match := range re.all(c, s) {
		out = append(append(out, s[done:match[0]]...), args[2].Text()...)
		if len(out) > MaxResultBytes {
			break
		}
		done = match[1]
	}
	return c.keep(append(out, s[done:]...))
}

type matcher func(c *Context, s string) bool

func matchesSQL(similar bool) rule {
	return func(k *call) (*Expr, error) {
		escape := rune(-1)
		if len(k.args) == 3 {
			v, known := k.args[2].AsConstant()
			if !known || utf8.RuneCountInString(v.Text()) != 1 {
				return nil, badSQL("ESCAPE needs a literal of one character")
			}
			escape, _ = utf8.DecodeRuneInString(v.Text())
		}
		if !similar {
			if err := k.collate(); err != nil {
				return nil, err
			}
		}
		pattern, err := prepare(k, 1, func(text string) (*matcher, error) {
			matches, err := compileSQLPattern(text, escape, similar)
			if err == nil && k.collation != nil {
				*matches = collatedLike(k.collation, text, escape)
			}
			return matches, err
		})
		if err != nil {
			return nil, err
		}
		return k.binary(row.BooleanType, k.varies(1), func(c *Context, s, text row.Value) row.Value {
			if matches := pattern(c, text); matches != nil {
				return row.Bool((*matches)(c, s.Text()))
			}
			return row.Null
		}), nil
	}
}

var posixClass = regexp.MustCompile(`\[:[A-Z]+:\]`)

func compileSQLPattern(pattern string, escape rune, similar bool) (*matcher, error) {
	special := "%_"
	if similar {
		special = `%_[]()|^-+*?{}$.`
		pattern = posixClass.ReplaceAllStringFunc(pattern, func(class string) string {
			return strings.Replace(strings.ToLower(class), "white", "", 1)
		})
	} else if plain := plainLike(pattern, escape); plain != nil {
		return &plain, nil
	}
	var out strings.Builder
	runes, depth := []rune(pattern), 0
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		escapes := i+1 < len(runes) && (runes[i+1] == r || strings.ContainsRune(special, runes[i+1]))
		switch {
		case escapes && (r == escape || escape < 0 && r == '\\' && !similar):
			i++
			out.WriteString(regexp.QuoteMeta(string(runes[i])))
		case r == escape:
			return nil, badSQL("in the pattern %s, the escape character must come before itself or one of %s", showText(pattern), special)
		case r == '%' && depth == 0:
			out.WriteString(".*")
		case r == '_' && depth == 0:
			out.WriteByte('.')
		case similar && r != '$' && strings.ContainsRune(special, r):
			depth += strings.Count(string(r), "[") - strings.Count(string(r), "]")
			out.WriteRune(r)
		default:
			out.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	re, err := regexp.Compile(`(?s)^(?:` + out.String() + `)$`)
	if err != nil {
		return nil, badSQL("%s is not a valid pattern: %v", showText(pattern), err)
	}
	matches := matcher(func(c *Context, s string) bool { return c.matchesText(re, s) })
	return &matches, nil
}

// plainLike matches a pattern whose only wildcard is %, and is nil for any other.
func plainLike(pattern string, escape rune) matcher {
	if strings.ContainsAny(pattern, `_\`) || escape >= 0 && strings.ContainsRune(pattern, escape) {
		return nil
	}
	pieces := strings.Split(pattern, "%")
	if len(pieces) == 1 {
		return func(_ *Context, s string) bool { return s == pattern }
	}
	return func(c *Context, s string) bool {
		c.weigh(len(s))
		s, found := strings.CutPrefix(s, pieces[0])
		for _, piece := range pieces[1 : len(pieces)-1] {
			if found {
				_, s, found = strings.Cut(s, piece)
			}
		}
		return found && strings.HasSuffix(s, pieces[len(pieces)-1])
	}
}
