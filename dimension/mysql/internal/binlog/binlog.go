// Package binlog shares one replication connection to a MySQL or MariaDB server among the tables that follow it.
package binlog

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Position is a place between two transactions. The zero Position is none.
type Position struct {
	// Server and Created, the file's time if known, tell apart logs whose files have the same names.
	Server  string
	File    string
	Created uint32
	Offset  uint32
}

// Before compares two positions in one log. A file's number outgrows its six digits, so the length counts first.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

// Server is what one connection needs to know.
type Server struct {
	Address, User, Password string
	// TLS is nil for none. With TLSOptional, a server that offers none is read without.
	TLS         *tls.Config
	TLSOptional bool
	MariaDB     bool
	// ReplicaID must not be 0.
	ReplicaID uint32
	// End is where the log ends now.
	End Position
}

// Handler receives one table's changes. Calls never overlap, must not block, and must not call the Stream.
// A transaction that is cut short is given again from its start.
type Handler interface {
	// Wants must give the same answer for the same names until Stream.Reroute is called.
	Wants(database, table string) bool
	Rows(rows *Rows)
	// Statement is given whatever is logged as text, and reports whether that concerns the table.
	Statement(statement *Statement) bool
	// Commit ends a transaction that concerned the table, and that can be read again from start.
	Commit(start Position)
	// Gap says that changes may have been missed.
	Gap()
}

// Rows is the changes that one statement made to one table, or some of them.
type Rows struct {
	Database, Table string
	Kind            Kind
	// Names has the columns' names, if the server logs them.
	Names [][]byte
	// Changes is empty if the rows could not be decoded.
	Changes []Change
	// CascadesLogged says that whatever foreign keys did with these changes is in the log too, as it is from MySQL 9.6.
	CascadesLogged bool

	// MySQL says whether a foreign key refers to the table. MariaDB lists each other table that the statement may write to.
	referenced bool
	others     []tableName
}

// MayCascadeTo reports whether a foreign key may have carried these changes to a table that matches.
// It is for those who cannot read the foreign keys, and errs towards yes.
func (r *Rows) MayCascadeTo(matches func(database, table string) bool) bool {
	return r.referenced || slices.ContainsFunc(r.others, func(name tableName) bool { return matches(name.database, name.table) })
}

// Kind is what a statement did to its rows.
type Kind uint8

// The kinds.
const (
	Update Kind = iota
	Insert
	Delete
)

// Change has a row's columns before and after. Before is nil for an insert, and After for a delete.
// Integers may have the wrong sign, text is in its column's character set, and a TIMESTAMP is text in UTC.
type Change struct{ Before, After []any }

// Omitted stands for a column that the log leaves out.
type Omitted struct{}

// ErrBehind says that a stream works, but has yet to get to a position.
var ErrBehind = errors.New("the binlog has not been read that far yet")

// Refusal is an error that the server sent.
type Refusal struct {
	Number  uint16
	Message string
}

func (r *Refusal) Error() string { return fmt.Sprintf("error %d: %s", r.Number, r.Message) }

const (
	heartbeat = time.Second
	// silenceLimit is how long a connection may carry nothing, not even a heartbeat.
	silenceLimit = 5 * time.Second
	// The pause before a new connection doubles while they fail. The first lets tables that start together share one.
	firstPause = 10 * time.Millisecond
	lastPause  = time.Second
	// maxRoutes bounds the table names that are remembered; past it, they are learnt afresh.
	maxRoutes = 50_000
	// maxPrepared bounds the undecided XA transactions that a follower remembers. The commit of one that it forgot is a gap.
	maxPrepared = 1024
)
