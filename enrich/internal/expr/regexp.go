package expr

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
	backtracksyntax "github.com/dlclark/regexp2/syntax"

	"github.com/joinery/joinery/internal/problem"
)

// maxBacktracking bounds the search of one text by a pattern that cannot be matched in linear time. Past it the row fails.
const maxBacktracking = time.Second

// regex is a compiled Java regular expression. One of its engines is set.
type regex struct {
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
	groups       int
	landmark     landmark // for the linear engine
}

// compileRegexp returns nil, nil for a pattern that Java would refuse too.
func compileRegexp(pattern string, mayBacktrack bool) (*regex, error) {
	translated, backtracks := translateRegexp(pattern)
	refuse := func(why string) error {
		return problem.New(problem.Unsupported, "the regular expression %s is not supported: %s", showText(pattern), why)
	}
	switch {
	case backtracks && !mayBacktrack:
		return nil, refuse("one that backtracks must be a constant")
	case backtracks:
		compiled, err := regexp2.Compile(translated, regexp2.RE2)
		if fault, ok := errors.AsType[*backtracksyntax.Error](err); ok && slices.Contains(unbalanced, fault.Code) {
			return nil, nil
		} else if err != nil {
			return nil, refuse(err.Error())
		}
		compiled.MatchTimeout = maxBacktracking
		return &regex{backtracking: compiled, groups: len(compiled.GetGroupNumbers()) - 1}, nil
	}
	compiled, err := regexp.Compile(translated)
	if err == nil {
		return &regex{linear: compiled, groups: compiled.NumSubexp(), landmark: findLandmark(translated)}, nil
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok && isMalformed(fault) {
		return nil, nil
	}
	return nil, refuse(err.Error())
}

var unbalanced = []backtracksyntax.ErrorCode{
	backtracksyntax.ErrMissingParen, backtracksyntax.ErrUnexpectedParen, backtracksyntax.ErrUnterminatedBracket,
}

var plainRange = regexp.MustCompile(`^.-.$`)

func isMalformed(fault *syntax.Error) bool {
	switch fault.Code {
	case syntax.ErrMissingBracket, syntax.ErrMissingParen, syntax.ErrUnexpectedParen,
		syntax.ErrMissingRepeatArgument, syntax.ErrTrailingBackslash:
		return true
	default:
		return fault.Code == syntax.ErrInvalidCharRange && plainRange.MatchString(fault.Expr)
	}
}

// regexpArg prepares argument i. A search that backtracks may time out on one run and not the next, so it makes the call volatile.
func (k *call) regexpArg(i int) (prepared[regex], error) {
	return prepare(k, i, func(pattern string) (*regex, error) {
		compiled, err := compileRegexp(pattern, !k.varies(i))
		if compiled != nil && compiled.backtracking != nil {
			k.unrepeatable = true
		}
		return compiled, err
	})
}

func (re *regex) matches(c *Context, s string) bool {
	if re.linear != nil {
		from, possible := re.landmark.skip(s)
		return possible && c.matchesText(re.linear, s[from:])
	}
	return re.first(c, s) != nil
}

// first returns the start and end, in bytes, of the first match and of each of its groups.
func (re *regex) first(c *Context, s string) []int {
	if re.linear != nil {
		return re.firstLinear(c, s)
	}
	if found := re.search(c, s, true); found != nil {
		return found[0]
	}
	return nil
}

func (re *regex) firstLinear(c *Context, s string) []int {
	from, possible := re.landmark.skip(s)
	if !possible {
		return nil
	}
	var bounds []int
	if text := c.longSearch(re.linear, s[from:]); text != nil {
		bounds = re.linear.FindReaderSubmatchIndex(text)
	} else {
		bounds = re.linear.FindStringSubmatchIndex(s[from:])
	}
	for i, at := range bounds {
		if at >= 0 {
			bounds[i] += from
		}
	}
	return bounds
}

func (re *regex) all(c *Context, s string) [][]int {
	if re.linear != nil {
		return allMatches(re.linear, s)
	}
	return re.search(c, s, false)
}

func (re *regex) search(c *Context, s string, firstOnly bool) (found [][]int) {
	c.Poll()
	var offsets []int // the engine counts characters
	for offset := range s {
		offsets = append(offsets, offset)
	}
	offsets = append(offsets, len(s))
	start := time.Now()
	match, err := re.backtracking.FindStringMatch(s)
	for ; match != nil && time.Since(start) < maxBacktracking; match, err = re.backtracking.FindNextMatch(match) {
		var bounds []int
		for _, g := range match.Groups() {
			if len(g.Captures) == 0 {
				bounds = append(bounds, -1, -1)
			} else {
				bounds = append(bounds, offsets[g.Index], offsets[g.Index+g.Length])
			}
		}
		found = append(found, bounds)
		if firstOnly {
			return found
		}
	}
	if match != nil || err != nil {
		c.fail("a regular expression backtracked for over the limit of %s on %s", maxBacktracking, showText(s))
		return nil
	}
	return found
}

// split is Java's, which leaves out the empty pieces at the end.
func (re *regex) split(c *Context, s string) (pieces []string) {
	done := 0
	for _, match := range re.all(c, s) {
		if match[1] > 0 {
			pieces, done = append(pieces, s[done:match[0]]), match[1]
		}
	}
	for pieces = append(pieces, s[done:]); len(pieces) > 0 && pieces[len(pieces)-1] == ""; {
		pieces = pieces[:len(pieces)-1]
	}
	return pieces
}

// A landmark is a required literal: text that every match of a pattern contains. Looking for it is many times faster than running the
// pattern, and Go's engine does so only for text at the very start of a match.
type landmark struct {
	text string
	// lead is the most bytes of a match that can come before the text, or unbounded.
	lead int
}

const unbounded = -1

// findLandmark picks the longest literal that is outside every choice and repetition. Its text is empty if there is none.
func findLandmark(pattern string) (best landmark) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return best
	}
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
