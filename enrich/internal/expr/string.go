package expr

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/transform"

	"github.com/joinery/joinery/row"
)

var stringFamily = family{
	title: "Strings",
	notes: "Lengths and positions count Unicode characters, from 1. As in Flink, one past U+FFFF counts as two in `LPAD`, `RPAD`, `OVERLAY` and `REGEXP_INSTR`.",
	functions: []*function{
		def("||(a TEXTUAL, b TEXTUAL)", "Joins two texts, or two strings of bytes.", concatenation).written("a || b"),
		def("CONCAT(s STRING...)", "Joins texts; NULL if any is.", returns(row.StringType, fallible, concat)),
		def("CONCAT_WS(separator STRING, [s STRING]...)", "Joins the texts that are not NULL.", concatSeparated),
		def("CHAR_LENGTH(s STRING)", "The number of characters.", returns(row.IntType, safe, charLength)).also("CHARACTER_LENGTH"),
		def("UPPER(s STRING)", "In upper case.", changeCase('a', cases.Upper)),
		def("LOWER(s STRING)", "In lower case.", changeCase('A', cases.Lower)),
		def("INITCAP(s STRING)", "Capitalises each run of ASCII letters and digits.", returns(row.StringType, safe, initCap)),
		def("TRIM(side KEYWORD, characters STRING, s STRING)", "Strips the characters, by default spaces.", trim).
			written("TRIM([BOTH|LEADING|TRAILING] [characters] [FROM] s)"),
		def("LTRIM(s STRING, [characters STRING])", "Strips them from the start.", trimming(strings.TrimLeftFunc)),
		def("RTRIM(s STRING, [characters STRING])", "Strips them from the end.", trimming(strings.TrimRightFunc)),
		def("BTRIM(s STRING, [characters STRING])", "Strips them from both ends.", trimming(strings.TrimFunc)),
		def("SUBSTRING(s STRING, start INT, [length INT])", "A part of s; a negative start counts from the end. Also with `FROM` and `FOR`.",
			returns(row.StringType, safe, substring)).also("SUBSTR"),
		def("LEFT(s STRING, n INT)", "The first n characters.", returns(row.StringType, safe, leftmost)),
		def("RIGHT(s STRING, n INT)", "The last n characters.", returns(row.StringType, safe, rightmost)),
		def("LPAD(s STRING, length INT, padding STRING)", "Pads at the start, or cuts, to a length.", padding(true)),
		def("RPAD(s STRING, length INT, padding STRING)", "Pads at the end, or cuts, to a length.", padding(false)),
		def("REPEAT(s STRING, n INT)", "s, n times over.", returns(row.StringType, fallible, repeat)),
		def("REVERSE(s STRING)", "The characters in reverse order.", returns(row.StringType, safe, reverse)),
		def("REPLACE(s STRING, old STRING, new STRING)", "Replaces every occurrence.", returns(row.StringType, fallible, replace)),
		def("OVERLAY(s STRING, new STRING, start INT, [length INT])", "Replaces a part of s, by default one as long as the new text.",
			returns(row.StringType, fallible, countingUnits(overlay))).written("OVERLAY(s PLACING new FROM start [FOR length])"),
		def("TRANSLATE(s STRING, from STRING, to STRING)", "Swaps each character of from for the one at its place in to, or drops it.", translate).
			also("TRANSLATE3"),
		def("POSITION(part STRING, s STRING, [start INT])", "Where part first occurs, or 0.", returns(row.IntType, safe, locate)).
			written("POSITION(part IN s [FROM start])"),
		def("LOCATE(part STRING, s STRING, [start INT])", "The same as `POSITION`.", returns(row.IntType, safe, locate)),
		def("INSTR(s STRING, part STRING, [start INT], [n INT])", "Where part occurs for the nth time, or 0; a negative start searches backward.",
			returns(row.IntType, fallible, instr)),
		def("STARTSWITH(s TEXTUAL, prefix TEXTUAL)", "Whether text or bytes start so.", affix(strings.HasPrefix)),
		def("ENDSWITH(s TEXTUAL, suffix TEXTUAL)", "Whether text or bytes end so.", affix(strings.HasSuffix)),
		def("SPLIT(s STRING, separator STRING)", "The pieces of s, as an array.", returns(arrayOf(row.StringType), fallible, split)),
		def("SPLIT_INDEX(s STRING, separator, index INT)", "One piece of s, counting from 0, or NULL. "+
			"The separator is text, which if empty stands for any white space, or the code of a character from 1 to 255.",
			splitting),
		def("ELT(n INT, s TEXTUAL...)", "The nth of the other arguments, or NULL.", element),
		def("ASCII(s STRING)", "The first byte, as a signed number; 0 for empty text.", returns(row.IntType, safe, firstByte)),
		def("CHR(n INT)", "The character whose code is n modulo 256; empty for a negative n.", returns(row.StringType, safe, character)),
		def("PRINTF(format STRING, [a]...)", "Formats as Java does, with `%s %d %f %e %g %x %o %b %c %n %%`; NULL if format and arguments do not fit.", printf),
		def("IS_DIGIT(s)", "Whether s is one or more digits; FALSE for NULL.", classify(consistsOf(unicode.IsDigit))),
		def("IS_ALPHA(s)", "Whether s is one or more letters; FALSE for NULL.", classify(consistsOf(unicode.IsLetter))),
		def("IS_DECIMAL(s)", "Whether s is a number; FALSE for NULL.", classify(isNumberText)),
	},
}

func runeCount(s string) int64 { return int64(utf8.RuneCountInString(s)) }

func charLength(_ *Context, args []row.Value) row.Value { return row.Int(runeCount(args[0].Text())) }

func concatenation(k *call) (*Expr, error) {
	t, err := k.harmonise()
	if err != nil {
		return nil, err
	}
	if t.Kind.IsBinary() {
		return k.strict(row.BytesType, fallible, concat), nil
	}
	return k.strict(row.StringType, fallible, concat), nil
}

func concat(c *Context, args []row.Value) row.Value { return c.join(args, "") }

// join leaves out NULLs.
func (c *Context) join(parts []row.Value, separator string) row.Value {
	out, before := c.Arena.Buffer(), ""
	for _, part := range parts {
		if !part.IsNull() && len(out) <= MaxResultBytes {
			out, before = append(append(out, before...), part.Text()...), separator
		}
	}
	return c.keep(out)
}

func concatSeparated(k *call) (*Expr, error) {
	return k.lenient(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		if args[0].IsNull() {
			return row.Null
		}
		return c.join(args[1:], args[0].Text())
	}), nil
}

const caseBit = 'a' - 'A'

// changeCase flips the 26 ASCII letters from first on, and leaves text with other characters to Unicode's full rules.
func changeCase(first byte, caser func(language.Tag, ...cases.Option) cases.Caser) rule {
	return func(k *call) (*Expr, error) {
		return k.unary(row.StringType, safe, func(c *Context, v row.Value) row.Value {
			out := append(c.Arena.Buffer(), v.Text()...)
			for i, b := range out {
				if b >= utf8.RuneSelf {
					out, _, _ = transform.Append(caser(language.Und), out[:0], v.Bytes())
					break
				}
				if b-first < 26 {
					out[i] ^= caseBit
				}
			}
			return c.Arena.Keep(out)
		}), nil
	}
}

func initCap(c *Context, args []row.Value) row.Value {
	out, inWord := append(c.Arena.Buffer(), args[0].Text()...), false
	for i, b := range out {
		letter := (b|caseBit)-'a' < 26
		if letter && inWord {
			out[i] |= caseBit
		} else if letter {
			out[i] &^= caseBit
		}
		inWord = letter || b-'0' < 10
	}
	return c.Arena.Keep(out)
}

func trimming(strip func(s string, strips func(rune) bool) string) rule {
	return returns(row.StringType, safe, func(c *Context, args []row.Value) row.Value {
		characters := optional(args, 1, row.String(" ")).Text()
		return row.String(strip(args[0].Text(), func(r rune) bool {
			c.weigh(len(characters))
			return strings.ContainsRune(characters, r)
		}))
	})
}

func trim(k *call) (*Expr, error) {
	return Apply(map[string]string{"BOTH": "BTRIM", "LEADING": "LTRIM", "TRAILING": "RTRIM"}[k.args[0].op], k.args[2], k.args[1])
}

func substring(_ *Context, args []row.Value) row.Value {
	s, skip := args[0].Text(), args[1].Int()
	length := optional(args, 2, row.Int(int64(len(s)))).Int()
	switch {
	case length < 0:
		return row.Null
	case skip > 0:
		skip--
	case skip < 0:
		skip += runeCount(s)
		if skip < 0 {
			return row.String("")
		}
	}
	s = s[runeOffset(s, skip):]
	return row.String(s[:runeOffset(s, length)])
}

func leftmost(_ *Context, args []row.Value) row.Value {
	s := args[0].Text()
	return row.String(s[:runeOffset(s, args[1].Int())])
}

func rightmost(_ *Context, args []row.Value) row.Value {
	s := args[0].Text()
	return row.String(s[runeOffset(s, runeCount(s)-max(args[1].Int(), 0)):])
}

func padding(atStart bool) rule {
	return returns(row.StringType, fallible, countingUnits(func(c *Context, args []row.Value) row.Value {
		s, length, pad := args[0].Text(), args[1].Int(), args[2].Text()
		if length < 0 || pad == "" {
			return row.Null
		}
		lacking, each, out := length-runeCount(s), runeCount(pad), c.Arena.Buffer()
		switch {
		case lacking <= 0:
			return leftmost(c, args)
		case lacking > MaxResultBytes:
			return c.tooLarge()
		case !atStart:
			out, s = append(out, s...), ""
		}
		for ; lacking > 0; lacking -= each {
			out = append(out, pad[:runeOffset(pad, lacking)]...)
		}
		return c.keep(append(out, s...))
	}))
}

func repeat(c *Context, args []row.Value) row.Value {
	s, n, out := args[0].Text(), args[1].Int(), c.Arena.Buffer()
	if s == "" {
		return args[0]
	}
	if n > int64(MaxResultBytes/len(s)) {
		return c.tooLarge()
	}
	for range n {
		out = append(out, s...)
	}
	return c.Arena.Keep(out)
}

func reverse(c *Context, args []row.Value) row.Value {
	out := c.Arena.Buffer()
	for s := args[0].Text(); s != ""; {
		_, size := utf8.DecodeLastRuneInString(s)
		out, s = append(out, s[len(s)-size:]...), s[:len(s)-size]
	}
	return c.Arena.Keep(out)
}

func replace(c *Context, args []row.Value) row.Value {
	s, old, with, out := args[0].Text(), args[1].Text(), args[2].Text(), c.Arena.Buffer()
	for len(out) <= MaxResultBytes {
		before, after, found := strings.Cut(s, old)
		out = append(out, before...)
		if !found {
			break
		}
		out, s = append(out, with...), after
		if old == "" {
			if s == "" {
				break
			}
			next := runeOffset(s, 1)
			out, s = append(out, s[:next]...), s[next:]
		}
	}
	return c.keep(out)
}

func overlay(c *Context, args []row.Value) row.Value {
	s, with, start := args[0].Text(), args[1].Text(), args[2].Int()
	if start < 1 || start > runeCount(s) {
		return args[0]
	}
	at := runeOffset(s, start-1)
	out := append(append(c.Arena.Buffer(), s[:at]...), with...)
	if length := optional(args, 3, row.Int(runeCount(with))).Int(); length > 0 {
		out = append(out, s[at+runeOffset(s[at:], length):]...)
	}
	return c.keep(out)
}

func translate(k *call) (*Expr, error) {
	return k.lenient(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		if args[0].IsNull() {
			return row.Null
		}
		from, to, out := args[1].Text(), args[2].Text(), c.Arena.Buffer()
		for _, r := range args[0].Text() {
			c.weigh(len(from))
			if at := strings.IndexRune(from, r); at < 0 {
				out = utf8.AppendRune(out, r)
			} else {
				rest := to[runeOffset(to, runeCount(from[:at])):]
				out = append(out, rest[:runeOffset(rest, 1)]...)
			}
		}
		return c.keep(out)
	}), nil
}

func element(k *call) (*Expr, error) {
	t := row.StringType
	if slices.ContainsFunc(k.args, func(e *Expr) bool { return e.typ.Kind.IsBinary() }) {
		t = row.BytesType
	}
	return k.lenient(t, safe, func(_ *Context, args []row.Value) row.Value {
		if n := args[0].Int(); n >= 1 && n < int64(len(args)) {
			return args[n]
		}
		return row.Null
	}), nil
}

func firstByte(_ *Context, args []row.Value) row.Value {
	if s := args[0].Text(); s != "" {
		return row.Int(int64(int8(s[0])))
	}
	return row.Int(0)
}

func character(c *Context, args []row.Value) row.Value {
	if n := args[0].Int(); n >= 0 {
		return c.Arena.Keep(utf8.AppendRune(c.Arena.Buffer(), rune(n%256)))
	}
	return row.String("")
}

func classify(holds func(string) bool) rule {
	return func(k *call) (*Expr, error) {
		t := k.typeOf(0)
		return k.lenient(row.BooleanType, safe, func(c *Context, args []row.Value) row.Value {
			return row.Bool(!args[0].IsNull() && holds(c.asText(t, args[0]).Text()))
		}), nil
	}
}

func consistsOf(class func(rune) bool) func(string) bool {
	return func(s string) bool { return s != "" && strings.TrimLeftFunc(s, class) == "" }
}

func isNumberText(s string) bool {
	_, ok := parseFloat(strings.TrimSpace(s), row.KindDouble)
	return ok
}
