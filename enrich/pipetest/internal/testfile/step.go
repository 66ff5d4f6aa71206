package testfile

import (
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// steps gives the parser of each command that is a Step.
var steps = map[string]func(*Step, command) error{
	"post":   func(s *Step, c command) error { return s.parseWrite(c, Post, postForm, "post TABLE [from FILE]") },
	"update": func(s *Step, c command) error { return s.parseWrite(c, Update, nameForm, "update TABLE") },
	"delete": func(s *Step, c command) error { return s.parseWrite(c, Delete, nameForm, "delete TABLE") },
	"end":    (*Step).parseEnd,
	"wait":   (*Step).parseWait,
	"sql":    (*Step).parseSQL,
	"apply":  (*Step).parseApply,
	"expect": (*Step).parseExpect,
}

const targetPart = `(?:((?:select|with)\s.+)|` + namePart + fromPart + `)`

var (
	nameForm    = form(namePart, "()")
	postForm    = form(namePart, fromPart)
	untilForm   = form(`until\s+(.+)`)
	errorForm   = form(`error\s+(?:"(.+)"|(.+))`)
	rowsForm    = form(`(?:(no\s+)?rows\s+in\s+)?`, targetPart)
	changesForm = form(`(no\s+)?changes\s+in\s+`, namePart)
	fileName    = regexp.MustCompile(`"[^"]+"|'[^']+'|\S+`)
)

func (s *Step) parseWrite(c command, verb Verb, form *regexp.Regexp, usage string) error {
	parts, err := c.match(form, usage+", with rows indented under it")
	if err != nil {
		return err
	}
	s.Verb, s.Name = verb, unquote(parts[1])
	if s.Rows, err = c.rows(parts[2]); err == nil && s.Rows.IsEmpty() {
		return c.Errorf("%q needs rows, indented under it: JSON objects, or a header and then values", c.word)
	}
	return err
}

func (s *Step) parseEnd(c command) error {
	parts, err := c.match(nameForm, "end TABLE")
	if err == nil {
		s.Verb, s.Name = End, unquote(parts[1])
	}
	return err
}

func (s *Step) parseWait(c command) (err error) {
	if parts := untilForm.FindStringSubmatch(c.rest); parts != nil {
		s.Verb = WaitUntil
		s.Time, err = c.parseTime(parts[1])
		return err
	}
	s.Verb, s.Duration = Wait, connector.NewOptions(map[string]string{"": c.rest}).Duration("", 0)
	if s.Duration == 0 || !strings.ContainsFunc(c.rest, unicode.IsLetter) {
		return c.Errorf("write this as \"wait 10 min\", with a whole number of ms, s, min, h or d, or as \"wait until 2030-01-01 08:00:00\"")
	}
	return nil
}

func (c command) parseTime(text string) (time.Time, error) {
	value, err := codec.Parse(&row.Type{Kind: row.KindTimestampLTZ, Precision: 6}, text)
	if err != nil {
		return time.Time{}, c.Errorf("%s is not a time such as 2030-01-01 08:00:00", codec.Quote(text))
	}
	return value.Time(), nil
}

func (s *Step) parseSQL(c command) error {
	s.Verb, s.Text = SQL, c.rest
	last := c.Line
	for _, l := range c.body {
		s.Text += strings.Repeat("\n", l.Line-last) + l.text
		last = l.Line
	}
	if s.Text == "" {
		return c.Errorf("\"sql\" needs statements, after it or indented under it")
	}
	return nil
}

func (s *Step) parseApply(c command) error {
	s.Verb = Apply
	for _, name := range fileName.FindAllString(c.rest, -1) {
		s.Files = append(s.Files, c.beside(name))
	}
	if s.Files == nil {
		return c.Errorf("write this as: %s FILE…", c.word)
	}
	return nil
}

func (s *Step) parseExpect(c command) (err error) {
	var none, file string
	noun := "rows"
	if parts := errorForm.FindStringSubmatch(c.rest); parts != nil && len(c.body) == 0 {
		s.Verb, s.Text = ExpectError, parts[1]+parts[2]
		return nil
	} else if parts := changesForm.FindStringSubmatch(c.rest); parts != nil {
		s.Verb, none, s.Name, noun = ExpectChanges, parts[1], unquote(parts[2]), "changes"
	} else if parts := rowsForm.FindStringSubmatch(c.rest); parts != nil {
		s.Verb, none, s.Text, s.Name, file = ExpectRows, parts[1], parts[2], unquote(parts[3]), parts[4]
	} else {
		return c.Errorf("write this as one of: expect NAME [from FILE], expect SELECT …, expect changes in NAME, " +
			"expect no rows in NAME, expect no changes in NAME, expect error TEXT")
	}
	if s.Rows, err = c.rows(file); err != nil {
		return err
	}
	s.Rows.hasOps = s.Verb == ExpectChanges
	switch empty := s.Rows.IsEmpty(); {
	case none != "" && !empty:
		return c.Errorf("this expects no %s, but lists some", noun)
	case none == "" && empty:
		return c.Errorf("no %s are listed; indent them under a header, or write \"expect no %[1]s in %s\"", noun, s.Name+s.Text)
	}
	return nil
}
