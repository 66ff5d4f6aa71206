package expr

import (
	"slices"

	"github.com/joinery/joinery/row"
)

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
