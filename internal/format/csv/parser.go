package csv

import (
	"cmp"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// parser reads the rows of one input.
type parser struct {
	*decode.Reader
	scanner *scanner // nil until the layout is known
	fills   []int    // the column that each cell fills, or decode.NoColumn
	header  []string // nil where cells go by position

	// conventions is what the cells so far show. unsurveyed is the rows of this window that have yet to be looked at.
	conventions decode.Conventions
	unsurveyed  string
}

func newParser(r *decode.Reader) decode.Parser {
	p := &parser{Reader: r}
	r.Survey = p.survey
	if r.Mode == decode.InLine || r.Mode == decode.InMessage {
		p.goByPosition(newScanner(&r.Settings, cmp.Or(r.Settings.Delimiter, ",")))
	}
	return p
}

func (p *parser) goByPosition(s *scanner) {
	p.scanner = s
	for i := range p.Columns {
		p.fills = append(p.fills, i)
	}
}

func (p *parser) text() string { return row.Bytes(p.Data).Text() }

func (p *parser) Parse(at int) (next int, err error) {
	text := p.text()
	if !p.Windowed() {
		p.conventions = decode.Conventions{}
	}
	if p.scanner == nil {
		if at, err = p.readLayout(); err != nil || p.scanner == nil {
			return at, err
		}
		p.unsurveyed = text[at:]
	} else if at == 0 {
		p.unsurveyed = text
	}
	for s := p.scanner; at < len(text) && !p.Full(); at = next {
		next = s.scan(text, at)
		switch {
		case !p.Final && s.mayGoOn(text, next):
			return at, nil
		case p.isNoEvent(text[at]):
			continue
		case s.unclosed, p.Mode == decode.InFile && !s.ended && len(s.cells) < len(p.fills):
			// No later row can be trusted, or the writer has not finished, so SkipBad does not apply.
			p.Fault = decode.Fault{Detail: cmp.Or(s.broken, "the last row is cut short")}
			return at, p.Refuse(p.LineAt(at))
		}
		if err = p.EndRow(p.fill(p.AddRow()), at, next); err != nil {
			return at, err
		}
	}
	return at, nil
}

// isNoEvent reports whether the scanner's row, which starts with first, is to be passed over.
func (p *parser) isNoEvent(first byte) bool {
	s := p.scanner
	if p.Mode == decode.InMessage { // Flink writes a row of NULLs as empty cells
		return len(s.cells) == 0 || first == '\n' || first == '\r'
	}
	return s.isBlank() || s.broken == "" && p.repeatsHeader(s.cells)
}

// repeatsHeader finds the header again in files that were joined end to end.
func (p *parser) repeatsHeader(cells []string) bool {
	return len(p.header) > 1 && len(cells) == len(p.header) &&
		strings.TrimPrefix(cells[0], "\uFEFF") == p.header[0] && slices.Equal(cells[1:], p.header[1:])
}

// fill reads the scanner's row into values, and reports whether it is good.
func (p *parser) fill(values []row.Value) bool {
	cells, fills := p.scanner.cells, p.fills
	if p.scanner.broken != "" {
		p.Fail("%s", p.scanner.broken)
		return false
	}
	if len(cells) < len(fills) && p.Settings.NullBad {
		fills = fills[:len(cells)]
	}
	if len(cells) < len(fills) || filled(cells[len(fills):]) > 0 {
		p.failWidth(len(cells))
		return false
	}
	for i, column := range fills {
		if column != decode.NoColumn && !p.SetCell(values, column, cells[i]) {
			return false
		}
	}
	return true
}

func (p *parser) failWidth(cells int) {
	against := "the header has"
	if p.header == nil {
		against = "the table's columns number"
	}
	p.Fail("the row's cells number %d, but %s %d; quote any cell that holds %q, or name another delimiter, as in %s",
		cells, against, len(p.fills), p.scanner.delimiter, p.Spell(decode.Delimiter, "semicolon"))
}

// survey returns the conventions of the rows up to the end of this window. It is called only for a cell with two readings.
func (p *parser) survey() decode.Conventions {
	if p.scanner == nil {
		return decode.Conventions{}
	}
	p.conventions.Semicolons = p.scanner.delimiter == ";"
	if p.unsurveyed != "" {
		p.observe(*p.scanner, p.unsurveyed)
		p.unsurveyed = ""
	}
	return p.conventions
}

// observe takes a copy of the scanner, since the parser is in the middle of a row.
func (p *parser) observe(s scanner, text string) {
	s.cells = nil
	for at := 0; at < len(text); {
		at = s.scan(text, at)
		if !p.Final && s.mayGoOn(text, at) || s.broken != "" || len(s.cells) < len(p.fills) {
			continue
		}
		for i, column := range p.fills {
			if column != decode.NoColumn {
				p.conventions.Observe(p.Columns[column].Type.Kind, strings.TrimSpace(s.cells[i]))
			}
		}
	}
}
