package ingest

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
)

// maxSampleRows is how many rows, blank ones aside, are searched for the header and tried with each delimiter.
const maxSampleRows = 30

var usualDelimiters = []string{",", ";", "\t", "|"}

// layout is how the first rows look when split at one delimiter.
type layout struct {
	scanner    *csvScanner
	header     []string // the row that names the most columns, if any does
	named      int
	start, end int  // of the header
	fitting    int  // rows that can be read by position
	firstEnd   int  // of the first row that is not blank; 0 if there is none
	nearHeader bool // that row names no column, but was surely meant to
}

// readLayout works out the delimiter and the header, and returns where the rows start.
// It leaves csv.scanner nil if the window holds no row.
func (r *run) readLayout() (int, error) {
	at, delimiters := r.delimiters()
	var layouts []layout
	for _, delimiter := range delimiters {
		l := r.sample(newCSVScanner(&r.options, delimiter), at)
		if l.firstEnd == 0 && r.final {
			return len(r.data), nil
		} else if l.firstEnd == 0 {
			return 0, nil
		}
		layouts = append(layouts, l)
	}
	slices.SortStableFunc(layouts, func(a, b layout) int {
		return cmp.Or(cmp.Compare(b.named, a.named), cmp.Compare(b.fitting, a.fitting))
	})
	best, automatic := layouts[0], r.options.header == "" || r.options.header == headerAuto
	switch {
	case best.named > 0:
		return best.end, r.useHeader(best)
	case automatic && !r.file:
		return at, r.refuseHeadless(at)
	case automatic && best.nearHeader:
		r.fail("the first row is nearly the columns' names, but a leading underscore and the case of a single letter count; "+
			"rename them, or use %s or %s", r.options.spell("header", headerSkip), r.options.spell("header", headerNone))
		return at, r.refuse(r.lineAt(at))
	case len(layouts) > 1 && len(r.record.fields) > 1 && best.fitting > 0 && best.fitting == layouts[1].fitting:
		r.fail("the rows can be split at %q or at %q; say which, as in %s", best.scanner.delimiter,
			layouts[1].scanner.delimiter, r.options.spell("delimiter", "comma"))
		return at, r.refuse(r.lineAt(at))
	}
	r.csv.scanner = best.scanner
	for i := range r.record.fields {
		r.csv.columns = append(r.csv.columns, i)
	}
	if r.options.header == headerSkip {
		return best.firstEnd, nil
	}
	return at, nil
}

func (r *run) refuseHeadless(at int) error {
	if line, _ := r.restOfLine(at); !utf8.ValidString(line) {
		r.failEncoding()
	} else {
		r.fail("the CSV has no header that names any of the table's columns, which are %s; add one, or use %s to "+
			"read the cells by position", r.record.names(), r.options.spell("header", headerNone))
	}
	return r.refuse(r.lineAt(at))
}

// delimiters returns those that may be in use, and the position after a spreadsheet's sep= line.
func (r *run) delimiters() (int, []string) {
	at, delimiter := 0, r.options.delimiter
	line, _, _ := strings.Cut(view(r.data[:min(len(r.data), len(`"sep=;"`)+utf8.UTFMax)]), "\n")
	line, _, _ = strings.Cut(line, "\r")
	if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(line, `"`)), "sep="); ok && utf8.RuneCountInString(named) == 1 {
		at, delimiter = len(line), cmp.Or(delimiter, named)
	}
	if delimiter != "" {
		return at, []string{delimiter}
	}
	return at, usualDelimiters
}

// sample reads the first rows. Those above a header are dropped as titles, so the search ends at a row of data.
func (r *run) sample(s *csvScanner, at int) layout {
	l, text := layout{scanner: s}, view(r.data)
	searching := r.options.header == "" || r.options.header == headerAuto
	var next int
	for rows := 0; at < len(text) && rows < maxSampleRows; at = next {
		next = s.scan(text, at)
		if next == len(text) && !r.final {
			break
		}
		if s.broken == "" && allBlank(s.cells) {
			continue
		}
		l.nearHeader = l.nearHeader || rows == 0 && r.record.nearlyNames(s.cells)
		rows, l.firstEnd = rows+1, cmp.Or(l.firstEnd, next)
		fits := s.broken == "" && r.fitsByPosition(s.cells)
		if named := r.countNamed(s.cells); searching && named > l.named && s.broken == "" &&
			(named > 1 || !fits || !r.file || len(r.record.fields) == 1) {
			l.header, l.named, l.start, l.end = slices.Clone(s.cells), named, at, next
			searching = filled(s.cells) == 1 // a title may be a column's name
		} else if fits || l.named > 0 && filled(s.cells) == filled(l.header) {
			searching = searching && l.named == 0 && filled(s.cells) == 1 && len(r.record.fields) > 1
		}
		if fits {
			l.fitting++
		}
	}
	return l
}

func (r *run) countNamed(cells []string) int {
	named := map[int]bool{}
	for _, cell := range cells {
		if i := r.matchHeading(cell); i != unknown {
			named[i] = true
		}
	}
	return len(named)
}

// matchHeading also finds a name in a header that is written as a comment.
func (r *run) matchHeading(cell string) int {
	i, _ := r.match(r.record, cell)
	if name, ok := strings.CutPrefix(cell, "#"); ok && i == unknown {
		i, _ = r.match(r.record, name)
	}
	return i
}

// fitsByPosition reports whether cells look like a value for each column, however ambiguous.
func (r *run) fitsByPosition(cells []string) bool {
	fields := r.record.fields
	if len(cells) < len(fields) || filled(cells[len(fields):]) > 0 {
		return false
	}
	for i := range fields {
		if kind := fields[i].kind; !kind.IsText() && !kind.IsNested() {
			if _, ok := r.cell(&fields[i], cells[i]); !ok && !r.fault.ambiguous {
				return false
			}
		}
	}
	return true
}

func (r *run) useHeader(l layout) error {
	header := l.header
	for blank(header[len(header)-1]) {
		header = header[:len(header)-1]
	}
	if !r.mapHeader(header) {
		return r.refuse(r.lineAt(l.start))
	}
	l.scanner.padded = len(header) > 1 && !slices.ContainsFunc(header[1:], func(cell string) bool {
		return !strings.HasPrefix(cell, " ")
	})
	for _, cell := range l.header {
		r.csv.header = append(r.csv.header, strings.Clone(cell))
	}
	r.csv.scanner = l.scanner
	return nil
}

// outranked reports whether a heading only resembles a name that another heading is.
func outranked(heading, name string, header []string) bool {
	if slices.Contains(header, name) {
		return heading != name
	}
	isName := func(cell string) bool { return trimName(cell) == name }
	return !isName(heading) && slices.ContainsFunc(header, isName)
}

// mapHeader gives each cell its column, and sets the fault if the header is not usable.
func (r *run) mapHeader(header []string) bool {
	fields := r.record.fields
	for _, cell := range header {
		if !utf8.ValidString(cell) {
			r.failEncoding()
			return false
		}
		i := r.matchHeading(cell)
		if i != unknown && outranked(cell, fields[i].name, header) {
			i = unknown
		}
		if i != unknown && slices.Contains(r.csv.columns, i) {
			r.fail("the header names it twice, the second time as %s", codec.Quote(cell))
			r.inside("." + fields[i].name)
			return false
		}
		r.csv.columns = append(r.csv.columns, i)
		if i == unknown && !blank(cell) {
			r.ignore("", strings.TrimSpace(cell))
		}
	}
	for i := range fields {
		if r.file && !slices.Contains(r.csv.columns, i) {
			r.fail("the header does not name it; rename it in the header or the table, or use %s to read the cells by position",
				r.options.spell("header", headerSkip))
			r.inside("." + fields[i].name)
			return false
		}
	}
	return true
}
