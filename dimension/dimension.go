// Package dimension holds what the back ends of dimension tables and the cache
// tier in front of them share.
package dimension

import (
	"errors"
	"log/slog"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
)

// Cache is a tier that several servers share.
type Cache interface {
	// Wrap returns source with the tier added. It does no I/O, and closing the result closes source.
	Wrap(source connector.Dimension, id Identity, logger *slog.Logger) connector.Dimension
}

// Identity says which tables may share a cached copy: those for which all fields are equal.
type Identity struct {
	// Account names the server and the user.
	Account string
	// Definition holds all else that decides the rows, such as the table and its declared columns.
	Definition string
	// Secret is the account's password, so that a copy is of no use to one who could not read the source.
	Secret string
}

// ErrUnreachable is in the chain of an error from a source that gave no answer,
// as opposed to one that refused. Only then may a cached copy stand in.
var ErrUnreachable = errors.New("the source is unreachable")

// Unreachable returns err with ErrUnreachable added to its chain.
func Unreachable(err error) error { return problem.Mark(err, ErrUnreachable) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
