package csv

import (
	"cmp"
	"strings"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// maxCells bounds the cells of a row.
const maxCells = 16_384

// scanner splits CSV into rows. It stands in for encoding/csv, which copies every cell and lacks
// Flink's quote and escape characters.
type scanner struct {
	delimiter     string
	quote, escape int // -1 for none
	comments      bool
	padded        bool // spaces around a cell are layout
	stops         [256]bool

	cells    []string
	broken   string // why the last row is not valid CSV
	unclosed bool   // a quote in it runs to the end of the text
	ended    bool   // whether a line break ended it
}

func newScanner(o *decode.Settings, delimiter string) *scanner {
	s := &scanner{delimiter: delimiter, quote: -1, escape: -1, comments: o.Comments}
	if !o.NoQuotes {
		s.quote = int(cmp.Or(o.Quote, `"`)[0])
	}
	if o.Escape != "" && int(o.Escape[0]) != s.quote {
		s.escape, s.stops[o.Escape[0]] = int(o.Escape[0]), true
	}
	s.stops['\n'], s.stops['\r'], s.stops[delimiter[0]] = true, true, true
	return s
}

// scan reads the row at text[at] and returns the start of the next.
func (s *scanner) scan(text string, at int) int {
	s.cells = s.cells[:0]
	s.broken, s.unclosed, s.ended = "", false, false
	if s.comments && text[at] == '#' {
		for at < len(text) && text[at] != '\n' && text[at] != '\r' {
			at++
		}
		return s.endRow(text, at)
	}
	for {
		var cell string
		if start := s.skipSpaces(text, at); start < len(text) && int(text[start]) == s.quote {
			cell, at = s.quoted(text, start+1)
		} else {
			cell, at = s.bare(text, at)
			if s.padded {
				cell = strings.Trim(cell, " ")
			}
		}
		if len(s.cells) < maxCells {
			s.cells = append(s.cells, cell)
		} else {
			s.broken = "the row has more than the limit of 16,384 cells"
		}
		if at == len(text) || text[at] == '\n' || text[at] == '\r' {
			return s.endRow(text, at)
		}
		at += len(s.delimiter)
	}
}

// mayGoOn reports whether more text could change the last row, which ends at text[next].
func (s *scanner) mayGoOn(text string, next int) bool {
	return next == len(text) && (!s.ended || text[next-1] != '\n')
}

// isBlank reports whether the last row has nothing in it.
func (s *scanner) isBlank() bool {
	return s.broken == "" && (len(s.cells) == 0 || decode.Blank(s.cells[0]) && filled(s.cells) == 0)
}

func (s *scanner) endRow(text string, at int) int {
	s.ended = at < len(text)
	if !s.ended {
		return at
	}
	if strings.HasPrefix(text[at:], "\r\n") {
		return at + 2
	}
	return at + 1
}

func (s *scanner) skipSpaces(text string, at int) int {
	for at < len(text) && text[at] == ' ' && s.delimiter != " " {
		at++
	}
	return at
}

// bare reads a cell that has no quotes.
func (s *scanner) bare(text string, start int) (cell string, end int) {
	escaped := false
	for end = start; end < len(text); end++ {
		c := text[end]
		if !s.stops[c] {
			continue
		}
		if int(c) == s.escape && end+1 < len(text) {
			end, escaped = end+1, true
		} else if c == '\n' || c == '\r' || len(s.delimiter) == 1 && c == s.delimiter[0] || strings.HasPrefix(text[end:], s.delimiter) {
			break
		}
	}
	if escaped {
		return s.unescape(text[start:end], -1), end
	}
	return text[start:end], end
}

// quoted reads a cell from just after its opening quote.
func (s *scanner) quoted(text string, start int) (cell string, end int) {
	escaped := false
	for end = start; end < len(text); end++ {
		c := int(text[end])
		if c == s.escape || c == s.quote && end+1 < len(text) && int(text[end+1]) == s.quote {
			end, escaped = end+1, true
		} else if c == s.quote {
			cell = text[start:end]
			if escaped {
				cell = s.unescape(cell, s.quote)
			}
			var extra string
			extra, end = s.bare(text, s.skipSpaces(text, end+1))
			if extra != "" {
				s.broken = "text follows a cell's closing quote; inside quotes, write a quote twice"
			}
			return cell, end
		}
	}
	s.broken, s.unclosed = "a quote is opened but never closed", true
	return "", len(text)
}

func (s *scanner) unescape(raw string, quote int) string {
	plain := make([]byte, 0, len(raw))
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		if (int(c) == s.escape || int(c) == quote) && i+1 < len(raw) {
			i++
			c = raw[i]
			if control := strings.IndexByte("nrt0", c); control >= 0 {
				c = "\n\r\t\x00"[control]
			}
		}
		plain = append(plain, c)
	}
	return row.Bytes(plain).Text()
}

// filled counts the cells that hold more than spaces.
func filled(cells []string) (n int) {
	for _, cell := range cells {
		if !decode.Blank(cell) {
			n++
		}
	}
	return n
}
