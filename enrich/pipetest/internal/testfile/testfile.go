// Package testfile reads the files of joinery test, whose format docs/testing.md describes.
package testfile

import (
	"fmt"
	"time"

	"github.com/joinery/joinery/row"
)

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf makes an Error at this place.
func (p Place) Errorf(format string, args ...any) error {
	return &Error{p, fmt.Sprintf(format, args...)}
}

// Error is a fault at a place in a test.
type Error struct {
	Place
	Detail string
}

func (e *Error) Error() string { return e.String() + ": " + e.Detail }

// Case is one case, together with what the top of its file says for all of them.
type Case struct {
	Place
	Name string
	// Err is set if the case is badly written, and so cannot run.
	Err error

	// Script is the step that applies the pipeline.
	Script    Step
	Variables map[string]string
	Clock     time.Time
	Tables    []Table
	// Shared are the steps at the top of the file, and Steps the case's own.
	Shared, Steps []Step
}

// Table is what a test says of a table that it replaces.
type Table struct {
	Place
	Name string
	// Columns is nil unless they are given.
	Columns    *row.Schema
	Collations []Collation
	Rows       Rows
}

// Collation is that of some text columns or, with none named, of all.
type Collation struct {
	Place
	Name    string
	Columns []string
}

// Verb says what a Step does.
type Verb uint8

// The verbs. Those from ExpectRows on are expectations.
const (
	Post Verb = iota
	Update
	Delete
	End
	Wait
	WaitUntil
	SQL
	Apply
	ExpectRows
	ExpectChanges
	ExpectError
)

// Expects reports whether the step checks something, and changes nothing.
func (v Verb) Expects() bool { return v >= ExpectRows }

// Step is a command that acts on the pipeline, or checks it.
type Step struct {
	Place
	Verb Verb
	// Name is that of a table, view or sink. An expectation may have a SELECT in Text instead.
	Name string
	// Text is SQL, whose first line is that of the step, or part of an expected error.
	Text     string
	Rows     Rows
	Files    []string
	Duration time.Duration
	Time     time.Time
}
