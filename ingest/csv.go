package ingest

import (
	"slices"
	"strings"
)

// csvState is what is known of a CSV input, which outlasts a window.
type csvState struct {
	scanner *csvScanner
	columns []int    // the field that each cell fills, or unknown
	header  []string // nil where cells go by position
	window  string   // the rows in this window
	// habits is what the cells seen so far show; surveyed says that they include this window's.
	habits   habits
	surveyed bool
}

func (r *run) decodeCSV(at int) (next int, err error) {
	if at == 0 {
		r.csv.window = view(r.data)
	}
	if r.csv.scanner == nil {
		if at, err = r.readLayout(); err != nil || r.csv.scanner == nil {
			return at, err
		}
		r.csv.window = view(r.data[at:])
	}
	s, text := r.csv.scanner, view(r.data)
	for ; at < len(text) && r.batch.Len() < r.maxRows; at = next {
		next = s.scan(text, at)
		if next == len(text) && !r.final {
			break
		}
		if s.broken == "" && (allBlank(s.cells) || r.repeatsHeader(s.cells)) {
			continue
		}
		if s.broken == unclosedQuote || r.file && !s.ended && len(s.cells) < len(r.csv.columns) {
			// No later row can be trusted, or the writer has not finished, so SkipBad does not apply.
			r.fault = fault{detail: "the last row is cut short"}
			if s.broken != "" {
				r.fault.detail = s.broken
			}
			return at, r.refuse(r.lineAt(at))
		}
		if err = r.settleRow(r.csvRow(s), at); err != nil {
			return at, err
		}
	}
	return at, nil
}

func allBlank(cells []string) bool {
	return len(cells) == 0 || blank(cells[0]) && filled(cells) == 0
}

// repeatsHeader finds the header again in files that were joined end to end.
func (r *run) repeatsHeader(cells []string) bool {
	header := r.csv.header
	return len(header) > 1 && len(cells) == len(header) &&
		strings.TrimPrefix(cells[0], "\uFEFF") == header[0] && slices.Equal(cells[1:], header[1:])
}

// csvRow adds the scanner's row to the batch, and reports whether it is good.
func (r *run) csvRow(s *csvScanner) bool {
	values, columns := r.addRow(), r.csv.columns
	if s.broken != "" {
		r.fail("%s", s.broken)
		return false
	}
	if len(s.cells) < len(columns) && r.options.NullBad {
		columns = columns[:len(s.cells)]
	}
	if len(s.cells) < len(columns) || filled(s.cells[len(columns):]) > 0 {
		r.failWidth(len(s.cells))
		return false
	}
	for i, column := range columns {
		if column == unknown || r.record.fields[column].unread {
			continue
		}
		var ok bool
		f := &r.record.fields[column]
		if values[column], ok = r.cellOrNull(f, s.cells[i]); !ok {
			r.inside("." + f.name)
			return false
		}
	}
	return r.complete(r.record, values)
}

func (r *run) failWidth(cells int) {
	against := "the header has"
	if r.csv.header == nil {
		against = "the table's columns number"
	}
	r.fail("the row's cells number %d, but %s %d; quote any cell that holds %q, or name another delimiter, as in %s",
		cells, against, len(r.csv.columns), r.csv.scanner.delimiter, r.options.spell("delimiter", "semicolon"))
}
