// Package expr types scalar SQL expressions and compiles them to closures.
//
// Operators and functions are declared in tables, one for each family. An
// entry's rule checks the types of a call once and picks the code for them, so
// that evaluation looks at no type.
package expr

import (
	"fmt"
	"io"
	"slices"

	"github.com/joinery/joinery/row"
)

type form uint8

const (
	formCall form = iota
	formColumn
	formConstant
	formSymbol // a keyword argument, such as the unit of EXTRACT
)

// Expr is an immutable, typed expression over the columns of one row.
type Expr struct {
	form  form
	typ   row.Type
	index int       // of a column, or of the field that a call selects
	value row.Value // of a constant
	// op names a call or a symbol. A constant keeps the name of the call it was folded from.
	op   string
	args []*Expr
	// build compiles a call. It is handed the arguments because Substitute replaces them.
	build func(args []*Expr) Func
	// collation is that of a comparison, and nil if it is exact.
	collation *row.Collation
	volatile  bool
	canFail   bool
	size      int // nodes below this one, counting shared ones each time
}

// Column refers to a column of the input row.
func Column(index int, t row.Type) *Expr { return &Expr{form: formColumn, typ: t, index: index} }

// Constant is a fixed value.
func Constant(v row.Value, t row.Type) *Expr {
	t.NotNull, t.Collation = !v.IsNull(), nil
	return &Expr{form: formConstant, typ: t, value: v}
}

func symbol(word string) *Expr { return &Expr{form: formSymbol, op: word} }

// finish completes a call from its arguments, and folds it if they are constant.
// A call that fails is kept, so that it fails only if it is reached.
func finish(e Expr) *Expr {
	e.typ.Collation, e.size = nil, len(e.args)
	constant := !e.volatile
	for _, arg := range e.args {
		e.volatile, e.canFail, e.size = e.volatile || arg.volatile, e.canFail || arg.canFail, e.size+arg.size
		constant = constant && (arg.form == formConstant || arg.form == formSymbol)
	}
	if constant {
		var c Context
		if v := e.Compile()(&c, nil); c.Err == nil {
			folded := Constant(v.Clone(), e.typ)
			folded.op = e.op
			return folded
		}
	}
	return &e
}

// Type returns the type of the result. Only a column has a collation, unless Registry.Carrying has given one.
func (e *Expr) Type() row.Type { return e.typ }

// AsColumn returns the index of a bare column.
func (e *Expr) AsColumn() (int, bool) { return e.index, e.form == formColumn }

// AsField returns the column and the place of a field that is taken straight from a ROW column.
func (e *Expr) AsField() (column, field int, ok bool) {
	if !e.isCall(opField) {
		return 0, 0, false
	}
	column, ok = e.args[0].AsColumn()
	return column, e.index, ok
}

// AsConstant returns the value of an expression that needs no row.
func (e *Expr) AsConstant() (row.Value, bool) { return e.value, e.form == formConstant }

// Keyword returns the word of a keyword argument, and is empty for anything else.
func (e *Expr) Keyword() string {
	if e.form != formSymbol {
		return ""
	}
	return e.op
}

// Volatile reports whether the same row may give another result next time.
func (e *Expr) Volatile() bool { return e.volatile }

// CanFail is false only if no row can make evaluation fail.
func (e *Expr) CanFail() bool { return e.canFail }

// Columns visits every reference to a column.
func (e *Expr) Columns(visit func(index int)) {
	if e.form == formColumn {
		visit(e.index)
	}
	for _, arg := range e.args {
		arg.Columns(visit)
	}
}

// Substitute replaces each column by an expression of the same type, nullability aside.
func (e *Expr) Substitute(replace func(index int, t row.Type) *Expr) *Expr {
	if e.form == formColumn {
		return replace(e.index, e.typ)
	}
	if len(e.args) == 0 {
		return e
	}
	changed := *e
	changed.args = make([]*Expr, len(e.args))
	for i, arg := range e.args {
		changed.args[i] = arg.Substitute(replace)
		if arg.typ.NotNull && !changed.args[i].typ.NotNull {
			changed.typ.NotNull = false
		}
	}
	return finish(changed)
}

// Equal reports whether two expressions are the same computation.
func (e *Expr) Equal(other *Expr) bool {
	switch {
	case e == nil || other == nil:
		return e == other
	case e.form != other.form || e.index != other.index || !e.typ.Equal(other.typ):
		return false
	case e.form == formConstant:
		return e.value.Same(other.value)
	default:
		return e.op == other.op && collationName(e.collation) == collationName(other.collation) &&
			slices.EqualFunc(e.args, other.args, (*Expr).Equal)
	}
}

// WriteIdentity writes bytes that are the same for expressions that are Equal, and differ for others.
func (e *Expr) WriteIdentity(w io.Writer) {
	if e.form == formConstant {
		fmt.Fprintf(w, "(%q %x)", e.typ, row.AppendValue(nil, e.value))
		return
	}
	fmt.Fprintf(w, "(%q %d %d %q %q", e.typ, e.form, e.index, e.op, collationName(e.collation))
	for _, arg := range e.args {
		arg.WriteIdentity(w)
	}
	fmt.Fprint(w, ")")
}

func collationName(c *row.Collation) string {
	if c == nil {
		return ""
	}
	return c.Name
}

func (e *Expr) isCall(op string) bool { return e.form == formCall && e.op == op }

// Conjuncts splits a condition at its ANDs. A nil condition has none.
func (e *Expr) Conjuncts() []*Expr { return e.split("AND") }

// Disjuncts splits a condition at its ORs.
func (e *Expr) Disjuncts() []*Expr { return e.split("OR") }

func (e *Expr) split(connective string) []*Expr {
	if e == nil {
		return nil
	}
	if !e.isCall(connective) {
		return []*Expr{e}
	}
	var parts []*Expr
	for _, arg := range e.args {
		parts = append(parts, arg.split(connective)...)
	}
	return parts
}

// And joins conditions, leaving out nil ones. It returns nil if none remains.
func And(parts ...*Expr) *Expr {
	var all []*Expr
	for _, part := range parts {
		all = append(all, part.Conjuncts()...)
	}
	if len(all) == 0 {
		return nil
	}
	return connect("AND", all)
}

// AsEquality returns the operands of a = b. Floats and a Collation aside, equal values of the two have the same encoding.
func (e *Expr) AsEquality() (left, right *Expr, ok bool) {
	if !e.isCall("=") {
		return nil, nil, false
	}
	return e.args[0], e.args[1], true
}

// AsWidened returns the column inside a cast under which different values stay different.
func (e *Expr) AsWidened() (*Expr, bool) {
	if !e.isCall("CAST") {
		return nil, false
	}
	from, to := e.args[0].typ, e.typ
	_, bare := e.args[0].AsColumn()
	exact := func(t row.Type) bool { return t.Kind.IsNumeric() && !t.Kind.IsFloating() }
	switch {
	case exact(from) && exact(to):
		return e.args[0], bare && to.Scale >= from.Scale
	case from.Kind.IsText():
		return e.args[0], bare && to.Equal(row.StringType)
	case from.Kind.IsTimestamp() || from.Kind == row.KindDate:
		return e.args[0], bare && to.Kind.IsTimestamp() && to.Precision >= from.Precision
	}
	return nil, false
}

// OnlyCompares reports whether a condition does no more than compare columns and constants exactly.
func (e *Expr) OnlyCompares() bool {
	if e.form != formCall {
		return true
	}
	compares := slices.Contains([]string{"=", "<>", "<", "<=", ">", ">=", "AND", "OR", "NOT", "IS NULL", "IS NOT NULL"}, e.op)
	return compares && e.collation == nil && !slices.ContainsFunc(e.args, func(arg *Expr) bool { return !arg.OnlyCompares() })
}

// IsProcessingTime reports whether e is PROCTIME().
func (e *Expr) IsProcessingTime() bool { return e.isCall("PROCTIME") }

// AsComparison splits a = b, or one of the four orderings. Otherwise its operands are nil.
func (e *Expr) AsComparison() (op string, a, b *Expr) {
	if e.form != formCall || !slices.Contains([]string{"=", "<", "<=", ">", ">="}, e.op) {
		return "", nil, nil
	}
	return e.op, e.args[0], e.args[1]
}

// AsShiftedTime returns the column of a timestamp that is moved by a constant number of milliseconds, or by none.
func (e *Expr) AsShiftedTime() (column int, milliseconds int64, ok bool) {
	switch {
	case !e.typ.Kind.IsTimestamp():
		return 0, 0, false
	case e.form == formColumn:
		return e.index, 0, true
	case e.isCall("CAST") && e.typ.Precision >= e.args[0].typ.Precision:
		return e.args[0].AsShiftedTime()
	case !e.isCall("+") && !e.isCall("-"):
		return 0, 0, false
	}
	time, by := e.args[0], e.args[1]
	if !time.typ.Kind.IsTimestamp() {
		time, by = by, time
	}
	column, milliseconds, ok = time.AsShiftedTime()
	ok = ok && by.form == formConstant && by.typ.Kind == row.KindIntervalMillis
	if e.op == "-" {
		return column, milliseconds - by.value.Int(), ok
	}
	return column, milliseconds + by.value.Int(), ok
}
