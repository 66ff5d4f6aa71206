package expr

import (
	"io"
	"regexp"
	"strings"
)

// Poll lets the work be abandoned. Whatever can take long calls it every so often.
func (c *Context) Poll() {
	if c.Interrupt != nil {
		c.Interrupt()
	}
}

// pollBytes is how much text is worked on between two polls.
const pollBytes = 1 << 20

// weigh counts work on some bytes of text.
func (c *Context) weigh(bytes int) {
	c.weighed += bytes
	if c.weighed >= pollBytes {
		c.weighed = 0
		c.Poll()
	}
}

// A weighedReader lets a regular expression's search be abandoned. Each character costs the length of its pattern.
type weighedReader struct {
	strings.Reader
	c    *Context
	cost int
}

func (r *weighedReader) ReadRune() (rune, int, error) {
	r.c.weigh(r.cost)
	return r.Reader.ReadRune()
}

// longSearch returns a reader of s if a search of it could take long, and otherwise nil.
func (c *Context) longSearch(re *regexp.Regexp, s string) io.RuneReader {
	cost := len(re.String())
	if len(s)*cost < 16*pollBytes {
		c.weigh(len(s) * cost)
		return nil
	}
	return &weighedReader{*strings.NewReader(s), c, cost}
}

// matchesText is MatchString, but can be abandoned.
func (c *Context) matchesText(re *regexp.Regexp, s string) bool {
	if text := c.longSearch(re, s); text != nil {
		return re.MatchReader(text)
	}
	return re.MatchString(s)
}
