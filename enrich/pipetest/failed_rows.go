package pipetest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/row"
)

const (
	errorsTable = "joinery_errors"
	// shownFailures is how many of its rows a report lists.
	shownFailures = 5
)

// failedRows follows joinery_errors. A row that has ever been in it fails the case, unless an expectation has seen it there.
type failedRows struct {
	seen       map[string]bool
	unexpected []failedRow
}

type failedRow struct {
	encoded string
	report  error
}

// noteFailedRows blames a step for the rows that are new.
func (r *run) noteFailedRows(step testfile.Place) error {
	info, err := r.find(errorsTable)
	if err != nil {
		return err
	}
	rows, err := r.rowsOf(info)
	seen := map[string]bool{}
	for _, values := range rows {
		encoded := string(row.AppendValues(nil, values))
		if !r.failures.seen[encoded] && !seen[encoded] {
			report := step.Errorf("%s left out a row: %s; the row is %s", values[0].Text(), values[1].Text(), values[2].Text())
			r.failures.unexpected = append(r.failures.unexpected, failedRow{encoded, report})
		}
		seen[encoded] = true
	}
	r.failures.seen = seen
	return err
}

func (f *failedRows) excuse(expected []changelog.Change) {
	excused := map[string]bool{}
	for _, change := range expected {
		excused[string(row.AppendValues(nil, change.Row))] = true
	}
	f.unexpected = slices.DeleteFunc(f.unexpected, func(r failedRow) bool { return excused[r.encoded] })
}

func (f *failedRows) err() error {
	if len(f.unexpected) == 0 {
		return nil
	}
	var reports []error
	for _, r := range f.unexpected[:min(len(f.unexpected), shownFailures)] {
		reports = append(reports, r.report)
	}
	if more := len(f.unexpected) - len(reports); more > 0 {
		reports = append(reports, fmt.Errorf("and %d more", more))
	}
	return errors.Join(append(reports, errors.New(`if that is meant, list such rows under "expect `+errorsTable+`"`))...)
}
