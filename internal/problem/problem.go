// Package problem defines the errors that users see.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the stable name of a kind of error.
type Code string

// The codes, with the HTTP status that each is given.
const (
	BadSQL           Code = "bad_sql"            // 400: syntax, names, types, options
	Unsupported      Code = "unsupported"        // 400: valid Flink SQL that Joinery lacks
	QueryFailed      Code = "query_failed"       // 400: a one-off SELECT or VALUES failed on a row
	BadEvent         Code = "bad_event"          // 400
	BadRequest       Code = "bad_request"        // 400
	NotFound         Code = "not_found"          // 404
	RefreshHeld      Code = "refresh_held"       // 409: the scan would delete most of the table
	TooLarge         Code = "too_large"          // 413
	KeyReused        Code = "idempotency_reused" // 422
	OverBudget       Code = "over_budget"        // 422: a transaction has used more time or output than it may
	SourceFailed     Code = "source_failed"      // 502
	LookupUnanswered Code = "lookup_unanswered"  // 503
	Overloaded       Code = "overloaded"         // 503
	Unavailable      Code = "unavailable"        // 503: a replica cannot reach Redis or Kafka
	ShuttingDown     Code = "shutting_down"      // 503
	DiskFull         Code = "disk_full"          // 507
)

// Error is a refusal that names its cause and, where it has one, its place.
type Error struct {
	Code   Code
	Detail string
	Hint   Hint   // the part of Detail that names other things, if any
	Reason Reason // set where a program must tell this error from others of its Code
	File   string // the name of the script that Line is in, if it has one
	Line   int    // from 1; 0 where it does not apply
	Column int
	Field  string
}

// Reason is a cause of errors, and the name that it concerns.
type Reason struct {
	Kind ReasonKind
	Name string
}

// ReasonKind is zero for most errors.
type ReasonKind uint8

// The kinds of Reason.
const (
	UnknownFunction     ReasonKind = iota + 1 // a call names no function
	FunctionDeclaration                       // CREATE FUNCTION is refused
)

// New makes an Error with a formatted detail. An argument that is a Hint becomes the Error's.
func New(code Code, format string, args ...any) *Error {
	e := &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if hint, ok := arg.(Hint); ok {
			e.Hint = hint
		}
	}
	return e
}

// At returns a copy that is placed at a line and column.
func (e *Error) At(line, column int) *Error {
	placed := *e
	placed.Line, placed.Column = line, column
	return &placed
}

// In returns a copy that is placed in a script, unless it is in one already.
func (e *Error) In(file string) *Error {
	placed := *e
	if placed.File == "" {
		placed.File = file
	}
	return &placed
}

// Within returns a copy whose detail starts with the formatted context.
func (e *Error) Within(format string, args ...any) *Error {
	wrapped := *e
	wrapped.Detail = fmt.Sprintf(format, args...) + e.Detail
	return &wrapped
}

// WithoutHint returns a copy without the Hint.
func (e *Error) WithoutHint() *Error {
	bare := *e
	bare.Detail, bare.Hint = strings.ReplaceAll(e.Detail, string(e.Hint), ""), ""
	return &bare
}

// From returns the Error in err's chain, or else err's text under the given code.
func From(err error, code Code) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Code: code, Detail: err.Error()}
}

func (e *Error) Error() string {
	place := ""
	if e.Line > 0 {
		place = fmt.Sprintf("line %d: ", e.Line)
	}
	if e.Column > 0 {
		place = fmt.Sprintf("line %d, column %d: ", e.Line, e.Column)
	}
	return place + e.Detail
}

// Mark returns an error with err's text, in whose chain errors.Is also finds sentinel.
func Mark(err, sentinel error) error { return marked{err, sentinel} }

type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.error, m.sentinel} }
