package connector

import (
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

type (
	// Error is a refusal with a code. The engine gives any other error the code that suits the call that failed.
	Error = problem.Error
	// Code is the stable name of a kind of error, which decides the HTTP status.
	Code = problem.Code
	// Warning is a remark on a statement that succeeded.
	Warning = problem.Warning
)

// The codes that a connector may choose.
const (
	BadSQL       = problem.BadSQL       // the table's definition is at fault
	Unsupported  = problem.Unsupported  // it is valid in Flink, but the connector lacks the feature
	BadEvent     = problem.BadEvent     // a record cannot be read
	SourceFailed = problem.SourceFailed // the other system failed
)

// The codes of a Warning.
const (
	Advice   = problem.Advice
	NoEffect = problem.NoEffect
)

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error { return problem.New(code, format, args...) }

// OptionError is a fault in the option named Key.
type OptionError struct {
	Kind   OptionFault
	Key    string
	Detail string
}

func (e *OptionError) Error() string { return e.Detail }

// OptionFault says what is wrong with an option.
type OptionFault uint8

// The faults.
const (
	InvalidOption     OptionFault = iota // it is missing, or its value is malformed or does not suit the table
	UnknownOption                        // nothing reads it
	UnknownChoice                        // its value is none of those that it may have
	UnsupportedOption                    // it is valid in Flink, but asks for what Joinery lacks
)

// Recollated is the error of a Scan or Find that finds the source's collations no longer those of its schema.
// The engine then defines the table again with the new ones.
type Recollated struct {
	// Schema is the one asked for, with the collations as they are now.
	Schema row.Schema
	// Detail names the columns, and both collations of each.
	Detail string
}

func (r *Recollated) Error() string { return r.Detail }
