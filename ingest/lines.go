package ingest

import (
	"strings"

	"github.com/joinery/joinery/internal/problem"
)

// restOfLine returns the text from data[at] to the line's break, and the start of the next line.
func (r *run) restOfLine(at int) (line string, next int) {
	line, rest, _ := strings.Cut(view(r.data[at:]), "\n")
	return strings.TrimSuffix(line, "\r"), len(r.data) - len(rest)
}

func (r *run) decodeLines(at int) (int, error) {
	if len(r.record.fields) != 1 {
		return at, problem.New(problem.BadRequest,
			"lines of text need a table of one column, but this has %d; send JSON or CSV", len(r.record.fields))
	}
	f := &r.record.fields[0]
	for at < len(r.data) && r.batch.Len() < r.maxRows {
		line, next := r.restOfLine(at)
		if r.data[next-1] != '\n' && !r.final {
			break
		}
		if line != "" {
			var ok bool
			values := r.addRow()
			if values[0], ok = r.cell(f, line); !ok {
				r.inside("." + f.name)
			}
			if err := r.settleRow(ok && r.complete(r.record, values), at); err != nil {
				return at, err
			}
		}
		at = next
	}
	return at, nil
}

// settleRow keeps or rejects the batch's last row, which starts at data[start].
func (r *run) settleRow(good bool, start int) error {
	switch {
	case r.budget < 0:
		return tooManyValues()
	case good:
		return nil
	default:
		r.dropRow()
		return r.reject(r.lineAt(start))
	}
}
