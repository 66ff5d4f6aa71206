// Package sql parses Flink SQL into a syntax tree. It checks syntax only:
// names, options and the types of expressions are the planner's business.
package sql

import (
	"strings"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Pos is a place in a script, counted in characters from 1. Every node embeds one.
type Pos struct{ Line, Column int }

// Position returns where the node starts.
func (p Pos) Position() Pos { return p }

// Errorf makes an error that points at p.
func (p Pos) Errorf(code problem.Code, format string, args ...any) *problem.Error {
	err := problem.New(code, format, args...)
	err.Line, err.Column = p.Line, p.Column
	return err
}

// Place points an error at p, unless it has a place already.
func (p Pos) Place(err error) *problem.Error {
	known := problem.From(err, problem.BadSQL)
	if known.Line > 0 {
		return known
	}
	return known.At(p.Line, p.Column)
}

// Ident is one identifier, unquoted, in the case it was written in. An absent one has no Name.
type Ident struct {
	Pos
	Name string
}

// ObjectName is the dotted path of a table, view or monitor.
type ObjectName struct {
	Pos
	Parts []string
}

func (n ObjectName) String() string { return strings.Join(n.Parts, ".") }

// Option is 'key' = 'value', positioned at its key. Keys in one list are distinct.
type Option struct {
	Pos
	Key, Value string
}

// Quote writes text as a literal.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// ObjectKind says what a statement acts on.
type ObjectKind string

// The kinds of object.
const (
	KindTable   ObjectKind = "TABLE"
	KindView    ObjectKind = "VIEW"
	KindMonitor ObjectKind = "MONITOR"
	KindIndex   ObjectKind = "INDEX"

	KindDatabase ObjectKind = "DATABASE"
	KindCatalog  ObjectKind = "CATALOG"
)

// Statement is a pointer to one of the types in this file that embed Text.
type Statement interface {
	Position() Pos
	// Source is the statement as written, without its semicolon.
	Source() string
	// Canonical is the statement's tokens joined by single spaces, so that
	// it does not change with comments or layout.
	Canonical() string
	// Tables lists the tables that it reads or inserts into, at any depth.
	Tables() []*TableRef
	// AllHints lists its hints, at any depth.
	AllHints() []Hint
	// Selects lists its SELECTs, at any depth.
	Selects() []*Select
	text() *Text
}

// Text is a statement's place and wording.
type Text struct {
	Pos
	source, canonical string
	tables            []*TableRef
	hints             []Hint
	selects           []*Select
}

// Source implements Statement.
func (t *Text) Source() string { return t.source }

// Canonical implements Statement.
func (t *Text) Canonical() string { return t.canonical }

// Tables implements Statement.
func (t *Text) Tables() []*TableRef { return t.tables }

// AllHints implements Statement.
func (t *Text) AllHints() []Hint { return t.hints }

// Selects implements Statement.
func (t *Text) Selects() []*Select { return t.selects }

func (t *Text) text() *Text { return t }

// CreateTable is CREATE TABLE.
type CreateTable struct {
	Text
	Name          ObjectName
	OrReplace     bool
	MustExist     bool // REPLACE TABLE, with no CREATE OR
	Temporary     bool
	IfNotExists   bool
	Columns       []ColumnDef // none when they are to be inferred
	PrimaryKey    []Ident     // whether declared on a column or on the table
	Watermark     *Watermark
	Comment       string
	PartitionedBy []Ident
	Options       []Option
	Like          *Like
	Query         *Query  // of CREATE TABLE … AS
	ColumnOrder   []Ident // names without types, which only that form takes
	QuerySource   string
}

// ColumnDef declares a physical, computed or metadata column.
type ColumnDef struct {
	Pos
	Name        string
	Type        row.Type // unset on a computed column
	Expr        Expr     // set on a computed column only
	ExprSource  string
	Metadata    bool
	MetadataKey string // what follows FROM, or else the column's name
	Virtual     bool
	Comment     string
}

// Watermark is WATERMARK FOR column AS expression.
type Watermark struct {
	Pos
	Column     Ident
	Expr       Expr
	ExprSource string
}

// Like is the LIKE clause of CREATE TABLE.
type Like struct {
	Pos
	Table   ObjectName
	Options []LikeOption
}

// LikeOption says how one feature of the other table is taken over.
type LikeOption struct {
	Pos
	Strategy string // INCLUDING, EXCLUDING or OVERWRITING
	Feature  string // ALL, CONSTRAINTS, DISTRIBUTION, GENERATED, METADATA, OPTIONS, PARTITIONS or WATERMARKS
}

// CreateView is CREATE VIEW.
type CreateView struct {
	Text
	Name        ObjectName
	OrReplace   bool
	Temporary   bool
	IfNotExists bool
	Columns     []Ident
	Comment     string
	Query       *Query
	QuerySource string
}

// CreateIndex is CREATE INDEX.
type CreateIndex struct {
	Text
	// Name is made from On and Columns if the statement is Unnamed.
	Name        ObjectName
	Unnamed     bool
	IfNotExists bool
	On          ObjectName
	Columns     []Ident
}

// CreateMonitor is CREATE MONITOR.
type CreateMonitor struct {
	Text
	Name        ObjectName
	IfNotExists bool
	Options     []Option
}

// Insert is INSERT INTO or INSERT OVERWRITE.
type Insert struct {
	Text
	Table       ObjectName
	Overwrite   bool
	Columns     []Ident
	Query       *Query
	QuerySource string
	// Also lists the later INSERTs of its statement set that write to the same table.
	Also []*Insert
}

// CreateNamespace is CREATE DATABASE or CREATE CATALOG.
type CreateNamespace struct {
	Text
	Kind        ObjectKind
	Name        ObjectName
	IfNotExists bool
	Options     []Option
}

// Drop is DROP of any kind of object.
type Drop struct {
	Text
	Kind      ObjectKind
	Name      ObjectName
	Temporary bool
	IfExists  bool
	Cascade   bool
}

// Alter is ALTER TABLE or ALTER MONITOR. Exactly one of Set, Reset and Add is filled.
type Alter struct {
	Text
	Kind     ObjectKind
	Name     ObjectName
	IfExists bool
	Set      []Option
	Reset    []Option // keys only
	Add      []ColumnDef
	Modify   []ColumnDef
}

// Rebuild is ALTER VIEW … REBUILD, or ALTER TABLE … REBUILD for a sink's INSERT.
type Rebuild struct {
	Text
	Kind        ObjectKind
	Name        ObjectName
	IfExists    bool
	CurrentRows bool
}

// Erase is ERASE FROM … WHERE.
type Erase struct {
	Text
	Table ObjectName
	Where Expr
}

// Show lists objects.
type Show struct {
	Text
	What    string     // a plural such as TABLES, or CURRENT CATALOG or CURRENT DATABASE
	In      ObjectName // the database to list, or for INDEXES the table or view, if one is named
	Like    *string    // the pattern that names must match, if any
	NotLike bool
}

// ShowCreate is SHOW CREATE TABLE, VIEW, MONITOR or INDEX.
type ShowCreate struct {
	Text
	Kind ObjectKind
	Name ObjectName
}

// Describe is DESCRIBE, DESC or SHOW COLUMNS FROM; only the last takes a pattern.
type Describe struct {
	Text
	Name    ObjectName
	Like    *string
	NotLike bool
}

// Explain is EXPLAIN of a *QueryStatement, an *Insert or a *StatementSet.
type Explain struct {
	Text
	Statement Statement
}

// Set is SET 'key' = 'value'. Without an Option it lists the settings.
type Set struct {
	Text
	Option *Option
}

// Reset is RESET 'key'. Without an Option it resets every setting.
type Reset struct {
	Text
	Option *Option // key only
}

// Use is USE or USE CATALOG.
type Use struct {
	Text
	Catalog bool
	Name    ObjectName
}

// StatementSet is a group of INSERTs, in either of Flink's spellings.
type StatementSet struct {
	Text
	Inserts []*Insert
}

// QueryStatement is a query run for its rows.
type QueryStatement struct {
	Text
	Query *Query
}
