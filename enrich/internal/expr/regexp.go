package expr

import (
	"errors"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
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
	// These are for the linear engine. resumed is set if the pattern looks at the character before a place, as ^ and \b do.
	// It passes over one character, and has the pattern as its first group.
	landmark landmark
	resumed  *regex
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
	compiled, err := compileLinear(translated)
	if err == nil {
		return compiled, nil
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok && isMalformed(fault) {
		return nil, nil
	}
	return nil, refuse(err.Error())
}

func compileLinear(pattern string) (*regex, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	re := &regex{groups: tree.MaxCap(), landmark: findLandmark(tree)}
	if re.linear, err = regexp.Compile(pattern); err != nil || !looksBehind(tree) {
		return re, err
	}
	re.resumed = &regex{landmark: landmark{re.landmark.text, unbounded}}
	re.resumed.linear, err = regexp.Compile(`\A(?s:..*?)(` + tree.String() + `)`)
	return re, err
}

func looksBehind(part *syntax.Regexp) bool {
	assertions := []syntax.Op{syntax.OpBeginText, syntax.OpBeginLine, syntax.OpWordBoundary, syntax.OpNoWordBoundary}
	return slices.Contains(assertions, part.Op) || slices.ContainsFunc(part.Sub, looksBehind)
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
	return shifted(bounds, from)
}

func shifted(bounds []int, by int) []int {
	for i, at := range bounds {
		if at >= 0 {
			bounds[i] += by
		}
	}
	return bounds
}

// nextLinear is firstLinear for the matches that start at from or later.
func (re *regex) nextLinear(c *Context, s string, from int) []int {
	if from == 0 || re.resumed == nil {
		return shifted(re.firstLinear(c, s[from:]), from)
	}
	_, size := utf8.DecodeLastRuneInString(s[:from])
	if bounds := re.resumed.firstLinear(c, s[from-size:]); bounds != nil {
		return shifted(bounds[2:], from-size)
	}
	return nil
}

// all gives each match. Go's own search for them all cannot be abandoned, though it may take quadratic time, and it
// passes over the empty match that Java finds right after another.
func (re *regex) all(c *Context, s string) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		if re.linear == nil {
			slices.Values(re.search(c, s, false))(yield)
			return
		}
		for from := 0; from <= len(s); {
			match := re.nextLinear(c, s, from)
			if match == nil || !yield(match) {
				return
			}
			from = match[1]
			if from == match[0] {
				_, size := utf8.DecodeRuneInString(s[from:])
				from += max(size, 1)
			}
		}
	}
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
	for match := range re.all(c, s) {
		if match[1] > 0 {
			pieces, done = append(pieces, s[done:match[0]]), match[1]
		}
	}
	for pieces = append(pieces, s[done:]); len(pieces) > 0 && pieces[len(pieces)-1] == ""; {
		pieces = pieces[:len(pieces)-1]
	}
	return pieces
}
