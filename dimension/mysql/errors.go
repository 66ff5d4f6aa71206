package mysql

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"io"
	"net"

	"github.com/go-sql-driver/mysql"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/problem"
)

// The server's error numbers.
const (
	errTooManyConnections = 1040
	errDatabaseDenied     = 1044
	errAccessDenied       = 1045
	errNoDatabase         = 1046
	errUnknownDatabase    = 1049
	errShuttingDown       = 1053
	errUnknownColumn      = 1054
	errTableDenied        = 1142
	errUnknownTable       = 1146
	errUserConnections    = 1203
	errUserLimit          = 1226
	errNotSupported       = 1235
	errTooManyPrepared    = 1461
	errAccessDeniedSocket = 1698
	errConnectionKilled   = 1927
)

// serverError returns what the server said, or an error numbered 0 if err is not its answer.
func serverError(err error) *mysql.MySQLError {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return answer
	}
	return &mysql.MySQLError{}
}

// isUnavailable reports whether the server is full or stopping, so that the same request may work later.
func isUnavailable(answer *mysql.MySQLError) bool {
	switch answer.Number {
	case errTooManyConnections, errUserConnections, errUserLimit, errTooManyPrepared, errShuttingDown, errConnectionKilled:
		return true
	}
	return false
}

// blamesStatement reports whether the server found fault with a statement, and not with itself.
func blamesStatement(answer *mysql.MySQLError) bool {
	class := string(answer.SQLState[:2])
	return answer.Number == errNoDatabase || class == "42" && !isUnavailable(answer) || class == "21" || class == "23"
}

// explain turns an error from the driver into a problem. A statement that the server will not take gets the code
// rejected: the definition is at fault when a table is created, and the source when it worked before.
func (t *table) explain(ctx context.Context, err error, rejected problem.Code) error {
	_, recollated := errors.AsType[*connector.Recollated](err)
	if _, explained := errors.AsType[*problem.Error](err); explained || recollated {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	address := t.server.at.Address
	switch answer := serverError(err); {
	case answer.Number == errAccessDenied || answer.Number == errAccessDeniedSocket:
		return problem.New(problem.SourceFailed, "MySQL at %s refused the account: %s; check 'username' and 'password'",
			address, answer.Message)
	case isUnavailable(answer):
		return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s is unavailable: %s", address, answer.Message))
	case answer.Number == errUnknownDatabase || answer.Number == errDatabaseDenied:
		return problem.New(rejected, "cannot read %s: %s; check the database's name and the account's grants", t.label, answer.Message)
	case blamesStatement(answer):
		return problem.New(rejected, "cannot read %s: %s", t.label, answer.Message)
	case answer.Number != 0:
		return problem.New(problem.SourceFailed, "MySQL at %s failed to read %s: %s", address, t.label, answer.Message)
	}
	return t.explainConnection(err, "read")
}

func (t *table) explainConnection(err error, verb string) error {
	at := t.server.at
	unreachable := func(format string, args ...any) error {
		return dimension.Unreachable(problem.New(problem.SourceFailed, format, args...))
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case untrusted:
		return problem.New(problem.SourceFailed, "cannot secure the connection to MySQL at %s: %v; check sslMode and sslCa in 'url'; "+
			"to encrypt without checking the certificate, use sslMode=REQUIRED, or useSsl=true with trustServerCertificate=true", at.Address, err)
	case errors.Is(err, mysql.ErrNoTLS) || isNetwork && network.Op == "remote error":
		return problem.New(problem.SourceFailed, "cannot secure the connection to MySQL at %s: %v; check sslMode and sslCa in 'url'",
			at.Address, err)
	case errors.Is(err, context.DeadlineExceeded):
		return unreachable("MySQL at %s did not answer within %s; check that it is running and that the address is right",
			at.Address, at.ConnectTimeout)
	case isNetwork:
		return unreachable("cannot reach MySQL at %s: %v; check that it is running and that the address is right", at.Address, network.Err)
	case errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return unreachable("cannot %s %s: the connection to %s was cut, or silent for %s; check that MySQL is running, "+
			"or for a slow query raise socketTimeout in 'url'", verb, t.label, at.Address, at.SocketTimeout)
	default:
		return problem.New(problem.SourceFailed, "cannot %s %s at %s: %v", verb, t.label, at.Address, err)
	}
}
