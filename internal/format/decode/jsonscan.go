package decode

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

// The functions here check JSON's syntax. Each takes a position in Reader.Data, and returns the position after
// what it read, or Failed.

// LongestToken is the most bytes by which a fault can precede the cut that causes it: a pair of \u escapes.
const LongestToken = 12

// SkipJSON checks the value at Data[at].
func (r *Reader) SkipJSON(at int) int { return r.skipValue(at, 0) }

// SkipSpace returns the first position from at that is not JSON's white space.
func SkipSpace(data []byte, at int) int {
	for at < len(data) && data[at] <= ' ' && (data[at] == ' ' || data[at] == '\n' || data[at] == '\r' || data[at] == '\t') {
		at++
	}
	return at
}

// brokenAt marks the fault as one of syntax.
func (r *Reader) brokenAt(at int) int {
	r.Fault.Syntax, r.Fault.At = true, at
	return Failed
}

// Expected sets the Fault for JSON that has something else at Data[at].
func (r *Reader) Expected(at int, what string) int {
	const shownBytes = 20
	if at >= len(r.Data) {
		r.Fail("the JSON is cut short: expected %s", what)
	} else {
		found, _, _ := strings.Cut(view(r.Data[at:min(at+shownBytes, len(r.Data))]), "\n")
		if found == "" {
			found = "\n"
		}
		r.Fail("invalid JSON: expected %s, but found %q", what, found)
	}
	return r.brokenAt(at)
}

// member reads from an object's brace, if first, or else from a value's end, to the start of the next value.
func (r *Reader) member(at int, first bool) (name []byte, end int, closed bool) {
	data := r.Data
	switch at = SkipSpace(data, at); {
	case ByteAt(data, at) == '}':
		return nil, at + 1, true
	case first:
	case ByteAt(data, at) == ',':
		at = SkipSpace(data, at+1)
	default:
		return nil, r.Expected(at, "a comma or }"), false
	}
	if ByteAt(data, at) != '"' {
		return nil, r.Expected(at, "a name in double quotes"), false
	}
	name, at = r.text(at)
	if at == Failed {
		return nil, Failed, false
	}
	at = SkipSpace(data, at)
	if ByteAt(data, at) != ':' {
		return nil, r.Expected(at, "a colon"), false
	}
	return name, SkipSpace(data, at+1), false
}

// element is member for an array.
func (r *Reader) element(at int, first bool) (end int, closed bool) {
	switch at = SkipSpace(r.Data, at); {
	case ByteAt(r.Data, at) == ']':
		return at + 1, true
	case first:
		return at, false
	case ByteAt(r.Data, at) == ',':
		return SkipSpace(r.Data, at+1), false
	default:
		return r.Expected(at, "a comma or ]"), false
	}
}

// skipValue checks a value that lies inside depth objects and arrays.
func (r *Reader) skipValue(at, depth int) int {
	at = SkipSpace(r.Data, at)
	switch c := ByteAt(r.Data, at); c {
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

func (r *Reader) tooDeep(at int) int {
	r.Fail("the JSON is nested more than %d levels deep", maxDepth)
	return r.brokenAt(at)
}

func (r *Reader) skipNested(at, depth int, object bool) int {
	if depth > maxDepth {
		return r.tooDeep(at)
	}
	at++
	for first := true; at != Failed; first = false {
		var closed bool
		if object {
			_, at, closed = r.member(at, first)
		} else {
			at, closed = r.element(at, first)
		}
		if closed || at == Failed {
			break
		}
		at = r.skipValue(at, depth)
	}
	return at
}

func (r *Reader) skipWord(at int, word string) int {
	rest := view(r.Data[at:])
	switch {
	case strings.HasPrefix(rest, word):
		return at + len(word)
	case strings.HasPrefix(word, rest):
		return r.Expected(len(r.Data), word)
	default:
		return r.Expected(at, "a value")
	}
}

func (r *Reader) skipNumber(at int) int {
	if ByteAt(r.Data, at) == '-' {
		at++
	}
	if ByteAt(r.Data, at) == '0' {
		at++
	} else {
		at = r.skipDigits(at, "a value")
	}
	if ByteAt(r.Data, at) == '.' {
		at = r.skipDigits(at+1, "a digit")
	}
	if ByteAt(r.Data, at)|0x20 == 'e' {
		at++
		if ByteAt(r.Data, at) == '-' || ByteAt(r.Data, at) == '+' {
			at++
		}
		at = r.skipDigits(at, "a digit")
	}
	return at
}

func (r *Reader) skipDigits(at int, wanted string) int {
	data, end := r.Data, at
	for end < len(data) && data[end]-'0' <= 9 {
		end++
	}
	if end == at {
		return r.Expected(at, wanted)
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

func (r *Reader) skipString(at int) (end int, escaped bool) {
	data := r.Data
	for at++; ; {
		at = nextSpecial(data, at)
		switch c := ByteAt(data, at); {
		case c == '"':
			return at + 1, escaped
		case c == '\\':
			_, size := unescape(data[at:])
			if size == 0 {
				return r.badEscape(at), false
			}
			at, escaped = at+size, true
		case c < ' ':
			return r.Expected(at, `the string's closing quote (a line break or tab in it is written \n or \t)`), false
		default:
			for at < len(data) && data[at] >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(data[at:])
				if size == 1 && !utf8.FullRune(data[at:]) {
					return r.Expected(len(data), "the rest of a character"), false
				} else if size == 1 {
					size = cutEmojiSize(view(data[at:]))
					if size == 0 {
						r.FailEncoding()
						return r.brokenAt(at), false
					}
					escaped, r.cutEmojis = true, true
				}
				at += size
			}
		}
	}
}

func (r *Reader) badEscape(at int) int {
	if len(r.Data)-at < LongestToken && !strings.Contains(view(r.Data[at:]), `"`) {
		return r.Expected(len(r.Data), "the rest of a string")
	}
	return r.Expected(at, `an escape such as \n or \u00e9 (a backslash is written \\)`)
}

// unescape returns the character of the escape that b starts with, and its size, which is 0 if it is not valid.
// Half of a surrogate pair, which is what is left of an emoji that was cut, is U+FFFD.
func unescape(b []byte) (rune, int) {
	if i := strings.IndexByte(`"\/nrtbf`, ByteAt(b, 1)); i >= 0 {
		return rune("\"\\/\n\r\t\b\f"[i]), 2
	}
	switch unit := escapedUnit(b); {
	case unit < 0:
		return 0, 0
	case !utf16.IsSurrogate(unit):
		return unit, 6
	default:
		if c := utf16.DecodeRune(unit, escapedUnit(b[6:])); c != utf8.RuneError {
			return c, 12
		}
		return utf8.RuneError, 6
	}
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
func (r *Reader) mended(part []byte) []byte {
	if !r.cutEmojis {
		return part
	}
	return row.String(mendEmojis(view(part))).Bytes()
}

// text reads a string. What it returns aliases the data, unless there were escapes.
func (r *Reader) text(at int) (text []byte, end int) {
	end, escaped := r.skipString(at)
	if end == Failed {
		return nil, Failed
	}
	rest := r.Data[at+1 : end-1]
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
