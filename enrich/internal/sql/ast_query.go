package sql

// Query is a query with the clauses that surround its body.
type Query struct {
	Pos
	With    []CommonTable
	Body    QueryBody
	OrderBy []OrderItem
	Limit   *int64 // from LIMIT or FETCH; nil when absent
	Offset  int64
}

// QueryBody is *Select, *SetOp, *Values or a parenthesised *Query.
// TABLE t is parsed as SELECT * FROM t.
type QueryBody interface {
	Position() Pos
	queryBody()
}

// CommonTable is one entry of WITH.
type CommonTable struct {
	Pos
	Name    string
	Columns []Ident
	Query   *Query
}

// OrderItem is one key of ORDER BY. With neither NULLS flag the default order applies.
type OrderItem struct {
	Pos
	Expr       Expr
	Descending bool
	NullsFirst bool
	NullsLast  bool
}

// SetOp combines two queries. It is positioned at its operator.
type SetOp struct {
	Pos
	Op          string // UNION, INTERSECT or EXCEPT
	All         bool
	Left, Right QueryBody
}

// Values is a table written out. (1, 2) and ROW(1, 2) are both rows of two columns.
type Values struct {
	Pos
	Rows [][]Expr
}

// Select is one SELECT.
type Select struct {
	Pos
	Hints    []Hint
	Distinct bool
	Items    []SelectItem
	From     FromItem // nil without FROM
	Where    Expr
	GroupBy  []Grouping
	Having   Expr
	Qualify  Expr
	Windows  []NamedWindow
}

// SelectItem is an expression, * or qualifier.*.
type SelectItem struct {
	Pos
	Expr      Expr // nil for a star
	Alias     Ident
	Star      bool
	Qualifier []string // of a star
}

// GroupingKind tells the forms of a GROUP BY element apart.
type GroupingKind uint8

// The forms of a GROUP BY element.
const (
	GroupExprs  GroupingKind = iota // x, (x, y) or (): Exprs
	GroupRollup                     // ROLLUP(…): Items, each a GroupExprs
	GroupCube                       // CUBE(…): Items, each a GroupExprs
	GroupSets                       // GROUPING SETS(…): Items of any kind
)

// Grouping is one element of GROUP BY.
type Grouping struct {
	Pos
	Kind  GroupingKind
	Exprs []Expr
	Items []Grouping
}

// NamedWindow is one entry of the WINDOW clause.
type NamedWindow struct {
	Pos
	Name   string
	Window *Window
}

// Hint is one entry of /*+ … */: NAME, NAME(a, b) or NAME('key' = 'value').
type Hint struct {
	Pos
	Name    string // in upper case
	Args    []string
	Options []Option
}

// FromItem is *TableRef, *DerivedTable, *Unnest, *TableFunction or *Join.
type FromItem interface {
	Position() Pos
	fromItem()
}

// Alias is AS name (columns). An absent one has no Name.
type Alias struct {
	Pos
	Name    string
	Columns []Ident
}

// TableRef reads a table, a view or a WITH entry.
type TableRef struct {
	Pos
	Name  ObjectName
	Hints []Hint
	AsOf  Expr // of FOR SYSTEM_TIME AS OF
	Alias Alias
}

// DerivedTable is a subquery or VALUES in FROM.
type DerivedTable struct {
	Pos
	Lateral bool
	Query   *Query
	Alias   Alias
}

// Unnest is UNNEST(…), which is lateral with or without the word.
type Unnest struct {
	Pos
	Args       []Expr
	Ordinality bool
	Alias      Alias
}

// TableFunction is a call in FROM, with or without TABLE(…) around it. It is positioned at its name.
type TableFunction struct {
	Pos
	Lateral bool
	Name    string // as written
	Args    []TableArg
	Alias   Alias
}

// TableArg is an argument of a table function. Exactly one of Table, Descriptor and Expr is set.
type TableArg struct {
	Pos
	Name        string   // of name => value, as written
	Table       FromItem // *TableRef or *DerivedTable
	PartitionBy []Expr   // of Table
	Descriptor  []Ident
	Expr        Expr
}

// JoinKind is the kind of a join as SQL spells it.
type JoinKind string

// The kinds of join. A comma is JoinCross.
const (
	JoinInner JoinKind = "INNER"
	JoinLeft  JoinKind = "LEFT"
	JoinRight JoinKind = "RIGHT"
	JoinFull  JoinKind = "FULL"
	JoinCross JoinKind = "CROSS"
)

// Join is positioned at its first keyword or comma. Unless it is
// JoinCross, exactly one of Natural, On and Using is set.
type Join struct {
	Pos
	Kind        JoinKind
	Natural     bool
	Left, Right FromItem
	On          Expr
	Using       []Ident
}

func (*Query) queryBody()  {}
func (*Select) queryBody() {}
func (*SetOp) queryBody()  {}
func (*Values) queryBody() {}

func (*TableRef) fromItem()      {}
func (*DerivedTable) fromItem()  {}
func (*Unnest) fromItem()        {}
func (*TableFunction) fromItem() {}
func (*Join) fromItem()          {}
