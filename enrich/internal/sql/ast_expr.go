package sql

import (
	"strings"

	"github.com/joinery/joinery/row"
)

// Expr is *Name, *Literal, *Interval, *Call, *Case, *Cast, *Field or *Subquery.
//
// Operators and special syntax become a Call with an upper-case name. Below,
// #X is a symbol Literal, and arguments in [] are there only when written.
//
//	a + b, and - * / % ||             "+"(a, b) and so on
//	a = b, and <> < <= > >=           "="(a, b) and so on; != is "<>"
//	a AND b, a OR b, NOT a            AND(a, b), OR(a, b), NOT(a)
//	-a, +a                            NEG(a), a; but -1 is a Literal with Text "-1"
//	a IS [NOT] NULL|TRUE|FALSE        "IS NULL"(a), "IS NOT TRUE"(a) and so on; UNKNOWN is NULL
//	a IS [NOT] DISTINCT FROM b        "IS DISTINCT FROM"(a, b), "IS NOT DISTINCT FROM"(a, b)
//	a IS JSON [kind]                  "IS JSON"(a, #VALUE|#OBJECT|#ARRAY|#SCALAR)
//	a BETWEEN [SYMMETRIC] b AND c     BETWEEN(a, b, c), "BETWEEN SYMMETRIC"(a, b, c)
//	a IN (b, c)                       IN(a, b, c)
//	a LIKE b [ESCAPE c]               LIKE(a, b, [c]); likewise "SIMILAR TO"
//	a NOT LIKE|SIMILAR|IN|BETWEEN …   NOT(the same without NOT); likewise IS NOT JSON
//	a = ANY (query), a <> ALL (query) a IN (query), NOT(a IN (query))
//	a < SOME|ALL (b, c)               "SOME OF"(#<, a, b, c), "ALL OF"(#<, a, b, c)
//	(a - b) unit                      "TIME SPAN"(#unit, a, b)
//	(a, b) OVERLAPS (c, d)            OVERLAPS(a, b, c, d)
//	a[i]                              ITEM(a, i)
//	ARRAY[a, b], MAP[k, v]            ARRAY(a, b), MAP(k, v)
//	ROW(a, b), (a, b)                 ROW(a, b)
//	CURRENT_TIMESTAMP                 CURRENT_TIMESTAMP(); likewise CURRENT_DATE, CURRENT_TIME,
//	                                  LOCALTIME and LOCALTIMESTAMP
//	EXTRACT(unit FROM a)              EXTRACT(#unit, a)
//	FLOOR(a [TO unit])                FLOOR(a, [#unit]); likewise CEIL, which CEILING becomes
//	TIMESTAMPADD(unit, n, a)          TIMESTAMPADD(#unit, n, a); likewise TIMESTAMPDIFF
//	TRIM([side] [chars] [FROM] a)     TRIM(#BOTH|#LEADING|#TRAILING, chars or ' ', a)
//	SUBSTRING(a FROM i [FOR n])       SUBSTRING(a, i, [n])
//	POSITION(a IN b [FROM i])         POSITION(a, b, [i])
//	OVERLAY(a PLACING b FROM i [FOR n])  OVERLAY(a, b, i, [n])
//	GROUP_CONCAT(a ORDER BY b SEPARATOR c), f(a) WITHIN GROUP (ORDER BY b)
//	                                  Call.OrderBy and Call.Separator
//
// Units are singular and in upper case. The JSON functions always have every
// argument shown, with Flink's defaults, listed first, filled in. "returning"
// is CAST(NULL AS type), STRING by default, and a default value is NULL unless
// its behaviour is #DEFAULT.
//
//	JSON_EXISTS(json, path, onError: #FALSE|#TRUE|#UNKNOWN|#ERROR)
//	JSON_VALUE(json, path, returning, onEmpty: #NULL|#ERROR|#DEFAULT, default, onError: the same, default)
//	JSON_QUERY(json, path, returning, wrapper: #WITHOUT|#CONDITIONAL|#UNCONDITIONAL,
//	           onEmpty: #NULL|#ERROR|#"EMPTY ARRAY"|#"EMPTY OBJECT", onError: the same)
//	JSON_OBJECT(onNull: #NULL|#ABSENT, key, value, …), JSON_OBJECTAGG(onNull, key, value)
//	JSON_ARRAY(onNull: #ABSENT|#NULL, value, …), JSON_ARRAYAGG(onNull, value)
type Expr interface {
	Position() Pos
	expr()
}

// Name is a dotted path: a column, perhaps qualified, perhaps followed by fields of a ROW.
type Name struct {
	Pos
	Parts []string
}

func (n *Name) String() string { return strings.Join(n.Parts, ".") }

// LiteralKind says how to read a Literal's Text.
type LiteralKind uint8

// The kinds of literal. The text of dates and times is not checked here.
const (
	LiteralNull      LiteralKind = iota
	LiteralBool                  // TRUE or FALSE
	LiteralInteger               // digits of any length, perhaps after a minus
	LiteralDecimal               // with a point: 1.50, .5, 1.
	LiteralDouble                // with an exponent
	LiteralString                // the content, unescaped
	LiteralBytes                 // the bytes themselves, not their hex digits
	LiteralDate                  // the content of DATE '…'
	LiteralTime                  // the content of TIME '…'
	LiteralTimestamp             // the content of TIMESTAMP '…'
	LiteralSymbol                // a keyword argument, in upper case
)

// Literal is a constant.
type Literal struct {
	Pos
	Kind LiteralKind
	Text string
}

// Interval is INTERVAL [-] 'text' from [TO to]. Precisions are dropped.
type Interval struct {
	Pos
	Negative bool   // a minus before the text, which may hold a sign of its own
	Text     string // not checked here
	// From is YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND or MILLISECOND.
	// To equals From when there is only one unit.
	From, To string
}

// Call is a function call or an operator, positioned at the function's name or at the operator.
type Call struct {
	Pos
	Name      string // as written; in upper case for the forms listed at Expr
	Args      []Expr
	Distinct  bool
	Star      bool // COUNT(*)
	Filter    Expr
	OrderBy   []OrderItem
	Separator Expr
	Nulls     string // "IGNORE NULLS", "RESPECT NULLS" or empty
	Over      *Window
}

// Window is what follows OVER.
type Window struct {
	Pos
	Name        string // of the WINDOW entry that it refers to or extends
	PartitionBy []Expr
	OrderBy     []OrderItem
	Frame       *Frame
}

// Frame is ROWS or RANGE. An End that is not written is the current row.
type Frame struct {
	Pos
	Rows       bool
	Start, End Bound
}

// BoundKind says where one end of a Frame lies.
type BoundKind uint8

// The ends of a frame, from first to last.
const (
	UnboundedPreceding BoundKind = iota
	Preceding
	CurrentRow
	Following
	UnboundedFollowing
)

// Bound is one end of a Frame.
type Bound struct {
	Kind   BoundKind
	Offset Expr // of Preceding and Following
}

// Case is CASE. With an Operand, WHEN a, b THEN c becomes two Whens that share c.
type Case struct {
	Pos
	Operand Expr // nil when the Whens are conditions
	Whens   []When
	Else    Expr
}

// When is one branch of a Case.
type When struct{ When, Then Expr }

// Cast is CAST or TRY_CAST.
type Cast struct {
	Pos
	Expr Expr
	Type row.Type
	Try  bool
}

// Field selects from a ROW that is not a plain Name, as in items[1].sku. It is positioned at the field's name.
type Field struct {
	Pos
	Expr Expr
	Name string
}

// SubqueryKind says how a Subquery's rows are used.
type SubqueryKind uint8

// The uses of a subquery.
const (
	SubqueryScalar SubqueryKind = iota
	SubqueryExists
	SubqueryIn
)

// Subquery is a query inside an expression.
type Subquery struct {
	Pos
	Kind  SubqueryKind
	Left  Expr // of IN; a ROW call for several columns
	Query *Query
}

func (*Name) expr()     {}
func (*Literal) expr()  {}
func (*Interval) expr() {}
func (*Call) expr()     {}
func (*Case) expr()     {}
func (*Cast) expr()     {}
func (*Field) expr()    {}
func (*Subquery) expr() {}
