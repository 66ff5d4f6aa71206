package expr

import (
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// A landmark is a required literal: text that every match of a pattern contains. Looking for it is many times faster than running the
// pattern, and Go's engine does so only for text at the very start of a match.
type landmark struct {
	text string
	// lead is the most bytes of a match that can come before the text, or unbounded.
	lead int
}

const unbounded = -1

// findLandmark picks the longest literal that is outside every choice and repetition. Its text is empty if there is none.
func findLandmark(tree *syntax.Regexp) (best landmark) {
	lead := 0
	var visit func(part *syntax.Regexp)
	visit = func(part *syntax.Regexp) {
		if part.Op == syntax.OpConcat || part.Op == syntax.OpCapture {
			for _, sub := range part.Sub {
				visit(sub)
			}
			return
		}
		if part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 {
			// The replacement character also matches any byte that is not UTF-8.
			if text := string(part.Rune); len(text) > len(best.text) && !strings.ContainsRune(text, utf8.RuneError) {
				best = landmark{text, lead}
			}
		}
		lead = addWidths(lead, widest(part))
	}
	visit(tree)
	return best
}

func addWidths(a, b int) int {
	if a == unbounded || b == unbounded {
		return unbounded
	}
	return a + b
}

// widest returns no less than the bytes that a part can match, or unbounded.
func widest(part *syntax.Regexp) (width int) {
	switch part.Op {
	case syntax.OpStar, syntax.OpPlus:
		return unbounded
	case syntax.OpLiteral:
		return len(part.Rune) * utf8.UTFMax
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return utf8.UTFMax
	case syntax.OpRepeat:
		width = widest(part.Sub[0])
		if width == unbounded || part.Max < 0 {
			return unbounded
		}
		return width * part.Max
	}
	for _, sub := range part.Sub {
		width = addWidths(width, widest(sub))
	}
	return width
}

// skip returns how much of s a search can pass over, and whether s may match at all. It leaves a character
// at which no match can start, so that ^ and \b see what they would in the whole text.
func (l landmark) skip(s string) (from int, possible bool) {
	at := strings.Index(s, l.text)
	if at < 0 || l.lead == unbounded {
		return 0, at >= 0
	}
	for from = max(at-l.lead-1, 0); from > 0 && !utf8.RuneStart(s[from]); {
		from--
	}
	return from, true
}
