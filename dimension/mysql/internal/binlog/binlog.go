// Package binlog shares one replication connection to a MySQL or MariaDB server among the tables that follow it.
package binlog

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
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

// Statement is SQL that was logged as text. It is searched and not parsed, which errs towards finding a name.
type Statement struct {
	database, text string
	inTransaction  bool
}

func newStatement(database, text []byte) *Statement {
	return &Statement{database: strings.ToLower(string(database)), text: strings.ToLower(string(text))}
}

// StartsWith takes prefixes in lower case.
func (s *Statement) StartsWith(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.text, prefix) })
}

// WritesRows reports whether the statement stands in place of its rows. Through a view, a trigger, a function or a
// foreign key, those may be of any table.
func (s *Statement) WritesRows() bool {
	if s.has("create") && s.has("table") && s.has("select") {
		return true
	}
	return s.inTransaction && !s.StartsWith("create", "drop") && !housekeeping.MatchString(s.text)
}

// housekeeping matches the writes to its own tables that Amazon RDS logs as statements every few minutes.
var housekeeping = regexp.MustCompile(`^(set statement \S+ for )?(insert into|delete from) mysql\.rds_`)

// DropsDatabase reports whether the statement may remove tables without naming them.
func (s *Statement) DropsDatabase() bool {
	return (s.has("drop") || s.has("replace")) && (s.has("database") || s.has("schema"))
}

// xid returns what follows the two words that start an XA statement.
func (s *Statement) xid() string {
	words := strings.SplitN(s.text, " ", 3)
	return words[len(words)-1]
}

// Reaches reports whether the statement ran in a database, or names it.
func (s *Statement) Reaches(database string) bool {
	return s.database == strings.ToLower(database) || s.Names(database)
}

// Names reports whether name is in the statement other than as part of a longer word, in any letter case.
func (s *Statement) Names(name string) bool {
	name = strings.ToLower(name)
	if utf8.RuneCountInString(name) < len(name) && strings.ContainsRune(s.text, utf8.RuneError) {
		return true // the text is in the client's character set, which spells the name in some other way
	}
	return s.has(name) || strings.ContainsAny(name, "`\"") &&
		(s.has(strings.ReplaceAll(name, "`", "``")) || s.has(strings.ReplaceAll(name, `"`, `""`)))
}

func (s *Statement) has(name string) bool {
	for from := 0; from < len(s.text); {
		at := strings.Index(s.text[from:], name)
		if at < 0 {
			break
		}
		start, end := from+at, from+at+len(name)
		if (start == 0 || !inWord(rune(s.text[start-1]))) && (end == len(s.text) || !inWord(rune(s.text[end]))) {
			return true
		}
		from = start + 1
	}
	return false
}

// Words returns, in lower case, all that could be a name: each word, and each text between backticks.
func (s *Statement) Words() []string {
	words := strings.FieldsFunc(s.text, func(r rune) bool { return r < 0x80 && !inWord(r) })
	return append(words, strings.Split(s.text, "`")...)
}

func inWord(r rune) bool { return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '_' || r == '$' }
