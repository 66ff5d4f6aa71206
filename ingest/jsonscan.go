package ingest

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// The functions here check JSON's syntax. Each takes a position in run.data, and returns the position after
// what it read, or failed.

func skipSpace(data []byte, at int) int {
	for at < len(data) && data[at] <= ' ' && (data[at] == ' ' || data[at] == '\n' || data[at] == '\r' || data[at] == '\t') {
		at++
	}
	return at
}

// brokenAt marks the fault as one of syntax.
func (r *run) brokenAt(at int) int {
	r.fault.syntax, r.fault.at = true, at
	return failed
}

func (r *run) expected(at int, what string) int {
	const shownBytes = 20
	if at >= len(r.data) {
		r.fail("the JSON is cut short: expected %s", what)
	} else {
		found, _, _ := strings.Cut(view(r.data[at:min(at+shownBytes, len(r.data))]), "\n")
		if found == "" {
			found = "\n"
		}
		r.fail("invalid JSON: expected %s, but found %q", what, found)
	}
	return r.brokenAt(at)
}

// member reads from an object's brace, if first, or else from a value's end, to the start of the next value.
func (r *run) member(at int, first bool) (name []byte, end int, closed bool) {
	data := r.data
	switch at = skipSpace(data, at); {
	case byteAt(data, at) == '}':
		return nil, at + 1, true
	case first:
	case byteAt(data, at) == ',':
		at = skipSpace(data, at+1)
	default:
		return nil, r.expected(at, "a comma or }"), false
	}
	if byteAt(data, at) != '"' {
		return nil, r.expected(at, "a name in double quotes"), false
	}
	name, at = r.text(at)
	if at == failed {
		return nil, failed, false
	}
	at = skipSpace(data, at)
	if byteAt(data, at) != ':' {
		return nil, r.expected(at, "a colon"), false
	}
	return name, skipSpace(data, at+1), false
}

// element is member for an array.
func (r *run) element(at int, first bool) (end int, closed bool) {
	switch at = skipSpace(r.data, at); {
	case byteAt(r.data, at) == ']':
		return at + 1, true
	case first:
		return at, false
	case byteAt(r.data, at) == ',':
		return skipSpace(r.data, at+1), false
	default:
		return r.expected(at, "a comma or ]"), false
	}
}

// skipValue checks a value that lies inside depth objects and arrays.
func (r *run) skipValue(at, depth int) int {
	at = skipSpace(r.data, at)
	switch c := byteAt(r.data, at); c {
	case '"':
		end, _ := r.skipString(at)
		return end
	case '{', '[':
		return r.skipNested(at, depth+1, c == '{')
	case 't':
		return r.skipWord(at, "true")
	case 'f':
		return r.skipWord(at, "false")
	case 'n':
		return r.skipWord(at, "null")
	default:
		return r.skipNumber(at)
	}
}

func (r *run) tooDeep(at int) int {
	r.fail("the JSON is nested more than %d levels deep", maxDepth)
	return r.brokenAt(at)
}

func (r *run) skipNested(at, depth int, object bool) int {
	if depth > maxDepth {
		return r.tooDeep(at)
	}
	at++
	for first := true; at != failed; first = false {
		var closed bool
		if object {
			_, at, closed = r.member(at, first)
		} else {
			at, closed = r.element(at, first)
		}
		if closed || at == failed {
			break
		}
		at = r.skipValue(at, depth)
	}
	return at
}

func (r *run) skipWord(at int, word string) int {
	rest := view(r.data[at:])
	switch {
	case strings.HasPrefix(rest, word):
		return at + len(word)
	case strings.HasPrefix(word, rest):
		return r.expected(len(r.data), word)
	default:
		return r.expected(at, "a value")
	}
}

func (r *run) skipNumber(at int) int {
	if byteAt(r.data, at) == '-' {
		at++
	}
	if byteAt(r.data, at) == '0' {
		at++
	} else {
		at = r.skipDigits(at, "a value")
	}
	if byteAt(r.data, at) == '.' {
		at = r.skipDigits(at+1, "a digit")
	}
	if byteAt(r.data, at)|0x20 == 'e' {
		at++
		if byteAt(r.data, at) == '-' || byteAt(r.data, at) == '+' {
			at++
		}
		at = r.skipDigits(at, "a digit")
	}
	return at
}

func (r *run) skipDigits(at int, wanted string) int {
	data, end := r.data, at
	for end < len(data) && data[end]-'0' <= 9 {
		end++
	}
	if end == at {
		return r.expected(at, wanted)
	}
	return end
}

// nextSpecial returns the first position from at that is not plain ASCII inside a string.
func nextSpecial(data []byte, at int) int {
	for ; at+8 <= len(data); at += 8 {
		if marks := codec.Special(binary.LittleEndian.Uint64(data[at:])); marks != 0 {
			return at + bits.TrailingZeros64(marks)/8
		}
	}
	for at < len(data) && codec.Special(uint64(data[at]))&0x80 == 0 {
		at++
	}
	return at
}

func (r *run) skipString(at int) (end int, escaped bool) {
	data := r.data
	for at++; ; {
		at = nextSpecial(data, at)
		switch c := byteAt(data, at); {
		case c == '"':
			return at + 1, escaped
		case c == '\\':
			_, size := unescape(data[at:])
			if size == 0 {
				return r.badEscape(at), false
			}
			at, escaped = at+size, true
		case c < ' ':
			return r.expected(at, `the string's closing quote (a line break or tab in it is written \n or \t)`), false
		default:
			for at < len(data) && data[at] >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(data[at:])
				if size == 1 && !utf8.FullRune(data[at:]) {
					return r.expected(len(data), "the rest of a character"), false
				} else if size == 1 {
					size = cutEmojiSize(view(data[at:]))
					if size == 0 {
						r.failEncoding()
						return r.brokenAt(at), false
					}
					escaped, r.cutEmojis = true, true
				}
				at += size
			}
		}
	}
}

func (r *run) badEscape(at int) int {
	if len(r.data)-at < longestToken && !strings.Contains(view(r.data[at:]), `"`) {
		return r.expected(len(r.data), "the rest of a string")
	}
	return r.expected(at, `an escape such as \n or \u00e9 (a backslash is written \\)`)
}

// unescape returns the character of the escape that b starts with, and its size, which is 0 if it is not valid.
// Half of a surrogate pair, which is what is left of an emoji that was cut, is U+FFFD.
func unescape(b []byte) (rune, int) {
	if i := strings.IndexByte(`"\/nrtbf`, byteAt(b, 1)); i >= 0 {
		return rune("\"\\/\n\r\t\b\f"[i]), 2
	}
	switch unit := escapedUnit(b); {
	case unit < 0:
	case !utf16.IsSurrogate(unit):
		return unit, 6
	default:
		if c := utf16.DecodeRune(unit, escapedUnit(b[6:])); c != utf8.RuneError {
			return c, 12
		}
		return utf8.RuneError, 6
	}
	return 0, 0
}

// escapedUnit returns the code unit of the \uXXXX that b starts with, or -1.
func escapedUnit(b []byte) rune {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(view(b[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// mended returns a part of the data whose syntax is sound, without unfinished emojis.
func (r *run) mended(part []byte) []byte {
	if !r.cutEmojis {
		return part
	}
	return row.String(mendEmojis(view(part))).Bytes()
}

// text reads a string. What it returns aliases the data, unless there were escapes.
func (r *run) text(at int) (text []byte, end int) {
	end, escaped := r.skipString(at)
	if end == failed {
		return nil, failed
	}
	rest := r.data[at+1 : end-1]
	if !escaped {
		return rest, end
	}
	rest, text = r.mended(rest), r.arena.Buffer()
	for {
		i := strings.IndexByte(view(rest), '\\')
		if i < 0 {
			return r.arena.Keep(append(text, rest...)).Bytes(), end
		}
		c, size := unescape(rest[i:])
		text, rest = utf8.AppendRune(append(text, rest[:i]...), c), rest[i+size:]
	}
}
