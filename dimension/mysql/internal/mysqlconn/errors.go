package mysqlconn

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
	codeTooManyConnections = 1040
	CodeDatabaseDenied     = 1044
	CodeAccessDenied       = 1045
	codeNoDatabase         = 1046
	CodeUnknownDatabase    = 1049
	codeShuttingDown       = 1053
	CodeUnknownColumn      = 1054
	CodeDuplicate          = 1062
	CodeTableDenied        = 1142
	CodeUnknownTable       = 1146
	codeUserConnections    = 1203
	codeUserLimit          = 1226
	CodePrivilegeNeeded    = 1227
	codeNotSupported       = 1235
	CodeXAExists           = 1440
	codeTooManyPrepared    = 1461
	codeAccessDeniedSocket = 1698
	codeConnectionKilled   = 1927
	CodeSameReplicaID      = 4052
)

// ServerError returns what the server said, or an error numbered 0 if err is not its answer.
func ServerError(err error) *mysql.MySQLError {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return answer
	}
	return &mysql.MySQLError{}
}

// Code returns the server's number for an error, or 0 if it is not the server's.
func Code(err error) uint16 { return ServerError(err).Number }

// Class returns the class of an error's SQLSTATE, such as "42" for a syntax or access error.
func Class(err error) string { return string(ServerError(err).SQLState[:2]) }

// isUnavailable reports whether the server is full or stopping, so that the same request may work later.
func isUnavailable(err error) bool {
	switch Code(err) {
	case codeTooManyConnections, codeUserConnections, codeUserLimit, codeTooManyPrepared, codeShuttingDown, codeConnectionKilled:
		return true
	}
	return false
}

// BlamesStatement reports whether the server found fault with a statement, and not with itself.
func BlamesStatement(err error) bool {
	class := Class(err)
	return Code(err) == codeNoDatabase || class == "42" && !isUnavailable(err) || class == "21" || class == "23"
}

// Explain turns an error from the driver into a problem. A statement that the server will not take gets the code
// rejected: the definition is at fault when a table is created, and the source when it worked before.
func (c *Client) Explain(ctx context.Context, err error, rejected problem.Code) error {
	_, recollated := errors.AsType[*connector.Recollated](err)
	if _, explained := errors.AsType[*problem.Error](err); err == nil || explained || recollated {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	address := c.Endpoint.Address
	switch answer := ServerError(err); {
	case answer.Number == CodeAccessDenied || answer.Number == codeAccessDeniedSocket:
		return problem.New(problem.SourceFailed, "MySQL at %s refused the account: %s; check 'username' and 'password'",
			address, answer.Message)
	case isUnavailable(err):
		return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s is unavailable: %s", address, answer.Message))
	case answer.Number == CodeUnknownDatabase || answer.Number == CodeDatabaseDenied:
		return problem.New(rejected, "cannot read %s: %s; check the database's name and the account's grants", c.label, answer.Message)
	case BlamesStatement(err):
		return problem.New(rejected, "cannot read %s: %s", c.label, answer.Message)
	case answer.Number != 0:
		return problem.New(problem.SourceFailed, "MySQL at %s failed to read %s: %s", address, c.label, answer.Message)
	}
	return c.explainConnection(err, "read")
}

// ExplainWrite is Explain for a sink.
func (c *Client) ExplainWrite(err error) error {
	if answer := ServerError(err); answer.Number != 0 {
		return problem.New(problem.SourceFailed, "cannot write to %s at %s: %s", c.label, c.Endpoint.Address, answer.Message)
	}
	return c.explainConnection(err, "write to")
}

func (c *Client) explainConnection(err error, verb string) error {
	at := c.Endpoint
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
			"or for a slow query raise socketTimeout in 'url'", verb, c.label, at.Address, at.SocketTimeout)
	default:
		return problem.New(problem.SourceFailed, "cannot %s %s at %s: %v", verb, c.label, at.Address, err)
	}
}
