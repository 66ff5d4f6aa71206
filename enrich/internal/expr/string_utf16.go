package expr

import (
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/joinery/joinery/row"
)

// A few of Flink's functions count Java's chars, so that a character past U+FFFF is two.

func hasWideCharacter(v row.Value) bool {
	return slices.ContainsFunc(v.Bytes(), func(b byte) bool { return b >= 0xF0 })
}

func unitCount(s string) (n int64) {
	for _, r := range s {
		n += int64(utf16.RuneLen(r))
	}
	return n
}

// standInBase moves a surrogate to where it is a valid character. No real one is left there, since all are split.
const standInBase = 0x100000

// countingUnits runs a body that counts characters on texts that have one for each UTF-16 unit. Half a pair ends as ?, as in Java.
func countingUnits(run body) body {
	return func(c *Context, args []row.Value) row.Value {
		if !slices.ContainsFunc(args, hasWideCharacter) {
			return run(c, args)
		}
		for i, arg := range args {
			if hasWideCharacter(arg) {
				args[i] = row.String(splitPairs(arg.Text()))
			}
		}
		result := run(c, args)
		if result.IsNull() {
			return result
		}
		return row.String(joinPairs([]rune(result.Text())))
	}
}

func splitPairs(s string) string {
	var out strings.Builder
	for _, r := range s {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			out.WriteRune(standInBase + high)
			r = standInBase + low
		}
		out.WriteRune(r)
	}
	return out.String()
}

func joinPairs(units []rune) string {
	var out strings.Builder
	for i := 0; i < len(units); i++ {
		r := units[i]
		if r >= standInBase {
			r = '?'
			if i+1 < len(units) {
				if whole := utf16.DecodeRune(units[i]-standInBase, units[i+1]-standInBase); utf16.RuneLen(whole) == 2 {
					r, i = whole, i+1
				}
			}
		}
		out.WriteRune(r)
	}
	return out.String()
}
