package sink

import (
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/internal/problem"
)

// isDenied reports whether a statement failed for lack of a grant, or because the server has no such feature.
func isDenied(err error) bool {
	const syntaxOrAccess, unsupported = "42", "0A"
	class := mysqlconn.Class(err)
	return class == syntaxOrAccess || class == unsupported || errors.Is(err, errXAOnReplica)
}

// errUnfit says that the table, or the account, would leave the sink's rows wrong.
var errUnfit = errors.New("the table does not suit the sink")

func unfit(format string, args ...any) error {
	return problem.Mark(fmt.Errorf(format, args...), errUnfit)
}

// An unwritableError is a row that no statement can carry.
type unwritableError string

func (e unwritableError) Error() string { return string(e) }

// rowErrors are the server's numbers for faults in a row that their SQLSTATE does not class as such.
var rowErrors = []uint16{
	1118,       // the row is too large
	1265,       // data truncated, as by an ENUM
	1267, 1270, // a key that the column's character set lacks
	1300, 1366, // text that it lacks, or that is not a number
	1364,       // no value for a column that has no default
	1526,       // no partition for the value
	1644,       // a trigger's SIGNAL
	3819,       // a CHECK constraint
	3854, 3988, // MySQL's forms of 1267
}

// blamesRow reports whether a write failed because of its values, so that trying it again cannot help.
func blamesRow(err error) bool {
	const dataException, constraintViolation = "22", "23"
	class := mysqlconn.Class(err)
	_, unwritable := errors.AsType[unwritableError](err)
	return unwritable || class == dataException || class == constraintViolation || slices.Contains(rowErrors, mysqlconn.Code(err))
}
