package pipetest

import (
	"cmp"
	"errors"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/row"
)

func (r *run) expect(step testfile.Step) error {
	columns, got, err := r.observe(step)
	if err != nil {
		return err
	}
	want, err := step.Rows.ReadParts(columns)
	if err != nil {
		return err
	}
	shown := layout{columns: columns, compared: testfile.Named(want), ops: step.Verb == testfile.ExpectChanges}
	var wanted []cells
	for _, w := range want {
		wanted = append(wanted, shown.cells(w.Op, w.Values))
	}
	noun := "rows"
	if shown.ops {
		noun = "changes"
	}
	if diff := diffTransactions(wanted, shown.transactions(got)); diff.differs() {
		return step.Errorf("the %s in %s are not as expected\n\n%s", noun, cmp.Or(step.Name, "the query"), diff.draw(shown.header()))
	}
	if strings.EqualFold(step.Name, errorsTable) {
		r.failures.excuse(got)
	}
	return nil
}

// observe returns what an expectation is about. Rows are given as inserts of one transaction.
func (r *run) observe(step testfile.Step) (columns []row.Column, got []changelog.Change, err error) {
	if step.Text != "" {
		result, err := r.exec(step)
		return result.Columns, inserts(result.Rows), err
	}
	info, err := r.find(step.Name)
	if err != nil {
		return nil, nil, err
	}
	if step.Verb == testfile.ExpectChanges {
		got, err = r.changesOf(info)
		return r.columnsOf(info), got, err
	}
	rows, err := r.rowsOf(info)
	return r.columnsOf(info), inserts(rows), err
}

func inserts(rows [][]row.Value) (changes []changelog.Change) {
	for _, values := range rows {
		changes = append(changes, changelog.Change{Row: values})
	}
	return changes
}

func expectError(step testfile.Step, err error) error {
	refusal, refused := errors.AsType[*enrich.Error](err)
	switch {
	case !refused:
		return step.Errorf("expected an error, but the step above succeeded")
	case !strings.Contains(refusal.Detail, step.Text):
		return step.Errorf("expected an error with %q, but it is: %s", step.Text, refusal.Detail)
	}
	return nil
}
