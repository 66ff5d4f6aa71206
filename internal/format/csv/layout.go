package csv

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
)

// maxSampleRows is how many rows, blank ones aside, are searched for the header and tried with each delimiter.
const maxSampleRows = 30

var usualDelimiters = []string{",", ";", "\t", "|"}

// layout is how the first rows look when split at one delimiter.
type layout struct {
	scanner    *scanner
	header     []string // the row that names the most columns, if any does
	named      int
	start, end int  // of the header
	fitting    int  // rows that can be read by position
	firstEnd   int  // of the first row that is not blank; 0 if there is none
	nearHeader bool // that row names no column, but was surely meant to
	undecided  bool // a later row could still be the header
}

// readLayout works out the delimiter and the header, and returns where the rows start.
// It leaves the scanner nil if it must see more of the input first.
func (p *parser) readLayout() (int, error) {
	at, delimiters := p.delimiters()
	var layouts []layout
	for _, delimiter := range delimiters {
		l := p.sample(newScanner(&p.Settings, delimiter), at)
		if l.firstEnd == 0 && p.Final {
			return len(p.Data), nil
		} else if l.firstEnd == 0 {
			return 0, nil
		}
		layouts = append(layouts, l)
	}
	slices.SortStableFunc(layouts, func(a, b layout) int {
		return cmp.Or(cmp.Compare(b.named, a.named), cmp.Compare(b.fitting, a.fitting))
	})
	best := layouts[0]
	if p.Mode == decode.InPieces {
		if best.undecided && !p.Final {
			return 0, nil
		}
		p.shareLayout(best)
	}
	if best.named > 0 {
		return best.end, p.useHeader(best)
	}
	if err := p.checkHeadless(layouts, at); err != nil {
		return at, err
	}
	p.goByPosition(best.scanner)
	if p.Settings.Header == decode.HeaderSkip {
		return best.firstEnd, nil
	}
	return at, nil
}

// shareLayout makes each batch of a file that is posted in pieces read as the file's start does.
func (p *parser) shareLayout(l layout) {
	p.Layout.Settings = map[*decode.Setting]string{decode.Delimiter: l.scanner.delimiter}
	if l.named > 0 {
		p.Layout.Header = new(p.Piece(l.start, l.end))
	} else {
		p.Layout.Settings[decode.Header] = "none"
	}
}

// checkHeadless refuses rows that have no header, unless they can safely be read by position. The best layout is first.
func (p *parser) checkHeadless(layouts []layout, at int) error {
	best, automatic := layouts[0], p.Settings.Header == decode.HeaderAuto
	line, _ := p.RestOfLine(at)
	switch {
	case automatic && p.Mode != decode.InFile && !utf8.ValidString(line):
		p.FailEncoding()
	case automatic && p.Mode != decode.InFile:
		p.Fail("the CSV has no header that names any of the table's columns, which are %s; add one, or use %s to "+
			"read the cells by position", p.ColumnNames(), p.Spell(decode.Header, "none"))
	case automatic && best.nearHeader:
		p.Fail("the first row is nearly the columns' names, but a leading underscore and the case of a single letter count; "+
			"rename them, or use %s or %s", p.Spell(decode.Header, "skip"), p.Spell(decode.Header, "none"))
	case len(layouts) > 1 && len(p.Columns) > 1 && best.fitting > 0 && best.fitting == layouts[1].fitting:
		p.Fail("the rows can be split at %q or at %q; say which, as in %s", best.scanner.delimiter,
			layouts[1].scanner.delimiter, p.Spell(decode.Delimiter, "comma"))
	default:
		return nil
	}
	return p.Refuse(p.LineAt(at))
}

// delimiters returns those that may be in use, and the position after a spreadsheet's sep= line.
func (p *parser) delimiters() (int, []string) {
	at, delimiter := 0, p.Settings.Delimiter
	line, _, _ := strings.Cut(p.text()[:min(len(p.Data), len(`"sep=;"`)+utf8.UTFMax)], "\n")
	line, _, _ = strings.Cut(line, "\r")
	if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(line, `"`)), "sep="); ok && utf8.RuneCountInString(named) == 1 {
		at, delimiter = len(line), cmp.Or(delimiter, strings.Clone(named)) // the text is a view of a buffer that is reused
	}
	if delimiter != "" {
		return at, []string{delimiter}
	}
	return at, usualDelimiters
}

// sample reads the first rows. Those above a header are dropped as titles, so the search ends at a row of data.
func (p *parser) sample(s *scanner, at int) layout {
	l, text := layout{scanner: s}, p.text()
	searching := p.Settings.Header == decode.HeaderAuto
	var rows, next int
	for ; at < len(text) && rows < maxSampleRows; at = next {
		next = s.scan(text, at)
		if !p.Final && s.mayGoOn(text, next) {
			break
		}
		if s.isBlank() {
			continue
		}
		if rows == 0 {
			l.firstEnd, l.nearHeader = next, p.nearlyNames(s.cells)
		}
		rows++
		fits, named := s.broken == "" && p.fitsByPosition(s.cells), p.countNamed(s.cells)
		// A file need not have a header, so there a good row that happens to hold one column's name is data.
		isData := p.Mode == decode.InFile && fits && named == 1 && len(p.Columns) > 1
		if searching && named > l.named && s.broken == "" && !isData {
			l.header, l.named = slices.Clone(s.cells), named
			l.start, l.end = at, next
			searching = filled(s.cells) == 1 // a title may be a column's name
		} else if fits || l.named > 0 && filled(s.cells) == filled(l.header) {
			searching = searching && l.named == 0 && filled(s.cells) == 1 && len(p.Columns) > 1
		}
		if fits {
			l.fitting++
		}
	}
	// Under HeaderSkip the first row shows nothing of the delimiter.
	l.undecided = searching && rows < maxSampleRows || p.Settings.Header == decode.HeaderSkip && rows < 2
	return l
}

// nearlyNames reports whether cells are the columns' names in order, but for case and leading underscores.
func (p *parser) nearlyNames(cells []string) bool {
	bare := func(name string) string {
		return decode.LooseName(strings.ToLower(strings.TrimLeft(decode.TrimName(name), "_")))
	}
	for i, column := range p.Columns {
		if i == len(cells) || bare(cells[i]) != bare(column.Name) {
			return false
		}
	}
	return true
}

func (p *parser) countNamed(cells []string) int {
	named := map[int]bool{}
	for _, cell := range cells {
		if i := p.matchHeading(cell); i != decode.NoColumn {
			named[i] = true
		}
	}
	return len(named)
}

// matchHeading also finds a name in a header that is written as a comment.
func (p *parser) matchHeading(cell string) int {
	i := p.Column(cell)
	if name, ok := strings.CutPrefix(cell, "#"); ok && i == decode.NoColumn {
		i = p.Column(name)
	}
	return i
}

// fitsByPosition reports whether cells look like a value for each column.
func (p *parser) fitsByPosition(cells []string) bool {
	if len(cells) < len(p.Columns) || filled(cells[len(p.Columns):]) > 0 {
		return false
	}
	for i := range p.Columns {
		if !p.MayBeCell(i, cells[i]) {
			return false
		}
	}
	return true
}

func (p *parser) useHeader(l layout) error {
	header := l.header
	for decode.Blank(header[len(header)-1]) {
		header = header[:len(header)-1]
	}
	if !p.mapHeader(header) {
		return p.Refuse(p.LineAt(l.start))
	}
	l.scanner.padded = len(header) > 1 && !slices.ContainsFunc(header[1:], func(cell string) bool {
		return !strings.HasPrefix(cell, " ")
	})
	for _, cell := range l.header {
		if l.scanner.padded {
			cell = strings.Trim(cell, " ") // as a repeat of it will be read
		}
		p.header = append(p.header, strings.Clone(cell))
	}
	p.scanner = l.scanner
	return nil
}

// outranked reports whether a heading only resembles a name that another heading is.
func outranked(heading, name string, header []string) bool {
	if slices.Contains(header, name) {
		return heading != name
	}
	isName := func(cell string) bool { return decode.TrimName(cell) == name }
	return !isName(heading) && slices.ContainsFunc(header, isName)
}

// mapHeader gives each cell its column, and sets the fault if the header is not usable.
func (p *parser) mapHeader(header []string) bool {
	for _, cell := range header {
		if !utf8.ValidString(cell) {
			p.FailEncoding()
			return false
		}
		i := p.matchHeading(cell)
		if i != decode.NoColumn && outranked(cell, p.Columns[i].Name, header) {
			i = decode.NoColumn
		}
		if i != decode.NoColumn && slices.Contains(p.fills, i) {
			p.FailColumn(i, "the header names it twice, the second time as %s", codec.Quote(cell))
			return false
		}
		p.fills = append(p.fills, i)
		if i == decode.NoColumn && !decode.Blank(cell) {
			p.Ignore(strings.TrimSpace(cell))
		}
	}
	for i := range p.Columns {
		if p.Mode == decode.InFile && !slices.Contains(p.fills, i) {
			p.FailColumn(i, "the header does not name it; rename it in the header or the table, or use %s to read the cells by position",
				p.Spell(decode.Header, "skip"))
			return false
		}
	}
	return true
}
